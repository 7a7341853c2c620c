# Ops on regions of interest. A box is left, top, right, bottom, and `boxes_num` or `rois_num` says
# how many of them belong to each image. The rules are in decomp/rules/regions.cc.

roi_align:
  doc: >-
    The mean of bilinear samples in each bin of each box. With no positive `sampling_ratio`, they are
    at most a pixel apart.
  operands: &regions [x, boxes, "boxes_num?"]
  attributes:
    pooled_height: &one {type: int, default: 1}
    pooled_width: *one
    spatial_scale: &scale {type: float, default: 1.0}
    sampling_ratio: {type: int, default: -1}
    aligned: {type: bool, default: false}
  legacy: &rois {boxes: ROIs, boxes_num: RoisNum}
roi_pool:
  doc: The largest pixel in each bin of each box, or 0 where there is none.
  operands: *regions
  attributes: {pooled_height: *one, pooled_width: *one, spatial_scale: *scale}
  legacy: *rois
distribute_fpn_proposals:
  doc: >-
    Deals boxes to the levels of a feature pyramid by their size. `restore_index` gives the position
    of each among those of all levels.
  operands: [fpn_rois, "rois_num?"]
  attributes:
    {min_level: int, max_level: int, refer_level: int, refer_scale: int, pixel_offset: bool}
  results: [multi_fpn_rois*, multi_level_rois_num*, restore_index]
