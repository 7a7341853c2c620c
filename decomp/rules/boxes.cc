// The rules of ops/boxes.yaml.
#include <algorithm>
#include <cmath>

#include "decomp/rules.gen.h"
#include "decomp/support/corners.h"

namespace canela::decomp::rules {
namespace {

Value listed_numbers(Graph& graph, const Floats& numbers, DType dtype) {
  return as(assign_value(graph, {std::ssize(numbers)}, f32, {numbers.begin(), numbers.end()}),
            dtype);
}

// The aspect ratios without repeats, starting with 1. `flip` adds the reciprocal of each.
Floats distinct_ratios(const Floats& given, bool flip) {
  Floats ratios{1};
  for (const double ratio : given) {
    if (std::ranges::any_of(ratios, [&](double seen) { return std::abs(ratio - seen) < 1e-6; })) {
      continue;
    }
    ratios.push_back(ratio);
    if (flip) ratios.push_back(1 / ratio);
  }
  return ratios;
}

}  // namespace

Values prior_box(Value input, Value image, const Floats& min_sizes, const Floats& max_sizes,
                 const Floats& aspect_ratios, const Floats& variances, bool flip, bool clip,
                 double step_w, double step_h, double offset, bool min_max_aspect_ratios_order) {
  require_rank(input, 4, "input");
  require_rank(image, 4, "image");
  if (variances.size() != 4) fail("expected 4 variances, got {}", variances.size());
  if (!max_sizes.empty() && max_sizes.size() != min_sizes.size()) {
    fail("expected {} sizes in 'max_sizes', got {}", min_sizes.size(), max_sizes.size());
  }
  const Floats ratios = distinct_ratios(aspect_ratios, flip);
  std::array<Floats, 2> sizes;
  for (std::size_t i = 0; i < min_sizes.size(); ++i) {
    for (const double ratio : ratios) {
      sizes[0].push_back(min_sizes[i] * std::sqrt(ratio));
      sizes[1].push_back(min_sizes[i] / std::sqrt(ratio));
    }
    if (max_sizes.empty()) continue;
    // The large square comes last, or right after the small one.
    const std::int64_t from_end = min_max_aspect_ratios_order ? std::ssize(ratios) - 1 : 0;
    for (Floats& list : sizes)
      list.insert(list.end() - from_end, std::sqrt(min_sizes[i] * max_sizes[i]));
  }

  Graph& graph = input.graph();
  const DType dtype = floats(input, "input").dtype();
  const Shape shape{input.size(2), input.size(3), std::ssize(sizes[0]), 4};
  Corners corners;
  for (int axis = 0; axis < 2; ++axis) {
    const Value whole = size_value(graph, image.size(3 - axis), dtype);
    const Value cell = as(iota_along(graph, shape, 1 - axis), dtype) + as_float32(offset);
    const Value centre = step_w == 0 || step_h == 0
                             ? cell * (whole / size_value(graph, shape[1 - axis], dtype))
                             : cell * as_float32(axis == 0 ? step_w : step_h);
    const Value half = reshaped(listed_numbers(graph, sizes[axis], dtype), {shape[2], 1}) * 0.5;
    corners[axis] = {(centre - half) / whole, (centre + half) / whole};
  }
  const Value boxes = boxes_of(corners);
  return {as(clip ? clamp(boxes, 0, 1) : boxes, input.dtype()),
          broadcast_to(listed_numbers(graph, variances, input.dtype()), shape)};
}

Values yolo_box(Value x, Value img_size, const Ints& anchors, std::int64_t class_num,
                double conf_thresh, std::int64_t downsample_ratio, bool clip_bbox, double scale_x_y,
                bool iou_aware, double iou_aware_factor) {
  require_rank(x, 4, "x");
  if (anchors.empty() || anchors.size() % 2 != 0 || class_num < 1) {
    fail("expected pairs in 'anchors' and some classes, got {} numbers and {} classes",
         anchors.size(), class_num);
  }
  Graph& graph = x.graph();
  const Dim batch = x.size(0);
  const Dim count = std::ssize(anchors) / 2;
  const Dim leading = iou_aware ? count : 0;
  const Dim entries = Dim(class_num) + 5;
  require_shape(x, with_size(x.shape(), 1, leading + count * entries), "x");
  require_shape(img_size, {batch, 2}, "img_size");
  // `size` channels of x for each anchor, as [batch, anchor, row, column, entry].
  const auto channels = [&](const Dim& start, const Dim& size) {
    const Value part = slice_along(floats(x, "x"), 1, start, count * size);
    return permuted(reshaped(part, {batch, count, size, x.size(2), x.size(3)}), {0, 1, 3, 4, 2});
  };
  const Value head = channels(leading, entries);
  const DType dtype = head.dtype();
  const auto entry = [&](int i) { return slice_along(head, 4, i, 1); };

  Value confidence = prim::sigmoid(entry(4));
  if (iou_aware) {
    confidence = binary(prim::pow, confidence, 1 - as_float32(iou_aware_factor)) *
                 binary(prim::pow, prim::sigmoid(channels(0, 1)), as_float32(iou_aware_factor));
  }
  const Value images = reshaped(as(indices(img_size, "img_size"), dtype), {batch, 1, 1, 1, 2});
  const Value priors =
      reshaped(listed_numbers(graph, {anchors.begin(), anchors.end()}, dtype), {1, count, 1, 1, 2});
  const double scale = as_float32(scale_x_y);
  Corners corners;
  for (int axis = 0; axis < 2; ++axis) {
    const Value whole = slice_along(images, 4, 1 - axis, 1);
    const Value cells = size_value(graph, x.size(3 - axis), dtype);
    const Value cell = as(iota_along(graph, head.shape(), 3 - axis), dtype);
    const Value centre =
        (cell + prim::sigmoid(entry(axis)) * scale - (scale - 1) / 2) * whole / cells;
    const Value half = prim::exp(entry(2 + axis)) * slice_along(priors, 4, axis, 1) * whole /
                       (cells * downsample_ratio) * 0.5;
    const Value low = centre - half;
    const Value high = centre + half;
    corners[axis] = clip_bbox
                        ? Extent{select(low > 0, low, 0), select(high < whole - 1, high, whole - 1)}
                        : Extent{low, high};
  }
  const auto listed = [&](Value all) {
    return reshaped(as(select(confidence < as_float32(conf_thresh), 0, all), x.dtype()),
                    {batch, count_along(all, {1, 2, 3}), all.size(4)});
  };
  return {listed(boxes_of(corners)),
          listed(confidence * prim::sigmoid(slice_along(head, 4, 5, class_num)))};
}

Value box_coder(Value prior_box, Value prior_box_var, Value target_box,
                const std::string& code_type, bool box_normalized, std::int64_t axis,
                const Floats& variance) {
  const bool encodes = code_type == "encode_center_size";
  if (!encodes && code_type != "decode_center_size") {
    fail("expected encode_center_size or decode_center_size, got '{}'", code_type);
  }
  if (!variance.empty() && (prior_box_var || variance.size() != 4)) {
    fail("expected either 'prior_box_var' or 4 numbers in 'variance'");
  }
  if (axis != 0 && axis != 1) fail("expected the axis 0 or 1, got {}", axis);
  require_rank(prior_box, 2, "prior_box");
  require_rank(target_box, encodes ? 2 : 3, "target_box");
  const Dim count = prior_box.size(0);
  require_shape(prior_box, {count, 4}, "prior_box");
  const std::size_t along = encodes || axis == 0 ? 1 : 0;
  const Shape spread = with_size({1, 1, 4}, along, count);
  const Corners priors = corners_of(reshaped(prior_box, spread), "prior_box");
  if (prior_box_var) require_shape(prior_box_var, {count, 4}, "prior_box_var");
  const Value scales =
      prior_box_var ? reshaped(prior_box_var, spread)
                    : listed_numbers(prior_box.graph(), variance.empty() ? Floats(4, 1) : variance,
                                     prior_box.dtype());
  const int extra = box_normalized ? 0 : 1;
  if (!encodes) {
    require_shape(target_box, with_size(with_size(target_box.shape(), along, count), 2, 4),
                  "target_box");
    return boxes_of(decoded_corners(priors, scales * target_box, extra));
  }
  Corners codes = corners_of(unsqueeze(target_box, {1}), "target_box");
  for (int i = 0; i < 2; ++i) {
    const Extent target = codes[i];
    const Value size = priors[i].length() + extra;
    codes[i] = {((target.high + target.low) * 0.5 - (priors[i].low + size * 0.5)) / size,
                prim::log(prim::abs((target.length() + extra) / size))};
  }
  return boxes_of(codes) / scales;
}

}  // namespace canela::decomp::rules
