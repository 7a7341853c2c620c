#pragma once

#include <span>
#include <string>
#include <string_view>

#include "codegen_cuda/emit/writer.h"
#include "codegen_cuda/schedule/conditions.h"

namespace canela::cuda {

/// Spells sizes, indices and addresses. Whatever has no index is worked out on the host, and
/// arrives as a parameter.
class IndexEmitter {
 public:
  /// Unless `is_wide`, indices have 32 bits, and `conditions` gains what makes that safe.
  IndexEmitter(Writer& writer, Conditions& conditions, bool is_wide)
      : writer_(writer), conditions_(conditions), is_wide_(is_wide) {}

  std::string_view type() const { return is_wide_ ? "long long" : "int"; }
  /// The code for `dim`. `operand` gives the same, in parentheses where an operator needs them.
  std::string sum(const Dim& dim);
  std::string operand(const Dim& dim);

  /// Binds `indices` to the iteration at `position`, a name, in row-major order.
  void decode(std::span<const Dim> indices, std::string position);

  /// The sizes that the host passes to the kernel, which calls them `n0`, `n1` and so on.
  const ir::Shape& parameters() const { return parameters_; }

 private:
  std::string parameter(const Dim& size);
  std::string name_of(const ir::AtomRef& atom);
  void require_narrow(const Dim& dim);

  Writer& writer_;
  Conditions& conditions_;
  bool is_wide_;
  ir::Shape parameters_;
};

}  // namespace canela::cuda
