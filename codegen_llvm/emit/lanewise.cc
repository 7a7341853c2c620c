#include "codegen_llvm/emit/lanewise.h"

#include <llvm/Analysis/VectorUtils.h>

namespace canela::cpu {

int Lanewise::length() const {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(like_);
  return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
}

llvm::Value* Lanewise::in_pieces(int width, llvm::ArrayRef<Value*> operands, Piece piece) {
  const bool is_scalar = !like_->isVectorTy();
  llvm::SmallVector<Value*> results;
  for (int start = 0; start < length(); start += width) {
    // A short operand is repeated, since undefined lanes could send a callee down its slow path.
    llvm::SmallVector<int> lanes;
    for (int i = 0; i < width; ++i) lanes.push_back((start + i) % length());
    llvm::SmallVector<Value*> parts;
    for (Value* operand : operands) {
      parts.push_back(is_scalar ? builder_.CreateVectorSplat(width, operand)
                                : builder_.CreateShuffleVector(operand, lanes));
    }
    results.push_back(piece(parts));
  }
  if (is_scalar) return builder_.CreateExtractElement(results.front(), std::uint64_t{0});
  if (results.size() > 1) return llvm::concatenateVectors(builder_, results);
  return builder_.CreateShuffleVector(results.front(), llvm::createSequentialMask(0, length(), 0));
}

}  // namespace canela::cpu
