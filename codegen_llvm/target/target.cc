#include "codegen_llvm/target/target.h"

#include <llvm/ADT/StringMap.h>
#include <llvm/TargetParser/Host.h>

#include <algorithm>
#include <array>

#include "ir/error.h"

namespace canela::cpu {
namespace {

struct IsaInfo {
  std::string_view name;
  std::string_view cpu;
};
constexpr std::array<IsaInfo, 3> kIsas = {
    {{"sse2", "x86-64"}, {"avx2", "x86-64-v3"}, {"avx512", "x86-64-v4"}}};

std::vector<Isa> detect_isas() {
  const llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  const auto has = [&](auto... names) { return (features.lookup(names) && ...); };
  if (!has("avx2", "fma", "f16c", "bmi", "bmi2", "lzcnt", "movbe", "popcnt")) return {Isa::sse2};
  if (!has("avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl")) {
    return {Isa::sse2, Isa::avx2};
  }
  return {Isa::sse2, Isa::avx2, Isa::avx512};
}

Isa isa_named(std::string_view name) {
  if (name.empty()) return host_isas().back();
  const auto* found = std::ranges::find(kIsas, name, &IsaInfo::name);
  if (found == kIsas.end()) {
    fail("unknown CPU instruction set '{}': expected avx512, avx2 or sse2", name);
  }
  return static_cast<Isa>(found - kIsas.begin());
}

}  // namespace

// What the processor reports is kept, because each CPUID traps in a virtual machine.
std::vector<Isa> host_isas() {
  static const std::vector<Isa> isas = detect_isas();
  return isas;
}

Target Target::named(std::string_view isa) {
  static const llvm::StringRef host_cpu = llvm::sys::getHostCPUName();
  const Isa chosen = isa_named(isa);
  return {.isa = chosen,
          .cpu = std::string(kIsas[static_cast<std::size_t>(chosen)].cpu),
          .tune_cpu = chosen == host_isas().back() ? host_cpu.str() : "generic"};
}

std::string_view name_of(Isa isa) { return kIsas[static_cast<std::size_t>(isa)].name; }

}  // namespace canela::cpu
