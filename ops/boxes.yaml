# Ops that make and decode boxes: left, top, right, bottom. The rules are in decomp/rules/boxes.cc.

prior_box:
  doc: SSD's boxes around each position of a feature map, as fractions of the image, and their variances.
  operands: [input, image]
  attributes:
    min_sizes: floats
    max_sizes: &none {type: floats, default: []}
    aspect_ratios: *none
    variances: {type: floats, default: [0.1, 0.1, 0.2, 0.2]}
    flip: &enabled {type: bool, default: true}
    clip: *enabled
    step_w: {type: float, default: 0.0}
    step_h: {type: float, default: 0.0}
    offset: {type: float, default: 0.5}
    min_max_aspect_ratios_order: {type: bool, default: false}
  results: [out, var]
  legacy: {out: Boxes, var: Variances}
yolo_box:
  doc: The boxes and class scores of a YOLOv3 head, or zeros where its confidence is below `conf_thresh`.
  operands: [x, img_size]
  attributes:
    anchors: ints
    class_num: {type: int, default: 1}
    conf_thresh: {type: float, default: 0.01}
    downsample_ratio: {type: int, default: 32}
    clip_bbox: *enabled
    scale_x_y: {type: float, default: 1.0}
    iou_aware: {type: bool, default: false}
    iou_aware_factor: {type: float, default: 0.5}
  results: [boxes, scores]
box_coder:
  doc: Turns boxes into offsets from prior boxes (`encode_center_size`), or back (`decode_center_size`).
  operands: [prior_box, "prior_box_var?", target_box]
  attributes:
    code_type: {type: string, default: encode_center_size}
    box_normalized: *enabled
    axis: {type: int, default: 0}
    variance: *none
  arithmetic: promoted
  legacy: {out: OutputBox}
