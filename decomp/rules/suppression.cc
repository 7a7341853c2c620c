// The rules of ops/suppression.yaml.
#include <algorithm>
#include <cmath>

#include "decomp/rules.gen.h"
#include "decomp/support/corners.h"

namespace canela::decomp::rules {
namespace {

constexpr std::int64_t kAllBoxes = std::numeric_limits<std::int32_t>::max();

// The places at which a mask `[images, n]` is true.
struct Survivors {
  Value image;   // [count, 1]
  Value place;   // [count, 1]
  Value counts;  // [images]

  /// The survivors' rows of x `[images, n, w]`, or their elements of x `[images, n]`.
  Value of(Value x) const {
    if (x.rank() == 2) return gathered(x, {image, place}, place.shape());
    return gathered(x, {image, place, prim::iota(x.graph(), x.size(2))},
                    {place.size(0), x.size(2)});
  }
};

Survivors survivors_of(Value is_kept) {
  const Value counts = sum_over(as(is_kept, i32), {1});
  const Dim total = observed_size(sum_over(as(counts, i64), {0}), "the boxes that are kept");
  const Value flat =
      reshaped(prim::nonzero(reshaped(is_kept, {is_kept.numel()}), total), {total, 1});
  const Value length = size_value(is_kept.graph(), max(is_kept.size(1), 1));
  return {flat / length, flat % length, reshaped(counts, {is_kept.size(0)})};
}

// The best boxes of each image and class, best first.
struct RankedBoxes {
  Value positions;  // [images, classes, n], as are the next two.
  Value scores;
  Value is_candidate;
  Value boxes;  // [images, classes, n, 4]
};

RankedBoxes ranked_boxes(Value bboxes, Value scores, double score_threshold, std::int64_t top_k,
                         std::int64_t background_label) {
  require_rank(scores, 3, "scores");
  require_rank(bboxes, 3, "bboxes");
  require_same_dtype(bboxes, scores);
  if (bboxes.size(2).as_constant().value_or(4) > 4) unsupported("polygons");
  require_shape(bboxes, {scores.size(0), scores.size(2), 4}, "bboxes");
  Graph& graph = scores.graph();
  scores = floats(scores, "scores");
  const Value passes = (scores > as_float32(score_threshold)) &
                       ne(iota_along(graph, scores.shape(), 1), background_label);
  // Few scores pass as a rule, so observing their count keeps the later tensors small.
  const Value most = larger(max_over(sum_over(as(passes, i32), {2}), {0, 1}), 0);
  const Dim count = observed_size(top_k < 0 ? as(most, i64) : smaller(as(most, i64), top_k),
                                  "the candidates of a class");
  const Value keys = select(passes, scores, -kInfinity);
  const Shape shape = with_size(scores.shape(), 2, count);
  const Value positions = reshaped(
      prim::sort(reshaped(keys, {shape[0] * shape[1], scores.size(2)}), count, /*descending=*/true),
      shape);
  const Value best = picked_along(keys, 2, positions);
  const Shape sides = spliced(shape, 3, 0, {4});
  return {
      positions, best, best > -kInfinity,
      widen(gathered(bboxes,
                     {iota_along(graph, sides, 0), unsqueeze(positions, {3}), prim::iota(graph, 4)},
                     sides))};
}

// The results of a multi-class NMS op. A suppressed box has -infinity in `scores`.
Values detections(Value bboxes, const RankedBoxes& ranked, Value scores, std::int64_t keep_top_k,
                  bool is_by_class) {
  Graph& graph = scores.graph();
  const Value per_class = size_value(graph, max(scores.size(2), 1));
  scores = flatten(scores, 1, 2);
  const Dim count = keep_top_k < 0 ? scores.size(1) : min(scores.size(1), keep_top_k);
  Value order = prim::sort(scores, count, /*descending=*/true);
  if (is_by_class) order = picked_along(order, 1, prim::sort(order, count, false));
  const Survivors best = survivors_of(picked_along(scores, 1, order) > -kInfinity);
  const Survivors places{best.image, best.of(order), {}};
  const Survivors boxes{best.image, places.of(flatten(ranked.positions, 1, 2)), {}};
  const DType dtype = bboxes.dtype();
  return {
      joined({as(places.place / per_class, dtype), as(places.of(scores), dtype), boxes.of(bboxes)},
             1),
      as(boxes.image * size_value(graph, bboxes.size(1)) + boxes.place, i32), best.counts};
}

// Intersection over union, by the `guarded` or `pixels` measure of ir/box_overlap.h.
Value box_overlaps(const Corners& a, const Corners& b, int extra) {
  const auto is_apart = [&](int i) { return (b[i].low > a[i].high) | (b[i].high < a[i].low); };
  const auto side = [&](int i) {
    return smaller(a[i].high, b[i].high) - larger(a[i].low, b[i].low) + extra;
  };
  const Value shared = side(0) * side(1);
  return select(is_apart(0) | is_apart(1), 0,
                shared / (area_of(a, extra) + area_of(b, extra) - shared));
}

}  // namespace

Value nms(Value x, double threshold) {
  require_rank(x, 2, "x");
  require_shape(x, {x.size(0), 4}, "x");
  const Value is_kept =
      prim::suppress(with_rank(floats(x, "x"), 3), filled(x.graph(), {1, x.size(0)}, 1.0, boolean),
                     "plain", threshold, 1, kAllBoxes);
  return flatten(survivors_of(is_kept).place, 0, 1);
}

Values generate_proposals(Value scores, Value bbox_deltas, Value im_shape, Value anchors,
                          Value variances, std::int64_t pre_nms_top_n, std::int64_t post_nms_top_n,
                          double nms_thresh, double min_size, double eta, bool pixel_offset) {
  require_rank(scores, 4, "scores");
  require_rank(im_shape, 2, "im_shape");
  for (const Value other : {bbox_deltas, im_shape, anchors, variances})
    require_same_dtype(scores, other);
  Graph& graph = scores.graph();
  const Dim batch = scores.size(0);
  const Dim kinds = scores.size(1);
  const Dim total = count_along(scores, {1, 2, 3});
  require_shape(bbox_deltas, with_size(scores.shape(), 1, 4 * kinds), "bbox_deltas");
  require_shape(im_shape, {batch, im_shape.size(1)}, "im_shape");
  shapes(scores).require_at_least(im_shape.size(1), 2, "the size of axis 1 of 'im_shape'");
  shapes(scores).require_at_least(total, 1, "the number of anchors");

  const Dim count = pre_nms_top_n > 0 ? min(total, pre_nms_top_n) : total;
  const Value keys = reshaped(permuted(floats(scores, "scores"), {0, 2, 3, 1}), {batch, total});
  const Value order = prim::sort(keys, count, /*descending=*/true);
  const Shape shape{batch, count, 4};
  const Value anchor = unsqueeze(order, {2});
  const Value side = iota_along(graph, shape, 2);
  const auto of_anchors = [&](Value table, std::string_view name) {
    shapes(table).require_at_least(table.numel(), 4 * total,
                                   fmt::format("the number of elements in '{}'", name));
    return widen(gathered(reshaped(table, {table.numel()}), {4 * anchor + side}, shape));
  };
  const Value kind_count = size_value(graph, kinds);
  const Value deltas = gathered(
      flatten(bbox_deltas, 2, 3),
      {iota_along(graph, shape, 0), anchor % kind_count * 4 + side, anchor / kind_count}, shape);
  const int extra = pixel_offset ? 1 : 0;
  Corners corners = decoded_corners(corners_of(of_anchors(anchors, "anchors"), "anchors"),
                                    of_anchors(variances, "variances") * widen(deltas), extra,
                                    std::log(1000.0 / 16));

  Value is_large = prim::scalar(graph, 1.0, boolean);
  for (int axis = 0; axis < 2; ++axis) {
    const Value whole = reshaped(widen(slice_along(im_shape, 1, 1 - axis, 1)), {batch, 1, 1});
    const auto clipped = [&](Value edge) { return larger(smaller(edge, whole - extra), 0); };
    corners[axis] = {clipped(corners[axis].low), clipped(corners[axis].high)};
    const Value size = corners[axis].length() + extra;
    is_large = is_large & (size >= std::max(as_float32(min_size), 1.0));
    if (pixel_offset) is_large = is_large & (corners[axis].low + size * 0.5 <= whole);
  }
  const Value boxes = boxes_of(corners);
  Value is_kept = reshaped(is_large, {batch, count});
  if (nms_thresh > 0) {
    is_kept = prim::suppress(boxes, is_kept, pixel_offset ? "pixels" : "guarded", nms_thresh,
                             std::min(eta, 1.0), post_nms_top_n > 0 ? post_nms_top_n : kAllBoxes);
  }
  const Value has_none = eq(sum_over(as(is_kept, i32), {1}), 0);
  const Survivors kept =
      survivors_of(is_kept | (has_none & eq(iota_along(graph, {batch, count}, 1), 0)));
  const auto listed = [&](Value all) {
    return as(select(kept.of(is_kept), kept.of(all), 0), scores.dtype());
  };
  return {listed(boxes), listed(picked_along(keys, 1, order)), kept.counts};
}

Values multiclass_nms3(Value bboxes, Value scores, Value /*rois_num*/, double score_threshold,
                       std::int64_t nms_top_k, std::int64_t keep_top_k, double nms_threshold,
                       bool normalized, double nms_eta, std::int64_t background_label) {
  if (scores.rank() == 2) unsupported("a box for each class");
  const RankedBoxes ranked =
      ranked_boxes(bboxes, scores, score_threshold, nms_top_k, background_label);
  // No class can contribute more than its image keeps.
  const Value is_kept =
      prim::suppress(flatten(ranked.boxes, 0, 1), flatten(ranked.is_candidate, 0, 1),
                     normalized ? "guarded" : "pixels", nms_threshold, std::min(nms_eta, 1.0),
                     keep_top_k < 0 ? kAllBoxes : keep_top_k);
  return detections(bboxes, ranked,
                    select(reshaped(is_kept, ranked.scores.shape()), ranked.scores, -kInfinity),
                    keep_top_k, /*is_by_class=*/true);
}

Values matrix_nms(Value bboxes, Value scores, double score_threshold, std::int64_t nms_top_k,
                  std::int64_t keep_top_k, double post_threshold, bool use_gaussian,
                  double gaussian_sigma, std::int64_t background_label, bool normalized) {
  const RankedBoxes ranked =
      ranked_boxes(bboxes, scores, score_threshold, nms_top_k, background_label);
  // Each box on axis 2 meets the better ones on axis 3.
  const Corners own = corners_of(ranked.boxes, "bboxes");
  Corners other;
  const auto across = [](Value x) { return permuted(x, {0, 1, 3, 2}); };
  for (int axis = 0; axis < 2; ++axis)
    other[axis] = {across(own[axis].low), across(own[axis].high)};
  const Value overlap = box_overlaps(own, other, normalized ? 0 : 1);
  const Value is_better = iota_along(scores.graph(), overlap.shape(), 3) <
                          iota_along(scores.graph(), overlap.shape(), 2);
  // These comparisons pass over NaN, as Paddle does.
  const Value worst = across(max_over(select(is_better & (overlap > 0), overlap, 0), {3}));
  const Value decay =
      use_gaussian ? prim::exp((worst * worst - overlap * overlap) * as_float32(gaussian_sigma))
                   : (1 - overlap) / (1 - worst);
  const Value least = prim::reduce_min(select(is_better & (decay < 1), decay, 1), {3});
  const Value decayed = reshaped(least, ranked.scores.shape()) * ranked.scores;
  const Value stays = ranked.is_candidate & (decayed > as_float32(post_threshold));
  return detections(bboxes, ranked, select(stays, decayed, -kInfinity), keep_top_k,
                    /*is_by_class=*/false);
}

}  // namespace canela::decomp::rules
