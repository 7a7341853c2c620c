# Resampling. The rules are in decomp/rules/resampling.cc.

interpolate:
  doc: >-
    Resizes 1, 2 or 3 spatial axes by the method `nearest`, `linear`, `bilinear`, `trilinear` or
    `bicubic`. The new sizes come from the first given of `size_tensor`, `out_size`, `scale_tensor`,
    `scale`, and `out_d`, `out_h` and `out_w`. `align_mode` 1 puts the first samples of the linear
    methods together, and `align_corners` the last as well.
  operands: &operands [x, "out_size?", size_tensor*, "scale_tensor?"]
  attributes: &attributes
    interp_method: {type: string, default: nearest}
    scale: {type: floats, default: []}
    out_d: &unset {type: dim, default: -1, tensor: true}
    out_h: *unset
    out_w: *unset
    align_corners: {type: bool, default: false}
    align_mode: {type: int, default: 0}
    data_format: {type: string, default: NCHW}
  paddle: [nearest_interp, linear_interp, bilinear_interp, trilinear_interp, bicubic_interp]
  legacy:
    names:
      [nearest_interp_v2, linear_interp_v2, bilinear_interp_v2, trilinear_interp_v2, bicubic_interp_v2]
    scale_tensor: Scale
    data_format: data_layout
    defaults: {interp_method: bilinear, align_corners: true, align_mode: 1}
interp_antialias:
  doc: >-
    As `interpolate` with `bilinear` or `bicubic`, but along an axis that shrinks the filter widens
    to take in every element.
  operands: *operands
  attributes: *attributes
