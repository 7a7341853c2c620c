#include "codegen_llvm/contraction.h"

#include <algorithm>

#include "codegen_llvm/blocking.h"
#include "fusion/hoist.h"
#include "fusion/loop_transforms.h"

namespace canela::cpu {
namespace {

using fusion::Buffer;
using fusion::BufferId;
using fusion::dense_address;
using fusion::Expr;
using fusion::extent_of;
using fusion::KernelProgram;
using fusion::Nest;
using fusion::Stage;
using fusion::trip_count;

constexpr std::int64_t kCacheLine = 64;
// A core that is shared with another thread has no slots to spare for a loop's own instructions.
constexpr int kUnroll = 4;
// Smaller weights stay in the second-level cache, or come quickly enough from the third.
constexpr double kFarBytes = 64 << 10;
// Bringing an element of `right` to the core takes as long as this many rows of multiply-adds.
constexpr std::int64_t kRowsPerRead = 4;

// An extent cut into blocks.
struct Blocks {
  Blocks(KernelProgram& program, const Dim& extent, std::int64_t most, std::int64_t fewest = 0)
      : count(extent), room(most) {
    if (extent.as_constant().value_or(most + 1) <= most) {
      room = extent.constant_term();
    } else {
      indices = {program.new_index(max(ceil_div(extent, most), fewest))};
      start = indices.front() * most;
      const bool is_even = extent.as_constant() && divide_exactly(extent, most);
      count = is_even ? most : min(most, extent - start);
    }
    inner = program.new_index(count);
  }

  Dim number() const { return indices.empty() ? 0 : indices.front(); }
  Dim position() const { return start + inner; }

  /// One, or none if there is one block.
  std::vector<Dim> indices;
  Dim start;
  /// Of this block, and of the largest.
  Dim count;
  std::int64_t room;
  Dim inner;
};

void append(std::vector<Dim>& indices, const std::vector<Dim>& more) {
  indices.insert(indices.end(), more.begin(), more.end());
}

std::vector<Dim> joined(std::vector<Dim> indices, const std::vector<Dim>& more) {
  append(indices, more);
  return indices;
}

double tune(const char* name, double usual) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::atof(text) : usual;
}

// 1 or 0.
Dim has_next(const Dim& index) { return min(extent_of(index) - 1 - index, 1); }

ir::Substitution at_zero(const std::vector<Dim>& indices) {
  ir::Substitution zeros;
  for (const Dim& index : indices) zeros[index] = 0;
  return zeros;
}

class Scheduler {
 public:
  Scheduler(KernelProgram& program, const Target& target, const Nest& nest, Product product)
      : program_(program),
        target_(target),
        nest_(nest),
        product_(std::move(product)),
        dtype_(product_.left->dtype),
        blocking_(choose_blocking(program, product_)),
        rows_(program, trip_count(product_.rows), blocking_.rows),
        columns_(program, extent_of(product_.column), blocking_.columns),
        // An empty depth must still give zeros.
        steps_(program, extent_of(cut_loop()), blocking_.depth_steps, 1),
        taps_(product_.taps),
        run_(product_.run) {
    std::ranges::replace(taps_, cut_loop(), steps_.inner);
    std::ranges::replace(run_, cut_loop(), steps_.inner);
  }

  Contraction schedule() {
    out_.items =
        joined(product_.batch, blocking_.keeps_columns ? joined(columns_.indices, rows_.indices)
                                                       : joined(rows_.indices, columns_.indices));
    out_.depth_blocks = steps_.indices;
    out_.row = rows_.inner;
    out_.panel = program_.new_index(ceil_div(columns_.count, product_.tile.width));
    out_.steps = trip_count(run_);

    place_left();
    if (product_.is_right_known) {
      pack_right_once();
    } else if (product_.streams_right) {
      read_right(at(product_.right, {{cut_loop(), steps_.position()},
                                     {product_.column, columns_.start + first_in_panel()}}));
    } else {
      pack_right();
    }
    // Three channels make runs of 3, 9 or 21.
    const std::int64_t steps = out_.steps.as_constant().value_or(kUnroll);
    out_.kernel = {dtype_, product_.tile.rows, product_.tile.vectors,
                   steps % kUnroll != 0 && steps % 3 == 0 ? 3 : kUnroll,
                   out_.right_stride.as_constant()};
    make_epilogue();
    if (tune("PL", 1)) fetch_next_rows();

    const Dim rows = trip_count(product_.rows);
    out_.work = trip_count(product_.batch) * extent_of(product_.column) *
                ((rows + kRowsPerRead) * trip_count(product_.depth()) +
                 rows * cost_of(out_.epilogue.nest.stages.front()));
    return std::move(out_);
  }

 private:
  const Dim& cut_loop() const { return blocking_.depth_loop; }
  Dim first_in_panel() const { return out_.panel * product_.tile.width; }

  const Expr* at(const Expr* value, const ir::Substitution& substitution) {
    Stage stage{{}, {{0, 0, value}}};
    substitute(program_, stage, substitution);
    return stage.stores.front().value;
  }

  // Where the nest's indices are, within the block.
  ir::Substitution in_block() const {
    ir::Substitution places{{cut_loop(), steps_.position()},
                            {product_.column, columns_.position()}};
    Dim rest = rows_.position();
    for (std::size_t i = product_.rows.size(); i-- > 0;) {
      const Dim& extent = extent_of(product_.rows[i]);
      const Dim outer = i == 0 ? 0 : floor_div(rest, extent);
      places[product_.rows[i]] = rest - outer * extent;
      rest = outer;
    }
    return places;
  }

  BufferId scratch(const Dim& size) {
    return program_.add_buffer({Buffer::Kind::scratch, dtype_, size});
  }

  // An odd number of cache lines, so that a column of rows uses every set of the cache.
  Dim row_stride(const Dim& length) const {
    const std::int64_t line = kCacheLine / static_cast<std::int64_t>(size_of(dtype_));
    return (floor_div(ceil_div(length, line), 2) * 2 + 1) * line;
  }

  Dim room_of(const Dim& loop) const {
    return loop == steps_.inner ? steps_.room : extent_of(loop);
  }

  // The position in a dense block of depth, and the size of that block.
  std::pair<Dim, Dim> position_in(const std::vector<Dim>& loops) const {
    Dim position;
    Dim size = 1;
    for (const Dim& loop : loops) {
      position = position * room_of(loop) + loop;
      size = size * room_of(loop);
    }
    return {position, size};
  }

  Schedule schedule_of(Nest nest) {
    for (const Dim& index : std::vector(nest.tile)) {
      if (extent_of(index) == 1) replace_index(program_, nest, index, 0, {});
    }
    coalesce(program_, nest);
    return choose_schedule(program_, target_, std::move(nest));
  }

  void add_pack(std::vector<Dim> indices, fusion::Store store) {
    if (trip_count(indices) == 0) return;
    out_.packs.push_back(schedule_of({std::move(indices), {{{}, {std::move(store)}}}}));
  }

  void place_left() {
    const Expr* load = product_.left_in_place;
    const std::vector<Dim> own =
        joined(used_by(product_.left, joined(product_.batch, product_.rows)), product_.depth());
    if (load == nullptr && is_known(program_, own, product_.left)) {
      load = precompute(program_, own, product_.left);
    }
    RowTable& table = out_.left;
    table.taps = taps_;
    table.follows_depth = taps_ != product_.taps;
    if (load == nullptr) {
      table.rows = {rows_.inner};
      table.start = at(pack_left(), at_zero(run_));
    } else {
      table.rows = product_.rows;
      table.first_row = rows_.start;
      table.start = at(at(load, at_zero(product_.run)), {{cut_loop(), steps_.position()}});
      if (!table.follows_depth) table.offset = steps_.start;
      if (!load->guard()->is_constant(1)) table.zeros = scratch(trip_count(product_.run));
    }
    table.stride = rows_.room + product_.tile.rows;
    table.pointers =
        program_.add_buffer({Buffer::Kind::scratch, i64, table.stride * position_in(taps_).second});
  }

  const Expr* pack_left() {
    const std::vector<Dim> depth = joined(taps_, run_);
    const auto [position, size] = position_in(depth);
    const BufferId block = scratch(rows_.room * row_stride(size));
    const Dim address = rows_.inner * row_stride(size) + position;
    add_pack(joined({rows_.inner}, depth), {block, address, at(product_.left, in_block())});
    return program_.exprs.load(block, dtype_, address);
  }

  // `load` gives a panel's first column, and walks both the taps and the run as one.
  void read_right(const Expr* load) {
    out_.right = at(load, at_zero(joined(taps_, run_)));
    out_.ahead = {load->id, out_.right->dim};
    out_.right_stride = coefficient(load->dim, run_.back()).value();
    if (!taps_.empty()) out_.right_tap_stride = coefficient(load->dim, taps_.back()).value();
  }

  void pack_right() {
    const Expr* value = at(product_.right, in_block());
    // A convolution's weights have their taps innermost. The block keeps that order, so that it is
    // copied in long stretches.
    const bool ends_with_tap =
        run_.size() == 1 && !taps_.empty() &&
        std::ranges::any_of(fusion::post_order({&value, 1}), [&](const Expr* part) {
          return constant_stride(part->dim, taps_.back()) == 1;
        });
    const std::vector<Dim> loops = ends_with_tap ? joined(run_, taps_) : joined(taps_, run_);
    const auto [position, size] = position_in(loops);
    const std::int64_t width = product_.tile.width;
    // One spare row keeps the panels out of each other's cache sets.
    const BufferId block = scratch((size + 1) * blocking_.columns);
    const auto address = [&](const Dim& panel, const Dim& lane) {
      return (panel * (size + 1) + position) * width + lane;
    };
    const auto copy = [&](const Dim& panel, const Dim& lane) {
      return fusion::Store{block, address(panel, lane),
                           at(value, {{columns_.inner, panel * width + lane}})};
    };

    const Dim whole = floor_div(columns_.count, width);
    const Dim panel = program_.new_index(whole);
    const Dim lane = program_.new_index(width);
    const bool is_row_major = std::ranges::any_of(
        fusion::post_order({&value, 1}),
        [&](const Expr* part) { return constant_stride(part->dim, columns_.inner) == 1; });
    add_pack(is_row_major ? joined(loops, {panel, lane}) : joined(joined({panel}, loops), {lane}),
             copy(panel, lane));
    if (!divide_exactly(extent_of(product_.column), width)) {
      // What a partial panel held before could be subnormal, which some processors are slow with.
      const Dim rest = program_.new_index(columns_.count - whole * width);
      const std::vector<Dim> once = joined({program_.new_index(min(extent_of(rest), 1))}, loops);
      add_pack(joined(once, {lane}),
               {block, address(whole, lane), program_.exprs.constant(0.0, dtype_)});
      add_pack(joined(once, {rest}), copy(whole, rest));
    }
    read_right(program_.exprs.load(block, dtype_, address(out_.panel, 0)));
    fetch_next_block(value, loops.back());
  }

  // While one block is multiplied, what the next is packed from comes into the cache.
  void fetch_next_block(const Expr* value, const Dim& fastest) {
    const auto loads = Stage{{}, {{0, 0, value}}}.loads();
    const auto source = std::ranges::max_element(loads, {}, [&](const Expr* load) {
      return program_.estimate(program_.buffers[load->id].size);
    });
    if (source == loads.end() ||
        program_.estimate(bytes_of(program_.buffers[(*source)->id])) < kFarBytes)
      return;
    const Dim& address = (*source)->dim;
    const auto along_depth = coefficient(address, fastest);
    const auto along_columns = coefficient(address, columns_.inner);
    if (!along_depth || !along_columns || along_depth->has_index() || along_columns->has_index())
      return;

    ir::Substitution next = at_zero(joined(taps_, run_));
    next[columns_.inner] = first_in_panel();
    const Dim goes_deeper = steps_.indices.empty() ? 0 : has_next(steps_.number());
    for (const Dim& block : steps_.indices) next[block] = goes_deeper * (block + 1);
    if (const auto items = used_by(*source, out_.items); !items.empty())
      next[items.back()] = items.back() + 1 - goes_deeper;

    // Where the columns are contiguous, each tile takes one row of every few; else one column.
    const bool is_row_major = *along_columns == 1;
    out_.ahead = {(*source)->id, substitute(address, next), *along_depth,
                  is_row_major ? *along_depth : *along_columns,
                  (is_row_major ? kUnroll : product_.tile.width) - 1};
  }

  // As [batch, panel, block of depth, depth, lane]. Past an edge, the last element repeats.
  void pack_right_once() {
    const std::int64_t width = product_.tile.width;
    const Dim& columns = extent_of(product_.column);
    const Dim panel = program_.new_index(ceil_div(columns, width));
    const Dim step = program_.new_index(steps_.room);
    const Dim lane = program_.new_index(width);
    std::vector<Dim> indices =
        joined(joined(used_by(product_.right, product_.batch), {panel}), steps_.indices);
    std::ranges::replace_copy(product_.depth(), std::back_inserter(indices), cut_loop(), step);
    indices.push_back(lane);
    const Expr* packed = precompute(
        program_, indices,
        at(product_.right, {{product_.column, min(panel * width + lane, columns - 1)},
                            {cut_loop(), min(steps_.start + step, extent_of(cut_loop()) - 1)}}));

    const Dim first = columns_.number() * (blocking_.columns / width);
    read_right(at(packed, {{panel, first + out_.panel}, {step, steps_.inner}, {lane, 0}}));
    if (program_.estimate(bytes_of(program_.buffers[packed->id])) < kFarBytes) return;

    // After a block's last panel comes the first of the next depth, or of the next block.
    ir::Substitution next = at_zero(joined(product_.depth(), {step, lane}));

    const Dim goes_deeper =
        steps_.indices.empty() ? 0 : (1 - has_next(out_.panel)) * has_next(steps_.number());
    next[panel] = first + (1 - goes_deeper) * (out_.panel + 1);
    for (const Dim& block : steps_.indices)
      next[block] = has_next(out_.panel) * block + goes_deeper * (block + 1);
    const Dim stride = ceil_div(width, ceil_div(rows_.count, product_.tile.rows));
    out_.ahead = {packed->id, substitute(packed->dim, next), stride,
                  stride * trip_count(taps_) * out_.steps, rows_.count};
  }

  // With few columns, it is `left` that comes from afar. The first panel reads it ahead.
  void fetch_next_rows() {
    const Expr* load = product_.left_in_place;
    if (load == nullptr || !taps_.empty() || !steps_.indices.empty() || !is_far(load->id) ||
        is_far(out_.ahead.buffer))
      return;
    const Dim address = substitute(substitute(load->dim, at_zero(product_.run)), in_block());
    if (coefficient(address, rows_.inner) != out_.steps) return;
    const int rows = product_.tile.rows;
    out_.ahead = {load->id, substitute(address, {{rows_.inner, (int)tune("TA", 2) * rows}}),
                  rows * (1 - min(out_.panel, 1)), rows * out_.steps * (1 - min(out_.panel, 1)),
                  rows_.count};
  }

  // Of a small block, each panel asks for the lines that its part of the epilogue will touch.
  void fetch_for_epilogue(const Stage& epilogue) {
    if (rows_.room > tune("PE", 48)) return;
    const auto add = [&](BufferId buffer, const Dim& address) {
      const auto stride = coefficient(address, rows_.inner);
      if (!is_far(buffer) || constant_stride(address, columns_.inner) != 1 ||
          stride.value_or(0) == 0)
        return;
      out_.epilogue_rows.push_back(
          {buffer, substitute(address, {{columns_.inner, first_in_panel()}})});
    };
    for (const Expr* load : epilogue.loads()) add(load->id, load->dim);
    for (const fusion::Store& store : epilogue.stores) add(store.buffer, store.address);
  }

  bool is_far(BufferId id) const {
    return !program_.buffers[id].is_private() &&
           program_.estimate(bytes_of(program_.buffers[id])) >= tune("FAR", 256) * 1024;
  }

  // The sums stand in for the contraction, and what was local to a tile stays in registers.
  void make_epilogue() {
    out_.sums_stride = row_stride(blocking_.columns).constant_term();
    out_.sums = scratch((rows_.room + product_.tile.rows) * out_.sums_stride);
    const Expr* sum =
        program_.exprs.load(out_.sums, dtype_, rows_.inner * out_.sums_stride + columns_.inner);

    std::unordered_map<BufferId, const Expr*> stored;
    fusion::Rewriter forward([&](Expr expr) {
      const auto found = expr.kind == Expr::Kind::load ? stored.find(expr.id) : stored.end();
      return found != stored.end() ? found->second : program_.exprs.make(std::move(expr));
    });
    Stage epilogue;
    for (const Stage& stage : nest_.stages) {
      for (const fusion::Store& store : stage.stores) {
        const Buffer& buffer = program_.buffers[store.buffer];
        const Expr* value = program_.exprs.apply(ir::OpKind::prim_cast, buffer.dtype,
                                                 {store.contracts ? sum : forward(store.value)});
        stored[store.buffer] = value;
        if (!buffer.is_private()) epilogue.stores.push_back({store.buffer, store.address, value});
      }
    }
    substitute(program_, epilogue, in_block());
    fetch_for_epilogue(epilogue);
    out_.epilogue = schedule_of({{rows_.inner, columns_.inner}, {epilogue}});
  }

  KernelProgram& program_;
  const Target& target_;
  const Nest& nest_;
  const Product product_;
  const DType dtype_;
  const Blocking blocking_;
  const Blocks rows_;
  const Blocks columns_;
  const Blocks steps_;
  // The loops of the depth within a block.
  std::vector<Dim> taps_;
  std::vector<Dim> run_;
  Contraction out_{};
};

}  // namespace

bool is_tiled(const KernelProgram& program, const Target& target, const Nest& nest) {
  return as_product(program, target, nest).has_value();
}

Contraction schedule_contraction(KernelProgram& program, const Target& target, const Nest& nest) {
  return Scheduler(program, target, nest, as_product(program, target, nest).value()).schedule();
}

}  // namespace canela::cpu
