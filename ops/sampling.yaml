# Ops that read images between their pixels. The rules are in decomp/rules/sampling.cc.

affine_grid:
  doc: The grid for `grid_sample` that each 2-D or 3-D affine map gives, for images of `output_shape`.
  operands: [input]
  attributes:
    output_shape: {type: dims, tensor: true}
    align_corners: &corners {type: bool, default: true}
  ignores: [use_cudnn]
  arithmetic: promoted
  legacy: {input: Theta}
grid_sample:
  doc: >-
    Reads 2-D or 3-D images at the points of `grid`, where they span [-1, 1]. `mode` is `bilinear` or
    `nearest`, and `padding_mode` is `zeros`, `border` or `reflection`.
  operands: [x, grid]
  attributes:
    mode: {type: string, default: bilinear}
    padding_mode: {type: string, default: zeros}
    align_corners: *corners
  arithmetic: promoted
  legacy: [grid_sampler]
deformable_conv:
  doc: A 2-D convolution that reads each element of a window at its own offset, and scales it by `mask`.
  operands: [x, offset, filter, "mask?"]
  attributes:
    strides: {type: ints, default: [1, 1]}
    paddings: {type: ints, default: [0, 0]}
    dilations: {type: ints, default: [1, 1]}
    deformable_groups: {type: int, default: 1}
    groups: {type: int, default: 1}
  ignores: [im2col_step]
  arithmetic: promoted
  legacy: [deformable_conv, deformable_conv_v1]
