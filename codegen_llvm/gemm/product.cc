#include "codegen_llvm/gemm/product.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "codegen_llvm/schedule/schedule.h"
#include "codegen_llvm/schedule/window.h"
#include "fusion/kernel/accesses.h"
#include "fusion/kernel/indices.h"
#include "fusion/transforms/hoist.h"
#include "fusion/transforms/loop_transforms.h"

namespace canela::cpu {
namespace {

using fusion::Expr;
using fusion::extent_of;
using fusion::holds;
using fusion::joined;
using fusion::KernelProgram;
using fusion::Nest;
using fusion::without;

// Each row of a tile takes a general register for its address.
constexpr int kMostRows = 8;
constexpr int kMostVectors = 8;
// Below these, most lanes would be padding, or setting up the blocks would take longest.
constexpr std::int64_t kFewestColumns = 4;
constexpr std::int64_t kFewestMultiplications = 256;
constexpr double kLeastDepthOfFewColumns = 64;
// Each run read in place costs a pointer, so short ones are joined, or else packed.
constexpr std::int64_t kShortestRun = 3;
constexpr std::int64_t kLongestJoinedRun = 64;
// Fewer would fill a transposition's vectors badly, and read the other operand too often.
constexpr double kFewestTransposedRows = 32;

// Costs, in cycles.
constexpr double kMultiplyAddLatency = 4;
constexpr double kPanelLoadCost = 0.1;
// A partial panel needs packing, and code of its own for that.
constexpr double kRaggedSurcharge = 1.05;
// For each element.
constexpr double kCopyCost = 0.3;
constexpr double kInterleaveCost = 0.2;
constexpr double kTransposeCost = 0.5;
constexpr double kGatherCost = 3;
// About how many rows or columns share the packing of the other operand.
constexpr double kSharedPacking = 128;
// Transposing an operand beforehand costs as much as packing it this often.
constexpr double kPacksPerTransposition = 2;

// Whether it is some value within bounds on its indices, and zero outside them.
bool is_padded(const Expr& expr) {
  const auto is_bound = [](const Expr* part) {
    return part->kind == Expr::Kind::holds || part->is_apply(ir::OpKind::prim_bit_and);
  };
  return expr.is_apply(ir::OpKind::prim_select) && expr.operands[2]->kind == Expr::Kind::constant &&
         ir::as_double(expr.operands[2]->value) == 0 &&
         std::ranges::all_of(fusion::post_order({expr.operands.data(), 1}), is_bound);
}

bool is_run(const Expr& expr, const Dim& index) {
  return expr.kind == Expr::Kind::load && !expr.is_indirect_load() &&
         expr.guard()->is_constant(1) && constant_stride(expr.dim, index) == 1;
}

const Expr* in_place(const Expr* left, const Product& product) {
  const Expr* load = is_padded(*left) ? left->operands[1] : left;
  if (load->kind != Expr::Kind::load || load->is_indirect_load() ||
      constant_stride(load->dim, product.run.back()) != 1) {
    return nullptr;
  }
  const Expr* guard = load->guard();
  const bool is_plain = load == left
                            ? guard->is_constant(1)
                            : guard == left->operands[0] && used_by(guard, product.run).empty();
  const bool is_too_short =
      !product.taps.empty() &&
      provably_nonnegative(kShortestRun - 1 - fusion::trip_count(product.run));
  return is_plain && !is_too_short ? load : nullptr;
}

class Chooser {
 public:
  Chooser(const KernelProgram& program, const Target& target, const Nest& nest)
      : program_(program),
        target_(target),
        nest_(nest),
        product_(*nest.stages.front().stores.front().value),
        indices_(joined(nest.tile, nest.stages.front().loops)) {
    std::vector<Dim> stored;
    for (const fusion::Stage& stage : nest.stages) {
      for (const fusion::Store& store : stage.stores) stored.push_back(store.address);
    }
    result_ = fusion::main_address(stored, indices_);
  }

  std::optional<Product> choose() const {
    std::optional<Product> best;
    double least = std::numeric_limits<double>::infinity();
    for (const int side : {1, 0}) {
      const Expr* right = product_.operands[side];
      const Expr* left = product_.operands[1 - side];
      const std::vector<Dim> rows = without(nest_.tile, used_by(right, nest_.tile));
      for (const Dim& column : without(nest_.tile, used_by(left, nest_.tile))) {
        const Product product = arrange(left, right, without(rows, {column}), column);
        if (!is_worthwhile(product) || cost(product) >= least) continue;
        least = cost(product);
        best = product;
      }
    }
    return best;
  }

 private:
  Dim address_in(const Expr* operand) const {
    std::vector<Dim> addresses;
    for (const Expr* load : loads_under(operand)) addresses.push_back(load->dim);
    return fusion::main_address(addresses, indices_);
  }

  Product arrange(const Expr* left, const Expr* right, std::vector<Dim> rows,
                  const Dim& column) const {
    const bool has_few_rows = provably_nonnegative(kMostRows - fusion::trip_count(rows));
    if (constant_stride(result_, column) != 1 && !has_few_rows)
      rows = contiguous_rows(rows, result_);
    Product product{.left = left,
                    .right = right,
                    .batch = without(without(nest_.tile, rows), {column}),
                    .rows = rows,
                    .column = column,
                    .tile = register_tile(rows, column)};
    split_depth(product);
    product.left_in_place = in_place(left, product);
    // It is packed along the whole depth and all columns, even those that it does not vary along.
    product.is_left_known = is_known(program_, product.left_indices(), left);
    product.is_right_known = is_known(
        program_, joined(used_by(right, product.batch), joined({column}, product.depth())), right);
    product.streams_right = !product.is_right_known && product.depth().size() == 1 &&
                            program_.estimate_trips(rows) <= product.tile.rows &&
                            is_run(*right, column) &&
                            fixed_stride(right->dim, product.run.back()) &&
                            divide_exactly(extent_of(column), product.tile.width);
    const Dim address = address_in(left);
    product.is_left_transposed =
        !product.is_left_known && constant_stride(address, product.run.back()) != 1 &&
        std::ranges::any_of(rows,
                            [&](const Dim& row) { return constant_stride(address, row) == 1; });
    product.transposes_left_first = product.is_left_transposed && product.packs_right() &&
                                    !repeats_elements(product) &&
                                    times_packed(product) > 2 * kPacksPerTransposition;
    if (product.is_left_transposed && !product.transposes_left_first &&
        !repeats_elements(product)) {
      // Rows that ran on into the next image would be gathered one by one.
      const std::vector<Dim> run = contiguous_rows(rows, address);
      if (run.size() < rows.size() && program_.estimate_trips(run) >= kFewestTransposedRows)
        return arrange(left, right, run, column);
    }
    return product;
  }

  // As a window does: stored, it would be larger than what it reads.
  bool repeats_elements(const Product& product) const {
    const double size = program_.estimate_trips(product.left_indices());
    return std::ranges::none_of(loads_under(product.left), [&](const Expr* load) {
      return program_.estimate(program_.buffers[load->id].size) >= size;
    });
  }

  double times_packed(const Product& product) const {
    return std::ceil(program_.estimate(extent_of(product.column)) / kSharedPacking) *
           program_.estimate_trips(without(product.batch, used_by(product.left, product.batch)));
  }

  // Guarded loops are taps, so that a guard is tested once for a run of elements.
  void split_depth(Product& product) const {
    std::vector<Dim> loops = nest_.stages.front().loops;
    const Dim address = address_in(product.left);
    const auto stride = [&](const Dim& loop) { return coefficient(address, loop).value_or(0); };
    const auto is_guarded = [&](const Dim& loop) {
      return is_padded(*product.left) && varies(*product.left->operands[0], loop);
    };
    std::ranges::sort(loops, std::greater{}, [&](const Dim& loop) {
      return std::tuple(is_guarded(loop), stride(loop) == 0, program_.estimate(stride(loop)));
    });
    auto first = loops.end() - 1;
    while (first != loops.begin() && !is_guarded(first[-1]) &&
           stride(first[-1]) == fusion::trip_count({first, loops.end()}) &&
           provably_nonnegative(kLongestJoinedRun - fusion::trip_count({first - 1, loops.end()}))) {
      --first;
    }
    product.run = {first, loops.end()};
    product.taps = {loops.begin(), first};
    // The longest is the one to cut into blocks.
    const auto longest = std::ranges::max_element(
        product.taps, {}, [&](const Dim& tap) { return program_.estimate(extent_of(tap)); });
    if (!product.taps.empty()) std::rotate(product.taps.begin(), longest, longest + 1);
  }

  // Those that the address walks as one with a stride of 1, which a transposition needs.
  static std::vector<Dim> contiguous_rows(const std::vector<Dim>& rows, const Dim& address) {
    std::vector<Dim> run;
    for (Dim stride = 1;; stride = stride * extent_of(run.front())) {
      const auto next = std::ranges::find_if(rows, [&](const Dim& row) {
        return coefficient(address, row) == stride && !holds(run, row);
      });
      if (next == rows.end()) return run.empty() ? rows : run;
      run.insert(run.begin(), *next);
    }
  }

  static double cycles_per_step(const RegisterTile& tile) {
    return std::max(kMultiplyAddCost * tile.rows * tile.vectors, kMultiplyAddLatency) +
           kPanelLoadCost * (tile.rows + 2 * tile.vectors);
  }

  double multiply_cost(const RegisterTile& tile, double rows, const Dim& column) const {
    const double panels = std::ceil(program_.estimate(extent_of(column)) / tile.width);
    const bool is_ragged = !divide_exactly(extent_of(column), tile.width);
    return panels * rows / tile.rows * cycles_per_step(tile) * (is_ragged ? kRaggedSurcharge : 1);
  }

  RegisterTile register_tile(const std::vector<Dim>& rows, const Dim& column) const {
    const std::int64_t lanes = target_.lanes_of(product_.dtype);
    // One register holds an element of `left`, and without FMA another holds a product.
    const int registers = target_.registers() - (target_.isa == Isa::sse2 ? 2 : 1);
    const auto most = static_cast<int>(std::min<std::int64_t>(
        fusion::trip_count(rows).as_constant().value_or(kMostRows), kMostRows));
    std::vector<RegisterTile> tiles;
    for (int vectors = 1; vectors <= kMostVectors; ++vectors) {
      const int height = most == 1 ? 1 : std::min(registers / vectors - 1, most);
      if (height > 1 || most == 1) tiles.push_back({height, vectors, vectors * lanes});
    }
    return *std::ranges::min_element(
        tiles, {}, [&](const RegisterTile& tile) { return multiply_cost(tile, most, column); });
  }

  bool is_worthwhile(const Product& product) const {
    // The chunks of a split reduction differ in length, so they cannot share a register tile.
    const Dim depth = fusion::trip_count(product.depth());
    if (substitute(depth, fusion::at_zero(product.batch)).has_index() ||
        (depth.has_index() && product.depth().size() > 1)) {
      return false;
    }
    const Dim& columns = extent_of(product.column);
    const Dim work =
        fusion::trip_count(product.rows) * columns * fusion::trip_count(product.depth());
    const bool is_deep = program_.estimate_trips(product.depth()) >= kLeastDepthOfFewColumns;
    if ((provably_nonnegative(kFewestColumns - 1 - columns) && !is_deep) ||
        provably_nonnegative(kFewestMultiplications - 1 - work)) {
      return false;
    }
    // With one row, no element of `right` is used twice.
    return !product.rows.empty() || product.is_right_known || product.streams_right;
  }

  // Of copying an element of `operand` to a block that is contiguous along `lane`.
  double packing_cost(const Expr* operand, const Dim& lane) const {
    const Dim address = address_in(operand);
    const bool is_guarded = std::ranges::any_of(fusion::post_order({&operand, 1}), [](auto* part) {
      return part->kind == Expr::Kind::holds;
    });
    if (constant_stride(address, lane) == 1) return kCopyCost;
    return kCopyCost + (is_guarded || !coefficient(address, lane) ? kGatherCost : kTransposeCost);
  }

  double cost(const Product& product) const {
    const double rows = program_.estimate_trips(product.rows);
    const double columns = program_.estimate(extent_of(product.column));
    double step =
        multiply_cost(product.tile, std::max<double>(rows, product.tile.rows), product.column);
    if (product.packs_right()) {
      step +=
          packing_cost(product.right, product.column) * columns * std::ceil(rows / kSharedPacking);
    }
    if (product.left_in_place == nullptr && !product.is_left_known) {
      step += packing_cost(product.left, product.run.back()) * rows *
              std::ceil(columns / kSharedPacking) *
              (product.transposes_left_first ? kPacksPerTransposition / times_packed(product) : 1);
    }
    const auto stride = constant_stride(result_, product.column).value_or(kMaxShuffledStride + 1);
    const double epilogue = stride == 1                    ? 0
                            : stride <= kMaxShuffledStride ? kInterleaveCost
                                                           : kTransposeCost;
    return program_.estimate_trips(product.batch) *
           (step * program_.estimate_trips(product.depth()) + epilogue * rows * columns);
  }

  const KernelProgram& program_;
  const Target& target_;
  const Nest& nest_;
  const Expr& product_;
  std::vector<Dim> indices_;
  Dim result_;
};

}  // namespace

std::vector<Dim> Product::depth() const { return joined(taps, run); }

std::vector<Dim> Product::left_indices() const {
  return joined(used_by(left, joined(batch, rows)), depth());
}

std::optional<Product> as_product(const KernelProgram& program, const Target& target,
                                  const Nest& nest) {
  const fusion::Stage& first = nest.stages.front();
  const fusion::Store& store = first.stores.front();
  if (!store.contracts || !ir::is_float(store.value->dtype) || first.loops.empty() ||
      first.stores.size() > 1 || !is_splittable(nest) || find_window(nest)) {
    return std::nullopt;
  }
  return Chooser(program, target, nest).choose();
}

}  // namespace canela::cpu
