#include "codegen_llvm/winograd_emitter.h"

#include "codegen_llvm/tile_loops.h"

namespace canela::cpu {
namespace {

using fusion::dense_address;
using llvm::Value;

// The transforms magnify the sums' rounding errors four times, so accumulators take few terms. That
// costs up to a tenth of the time. With many channels, adding up runs of 16 would undo their gain.
std::int64_t channels_at_once(std::int64_t channels) { return channels <= 64 ? 16 : 32; }

class WinogradEmitter {
 public:
  WinogradEmitter(Frame& frame, const Winograd& plan)
      : frame_(frame), plan_(plan), builder_(frame.builder()), loops_(frame.loops()) {}

  void emit() {
    frame_.clear(plan_.zeros);
    frame_.items().one_by_one(plan_.items, [&] {
      each_square([&](const Dim& row) { transform_patch(row); });
      fill_row_table();
      loops_.each(std::array{plan_.plane, plan_.panel}, [&] { multiply_panel(); });
      each_square([&](const Dim& row) { finish_square(row); });
    });
  }

 private:
  Value* integer(std::int64_t value) { return builder_.getInt64(value); }
  Value* row_table() { return frame_.pointer(plan_.pointers, plan_.form.planes()); }

  void each_square(const std::function<void(const Dim& row)>& body) {
    const Blocks& squares = plan_.squares;
    WorkItems(builder_, loops_, loops_.emit(squares.start),
              loops_.emit(squares.start + squares.count()))
        .one_by_one(plan_.places, [&] { body(dense_address(plan_.places) - squares.start); });
  }

  void transform_patch(const Dim& row) {
    // One square would be too near for memory's latency.
    const Dim ahead = coefficient(plan_.input_address, plan_.places.back()).value_or(0) * 2;
    loops_.each(plan_.patch, [&] {
      builder_.CreateStore(
          frame_.pointer_or(plan_.input, plan_.input_address, plan_.margins, plan_.zeros),
          frame_.pointer(plan_.pointers, dense_address(plan_.patch)));
    });
    call_input_transform(builder_, plan_.form, frame_.pointer(plan_.pointers, 0),
                         integer(plan_.channels),
                         frame_.pointer(plan_.left.buffer, row * plan_.left.row_stride),
                         integer(plan_.left.plane_stride), loops_.emit(ahead));
  }

  // A tile that is taller than the rest of the block repeats its last row.
  void fill_row_table() {
    const Dim row = Dim::index(-3, plan_.squares.room + plan_.kernel.rows);
    loops_.each({&row, 1}, [&] {
      const Dim start = min(row, plan_.squares.count() - 1) * plan_.left.row_stride;
      builder_.CreateStore(frame_.pointer(plan_.left.buffer, start),
                           frame_.pointer(plan_.pointers, plan_.form.planes() + row));
    });
  }

  void multiply_panel() {
    const Dim corner = plan_.plane * plan_.products.plane_stride + plan_.panel * plan_.panel_width;
    call(builder_, plan_.kernel,
         {.rows = loops_.emit(plan_.squares.count()),
          .taps = integer(1),
          .steps = integer(plan_.channels),
          .most_terms = integer(channels_at_once(plan_.channels)),
          .table = row_table(),
          .table_stride = integer(0),
          .left_offset = loops_.emit(plan_.plane * plan_.left.plane_stride),
          .padding = llvm::ConstantPointerNull::get(builder_.getPtrTy()),
          .right = frame_.pointer(plan_.right->id, plan_.right->dim),
          .right_stride = integer(plan_.panel_width),
          .right_tap_stride = integer(0),
          .sums = frame_.pointer(plan_.products.buffer, corner),
          .sums_stride = integer(plan_.products.row_stride),
          .is_first = builder_.getTrue(),
          .ahead = frame_.pointer(plan_.ahead.buffer, plan_.ahead.start),
          .ahead_stride = loops_.emit(plan_.ahead.step_stride * plan_.kernel.unroll),
          .ahead_tile_stride = loops_.emit(plan_.ahead.tile_stride),
          .ahead_last_tile = loops_.emit(plan_.ahead.last_tile)});
  }

  void finish_square(const Dim& row) {
    const Winograd::Planes& products = plan_.products;
    Value* is_finite = call_output_transform(
        builder_, plan_.form, frame_.pointer(products.buffer, row * products.row_stride),
        integer(products.plane_stride),
        loops_.emit(fusion::extent_of(plan_.panel) * plan_.panel_width),
        frame_.pointer(plan_.sums, 0), integer(products.row_stride));
    loops_.usually(is_finite, [] {}, [&] { emit_all_tiles(frame_, plan_.direct_sums); });
    emit_all_tiles(frame_, plan_.epilogue);
  }

  Frame& frame_;
  const Winograd& plan_;
  llvm::IRBuilder<>& builder_;
  Loops& loops_;
};

}  // namespace

runtime::Launch emit_launch(const Site& site, const Winograd& winograd) {
  fusion::Nest both = winograd.epilogue.nest;
  both.stages.push_back(winograd.direct_sums.nest.stages.front());
  std::vector<fusion::BufferId> buffers = both.buffers();
  buffers.insert(buffers.end(), {winograd.zeros, winograd.pointers, winograd.left.buffer,
                                 winograd.right->id, winograd.products.buffer});
  Frame frame(site, std::move(buffers));
  WinogradEmitter(frame, winograd).emit();
  site.module.compile_quickly();
  return frame.finish(winograd.work);
}

}  // namespace canela::cpu
