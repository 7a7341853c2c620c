# Ops that drop boxes for overlapping better ones. The rules are in decomp/rules/suppression.cc.

nms:
  doc: The positions of the boxes that overlap no earlier kept box by more than `threshold`.
  operands: [x]
  attributes: {threshold: {type: float, default: 1.0}}
  legacy: {x: Boxes, threshold: iou_threshold, out: KeepBoxesIdxs}
generate_proposals:
  doc: >-
    Decodes each image's best anchors, clips them, and drops the small and the suppressed. An image
    with none gets one box of zeros.
  operands: [scores, bbox_deltas, im_shape, anchors, variances]
  attributes:
    pre_nms_top_n: int
    post_nms_top_n: int
    nms_thresh: float
    min_size: float
    eta: float
    pixel_offset: &enabled {type: bool, default: true}
  results: [rpn_rois, rpn_roi_probs, "rpn_rois_num?"]
  legacy: [generate_proposals_v2]
multiclass_nms3:
  doc: >-
    Suppresses within each class, and keeps each image's best. A row of `out` is a class, a score and
    a box, in the order of image, class and score.
  operands: [bboxes, scores, "rois_num?"]
  attributes:
    score_threshold: float
    nms_top_k: int
    keep_top_k: int
    nms_threshold: {type: float, default: 0.3}
    normalized: *enabled
    nms_eta: {type: float, default: 1.0}
    background_label: &background {type: int, default: 0}
  results: [out, index, "nms_rois_num?"]
  legacy: [multiclass_nms3, multiclass_nms2]
matrix_nms:
  doc: As `multiclass_nms3`, but overlaps lower the scores, and the order is by image and score.
  operands: [bboxes, scores]
  attributes:
    score_threshold: float
    nms_top_k: int
    keep_top_k: int
    post_threshold: {type: float, default: 0.0}
    use_gaussian: {type: bool, default: false}
    gaussian_sigma: {type: float, default: 2.0}
    background_label: *background
    normalized: *enabled
  results: [out, index, "roisnum?"]
