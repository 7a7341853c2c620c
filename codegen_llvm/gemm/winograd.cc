#include "codegen_llvm/gemm/winograd.h"

#include <algorithm>
#include <cmath>

#include "fusion/transforms/hoist.h"
#include "fusion/transforms/loop_transforms.h"

namespace canela::cpu {
namespace {

// Channels are not cut into blocks, so more would push a block's planes out of the cache.
constexpr std::int64_t kMostChannels = 512;
// A block's planes stay in the second-level cache, and each weight that is read serves this often.
constexpr double kTilesInBlock = 24;
constexpr double kColumnsInBlock = 128;
constexpr double kFewestBlocks = 4;

// Costs, in cycles: for a vector of a plane, a vector of weights from memory, and a result whose
// columns are not contiguous. That of weights fits both Zen 3 and what tuning finds on Zen 5.
constexpr double kInputTransformCost = 4;
constexpr double kOutputTransformCost = 6;
constexpr double kWeightVectorCost = 10.5;
constexpr double kScatteredResultCost = 2;
// Winograd must cost at most this share of the direct sum, to repay its weights and compile time.
constexpr double kLargestShareOfDirect = 0.8;
// Patches of 6x6 have three times the rounding error of the other schedules, and each later
// layer magnifies it. With no limit, VGG-19 and Inception-v3 end with over twice Paddle's error.
// With this one they are level with it, and ResNet-18 and -50 keep their 4x4 tiles.
constexpr double kMostDepthAfterLargePatch = 10;

// The row of the product that each tap slides along, if the window is 3x3 or 5x5 with steps of 1.
std::optional<std::array<Dim, 2>> sliding_rows(const Product& product) {
  std::vector<Dim> dims = implied_by(product.left_in_place->guard());
  dims.push_back(product.left_in_place->dim);
  std::array<Dim, 2> rows;
  for (std::size_t axis = 0; axis < 2; ++axis) {
    const Dim& tap = product.taps[axis];
    const auto slides = [&](const Dim& row) {
      return std::ranges::all_of(dims, [&](const Dim& dim) {
        const auto step = coefficient(dim, tap);
        return step && !step->has_index() && step == coefficient(dim, row);
      });
    };
    const auto row = std::ranges::find_if(product.rows, slides);
    const Dim& size = extent_of(product.taps[0]);
    if (extent_of(tap) != size || (size != 3 && size != 5) || row == product.rows.end())
      return std::nullopt;
    rows[axis] = *row;
  }
  return rows[0] == rows[1] ? std::nullopt : std::optional(rows);
}

class WinogradScheduler {
 public:
  WinogradScheduler(KernelProgram& program, const Target& target, const Nest& nest,
                    const Product& product, std::array<Dim, 2> rows)
      : program_(program),
        target_(target),
        nest_(nest),
        product_(product),
        rows_(std::move(rows)),
        taps_{product.taps[0], product.taps[1]},
        channels_(extent_of(product.run.front()).constant_term()),
        width_(product.tile.width) {
    // Output tiles follow each other along the input's rows.
    const auto position = [&](const Dim& row) { return std::ranges::find(product.rows, row); };
    if (position(rows_[0]) > position(rows_[1])) {
      std::swap(rows_[0], rows_[1]);
      std::swap(taps_[0], taps_[1]);
    }
  }

  Candidate candidate(WinogradForm form) const {
    Schedule schedule = schedule_of(Schedule::Kind::winograd, nest_, product_);
    schedule.output_side = form.side;
    schedule.window_side = form.taps;
    Dim tiles = trip_count(without(product_.rows, {rows_[0], rows_[1]}));
    for (const Dim& row : rows_) tiles = tiles * ceil_div(extent_of(row), form.side);
    const std::int64_t rows = even_size(program_, tiles, kTilesInBlock, product_.tile.rows);
    const Dim& columns = extent_of(product_.column);
    const double others =
        program_.estimate_trips(product_.batch) * program_.estimate(ceil_div(tiles, rows));
    const double wanted =
        std::min(kColumnsInBlock, program_.estimate(columns) / std::ceil(kFewestBlocks / others));
    schedule.blocks = {rows, even_size(program_, columns, wanted, width_), channels_};

    // This model gives only the ratio to the direct sum. `product_.cost` estimates that sum better.
    const double direct =
        cost_of_products(form.taps * form.taps, program_.estimate_trips(product_.rows));
    return {schedule, product_.cost * cost_with(form) / (kLargestShareOfDirect * direct)};
  }

  Winograd build(const Schedule& schedule) {
    out_.form = {schedule.output_side, schedule.window_side};
    cut_into_items(schedule.blocks);
    place_input();
    place_weights();
    finish_tiles();
    prepare_direct_sums();
    return std::move(out_);
  }

 private:
  double cost_of_products(double planes, double rows) const {
    const double columns =
        std::ceil(program_.estimate(extent_of(product_.column)) / width_) * width_;
    return planes * channels_ * columns * (kMultiplyAddCost * rows + kWeightVectorCost) /
           target_.lanes();
  }

  double cost_with(WinogradForm form) const {
    const double all_rows = program_.estimate_trips(product_.rows);
    double tiles = all_rows;
    for (const Dim& row : rows_) {
      const double length = program_.estimate(extent_of(row));
      tiles *= std::ceil(length / form.side) / length;
    }
    const double columns = program_.estimate(extent_of(product_.column));
    const double transforms =
        kInputTransformCost * channels_ * std::ceil(columns / kColumnsInBlock) +
        kOutputTransformCost * columns;
    const bool scatters =
        constant_stride(nest_.stages.back().stores.back().address, product_.column) != 1;
    return cost_of_products(form.planes(), tiles) +
           tiles * form.planes() * transforms / target_.lanes() +
           (scatters ? kScatteredResultCost * all_rows * columns : 0);
  }

  const Expr* at(const Expr* value, const ir::Substitution& substitution) {
    return substitute(program_.exprs, value, substitution);
  }

  BufferId scratch(std::int64_t size, DType dtype = f32) {
    return program_.add_buffer({Buffer::Kind::scratch, dtype, size});
  }

  Winograd::Planes planes_of(std::int64_t length) {
    const std::int64_t row = row_stride(length, f32).constant_term();
    const std::int64_t plane =
        row_stride((out_.tiles.room + product_.tile.rows) * row, f32).constant_term();
    return {scratch(plane * out_.form.planes()), row, plane};
  }

  void cut_into_items(const BlockSizes& sizes) {
    out_.places = without(product_.rows, {rows_[0], rows_[1]});
    for (std::size_t axis = 0; axis < 2; ++axis) {
      out_.places.push_back(program_.new_index(ceil_div(extent_of(rows_[axis]), out_.form.side)));
      corner_[axis] = out_.places.back() * out_.form.side;
    }
    const Dim tiles = trip_count(out_.places);
    out_.tiles = cut(program_, tiles, sizes.rows);
    const Dim& all_columns = extent_of(product_.column);
    columns_ = cut(program_, all_columns, sizes.columns);
    // Neighbouring items share their weights.
    out_.items = joined(joined(product_.batch, columns_.indices), out_.tiles.indices);
    out_.work = trip_count(product_.batch) * all_columns * (tiles + kRowsPerRead) *
                out_.form.planes() * channels_;
  }

  void place_input() {
    ir::Substitution position{{product_.run.front(), 0}};
    for (std::size_t axis = 0; axis < 2; ++axis) {
      out_.patch.push_back(program_.new_index(out_.form.patch()));
      position[rows_[axis]] = corner_[axis] + out_.patch.back();
      position[taps_[axis]] = 0;
      // The last tile may reach past every window.
      out_.margins.push_back(extent_of(rows_[axis]) + out_.form.taps - 2 - corner_[axis] -
                             out_.patch.back());
    }
    const Expr& load = *product_.left_in_place;
    for (const Dim& margin : implied_by(load.guard()))
      out_.margins.push_back(substitute(margin, position));
    out_.input = load.id;
    out_.input_address = substitute(load.dim, position);
    out_.channels = channels_;
    out_.zeros = scratch(channels_);
    out_.pointers = scratch(out_.form.planes() + out_.tiles.room + product_.tile.rows, i64);
    out_.left = planes_of(channels_);
  }

  // The tap's factor in the weight transform at `point`, as a choice among constants.
  const Expr* factor_of(const Dim& point, int tap) {
    fusion::ExprPool& exprs = program_.exprs;
    const Expr* factor = exprs.constant(out_.form.weight_factors(0)[tap], f64);
    for (int i = 1; i < out_.form.patch(); ++i) {
      const Expr* own = exprs.constant(out_.form.weight_factors(i)[tap], f64);
      factor =
          exprs.apply(ir::OpKind::prim_select, f64, {exprs.nonnegative(point - i), own, factor});
    }
    return factor;
  }

  const Expr* transformed(const Expr* weight, std::size_t axis) {
    fusion::ExprPool& exprs = program_.exprs;
    const Expr* sum = nullptr;
    for (int tap = 0; tap < out_.form.taps; ++tap) {
      const Expr* term =
          exprs.apply(ir::OpKind::prim_mul, f64,
                      {factor_of(out_.patch[axis], tap), at(weight, {{taps_[axis], tap}})});
      sum = sum == nullptr ? term : exprs.apply(ir::OpKind::prim_add, f64, {sum, term});
    }
    return sum;
  }

  // A row for each result of an output tile, and room for the last register tile to overhang them.
  std::int64_t direct_rows() const {
    return (out_.form.side * out_.form.side) + product_.tile.rows;
  }

  // Columns past the end repeat the last one.
  const Expr* weight_at(const Dim& panel, const Dim& lane) {
    const Dim column = min(columns_.start + panel * width_ + lane, extent_of(product_.column) - 1);
    return at(product_.right, {{product_.column, column}});
  }

  // Packs [batch, block of columns, plane, panel, channel, lane], the order that they are read in.
  void place_weights() {
    const Dim panel = program_.new_index(ir::ceil_div(columns_.room, width_));
    const Dim lane = program_.new_index(width_);
    const auto cast = [&](const Expr* value, DType dtype) {
      return program_.exprs.apply(ir::OpKind::prim_cast, dtype, {value});
    };
    const Expr* wide = cast(weight_at(panel, lane), f64);
    const Dim& channel = product_.run.front();
    const Expr* packed =
        precompute(program_,
                   joined(joined(used_by(product_.right, product_.batch), columns_.indices),
                          joined(out_.patch, {panel, channel, lane})),
                   cast(transformed(transformed(wide, 1), 0), f32));

    out_.plane = program_.new_index(out_.form.planes());
    out_.panel = program_.new_index(ceil_div(columns_.count(), width_));
    out_.panel_width = width_;
    out_.right = at(packed, {{out_.patch[0], 0},
                             {out_.patch[1], out_.plane},
                             {panel, out_.panel},
                             {channel, 0},
                             {lane, 0}});
    out_.kernel = {f32, product_.tile.rows, product_.tile.vectors, 4, width_};
    const std::int64_t stride = prefetched_at_once(f32, width_) / out_.kernel.unroll;
    out_.ahead = {packed->id, out_.right->dim + channels_ * width_, stride, stride * channels_,
                  width_ / stride - 1};
    out_.products = planes_of(extent_of(panel).constant_term() * width_);
  }

  void finish_tiles() {
    const int side = out_.form.side;
    ir::Substitution places{{product_.column, columns_.position()}};
    std::vector<Dim> tile;
    for (std::size_t axis = 0; axis < 2; ++axis) {
      const Dim& length = extent_of(rows_[axis]);
      out_.extents[axis] = divide_exactly(length, side) ? side : min(side, length - corner_[axis]);
      tile.push_back(program_.new_index(out_.extents[axis]));
      places[rows_[axis]] = corner_[axis] + tile.back();
    }
    const Dim address = (tile[0] * side + tile[1]) * out_.products.row_stride + columns_.inner;
    tile.push_back(columns_.inner);
    out_.sums = scratch(out_.products.row_stride * direct_rows());

    Stage epilogue = epilogue_of(program_, nest_, program_.exprs.load(out_.sums, f32, address));
    substitute(program_, epilogue, places);
    out_.epilogue = vectorize_within(program_, target_, tile, epilogue);
  }

  // Most calls need no direct sums, so their weights are packed on demand and take no memory.
  void prepare_direct_sums() {
    const Dim panel = program_.new_index(extent_of(out_.panel));
    const Dim lane = program_.new_index(width_);
    const std::vector<Dim> indices{panel, taps_[0], taps_[1], product_.run.front(), lane};
    Winograd::Direct& direct = out_.direct;
    const std::int64_t window = trip_count(taps_).constant_term();
    direct.weights =
        scratch(ir::ceil_div(columns_.room, width_).constant_term() * window * channels_ * width_);
    const Store copy{direct.weights, dense_address(indices), weight_at(panel, lane)};
    direct.pack = {Schedule::Kind::rows, {indices, {{{}, {copy}}}}};
    direct.table_stride = direct_rows();
    direct.pointers = scratch(window * direct.table_stride, i64);
  }

  KernelProgram& program_;
  const Target& target_;
  const Nest& nest_;
  const Product& product_;
  // For each axis of the window.
  std::array<Dim, 2> rows_;
  std::array<Dim, 2> taps_;
  std::array<Dim, 2> corner_;
  std::int64_t channels_;
  std::int64_t width_;
  Blocks columns_{};
  Winograd out_{};
};

}  // namespace

std::vector<Candidate> winograd_candidates(KernelProgram& program, const Target& target,
                                           const Nest& nest, const Product& product,
                                           double remaining_depth) {
  if (!product.is_right_constant || product.left_in_place == nullptr ||
      product.left->dtype != f32 || product.taps.size() != 2 || product.run.size() != 1) {
    return {};
  }
  const std::int64_t channels = extent_of(product.run.front()).constant_term();
  const auto rows = sliding_rows(product);
  if (!rows || channels < target.lanes() || channels > kMostChannels) return {};
  const WinogradScheduler scheduler(program, target, nest, product, *rows);
  std::vector<Candidate> found;
  for (const WinogradForm form : {WinogradForm{4, 3}, WinogradForm{2, 3}, WinogradForm{2, 5}}) {
    const bool is_accurate = form.patch() == 4 || remaining_depth <= kMostDepthAfterLargePatch;
    if (is_accurate && extent_of(product.taps[0]) == form.taps)
      found.push_back(scheduler.candidate(form));
  }
  return found;
}

Winograd apply_winograd(KernelProgram& program, const Target& target, const Nest& nest,
                        const Product& product, const Schedule& schedule) {
  return WinogradScheduler(program, target, nest, product, *sliding_rows(product)).build(schedule);
}

}  // namespace canela::cpu
