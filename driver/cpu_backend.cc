#include "codegen_llvm/fusion_policy.h"
#include "codegen_llvm/generate.h"
#include "codegen_llvm/schedule.h"
#include "codegen_llvm/window.h"
#include "driver/backend.h"
#include "fusion/fuse.h"
#include "fusion/hoist.h"
#include "ir/error.h"

namespace canela::driver {
namespace {

class CpuCode final : public Code {
 public:
  explicit CpuCode(cpu::Launches launches) : launches_(std::move(launches)) {}

  std::string listing(std::string_view stage) override {
    return cpu::listing(launches_, stage == "llvm" ? cpu::Listing::llvm : cpu::Listing::assembly);
  }

  std::unique_ptr<runtime::Plan> compile(runtime::Storage storage) override {
    return runtime::load(std::move(storage), cpu::generate(launches_));
  }

 private:
  cpu::Launches launches_;
};

class CpuBackend final : public Backend {
 public:
  explicit CpuBackend(cpu::Target target) : target_(std::move(target)) {}

  Device device() const override { return Device::cpu(); }

  void require_runnable() const override {
    const cpu::Isa widest = cpu::host_isas().back();
    if (target_.isa <= widest) return;
    fail("cpu_isa: this processor runs up to {}, got {}", name_of(widest), name_of(target_.isa));
  }

  std::vector<std::string_view> stages() const override { return {"llvm", "asm"}; }

  std::unique_ptr<fusion::KernelProgram> fuse(const ir::Graph& primitives) const override {
    auto program = fusion::fuse(primitives, cpu::FusionPolicy());
    for (fusion::Kernel& kernel : program->kernels) {
      cpu::prepare_windows(*program, target_, kernel);
      cpu::split_reductions(*program, target_, kernel);
    }
    fusion::gather_preparations(*program);
    return program;
  }

  std::unique_ptr<Code> generate(fusion::KernelProgram& program) const override {
    return std::make_unique<CpuCode>(cpu::schedule_launches(program, target_));
  }

  ir::Shape short_sizes(const fusion::KernelProgram& program) const override {
    return cpu::short_dynamic_sizes(program);
  }

 private:
  cpu::Target target_;
};

}  // namespace

std::unique_ptr<Backend> cpu_backend(const CompileOptions& options) {
  return std::make_unique<CpuBackend>(cpu::Target::named(options.cpu_isa));
}

}  // namespace canela::driver
