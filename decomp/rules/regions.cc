// The rules of ops/regions.yaml.
#include "decomp/autodiff/pullback.h"
#include "decomp/rules.gen.h"
#include "decomp/support/corners.h"
#include "decomp/support/taps.h"

namespace canela::decomp::rules {
namespace {

// Up to here, float32 holds a sample's number plus 0.5 exactly.
constexpr std::int64_t kMostSamplesInBin = 1 << 22;
// Copying this many pixels to channels-last takes about as long as it saves on one sample.
constexpr std::int64_t kPixelsWorthASample = 4;

// Where the boxes of each image end, as a row.
Value ends_of_images(Value counts, std::string_view name) {
  if (!counts) unsupported("boxes with no '{}', which need a LoD", name);
  counts = indices(counts, name);
  counts = checked(counts, counts >= 0, fmt::format("'{}' has a negative count", name));
  return reshaped(prim::scan(reshaped(counts, {1, counts.numel(), 1}), "add"), {1, counts.numel()});
}

// For each of `count` boxes, its image. Those left over get the number of images.
Value owners_of_boxes(Value ends, const Dim& count) {
  return reshaped(prim::search(ends, iota_along(ends.graph(), {1, count}, 1), /*right=*/true),
                  {count});
}

// The samples of every bin of every box. Each member broadcasts to [boxes, 1, samples, bins].
struct BinSamples {
  Corners box;
  /// The bin's column and row.
  std::array<Value, 2> bin;
  Value sample;

  /// The sample's column and row in a grid of this width.
  std::array<Value, 2> cell(Value columns) const {
    const Value row = prim::floor((sample + 0.5) / larger(columns, 1));
    return {sample - row * columns, row};
  }
};

BinSamples bin_samples(Corners boxes, const Ints& bins, const Dim& samples) {
  const Value like = boxes[0].low;
  const Shape shape{like.size(0), 1, samples, Dim(bins[0]) * bins[1]};
  const auto real = [&](Value whole) { return as(as(whole, i32), like.dtype()); };
  for (auto& [low, high] : boxes) {
    for (Value* edge : {&low, &high}) *edge = reshaped(*edge, {shape[0], 1, 1, 1});
  }
  const Value bin = iota_along(like.graph(), shape, 3);
  return {
      boxes, {real(bin % bins[0]), real(bin / bins[0])}, real(iota_along(like.graph(), shape, 2))};
}

// The largest number of samples in any bin. Every bin takes that many, and ignores the extra ones.
Dim observed_samples(Value counts) {
  counts = checked(counts, counts <= kMostSamplesInBin,
                   "a box is not finite, or has more than {} samples in a bin", kMostSamplesInBin);
  const Value most = max_over(as(counts, i64), axis_range(0, counts.rank()));
  return observed_size(larger(most, 0), "the samples in a bin");
}

// For each box, the most pixels in a bin. `pixels_of(boxes, axis, bin)` gives a bin's Extent.
Value most_pixels(const Corners& boxes, const Ints& bins, const auto& pixels_of) {
  const auto longest = [&](int axis) {
    const Value like = boxes[axis].low;
    const Value bin = as(prim::iota(like.graph(), bins[axis]), like.dtype());
    return max_over(pixels_of(boxes, axis, bin).length(), {1});
  };
  return longest(0) * longest(1);
}

// The pixel of the bin's rectangle that each sample stands for. The extra samples lie outside.
std::array<Value, 2> covered_pixel(const BinSamples& at, const auto& pixels_of) {
  const Extent columns = pixels_of(at.box, 0, at.bin[0]);
  const Extent rows = pixels_of(at.box, 1, at.bin[1]);
  const std::array cell = at.cell(columns.length());
  const Value is_needed = at.sample < columns.length() * rows.length();
  return {columns.low + cell[0], select(is_needed, rows.low + cell[1], kOutside)};
}

// Rounds halves away from zero.
Value nearest_whole(Value x) {
  const Value whole = prim::trunc(x);
  return whole + prim::trunc(2 * (x - whole));
}

Corners scaled_boxes(Value x, Value boxes, double spatial_scale, std::int64_t pooled_height,
                     std::int64_t pooled_width) {
  require_rank(x, 4, "x");
  require_rank(boxes, 2, "boxes");
  require_same_dtype(x, boxes);
  if (pooled_height < 1 || pooled_width < 1) {
    fail("expected a positive pooled size, got {} by {}", pooled_height, pooled_width);
  }
  return corners_of(floats(boxes, "boxes") * as_float32(spatial_scale), "boxes");
}

// The results [boxes, channels, 1, bins] of `pool(samples, taps)`, which reduces axis 2. Many boxes
// read a channels-last copy of x, and few read x itself. To avoid a guard, both paths are built:
// `copies`, a size of 0 or 1, leaves one of them with no boxes and an unused copy with no images.
Value pooled_regions(Value x, Value boxes_num, const Taps& taps, auto pool) {
  Graph& graph = x.graph();
  const Shape shape = taps[0].position.shape();
  const Dim& count = shape[0];
  const Value ends = ends_of_images(boxes_num, "boxes_num");
  require_shape(boxes_num, {x.size(0)}, "boxes_num");
  const Value images =
      owners_of_boxes(checked(ends, max_over(ends, {1}) >= size_value(graph, count),
                              "'boxes_num' adds up to less than the {} boxes", count),
                      count);
  const Value planes = as_planes(x);
  const Dim copies = min(
      floor_div(kPixelsWorthASample * ir::product(shape), planes.size(0) * planes.size(2) + 1), 1);

  const auto pool_first = [&](const Dim& taken, const Ints& perm, Value source, auto read) {
    Taps part = taps;
    for (auto& [position, is_inside, weight] : part) {
      for (Value* table : {&position, &is_inside, &weight}) {
        if (table->rank() > 0) *table = permuted(slice_along(*table, 0, 0, taken), perm);
      }
    }
    const Value image = reshaped(slice_along(images, 0, 0, taken), {taken, 1, 1, 1});
    return permuted(pool(read(source, image, part), part), perm);
  };
  const Value pixels = as_pixels(slice_along(planes, 0, 0, copies * x.size(0)));
  return joined({pool_first(copies * count, {0, 3, 2, 1}, pixels, sampled_pixels),
                 pool_first(count - copies * count, {0, 1, 2, 3}, planes, sampled_planes)},
                0);
}

Value in_bins(Value pooled, const Ints& bins, DType dtype) {
  return as(reshaped(pooled, {pooled.size(0), pooled.size(1), bins[1], bins[0]}), dtype);
}

// Where `roi_align` samples a box.
struct SampleGrid {
  Value x;
  Ints bins;
  std::int64_t sampling_ratio;
  double shift;
  /// Whether a box counts as at least one pixel wide and high.
  bool widens;

  DType dtype() const { return widened(x.dtype()); }
  Value extent(int axis) const { return size_value(x.graph(), x.size(3 - axis), dtype()); }

  Value bin_size(const Corners& box, int axis) const {
    const Value length = (box[axis].high - shift) - (box[axis].low - shift);
    return (widens ? larger(length, 1) : length) / bins[axis];
  }

  Value cells(const Corners& box, int axis) const {
    return sampling_ratio > 0 ? prim::scalar(x.graph(), sampling_ratio, dtype())
                              : larger(prim::ceil(bin_size(box, axis)), 0);
  }

  Value place(const Corners& box, int axis, Value bin, Value cell) const {
    return (box[axis].low - shift) +
           bin_size(box, axis) * (bin + (cell + 0.5) / larger(cells(box, axis), 1));
  }

  Value coordinate(const BinSamples& at, int axis, Value cell) const {
    const Value exact = place(at.box, axis, at.bin[axis], cell);
    return select((exact >= -1) & (exact <= extent(axis)), clamp(exact, 0, extent(axis) - 1),
                  kOutside);
  }

  /// The whole pixels that a bin's samples read.
  Extent operator()(const Corners& box, int axis, Value bin) const {
    const auto edge = [&](Value cell, int beyond) {
      const Value inside = clamp(place(box, axis, bin, cell), 0, extent(axis));
      return smaller(prim::floor(smaller(inside, extent(axis) - 1)) + beyond, extent(axis));
    };
    const Value last = larger(cells(box, axis) - 1, 0);
    return {edge(prim::scalar(x.graph(), 0.0, dtype()), 0), edge(last, 2)};
  }

  Taps taps_of_samples(const BinSamples& at) const {
    const std::array cell = at.cell(cells(at.box, 0));
    return linear_taps({coordinate(at, 1, cell[1]), coordinate(at, 0, cell[0])},
                       sizes_along(x, 2, 2));
  }

  /// Adaptive samples are at most a pixel apart, so each pixel is read once, with summed weights.
  Taps taps_of_pixels(const BinSamples& at, const Dim& most_cells) const {
    const std::array pixel = covered_pixel(at, *this);
    const auto weight = [&](int axis) {
      const Value cell = as(as(iota_along(x.graph(), {most_cells, 1, 1, 1, 1}, 0), i32), dtype());
      const Value centre = select(cell < cells(at.box, axis), coordinate(at, axis, cell), kOutside);
      const Value total = sum_over(larger(1 - prim::abs(centre - pixel[axis]), 0), {0});
      return reshaped(total, without_axes(total.shape(), {0}));
    };
    Taps taps = nearest_taps({pixel[1], pixel[0]}, sizes_along(x, 2, 2));
    taps[0].weight = weight(0) * weight(1);
    return taps;
  }
};

}  // namespace

Value roi_align(Value x, Value boxes, Value boxes_num, std::int64_t pooled_height,
                std::int64_t pooled_width, double spatial_scale, std::int64_t sampling_ratio,
                bool aligned) {
  const Corners scaled = scaled_boxes(x, boxes, spatial_scale, pooled_height, pooled_width);
  const Ints bins{pooled_width, pooled_height};
  const SampleGrid forward{x, bins, sampling_ratio, aligned ? 0.5 : 0, !aligned};
  // Paddle's gradient widens even an aligned box.
  const SampleGrid backward{x, bins, sampling_ratio, forward.shift, true};

  Dim most_cells = sampling_ratio;
  Dim samples = most_cells * sampling_ratio;
  if (sampling_ratio <= 0) {
    most_cells = observed_samples(larger(backward.cells(scaled, 0), backward.cells(scaled, 1)));
    const Value pixels = most_pixels(scaled, bins, forward);
    samples = observed_samples(larger(pixels, most_pixels(scaled, bins, backward)));
  }
  const BinSamples at = bin_samples(scaled, bins, samples);
  const auto mean = [&](const SampleGrid& grid) {
    const Taps taps =
        sampling_ratio > 0 ? grid.taps_of_samples(at) : grid.taps_of_pixels(at, most_cells);
    const Value sums = pooled_regions(
        x, boxes_num, taps, [](Value read, const Taps& /*taps*/) { return sum_over(read, {2}); });
    return in_bins(sums * (1 / (grid.cells(at.box, 0) * grid.cells(at.box, 1))), bins, x.dtype());
  };
  return aligned ? differentiated_as(mean(forward), mean(backward)) : mean(forward);
}

Value roi_pool(Value x, Value boxes, Value boxes_num, std::int64_t pooled_height,
               std::int64_t pooled_width, double spatial_scale) {
  Corners rounded = scaled_boxes(x, boxes, spatial_scale, pooled_height, pooled_width);
  for (Extent& extent : rounded) extent = {nearest_whole(extent.low), nearest_whole(extent.high)};
  const Ints bins{pooled_width, pooled_height};
  const DType dtype = widened(x.dtype());
  const auto pixels_of = [&](const Corners& box, int axis, Value bin) {
    const Value size = as(larger(box[axis].length() + 1, 1), f32) / bins[axis];
    const auto placed = [&](Value offset) {
      return clamp(as(offset, dtype) + box[axis].low, 0,
                   size_value(x.graph(), x.size(3 - axis), dtype));
    };
    return Extent{placed(prim::floor(as(bin, f32) * size)),
                  placed(prim::ceil(as(bin + 1, f32) * size))};
  };
  const BinSamples at =
      bin_samples(rounded, bins, observed_samples(most_pixels(rounded, bins, pixels_of)));
  const std::array pixel = covered_pixel(at, pixels_of);
  const double lowest =
      dtype == f32 ? std::numeric_limits<float>::lowest() : std::numeric_limits<double>::lowest();
  const Value largest =
      pooled_regions(x, boxes_num, nearest_taps({pixel[1], pixel[0]}, sizes_along(x, 2, 2)),
                     [&](Value samples, const Taps& taps) {
                       samples = select(taps[0].is_inside & (samples > lowest), samples, lowest);
                       return taken_from_first(max_over(samples, {2}), samples, {2});
                     });
  const auto length = [&](int axis) { return pixels_of(at.box, axis, at.bin[axis]).length(); };
  return in_bins(select(length(0) * length(1) > 0, largest, 0), bins, x.dtype());
}

Values distribute_fpn_proposals(Value fpn_rois, Value rois_num, std::int64_t min_level,
                                std::int64_t max_level, std::int64_t refer_level,
                                std::int64_t refer_scale, bool pixel_offset) {
  constexpr std::int64_t kHighestLevel = 64;
  require_rank(fpn_rois, 2, "fpn_rois");
  if (min_level < -kHighestLevel || max_level < min_level || max_level > kHighestLevel) {
    fail("expected ascending levels within {} of 0, got {} and {}", kHighestLevel, min_level,
         max_level);
  }
  Graph& graph = fpn_rois.graph();
  const Dim count = fpn_rois.size(0);
  const Value ends = ends_of_images(rois_num, "rois_num");
  const Value images =
      owners_of_boxes(checked(ends, ends <= size_value(graph, count),
                              "'rois_num' adds up to more than the {} boxes", count),
                      count);
  const Value side = prim::sqrt(area_of(corners_of(fpn_rois, "fpn_rois"), pixel_offset ? 1 : 0));
  const Value wanted = as(prim::floor(log2(side / refer_scale + 1e-6) + refer_level), i32);
  // Paddle leaves out the boxes that `rois_num` does not reach.
  const Value levels =
      select(images < size_value(graph, rois_num.numel()),
             reshaped(clamp(wanted, min_level, max_level), {count}), max_level + 1);

  const Shape shape{max_level - min_level + 1, rois_num.numel(), count};
  const Value is_member = eq(as(iota_along(graph, shape, 0) + min_level, i32), levels) &
                          eq(iota_along(graph, shape, 1), images);
  const Values counts =
      unbind(reshaped(sum_over(as(is_member, i32), {2}), {shape[0], shape[1]}), 0);
  const Value order = prim::sort(reshaped(levels, {1, count}), count, /*descending=*/false);

  Values results;
  results.reserve(2 * counts.size() + 1);
  Dim total = 0;
  for (const Value level : counts) {
    const Dim size = observed_size(sum_over(as(level, i64), {0}), "the boxes of a level");
    const Value chosen = reshaped(slice_along(order, 1, total, size), {size, 1});
    results.push_back(gathered(fpn_rois, {chosen, prim::iota(graph, 4)}, {size, 4}));
    total = total + size;
  }
  results.insert(results.end(), counts.begin(), counts.end());
  results.push_back(reshaped(as(prim::sort(order, count, false), i32), {count, 1}));
  results.back() = slice_along(results.back(), 0, 0, total);
  return results;
}

}  // namespace canela::decomp::rules
