#include "codegen_llvm/target/x86.h"

#include <llvm/IR/IRBuilder.h>
#include <llvm/IR/IntrinsicsX86.h>

namespace canela::cpu::x86 {
namespace {

using namespace llvm::Intrinsic;

bool has_eight_lanes(const llvm::Value* vector) {
  return llvm::cast<llvm::FixedVectorType>(vector->getType())->getNumElements() == 8;
}

}  // namespace

llvm::Value* permute(llvm::IRBuilderBase& builder, llvm::Value* words, llvm::Value* indices) {
  const auto id = has_eight_lanes(words) ? x86_avx2_permd : x86_avx512_permvar_si_512;
  return builder.CreateIntrinsic(id, {}, {words, indices});
}

llvm::Value* to_float16(llvm::IRBuilderBase& builder, llvm::Value* floats) {
  llvm::Value* to_nearest = builder.getInt32(0);
  if (has_eight_lanes(floats))
    return builder.CreateIntrinsic(x86_vcvtps2ph_256, {}, {floats, to_nearest});
  llvm::Value* zeros = builder.CreateVectorSplat(16, builder.getInt16(0));
  return builder.CreateIntrinsic(x86_avx512_mask_vcvtps2ph_512, {},
                                 {floats, to_nearest, zeros, builder.getInt16(0xffff)});
}

void fence_streamed_stores(llvm::IRBuilderBase& builder) {
  builder.CreateIntrinsic(x86_sse_sfence, {}, {});
}

}  // namespace canela::cpu::x86
