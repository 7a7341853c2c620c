// From LLVM IR to machine code. Different modules may be compiled by different threads at once.
#pragma once

#include <memory>
#include <string>

#include "codegen_llvm/target/target.h"

namespace llvm {
class Module;
}

namespace canela::cpu {

/// An LLVM module with a context of its own. It cannot be used after one of the functions below
/// has thrown.
class Module {
 public:
  explicit Module(const Target& target);
  Module(Module&&) noexcept;
  Module& operator=(Module&&) noexcept;
  ~Module();

  llvm::Module& get();
  /// The LLVM IR.
  std::string text() const;

  /// Marks a module whose loops matter too little to be worth the best machine code.
  void compile_quickly();
  bool is_compiled_quickly() const;

  /// Leaks the module, which LLVM has left in no state to be destroyed.
  void abandon();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// Verifies the module and cleans it up. Its loops are already vectorized and unrolled.
void optimize(Module& module, const Target& target);

/// The assembly, in Intel syntax. Lowers the module in place.
std::string assembly(Module& module, const Target& target);

/// Names all that shapes an object file, other than the module and the instruction set.
std::string compiler_identity(const Target& target);

/// The bytes of an object file, for a Library. Lowers the module in place.
std::string compile_object(Module& module, const Target& target);

}  // namespace canela::cpu
