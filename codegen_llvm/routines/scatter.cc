// A work item owns a range of rows and goes through every index, so updates keep their order
// whatever the number of threads.
#include <algorithm>

#include "codegen_llvm/routines/routines.h"
#include "fusion/lowering/index_map.h"
#include "ir/reduction.h"

namespace canela::cpu::routines {
namespace {

// Narrower rows do not repay another pass over the indices.
constexpr int64_t kColumnsPerRange = 16;
constexpr int64_t kMostRanges = 8;

template <class T>
T replaced(T /*old*/, T update) {
  return update;
}

template <class T, T (*take_in)(T, T)>
void scatter_range(const Arguments& arguments, int64_t item) {
  const int64_t rows = arguments.parameters[0];
  const int64_t width = arguments.parameters[1];
  const int64_t count = arguments.parameters[2];
  const int64_t ranges = arguments.parameters[3];
  const bool is_one_element = arguments.parameters[4] != 0;
  const int64_t batch = item / ranges;
  const int64_t first = rows * (item % ranges) / ranges;
  const int64_t end = rows * (item % ranges + 1) / ranges;
  const T* x = arguments.buffer<T>(0);
  const auto* indices = arguments.buffer<int64_t>(1);
  const T* updates = arguments.buffer<T>(2) + batch * count * width;
  T* result = arguments.buffer<T>(3) + batch * rows * width;

  const int64_t length = (end - first) * width;
  if (is_one_element) {
    std::fill_n(result + first * width, length, *x);
  } else {
    std::copy_n(x + (batch * rows + first) * width, length, result + first * width);
  }
  for (int64_t k = 0; k < count; ++k) {
    const int64_t row = indices[k];
    if (row < first || row >= end) continue;
    T* __restrict to = result + row * width;
    const T* __restrict from = updates + k * width;
    if (width == 1) {
      *to = take_in(*to, *from);
    } else {
      for (int64_t i = 0; i < width; ++i) to[i] = take_in(to[i], from[i]);
    }
  }
}

runtime::NestFunction scatter_function(DType dtype, std::optional<ir::OpKind> combine) {
  const auto setting = []<class T>(T) { return for_each_item<scatter_range<T, replaced<T>>>; };
  if (size_of(dtype) == 1) return setting(std::int8_t());
  if (size_of(dtype) == 2) return setting(std::int16_t());
  if (!combine) return size_of(dtype) == 4 ? setting(std::int32_t()) : setting(int64_t());
  return for_dtype(dtype, [&]<class T>(T) {
    return for_combiner(*combine, []<class Kind>(Kind) {
      return for_each_item<scatter_range<T, combined<Kind::value, T>>>;
    });
  });
}

}  // namespace

runtime::Launch scatter(ir::prim::ScatterOp op) {
  const ir::Value x = op.x();
  const Dim ranges = max(min(floor_div(x.size(2), kColumnsPerRange), kMostRanges), 1);
  const bool is_one_element = fusion::stored_operands(op.op).front().numel() == 1;
  runtime::Launch launch;
  launch.function = scatter_function(x.dtype(), ir::combiner_named(op.mode()));
  launch.parameters = {x.size(1), x.size(2), op.indices().numel(), ranges, is_one_element ? 1 : 0};
  launch.items = x.size(0) * ranges;
  launch.work =
      4 * (x.numel() + op.updates().numel()) + kNanosecond * launch.items * op.indices().numel();
  return launch;
}

}  // namespace canela::cpu::routines
