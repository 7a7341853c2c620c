#include <algorithm>

#include "codegen_llvm/chains.h"
#include "codegen_llvm/dot_products.h"
#include "codegen_llvm/fusion_policy.h"
#include "codegen_llvm/generate.h"
#include "codegen_llvm/schedule/schedule.h"
#include "codegen_llvm/schedule/window.h"
#include "codegen_llvm/small_k.h"
#include "codegen_llvm/split_k.h"
#include "codegen_llvm/transposed_stores.h"
#include "driver/backend.h"
#include "driver/debug/diagnostics.h"
#include "fusion/fuse.h"
#include "fusion/transforms/batching.h"
#include "fusion/transforms/hoist.h"
#include "fusion/transforms/placement.h"
#include "ir/error.h"
#include "ir/interrupt.h"

namespace canela::driver {
namespace {

class CpuCode final : public Code {
 public:
  CpuCode(cpu::Launches launches, const runtime::CodeCache& cache)
      : launches_(std::move(launches)), cache_(cache) {}

  std::string listing(std::string_view stage) override {
    return cpu::listing(launches_, stage == "llvm" ? cpu::Listing::llvm : cpu::Listing::assembly);
  }

  void assemble() override { cpu::assemble(launches_, cache_); }

  std::unique_ptr<runtime::Plan> compile(runtime::Storage storage) override {
    return runtime::load(std::move(storage), cpu::generate(launches_, cache_));
  }

 private:
  cpu::Launches launches_;
  const runtime::CodeCache& cache_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(const Settings& settings)
      : target_(cpu::Target::named(settings.options.cpu_isa)),
        cache_(settings.code),
        forced_band_(settings.forced_band) {}

  Device device() const override { return Device::cpu(); }
  std::string_view cpu_isa() const override { return name_of(target_.isa); }

  void require_runnable() const override {
    const cpu::Isa widest = cpu::host_isas().back();
    if (target_.isa <= widest) return;
    fail("cpu_isa: this processor runs up to {}, got {}", name_of(widest), name_of(target_.isa));
  }

  std::vector<std::string_view> stages() const override { return {"llvm", "asm"}; }

  std::unique_ptr<fusion::KernelProgram> fuse(const ir::Graph& primitives) const override {
    auto program = fusion::fuse(primitives, cpu::FusionPolicy());
    for (fusion::Kernel& kernel : program->kernels) {
      check_interrupt();
      cpu::separate_copies(*program, kernel);
      cpu::prepare_windows(*program, target_, kernel);
      cpu::prepare_shallow_products(*program, target_, kernel);
      cpu::prepare_dot_products(*program, target_, kernel);
      cpu::prepare_deep_products(*program, target_, kernel);
      cpu::split_reductions(*program, target_, kernel);
      cpu::defer_transposed_stores(*program, target_, kernel);
    }
    fusion::gather_preparations(*program);
    cpu::chain_kernels(*program, target_, forced_band_);
    fusion::batch_kernels(*program);
    // Shorter runs would share their cache lines with other parts.
    fusion::place_parts(*program,
                        forced_band_ == 0 ? static_cast<double>(cpu::elements_in_line(f32)) : 1);
    // A check of a kernel reads its inputs after it has run.
    if (watch_of_kernels() != Watch::values) fusion::update_in_place(*program);
    return program;
  }

  std::unique_ptr<Code> generate(fusion::KernelProgram& program) const override {
    return std::make_unique<CpuCode>(cpu::schedule_launches(program, target_), cache_);
  }

  ir::Shape short_sizes(const fusion::KernelProgram& program) const override {
    return cpu::short_dynamic_sizes(program);
  }

 private:
  cpu::Target target_;
  runtime::CodeCache cache_;
  std::int64_t forced_band_;
};

}  // namespace

std::unique_ptr<Backend> cpu_backend(const Settings& settings) {
  return std::make_unique<CpuBackend>(settings);
}

bool runs_here(std::string_view cpu_isa) {
  return std::ranges::count(cpu::host_isas(), cpu_isa, [](cpu::Isa isa) { return name_of(isa); }) >
         0;
}

}  // namespace canela::driver
