#include <algorithm>
#include <array>

#include "codegen_llvm/routines/routines.h"
#include "ir/box_overlap.h"

namespace canela::cpu::routines {
namespace {

// Kept boxes that a candidate is tested against at once.
constexpr int64_t kBoxesPerBlock = 32;

template <class T>
struct KeptBlock {
  std::array<T, kBoxesPerBlock> left, top, right, bottom, area;
};

template <class T, ir::Measure measure>
[[gnu::always_inline]] inline bool any_suppresses(const KeptBlock<T>& kept, int64_t count,
                                                  ir::Box<T> box, T area, T threshold) {
  int found = 0;
  for (int i = 0; i < kBoxesPerBlock; ++i) {
    const ir::Box<T> other{kept.left[i], kept.top[i], kept.right[i], kept.bottom[i]};
    const int suppresses = ir::is_suppressed(box, other, area + kept.area[i], measure, threshold);
    found |= suppresses & static_cast<int>(i < static_cast<int>(count));
  }
  return found != 0;
}

template <class T, ir::Measure measure>
[[gnu::always_inline]] inline void suppress_row(const Arguments& arguments, int64_t row) {
  const int64_t length = arguments.parameters[0];
  const int64_t limit = arguments.parameters[1];
  T threshold = arguments.real(2);
  const T decay = arguments.real(3);
  const auto* boxes = arguments.buffer<ir::Box<T>>(0) + row * length;
  const auto* candidates = arguments.buffer<std::uint8_t>(1) + row * length;
  auto* is_kept = arguments.buffer<std::uint8_t>(2) + row * length;
  auto* blocks = reinterpret_cast<KeptBlock<T>*>(arguments.scratch);

  std::fill_n(is_kept, length, 0);
  int64_t count = 0;
  for (int64_t i = 0; i < length && count < limit; ++i) {
    if (candidates[i] == 0) continue;
    const ir::Box<T> box = boxes[i];
    const T area = ir::area_of(box, measure);
    bool is_free = true;
    for (int64_t first = 0; first < count && is_free; first += kBoxesPerBlock) {
      is_free = !any_suppresses<T, measure>(blocks[first / kBoxesPerBlock], count - first, box,
                                            area, threshold);
    }
    if (!is_free) continue;
    KeptBlock<T>& block = blocks[count / kBoxesPerBlock];
    const int64_t at = count++ % kBoxesPerBlock;
    if (at == 0) block = {};
    block.left[at] = box[0];
    block.top[at] = box[1];
    block.right[at] = box[2];
    block.bottom[at] = box[3];
    block.area[at] = area;
    is_kept[i] = 1;
    if (threshold > 0.5) threshold *= decay;
  }
}

template <class T>
runtime::NestFunction suppression(ir::Measure measure) {
  using enum ir::Measure;
  if (measure == plain) return widest<suppress_row<T, plain>>();
  if (measure == guarded) return widest<suppress_row<T, guarded>>();
  return widest<suppress_row<T, pixels>>();
}

}  // namespace

runtime::Launch suppress(ir::prim::SuppressOp op) {
  const ir::Value boxes = op.boxes();
  const ir::Measure measure = ir::measure_named(op.measure());
  const Dim most = min(boxes.size(1), op.limit());
  runtime::Launch launch;
  launch.function =
      boxes.dtype() == f32 ? suppression<float>(measure) : suppression<double>(measure);
  launch.parameters = {boxes.size(1), op.limit()};
  for (const double real : {op.threshold(), op.decay()}) {
    launch.parameters.push_back(real_parameter(real));
  }
  launch.items = boxes.size(0);
  launch.work = kNanosecond * boxes.size(0) * boxes.size(1) * (4 + floor_div(most, 8));
  launch.scratch_bytes = int64_t{sizeof(KeptBlock<double>)} * ceil_div(most, kBoxesPerBlock);
  return launch;
}

}  // namespace canela::cpu::routines
