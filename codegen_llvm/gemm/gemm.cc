#include "codegen_llvm/gemm/gemm.h"

#include <algorithm>

#include "fusion/transforms/hoist.h"
#include "fusion/transforms/loop_transforms.h"

namespace canela::cpu {
namespace {

bool reads_along(const Expr* value, const Dim& index) {
  return std::ranges::any_of(
      loads_under(value), [&](const Expr* load) { return constant_stride(load->dim, index) == 1; });
}

class GemmBuilder {
 public:
  GemmBuilder(KernelProgram& program, const Target& target, const Product& product,
              const BlockSizes& sizes)
      : program_(program),
        target_(target),
        product_(product),
        dtype_(product.left->dtype),
        blocks_(cut_into_blocks(program, product, sizes)) {}

  Gemm build(const Nest& nest) {
    out_.blocks = blocks_;
    place_left();
    std::optional<PrefetchPlan> ahead;
    if (product_.is_right_constant) {
      pack_right_once();
      ahead = next_packed_panel(program_, product_, blocks_, *out_.right);
    } else if (product_.streams_right) {
      read_right(at(at(product_.right, blocks_.places),
                    {{blocks_.columns.inner, blocks_.first_in_panel()}}));
    } else {
      ahead = pack_right();
    }
    if (!ahead) ahead = next_rows(program_, product_, blocks_);
    out_.ahead = ahead.value_or(PrefetchPlan{out_.right->id});

    out_.kernel = {dtype_, product_.tile.rows, product_.tile.vectors, blocks_.unroll,
                   out_.right_stride.as_constant()};
    make_epilogue(nest);

    const Dim rows = trip_count(product_.rows);
    out_.work =
        trip_count(product_.batch) * extent_of(product_.column) *
        ((rows + kRowsPerRead) * substitute(trip_count(product_.depth()), at_zero(product_.batch)) +
         rows * cost_of(out_.epilogue.nest.stages.front()));
    return std::move(out_);
  }

 private:
  const Expr* at(const Expr* value, const ir::Substitution& substitution) {
    return substitute(program_.exprs, value, substitution);
  }

  BufferId scratch(const Dim& size) {
    return program_.add_buffer({Buffer::Kind::scratch, dtype_, size});
  }

  void add_pack(const std::vector<Dim>& indices, const Store& store) {
    if (trip_count(indices) != 0)
      out_.packs.push_back(vectorize_within(program_, target_, indices, {{}, {store}}));
  }

  void place_left() {
    const Expr* load = product_.left_in_place;
    if (load == nullptr && product_.is_left_constant) {
      load = precompute(program_, product_.left_indices(), product_.left);
    }
    IndirectionBuffer& table = out_.left;
    table.follows_depth = blocks_.taps != product_.taps;
    if (load == nullptr) {
      table.rows = {blocks_.rows.inner};
      table.start = at(pack_left(), at_zero(blocks_.run));
    } else {
      table.rows = product_.rows;
      table.first_row = blocks_.rows.start;
      table.start =
          at(at(load, at_zero(product_.run)), {{blocks_.cut_loop, blocks_.depth.position()}});
      if (!table.follows_depth)
        table.offset = blocks_.depth.start * trip_count(without(product_.run, {blocks_.cut_loop}));
      if (!load->guard()->is_constant(1)) table.zeros = scratch(trip_count(product_.run));
    }
    table.stride = blocks_.rows.room + product_.tile.rows;
    table.pointers = program_.add_buffer(
        {Buffer::Kind::scratch, i64, table.stride * blocks_.dense_position(blocks_.taps).second});
  }

  const Expr* pack_left() {
    const std::vector<Dim> depth = joined(blocks_.taps, blocks_.run);
    const auto [position, size] = blocks_.dense_position(depth);
    const BufferId block = scratch(blocks_.rows.room * row_stride(size, dtype_));
    const Dim address = blocks_.rows.inner * row_stride(size, dtype_) + position;
    add_pack(joined({blocks_.rows.inner}, depth),
             {block, address, at(product_.left, blocks_.places)});
    return program_.exprs.load(block, dtype_, address);
  }

  // `load` gives a panel's first column, and walks both the taps and the run as one.
  void read_right(const Expr* load) {
    out_.right = at(load, at_zero(joined(blocks_.taps, blocks_.run)));
    out_.right_stride = coefficient(load->dim, blocks_.run.back()).value();
    if (!blocks_.taps.empty())
      out_.right_tap_stride = coefficient(load->dim, blocks_.taps.back()).value();
  }

  // Packs each block of `right` as [panel, depth, lane].
  std::optional<PrefetchPlan> pack_right() {
    const Expr* value = at(product_.right, blocks_.places);
    const Blocks& columns = blocks_.columns;
    // A convolution's weights have their taps innermost. The block keeps that order, so that it is
    // copied in long stretches.
    const bool ends_with_tap =
        blocks_.run.size() == 1 && !blocks_.taps.empty() && reads_along(value, blocks_.taps.back());
    const std::vector<Dim> loops =
        ends_with_tap ? joined(blocks_.run, blocks_.taps) : joined(blocks_.taps, blocks_.run);
    const std::int64_t width = blocks_.panel_width;
    const Dim position = blocks_.dense_position(loops).first;
    // One spare row keeps the panels out of each other's cache sets.
    const Dim panel_size = (blocks_.dense_position(loops).second + 1) * width;
    const BufferId block = scratch(panel_size * ir::ceil_div(columns.room, width));
    const auto address = [&](const Dim& panel, const Dim& lane) {
      return panel * panel_size + position * width + lane;
    };
    const auto copy = [&](const Dim& panel, const Dim& lane) {
      return Store{block, address(panel, lane), at(value, {{columns.inner, panel * width + lane}})};
    };

    const Dim whole = floor_div(columns.count(), width);
    const Dim panel = program_.new_index(whole);
    const Dim lane = program_.new_index(width);
    add_pack(reads_along(value, columns.inner) ? joined(loops, {panel, lane})
                                               : joined(joined({panel}, loops), {lane}),
             copy(panel, lane));
    if (!divide_exactly(extent_of(product_.column), width)) {
      // What a partial panel held before could be subnormal, which some processors are slow with.
      const Dim rest = program_.new_index(columns.count() - whole * width);
      const std::vector<Dim> once = joined({program_.new_index(min(extent_of(rest), 1))}, loops);
      add_pack(joined(once, {lane}),
               {block, address(whole, lane), program_.exprs.constant(0.0, dtype_)});
      add_pack(joined(once, {rest}), copy(whole, rest));
    }
    read_right(program_.exprs.load(block, dtype_, address(blocks_.panel, 0)));
    return next_block_to_pack(program_, blocks_, value, loops.back());
  }

  // Packs at compile time, as [batch, panel, block of depth, depth, lane]. Past an edge, the last
  // element repeats.
  void pack_right_once() {
    const std::int64_t width = blocks_.panel_width;
    const Dim& columns = extent_of(product_.column);
    const Dim& cut = blocks_.cut_loop;
    const Dim panel = program_.new_index(ceil_div(columns, width));
    const Dim step = program_.new_index(blocks_.depth.room);
    const Dim lane = program_.new_index(width);
    std::vector<Dim> indices =
        joined(joined(used_by(product_.right, product_.batch), {panel}), blocks_.depth.indices);
    std::ranges::replace_copy(product_.depth(), std::back_inserter(indices), cut, step);
    const Expr* packed = precompute(
        program_, joined(indices, {lane}),
        at(product_.right, {{product_.column, min(panel * width + lane, columns - 1)},
                            {cut, min(blocks_.depth.start + step, extent_of(cut) - 1)}}));
    read_right(at(packed, {{panel, floor_div(blocks_.columns.start, width) + blocks_.panel},
                           {step, blocks_.depth.inner},
                           {lane, 0}}));
  }

  void make_epilogue(const Nest& nest) {
    const Dim& row = blocks_.rows.inner;
    const Dim& column = blocks_.columns.inner;
    out_.sums_stride =
        row_stride(ir::ceil_div(blocks_.columns.room, blocks_.panel_width) * blocks_.panel_width,
                   dtype_)
            .constant_term();
    out_.sums = scratch((blocks_.rows.room + product_.tile.rows) * out_.sums_stride);
    const Expr* sum = program_.exprs.load(out_.sums, dtype_, row * out_.sums_stride + column);

    Stage epilogue = epilogue_of(program_, nest, sum);
    substitute(program_, epilogue, blocks_.places);
    out_.epilogue_lines = epilogue_lines(program_, blocks_, epilogue);
    out_.epilogue = vectorize_within(program_, target_, unflattened(epilogue), epilogue);
  }

  // The epilogue's indices. A few rows that lie between the columns of the result, as in a strided
  // transposed convolution, get their own indices back, so that their stores can be interleaved.
  std::vector<Dim> unflattened(Stage& epilogue) {
    const Dim& column = blocks_.columns.inner;
    const auto stride = constant_stride(epilogue.stores.back().address, column).value_or(0);
    if (!blocks_.rows.indices.empty() || stride < 2 || stride > kMaxShuffledStride) {
      return {blocks_.rows.inner, column};
    }
    substitute(program_, epilogue, {{blocks_.rows.inner, dense_address(product_.rows)}});
    std::vector<Dim> inner = product_.rows;
    std::erase_if(inner, [&](const Dim& row) {
      return constant_stride(epilogue.stores.back().address, row).value_or(stride) >= stride;
    });
    return joined(joined(without(product_.rows, inner), {column}), inner);
  }

  KernelProgram& program_;
  const Target& target_;
  const Product& product_;
  const DType dtype_;
  const Blocking blocks_;
  Gemm out_{};
};

}  // namespace

VectorNest vectorize_within(KernelProgram& program, const Target& target,
                            const std::vector<Dim>& indices, const Stage& stage) {
  Nest nest{indices, {stage}};
  for (const Dim& index : indices) {
    if (extent_of(index) == 1) replace_index(program, nest, index, 0, {});
  }
  coalesce(program, nest);
  return vectorize(program, target, std::move(nest));
}

Stage epilogue_of(KernelProgram& program, const Nest& nest, const Expr* sum) {
  std::unordered_map<BufferId, const Expr*> stored;
  fusion::Rewriter forward([&](Expr expr) {
    const auto found = expr.kind == Expr::Kind::load ? stored.find(expr.id) : stored.end();
    return found != stored.end() ? found->second : program.exprs.make(std::move(expr));
  });
  Stage epilogue;
  for (const Stage& stage : nest.stages) {
    for (const Store& store : stage.stores) {
      const Buffer& buffer = program.buffers[store.buffer];
      const Expr* value = program.exprs.apply(ir::OpKind::prim_cast, buffer.dtype,
                                              {store.combine ? sum : forward(store.value)});
      stored[store.buffer] = value;
      if (buffer.kind != Buffer::Kind::local)
        epilogue.stores.push_back({store.buffer, store.address, value});
    }
  }
  return epilogue;
}

Gemm apply_gemm(KernelProgram& program, const Target& target, const Nest& nest,
                const Product& product, const BlockSizes& sizes) {
  return GemmBuilder(program, target, product, sizes).build(nest);
}

}  // namespace canela::cpu
