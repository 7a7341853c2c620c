#include "codegen_llvm/jit/library.h"

#include <dlfcn.h>
#include <link.h>
#include <llvm/ExecutionEngine/Orc/Core.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>

#include "ir/error.h"

extern "C" double Sleef_sin_u10(double);  // NOLINT(readability-identifier-naming)

namespace canela::cpu {
namespace {

namespace orc = llvm::orc;

void check(llvm::Error error) {
  if (error) internal_error("linking failed: {}", toString(std::move(error)));
}

template <class T>
T checked(llvm::Expected<T> result) {
  check(result.takeError());
  return std::move(*result);
}

/// Only kernels call SLEEF, so the linker would otherwise drop it as unused.
[[gnu::used, gnu::retain]] const auto kKeepsSleefLinked = &Sleef_sin_u10;

/// The binary that holds this code. A lookup in it sees the libraries that it links, whatever a
/// wheel has renamed them to, and not another SLEEF among the host's global symbols.
void* own_binary() {
  static void* const handle = [] {
    Dl_info info;
    link_map* binary = nullptr;
    dladdr1(static_cast<const void*>(&kKeepsSleefLinked), &info, reinterpret_cast<void**>(&binary),
            RTLD_DL_LINKMAP);
    return dlopen(binary->l_name, RTLD_LAZY | RTLD_NOLOAD);
  }();
  return handle;
}

class MathSymbols : public orc::DefinitionGenerator {
 public:
  llvm::Error tryToGenerate(orc::LookupState& /*state*/, orc::LookupKind /*kind*/,
                            orc::JITDylib& code, orc::JITDylibLookupFlags /*flags*/,
                            const orc::SymbolLookupSet& wanted) override {
    orc::SymbolMap found;
    for (const auto& [name, flags] : wanted) {
      if (void* address = dlsym(own_binary(), (*name).str().c_str())) {
        found[name] = {orc::ExecutorAddr::fromPtr(address), llvm::JITSymbolFlags::Exported};
      }
    }
    if (found.empty()) return llvm::Error::success();
    return code.define(orc::absoluteSymbols(std::move(found)));
  }
};

}  // namespace

struct Library::State {
  State() {
    session.setErrorReporter([this](llvm::Error error) { cause = toString(std::move(error)); });
    code.addGenerator(std::make_unique<MathSymbols>());
  }
  ~State() { llvm::consumeError(session.endSession()); }

  orc::ExecutionSession session{checked(orc::SelfExecutorProcessControl::Create(
      nullptr, std::make_unique<orc::InPlaceTaskDispatcher>()))};
  orc::ObjectLinkingLayer linker{session};
  orc::JITDylib& code = session.createBareJITDylib("kernels");
  /// ORC reports why a link failed apart from the lookup that fails with it.
  std::string cause;
};

Library::Library(std::span<const std::string> objects) : state_(std::make_unique<State>()) {
  for (const std::string& object : objects) {
    check(state_->linker.add(state_->code, llvm::MemoryBuffer::getMemBufferCopy(object)));
  }
}

Library::Library(Library&&) noexcept = default;
Library& Library::operator=(Library&&) noexcept = default;
Library::~Library() = default;

void* Library::function(std::string_view name) const {
  auto symbol = state_->session.lookup({&state_->code}, name);
  if (!symbol) {
    internal_error("linking failed: {} {}", toString(symbol.takeError()), state_->cause);
  }
  return symbol->getAddress().toPtr<void*>();
}

}  // namespace canela::cpu
