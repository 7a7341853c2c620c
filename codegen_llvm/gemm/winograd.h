// The schedule of a 3x3 convolution with constant weights that takes 2.25 or 4 times fewer
// products.
#pragma once

#include <array>
#include <vector>

#include "codegen_llvm/gemm/gemm.h"
#include "codegen_llvm/gemm/winograd_transforms.h"

namespace canela::cpu {

/// Each work item is a block of tiles of results, and of columns. It transforms the tiles'
/// patches, multiplies each plane by its weights, and then finishes one tile at a time.
struct Winograd {
  /// As [plane, tile, channel or column].
  struct Planes {
    fusion::BufferId buffer;
    std::int64_t row_stride;
    std::int64_t plane_stride;
  };

  WinogradForm form;
  std::vector<Dim> items;
  /// A tile is a position among these indices, in row-major order.
  std::vector<Dim> places;
  Blocks tiles;

  /// The indices within a patch, and where its input starts. It is zeros unless all the margins are
  /// at least 0.
  std::vector<Dim> patch;
  fusion::BufferId input;
  Dim input_address;
  std::vector<Dim> margins;
  std::int64_t channels;
  fusion::BufferId zeros;
  /// For a patch, and then for the rows of a plane.
  fusion::BufferId pointers;
  Planes left;

  Microkernel kernel;
  Dim plane;
  Dim panel;
  std::int64_t panel_width;
  /// The first element of the panel.
  const fusion::Expr* right;
  PrefetchPlan ahead;
  Planes products;

  /// The results of one tile, whose pixels are as far apart as the rows of `products`.
  fusion::BufferId sums;
  /// How many of the tile's rows and columns lie within the image.
  std::array<Dim, 2> extents;
  VectorNest epilogue;

  /// What a tile is summed again with, directly, if the transforms did not give it accurately.
  struct Direct {
    /// Copies the item's weights into `weights`, as [panel, tap, channel, lane].
    VectorNest pack;
    fusion::BufferId weights;
    /// For each tap, a pointer for each result of the tile.
    fusion::BufferId pointers;
    std::int64_t table_stride;
  };
  Direct direct;
  Dim work;
};

/// None unless the product is such a convolution. `remaining_depth` is that of remaining_depth.h.
std::vector<Candidate> winograd_candidates(fusion::KernelProgram& program, const Target& target,
                                           const fusion::Nest& nest, const Product& product,
                                           double remaining_depth);

/// Adds scratch buffers to the program, and transforms the weights once.
Winograd apply_winograd(fusion::KernelProgram& program, const Target& target,
                        const fusion::Nest& nest, const Product& product, const Schedule& schedule);

}  // namespace canela::cpu
