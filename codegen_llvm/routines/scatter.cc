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

// The rows of one work item.
template <class T>
class Range {
 public:
  Range(const Arguments& arguments, int64_t item)
      : arguments_(arguments),
        rows_(arguments.parameters[0]),
        width_(arguments.parameters[1]),
        count_(arguments.parameters[2]) {
    const int64_t ranges = arguments.parameters[3];
    batch_ = item / ranges;
    first_ = rows_ * (item % ranges) / ranges;
    end_ = rows_ * (item % ranges + 1) / ranges;
  }

  // Gives the result the elements of x, unless it works in the memory of x.
  void start(bool is_one_element) const {
    const T* x = arguments_.buffer<T>(0);
    T* result = arguments_.buffer<T>(3);
    const int64_t offset = (batch_ * rows_ + first_) * width_;
    const int64_t length = (end_ - first_) * width_;
    if (x == result) return;
    if (is_one_element) {
      std::fill_n(result + offset, length, *x);
    } else {
      std::copy_n(x + offset, length, result + offset);
    }
  }

  // For each index in the range, calls `visit` with each element of that row of the result, and
  // the matching element of the buffer at `position`, which has the shape of the updates.
  void for_each_element(int position, auto visit) const {
    const auto* indices = arguments_.buffer<int64_t>(1);
    T* result = arguments_.buffer<T>(3) + batch_ * rows_ * width_;
    T* others = arguments_.buffer<T>(position) + batch_ * count_ * width_;
    for (int64_t k = 0; k < count_; ++k) {
      if (indices[k] < first_ || indices[k] >= end_) continue;
      T* __restrict row = result + indices[k] * width_;
      T* __restrict other = others + k * width_;
      if (width_ == 1) {
        visit(*row, *other);
      } else {
        for (int64_t i = 0; i < width_; ++i) visit(row[i], other[i]);
      }
    }
  }

 private:
  const Arguments& arguments_;
  const int64_t rows_, width_, count_;
  int64_t batch_, first_, end_;
};

constexpr int kUpdates = 2;
constexpr int kUndoLog = 4;

template <class T, T (*take_in)(T, T)>
void scatter_range(const Arguments& arguments, int64_t item) {
  const Range<T> range(arguments, item);
  range.start(arguments.parameters[4] != 0);
  // All the rows are logged before any changes, since an index may repeat.
  if (arguments.parameters[5] != 0)
    range.for_each_element(kUndoLog, [](T old, T& log) { log = old; });
  range.for_each_element(kUpdates, [](T& old, T update) { old = take_in(old, update); });
}

template <class T>
void undo_range(const Arguments& arguments, int64_t item) {
  Range<T>(arguments, item).for_each_element(kUndoLog, [](T& changed, T old) { changed = old; });
}

// Calls `choose` with an integer as wide as the dtype.
runtime::NestFunction for_width(DType dtype, auto choose) {
  if (size_of(dtype) == 1) return choose(std::int8_t());
  if (size_of(dtype) == 2) return choose(std::int16_t());
  if (size_of(dtype) == 4) return choose(std::int32_t());
  return choose(int64_t());
}

runtime::NestFunction scatter_function(DType dtype, std::optional<ir::OpKind> combine) {
  if (!combine || size_of(dtype) < 4)
    return for_width(dtype,
                     []<class T>(T) { return for_each_item<scatter_range<T, replaced<T>>>; });
  return for_dtype(dtype, [&]<class T>(T) {
    return for_combiner(*combine, []<class Kind>(Kind) {
      return for_each_item<scatter_range<T, combined<Kind::value, T>>>;
    });
  });
}

}  // namespace

runtime::Launch scatter(ir::prim::ScatterOp op, bool is_in_place, bool has_undo_log) {
  const ir::Value x = op.x();
  const Dim ranges = max(min(floor_div(x.size(2), kColumnsPerRange), kMostRanges), 1);
  const bool is_one_element = fusion::stored_operands(op.op).front().numel() == 1;
  runtime::Launch launch;
  launch.function = scatter_function(x.dtype(), ir::combiner_named(op.mode()));
  launch.parameters = {
      x.size(1),           x.size(2), op.indices().numel(), ranges, is_one_element ? 1 : 0,
      has_undo_log ? 1 : 0};
  launch.items = x.size(0) * ranges;
  launch.work = 4 * ((is_in_place ? 0 : x.numel()) + op.updates().numel()) +
                kNanosecond * launch.items * op.indices().numel();
  if (has_undo_log)
    launch.undo = for_width(x.dtype(), []<class T>(T) { return for_each_item<undo_range<T>>; });
  return launch;
}

}  // namespace canela::cpu::routines
