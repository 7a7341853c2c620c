#include <algorithm>
#include <array>

#include "codegen_llvm/routines/routines.h"
#include "ir/reduction.h"

namespace canela::cpu::routines {
namespace {

// A page of float32, so that the hardware prefetches most of each row.
constexpr int64_t kColumnsPerItem = 1024;

template <class T, ir::OpKind kind>
void scan_columns(const Arguments& arguments, int64_t item) {
  using Total = std::conditional_t<std::is_integral_v<T>, T, double>;
  const int64_t length = arguments.parameters[0];
  const int64_t width = arguments.parameters[1];
  const int64_t blocks = (width + kColumnsPerItem - 1) / kColumnsPerItem;
  const int64_t first = item % blocks * kColumnsPerItem;
  const int64_t offset = item / blocks * length * width + first;
  const T* __restrict x = arguments.buffer<T>(0) + offset;
  T* __restrict result = arguments.buffer<T>(1) + offset;
  // A running maximum or minimum may start from the first element.
  const auto start = [&](int64_t column) -> Total {
    if (kind == ir::OpKind::prim_add) return 0;
    return kind == ir::OpKind::prim_mul ? 1 : x[column];
  };

  if (width == 1) {
    Total total = start(0);
    int64_t i = 0;
    if constexpr (kind == ir::OpKind::prim_add && std::is_same_v<T, float>) {
      // Each iteration waits for one addition of the one before, rather than for four.
      for (; i + 4 <= length; i += 4) {
        const double two = double{x[i]} + x[i + 1];
        const double three = two + x[i + 2];
        result[i] = total + x[i];
        result[i + 1] = total + two;
        result[i + 2] = total + three;
        result[i + 3] = total += three + x[i + 3];
      }
    }
    for (; i < length; ++i) result[i] = total = combined<kind, Total>(total, x[i]);
    return;
  }
  const int64_t columns = std::min(kColumnsPerItem, width - first);
  std::array<Total, kColumnsPerItem> totals;
  for (int64_t j = 0; j < columns; ++j) totals[j] = start(j);
  for (int64_t i = 0; i < length; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      result[i * width + j] = totals[j] = combined<kind, Total>(totals[j], x[i * width + j]);
    }
  }
}

}  // namespace

runtime::Launch scan(ir::prim::ScanOp op) {
  const ir::Value x = op.x();
  runtime::Launch launch;
  launch.function = for_dtype(x.dtype(), [&]<class T>(T) {
    return for_combiner(*ir::combiner_named(op.mode()), []<class Kind>(Kind) {
      return for_each_item<scan_columns<T, Kind::value>>;
    });
  });
  launch.parameters = {x.size(1), x.size(2)};
  launch.items = x.size(0) * min(x.size(1), 1) * ceil_div(x.size(2), kColumnsPerItem);
  launch.work = kNanosecond * x.numel();
  return launch;
}

}  // namespace canela::cpu::routines
