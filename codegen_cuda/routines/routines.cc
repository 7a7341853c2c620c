#include "codegen_cuda/routines/routines.h"

#include <fmt/format.h>

#include <algorithm>

#include "codegen_cuda/emit/scalars.h"
#include "ir/box_overlap.h"
#include "ir/cell.h"
#include "ir/error.h"
#include "ir/prim.gen.h"
#include "ir/reduction.h"

namespace canela::cuda {
namespace {

namespace prim = ir::prim;

// A routine's kernel loops over any work that a grid of this size does not cover.
constexpr std::int64_t kMostRoutineBlocks = 1 << 20;
// A sort merges this many runs at once. Its last pass takes all that are left.
constexpr std::int64_t kRunsMerged = 16;
constexpr std::int64_t kLongestRun = 1 << 20;
constexpr std::int64_t kShortestChunk = 4096;
// A scan of this many columns keeps a GPU busy with one thread for each.
constexpr double kManyColumns = 4096;

class RoutinePlanner {
 public:
  RoutinePlanner(KernelProgram& program, const fusion::Routine& routine)
      : program_(program), buffers_(routine.buffers) {
    plan(*routine.node);
  }

  std::vector<RoutineStep> steps;

 private:
  void plan(const ir::Node& node) {
    switch (node.kind) {
      case ir::OpKind::prim_scatter:
        return scatter({node});
      case ir::OpKind::prim_scan:
        return scan({node});
      case ir::OpKind::prim_sort: {
        const prim::SortOp op{node};
        return sort(buffers_[0], buffers_[1], op.keys().size(0), op.keys().size(1), op.count(),
                    op.descending());
      }
      case ir::OpKind::prim_search:
        return search({node});
      case ir::OpKind::prim_nonzero:
        return nonzero({node});
      case ir::OpKind::prim_suppress:
        return suppress({node});
      case ir::OpKind::prim_recur:
        return recur({node});
      case ir::OpKind::prim_recur_back:
        return add_recurrence("recur_back", prim::RecurBackOp{node}, buffers_);
      case ir::OpKind::prim_lattice:
        return lattice({node});
      case ir::OpKind::prim_viterbi:
        return viterbi({node});
      default:
        internal_error("{} has no GPU routine", node.info().name);
    }
  }

  static std::string lowest(DType dtype) {
    return literal(ir::identity_of(ir::OpKind::prim_max, dtype), dtype);
  }
  static Dim blocks_for(const Dim& threads) { return ceil_div(threads, kRoutineThreads); }
  static Dim chunks_of(const Dim& length) {
    return max(min(ceil_div(length, kShortestChunk), kRoutineThreads), 1);
  }

  BufferId temporary(DType dtype, const Dim& size) {
    return program_.add_buffer({Buffer::Kind::temporary, dtype, size});
  }

  // `call` is the function with its opening bracket, and any arguments before the buffers.
  void add(const std::string& call, const std::vector<BufferId>& buffers, const ir::Shape& sizes,
           const Dim& blocks) {
    RoutineStep step{buffers_, "", sizes, min(blocks, kMostRoutineBlocks)};
    std::vector<std::string> arguments;
    for (const BufferId id : buffers) {
      const auto position = std::ranges::find(step.buffers, id) - step.buffers.begin();
      if (position == std::ssize(step.buffers)) step.buffers.push_back(id);
      arguments.push_back(fmt::format("buffer{}", position));
    }
    std::vector<std::string> parameters;
    parameters.reserve(step.buffers.size() + sizes.size());
    for (const BufferId id : step.buffers) {
      parameters.push_back(
          fmt::format("{}* buffer{}", memory_type(program_.buffers[id].dtype), parameters.size()));
    }
    for (std::size_t i = 0; i < sizes.size(); ++i) {
      parameters.push_back("Index " + arguments.emplace_back(fmt::format("n{}", i)));
    }
    step.text = fmt::format("(\n    {}) {{\n  {}{});\n}}\n", fmt::join(parameters, ", "), call,
                            fmt::join(arguments, ", "));
    steps.push_back(std::move(step));
  }

  void sort(BufferId keys, BufferId result, const Dim& rows, const Dim& length, const Dim& count,
            bool descending) {
    const std::string call = fmt::format("merge<{}>(", descending);
    const Dim total = rows * length;
    BufferId from = result;  // A dummy: the first pass merges runs of one, and does not read it.
    std::int64_t run = 1;
    for (; run < kLongestRun && !provably_nonnegative(run * kRunsMerged - length);
         run *= kRunsMerged) {
      const BufferId to = temporary(i64, total);
      add(call, {keys, from, to}, {total, length, run, run * kRunsMerged, length},
          blocks_for(total));
      from = to;
    }
    add(call, {keys, from, result}, {total, length, run, length, count}, blocks_for(total));
  }

  void search(prim::SearchOp op) {
    const Dim total = op.values().numel();
    add(fmt::format("search<{}>(", op.right()), buffers_,
        {total, op.keys().size(1), op.values().size(1)}, blocks_for(total));
  }

  void scatter(prim::ScatterOp op) {
    const Dim count = op.indices().numel();
    const Dim total = op.updates().numel();
    const BufferId order = temporary(i64, count);
    sort(buffers_[1], order, 1, count, count, false);
    const Dim stride = program_.buffers[buffers_[0]].size == 1 ? 0 : 1;
    add("copy(", {buffers_[0], buffers_[3]}, {op.x().numel(), stride}, blocks_for(op.x().numel()));
    add(fmt::format("scatter<{}_mode>(", op.mode()), {buffers_[1], order, buffers_[2], buffers_[3]},
        {total, op.x().size(1), op.x().size(2), count}, blocks_for(total));
  }

  void scan(prim::ScanOp op) {
    const ir::Value x = op.x();
    const DType wide = ir::is_float(x.dtype()) ? f64 : x.dtype();
    const std::string identity =
        literal(ir::identity_of(*ir::combiner_named(op.mode()), wide), wide);
    const Dim lines = x.size(0) * x.size(2);
    if (program_.estimate(lines) >= kManyColumns && program_.estimate(x.size(2)) > 1) {
      return add(fmt::format("scan_columns<{}_mode>({}, ", op.mode(), identity), buffers_,
                 {lines, x.size(1), x.size(2)}, blocks_for(lines));
    }
    const Dim chunks = chunks_of(x.size(1));
    const Dim blocks = lines * chunks;
    const BufferId totals = temporary(wide, blocks);
    for (const bool is_first : {true, false}) {
      add(fmt::format("scan_lines<{}, {}_mode>({}, ", is_first, op.mode(), identity),
          {buffers_[0], totals, buffers_[1]}, {blocks, chunks, x.size(1), x.size(2)},
          is_first ? blocks * min(chunks - 1, 1) : blocks);
    }
  }

  void nonzero(prim::NonzeroOp op) {
    const Dim chunks = chunks_of(op.mask().numel());
    const BufferId totals = temporary(i64, chunks);
    for (const bool is_first : {true, false}) {
      add(fmt::format("nonzero<{}>(", is_first), {buffers_[0], totals, buffers_[1]},
          {chunks, op.mask().numel(), op.count()}, chunks);
    }
  }

  void suppress(prim::SuppressOp op) {
    const ir::Value boxes = op.boxes();
    const ir::Measure measure = ir::measure_named(op.measure());
    const auto real = [](double value) { return literal(double{static_cast<float>(value)}, f32); };
    const BufferId overlaps = temporary(boxes.dtype(), op.candidates().numel());
    add(fmt::format("suppress<{}, {:d}>({}, {}, ", measure == ir::Measure::plain,
                    measure == ir::Measure::pixels, real(op.threshold()), real(op.decay())),
        {buffers_[0], buffers_[1], overlaps, buffers_[2]},
        {boxes.size(0), boxes.size(1), min(boxes.size(1), op.limit())}, boxes.size(0));
  }

  void add_recurrence(std::string_view function, auto op, const std::vector<BufferId>& buffers) {
    const ir::Value inputs = op.inputs();
    const ir::Cell cell = ir::cell_named(op.cell());
    const Dim lines = inputs.size(1) * inputs.size(2);
    add(fmt::format("{}<{}, {}>(", function, ir::gate_count(cell), cell == ir::Cell::relu), buffers,
        {inputs.size(0), lines, inputs.size(2), op.state().size(3)}, lines);
  }

  void recur(prim::RecurOp op) {
    const ir::Value inputs = op.inputs();
    std::vector<BufferId> buffers = buffers_;
    buffers.push_back(temporary(inputs.dtype(), inputs.size(1) * inputs.size(2) * inputs.size(3)));
    add_recurrence("recur", op, buffers);
  }

  void lattice(prim::LatticeOp op) {
    const ir::Value scores = op.scores();
    add(fmt::format("lattice({}, ", lowest(scores.dtype())), buffers_, scores.shape(),
        scores.size(0));
  }

  void viterbi(prim::ViterbiOp op) {
    const ir::Value emissions = op.emissions();
    std::vector<BufferId> buffers = buffers_;
    buffers.push_back(temporary(emissions.dtype(), emissions.numel()));
    buffers.push_back(temporary(i32, emissions.numel()));
    add(fmt::format("viterbi({}, ", lowest(emissions.dtype())), buffers, emissions.shape(),
        emissions.size(0));
  }

  KernelProgram& program_;
  std::vector<BufferId> buffers_;
};

}  // namespace

std::vector<RoutineStep> steps_of(KernelProgram& program, const fusion::Routine& routine) {
  return RoutinePlanner(program, routine).steps;
}

}  // namespace canela::cuda
