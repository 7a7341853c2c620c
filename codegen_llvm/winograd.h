// The schedule of a 3x3 convolution with constant weights that takes 2.25 or 4 times fewer
// products.
#pragma once

#include <optional>

#include "codegen_llvm/contraction.h"
#include "codegen_llvm/winograd_transforms.h"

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

  /// One square's, with the stride of `products`.
  fusion::BufferId sums;
  /// The transforms spread an infinity or a NaN over the square, so such a one is summed again.
  Schedule direct_sums;
  Schedule epilogue;
  Dim work;
};

/// Nothing unless the product is such a convolution, and is much cheaper this way. Adds scratch
/// buffers to the program, and transforms the weights once.
std::optional<Winograd> schedule_winograd(fusion::KernelProgram& program, const Target& target,
                                          const fusion::Nest& nest, const Product& product,
                                          double remaining_depth);

}  // namespace canela::cpu
