// Winograd's transforms for a 3x3 window. They know no sizes, so a whole network shares them.
#pragma once

#include <array>
#include <span>
#include <string>

#include "codegen_llvm/jit.h"

namespace llvm {
class IRBuilderBase;
class Value;
}  // namespace llvm

namespace canela::cpu {

/// Gives a square of results from a patch of inputs, with one product for each input. Those
/// products are the planes. The polynomials are evaluated at 0, at pairs ±p, and at infinity.
struct WinogradForm {
  /// Results along each axis: 2 or 4.
  int side;

  int patch() const { return side + 2; }
  int planes() const { return patch() * patch(); }
  std::span<const double> pairs() const;
  /// What each of the three weights along an axis adds to one point.
  std::array<double, 3> weight_factors(int point) const;
  std::string name() const;
};

/// `patch` has a pointer for each of its inputs, in row-major order, to a vector or more of
/// `channels`. What lies `ahead` of each is prefetched. Strides count elements.
void call_input_transform(llvm::IRBuilderBase& builder, WinogradForm form, llvm::Value* patch,
                          llvm::Value* channels, llvm::Value* planes, llvm::Value* plane_stride,
                          llvm::Value* ahead);

/// `columns` is whole vectors. Returns whether every result is finite.
llvm::Value* call_output_transform(llvm::IRBuilderBase& builder, WinogradForm form,
                                   llvm::Value* planes, llvm::Value* plane_stride,
                                   llvm::Value* columns, llvm::Value* results,
                                   llvm::Value* result_stride);

/// Defines both functions in an empty module.
void emit_transforms(WinogradForm form, const Target& target, Module& module);

}  // namespace canela::cpu
