// The target-neutral kernel IR. Buffers are flat, and every address is a Dim over loop indices.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "fusion/kernel/expr.h"
#include "ir/graph.h"

namespace canela::fusion {

struct Buffer {
  enum class Kind : std::uint8_t {
    input,
    constant,
    precomputed,  // From constants alone.
    result,
    temporary,  // Passed from one kernel to a later one.
    local,      // Private to one tile.
    scratch,    // Private to one thread, for a back end's own use.
  };

  /// Where a temporary lies within another buffer.
  struct Place {
    BufferId whole;
    /// Its elements, in order, and the address of each.
    std::vector<Dim> indices;
    Dim address;
  };

  Kind kind;
  DType dtype;
  Dim size;
  /// What it holds. Null for the partial results of a reduction.
  ir::Value value = {};
  /// Among the graph's inputs or results.
  std::size_t position = 0;
  /// If set, its addresses are those of its `KernelProgram::memory_of`.
  std::optional<Place> place = {};
  /// Whether it is a value to write back, whose memory is that of the input itself.
  bool is_in_place = false;

  bool is_private() const { return kind == Kind::local || kind == Kind::scratch; }
  bool is_compile_time() const { return kind == Kind::constant || kind == Kind::precomputed; }
};

inline Dim bytes_of(const Buffer& buffer) {
  return buffer.size * static_cast<std::int64_t>(size_of(buffer.dtype));
}

struct Store {
  BufferId buffer;
  Dim address;
  /// Converted to the buffer's dtype last.
  const Expr* value;
  /// If set, the binary primitive that folds `value` over the stage's loops into one store.
  std::optional<ir::OpKind> combine = {};
  /// A sum whose `value` is a product that need not be rounded.
  bool contracts = false;

  /// The two operands of such a product, or else `value` alone.
  std::vector<const Expr*> factors() const;
};

/// Loops, outermost first, whose iterations are independent but for reductions.
struct Stage {
  std::vector<Dim> loops;
  std::vector<Store> stores;

  bool reduces() const;
  std::vector<const Expr*> expressions() const;
  std::vector<const Expr*> loads() const;
};

/// A grid of independent tiles. Each runs the stages in order, and a stage may read what earlier
/// stages of the same tile stored.
struct Nest {
  std::vector<Dim> tile;
  std::vector<Stage> stages;

  bool reduces() const;
  bool contracts() const;
  bool has_loops() const;
  bool can_fail() const;
  /// Those that it loads or stores, each once.
  std::vector<BufferId> buffers() const;
  std::vector<BufferId> stored() const;
};

/// The parts that a chain of nests is cut into. One thread takes a band through them all, in order.
struct Bands {
  /// The addresses and extents of the nests depend on these.
  std::vector<Dim> indices = {};
  /// Scratch that passes from one nest to another.
  std::vector<BufferId> buffers = {};
  /// If set, the last index does not count bands. Each band runs the nests from the first of these
  /// positions up to the second once for each of its values, in order.
  std::optional<std::pair<std::size_t, std::size_t>> sweep = {};
};

/// A primitive that a back end has ready, such as a sort.
struct Routine {
  const ir::Node* node;
  /// Those of the operands, then that of the result.
  std::vector<BufferId> buffers;
  /// How many steps the back end takes for it. Each must list `buffers`.
  std::size_t steps = 1;
  /// For a scatter that updates an input in place: where it keeps the rows that it overwrites, so
  /// that a call that fails later can put them back.
  std::optional<BufferId> undo_log = {};
};

/// Up to three steps, each of nests that are independent, such as the pieces of a concat. Or else a
/// routine.
struct Kernel {
  std::vector<Nest> nests;
  /// Run before `nests`, to lay out a contraction's operands and work out per-channel factors.
  std::vector<Nest> prepare = {};
  /// Run after `nests`, to combine the partial results of a split reduction, or transpose results.
  std::vector<Nest> finish = {};
  std::optional<Routine> routine = {};
  /// If it has any, `nests` are a chain and not independent.
  Bands bands = {};
  /// The ops of the user's program that it computes.
  std::vector<ir::Origin> origins = {};
  /// Earlier kernels, and why it is not part of them.
  std::vector<std::pair<std::size_t, std::string>> refusals = {};

  bool is_empty() const { return nests.empty() && !routine; }
  bool is_chain() const { return !bands.indices.empty(); }
  /// Those that any step loads or stores, some perhaps twice.
  std::vector<BufferId> buffers() const;
  /// Keeps them distinct, and in the program's order.
  void add_origins(const std::vector<ir::Origin>& more);
  /// Those that have nests, in the order that they run in.
  std::vector<const std::vector<Nest>*> steps() const;
};

/// An error that only the data can reveal. `{}` in the message stands for `limit`.
struct Failure {
  std::string message;
  Dim limit;
  /// If above 0 it is no error: the band leaves out so many of the next nests of its chain.
  std::size_t skips = 0;
};

/// A graph as kernels. It refers to the graph, which must outlive it.
struct KernelProgram {
  const ir::Graph* graph;
  ExprPool exprs = {};
  std::vector<Buffer> buffers = {};
  std::vector<Failure> failures = {};
  std::vector<Kernel> kernels = {};
  /// Run once, in order, as the program is compiled. They fill the precomputed buffers.
  std::vector<Nest> setup = {};
  int index_count = 0;
  /// If set, estimates are for these sizes in place of the likely ones.
  const ir::Bindings* sizes = nullptr;

  Dim new_index(const Dim& extent) { return Dim::index(index_count++, extent); }
  BufferId add_buffer(Buffer buffer);
  /// The buffer itself, or the outermost one that it is placed in.
  BufferId memory_of(BufferId id) const;
  /// The input that the buffer is written back to, if it is.
  std::optional<std::size_t> input_updated_by(BufferId id) const;
  void drop_empty_kernels();
  /// A likely value of a size: the example call's where there is one. Never below 1.
  double estimate(const Dim& size) const;
  double estimate_trips(std::span<const Dim> indices) const;
};

inline const Dim& extent_of(const Dim& index) { return index.as_atom()->operand; }
Dim trip_count(std::span<const Dim> indices);
/// The position of an iteration in row-major order.
Dim dense_address(std::span<const Dim> indices);
/// A likely value of a size when no call is known.
double typical_size(const Dim& size);

std::string to_text(const KernelProgram& program);
/// Lists each kernel's nests by their indices alone, with the lines that `notes` gives for each.
std::string annotated_nests(const KernelProgram& program,
                            const std::function<std::vector<std::string>(const Nest&)>& notes);

}  // namespace canela::fusion
