// Fusion of nests that keep their own schedules, such as two contractions.
#pragma once

#include <optional>
#include <unordered_set>
#include <vector>

#include "fusion/kernel/integer_sets.h"
#include "fusion/kernel/kernel.h"

namespace canela::fusion {

/// Nests that can be cut into bands, so that each reads from those before it only its own band.
struct Chain {
  std::vector<Nest> nests;
  /// Tile indices of every nest, and the leading axes of every buffer that passes between them.
  std::vector<Dim> axes = {};

  /// The buffers that one nest stores and a later one loads.
  std::vector<BufferId> links() const;
};

/// A band has one value of each axis before `level`, and up to `size` values of that one.
struct BandShape {
  std::size_t level;
  std::int64_t size;
};

/// Adds a nest that loads `link` from the chain. Nothing if they can share no axis, or if the axes
/// that they can share are not useful. That is asked first, since a proof takes longer.
std::optional<Chain> extended(KernelProgram& program, IntegerSets& sets, Chain chain, Nest next,
                              BufferId link, const std::function<bool(const Chain&)>& is_useful);

/// Makes the chain the kernel's nests. Links that are not `read_elsewhere` shrink to one band.
void cut_into_bands(KernelProgram& program, Chain chain, BandShape shape,
                    const std::unordered_set<BufferId>& read_elsewhere, Kernel& kernel);

}  // namespace canela::fusion
