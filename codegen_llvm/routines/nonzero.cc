#include <algorithm>
#include <bit>

#include "codegen_llvm/routines/routines.h"
#include "codegen_llvm/target/x86.h"

namespace canela::cpu::routines {
namespace {

constexpr int64_t kWordBits = 64;

void find_truths(const Arguments& arguments, int64_t /*item*/) {
  const int64_t length = arguments.parameters[0];
  const auto* mask = arguments.buffer<std::uint8_t>(0);
  auto* next = arguments.buffer<int64_t>(1);
  int64_t* const end = next + arguments.parameters[1];
  int64_t i = 0;
  for (; i + kWordBits <= length && next != end; i += kWordBits) {
    for (std::uint64_t bits = x86::nonzero_bytes(mask + i); bits != 0 && next != end;
         bits &= bits - 1) {
      *next++ = i + std::countr_zero(bits);
    }
  }
  for (; i < length && next != end; ++i) {
    if (mask[i] != 0) *next++ = i;
  }
  std::fill(next, end, 0);
}

}  // namespace

runtime::Launch nonzero(ir::prim::NonzeroOp op) {
  runtime::Launch launch;
  launch.function = for_each_item<find_truths>;
  launch.parameters = {op.mask().numel(), op.count()};
  launch.items = 1;
  return launch;
}

}  // namespace canela::cpu::routines
