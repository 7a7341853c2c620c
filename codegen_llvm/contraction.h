// The schedule of a matrix product or a convolution: blocks for the caches, tiles for the
// registers.
#pragma once

#include <optional>
#include <vector>

#include "codegen_llvm/schedule.h"

namespace canela::cpu {

/// Where the rows of a block find `left`: a pointer for each row and each tap of a padded window.
/// Padding points to zeros, so the register tiles need no masks.
struct RowTable {
  /// A row is a position among these indices, in row-major order.
  std::vector<Dim> rows;
  Dim first_row;
  std::vector<Dim> taps;
  /// Its address is the entry, and its guard tells it from padding.
  const fusion::Expr* start;
  fusion::BufferId pointers;
  std::optional<fusion::BufferId> zeros;
};

/// Each work item is a block of rows and columns of the result. It packs what cannot be read in
/// place and multiplies, one block of depth after another, and then runs the epilogue on its sums.
///
/// A register tile multiplies elements of `left`, one for each row, by vectors of `right`, which is
/// cut into panels as wide as the tile.
struct Contraction {
  std::vector<Dim> items;
  /// One index, or none if the whole depth is one block.
  std::vector<Dim> depth_blocks;
  std::vector<Schedule> packs;

  int tile_rows;
  int tile_vectors;
  Dim row_count;
  Dim panel;
  /// The loops within a block of depth. `left_offset` and `right` are affine in the last.
  std::vector<Dim> depth;
  RowTable left;
  /// Which of a row's entries in the table to read from, and how far past it.
  Dim left_tap;
  Dim left_offset;
  /// The first column of the panel. Further ones follow it in memory.
  const fusion::Expr* right;
  /// Where in `right` the panel to be used next starts, if that is worth fetching ahead.
  std::optional<Dim> next_panel;

  /// Has room for whole tiles.
  fusion::BufferId sums;
  std::int64_t sums_stride;
  Schedule epilogue;
  Dim work;
};

/// Whether register tiles suit the nest.
bool is_tiled(const fusion::KernelProgram& program, const Target& target, const fusion::Nest& nest);

/// For a nest that is tiled. Adds scratch buffers to the program, and packs known operands once.
Contraction schedule_contraction(fusion::KernelProgram& program, const Target& target,
                                 const fusion::Nest& nest);

}  // namespace canela::cpu
