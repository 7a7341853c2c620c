// The schedule of a 3x3 convolution with constant weights that takes 2.25 or 4 times fewer
// products.
#pragma once

#include <array>
#include <optional>

#include "codegen_llvm/gemm/contraction.h"
#include "codegen_llvm/gemm/winograd_transforms.h"

namespace canela::cpu {

/// Each work item is a block of squares of results, and of columns. It transforms the squares'
/// patches, multiplies each plane by its weights, and then finishes one square at a time.
struct Winograd {
  /// As [plane, square, channel or column].
  struct Planes {
    fusion::BufferId buffer;
    std::int64_t row_stride;
    std::int64_t plane_stride;
  };

  WinogradForm form;
  std::vector<Dim> items;
  /// A square is a position among these indices, in row-major order.
  std::vector<Dim> places;
  Blocks squares;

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

  PanelKernel kernel;
  Dim plane;
  Dim panel;
  std::int64_t panel_width;
  /// The first element of the panel.
  const fusion::Expr* right;
  Lookahead ahead;
  Planes products;

  /// The results of one square, whose pixels are as far apart as the rows of `products`.
  fusion::BufferId sums;
  /// How many of the square's rows and columns lie within the image.
  std::array<Dim, 2> extents;
  Schedule epilogue;

  /// What a square is summed again with, directly, if the transforms did not give it accurately.
  struct Direct {
    /// Copies the item's weights into `weights`, as [panel, tap, channel, lane].
    Schedule pack;
    fusion::BufferId weights;
    /// For each tap, a pointer for each result of the square.
    fusion::BufferId pointers;
    std::int64_t table_stride;
  };
  Direct direct;
  Dim work;
};

/// Nothing unless the product is such a convolution, and is much cheaper this way. Adds scratch
/// buffers to the program, and transforms the weights once.
std::optional<Winograd> schedule_winograd(fusion::KernelProgram& program, const Target& target,
                                          const fusion::Nest& nest, const Product& product,
                                          double remaining_depth);

}  // namespace canela::cpu
