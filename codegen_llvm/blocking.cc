#include "codegen_llvm/blocking.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace canela::cpu {
namespace {

using fusion::extent_of;
using fusion::KernelProgram;

double tune(const char* name, double usual) {
  const char* text = std::getenv(name);
  return text != nullptr ? std::atof(text) : usual;
}

// The size of even blocks of about `wanted`, in whole `unit`s. A size that the call gives may be
// larger next time, so a small one does not shrink its blocks.
std::int64_t even_block(const KernelProgram& program, const Dim& extent, double wanted,
                        std::int64_t unit) {
  const double units = std::ceil(program.estimate(extent) / static_cast<double>(unit));
  const double most = std::max(std::round(wanted / static_cast<double>(unit)), 1.0);
  if (units <= most && !extent.as_constant()) return static_cast<std::int64_t>(most) * unit;
  return static_cast<std::int64_t>(std::ceil(units / std::ceil(units / most))) * unit;
}

void cut_depth(const KernelProgram& program, const Product& product, Blocking& blocking) {
  const double wanted = product.streams_right && product.tile.rows == 1 ? tune("KS", 16)
                        : product.is_right_known                        ? tune("KC", 512)
                                                                        : tune("KP", 512);
  const double run = program.estimate_trips(product.run);
  const double taps = program.estimate_trips(product.taps);
  const double shortest = std::min(tune("KI", 64), wanted);
  // Cutting the channels of a convolution keeps the taps together, which share what they read.
  if (product.taps.empty() || (run > shortest && taps * shortest <= 8 * wanted)) {
    blocking.depth_loop = product.run.front();
    blocking.depth_steps =
        even_block(program, extent_of(blocking.depth_loop), std::max(wanted / taps, shortest), 16);
  } else {
    blocking.depth_loop = product.taps.front();
    const Dim& extent = extent_of(blocking.depth_loop);
    blocking.depth_steps =
        even_block(program, extent, wanted * program.estimate(extent) / (taps * run), 1);
  }
}

}  // namespace

Blocking choose_blocking(const KernelProgram& program, const Product& product) {
  Blocking blocking{};
  cut_depth(program, product, blocking);

  const Dim row_extent = fusion::trip_count(product.rows);
  const Dim& column_extent = extent_of(product.column);
  const double rows = program.estimate(row_extent);
  const double columns = program.estimate(column_extent);
  const double depth = program.estimate_trips(product.depth());
  const double batch = program.estimate_trips(product.batch);
  const auto width = static_cast<double>(product.tile.width);
  const bool packs_right = !product.is_right_known && !product.streams_right;

  double block_columns = packs_right ? tune("NP", 64) : tune("NC", 64);
  double block_rows = packs_right ? tune("MP", 512) : tune("MC", 96);
  if (rows <= product.tile.rows) block_columns = tune("NS", 512);
  if (product.left_in_place == nullptr) block_columns = tune("NA", 256);
  if (product.is_right_known && depth <= tune("KSH", 128)) {
    // The epilogue is much of the work: it gets long rows, and sums in the first-level cache.
    block_columns = std::min(columns, tune("NSH", 256));
    block_rows = std::clamp(tune("CSH", 4096) / block_columns, 12.0, block_rows);
  }
  block_columns =
      std::min(block_columns, std::max(columns, column_extent.as_constant() ? 0 : 64.0));

  const double fewest_rows = packs_right ? tune("MPL", 128) : tune("MCL", 48);
  const double fewest_columns =
      product.left_in_place == nullptr ? 128 : std::max(width, packs_right ? tune("NPL", 32) : 0);
  const double enough =
      std::min(tune("IT", 32), batch * (rows + tune("RR", 8)) * columns * depth / tune("IW", 1e5));
  const auto items = [&] {
    return batch * std::ceil(rows / block_rows) * std::ceil(columns / block_columns);
  };
  while (items() < enough && block_rows >= 2 * fewest_rows) block_rows /= 2;
  while (items() < enough && block_columns >= 2 * fewest_columns) block_columns /= 2;
  while (items() < std::min(enough, 4.0) && block_rows >= 4 * product.tile.rows) block_rows /= 2;

  blocking.rows = even_block(program, row_extent, block_rows, product.tile.rows);
  blocking.columns = even_block(program, column_extent, block_columns, product.tile.width);
  // The larger operand is read once.
  const double left_depth =
      product.left_in_place == nullptr || product.left == product.left_in_place
          ? depth
          : program.estimate_trips(product.run);
  blocking.keeps_columns = columns * depth > rows * left_depth * tune("ORD", 1);
  return blocking;
}

}  // namespace canela::cpu
