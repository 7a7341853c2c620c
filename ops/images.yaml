# Ops on the channels and patches of images. The rules are in decomp/rules/images.cc.

affine_channel:
  doc: x * scale + bias, with one of each for a channel.
  operands: [x, scale, bias]
  attributes: {data_layout: &format {type: string, default: NCHW}}
  arithmetic: floating
  inplace: {out: x}
  legacy: {defaults: {data_layout: NHWC}}
maxout:
  doc: The largest of each run of `groups` channels.
  operands: [x]
  attributes: {groups: int, axis: {type: int, default: 1}}
  arithmetic: floating
temporal_shift:
  doc: >-
    Takes the batch as clips of `seg_num` frames. The first `shift_ratio` of the channels come from
    the frame before, and as many more from the frame after, or are 0 where there is none.
  operands: [x]
  attributes: {seg_num: int, shift_ratio: {type: float, default: 0.25}, data_format: *format}
crop:
  doc: The block of `shape` that starts at `offsets`. A size of -1 reaches the end.
  operands: [x]
  attributes: {shape: &sizes {type: dims, tensor: true}, offsets: *sizes}
  legacy: [crop_tensor]
fold:
  doc: The transpose of `unfold`, which adds patches up into images of `output_sizes`.
  operands: [x]
  attributes:
    output_sizes: *sizes
    kernel_sizes: ints
    strides: &ones {type: ints, default: [1, 1]}
    paddings: {type: ints, default: [0, 0, 0, 0]}
    dilations: *ones
  arithmetic: floating
unpool:
  doc: >-
    Channels of `output_size` that are 0 but for each element of x, at the position that
    `max_pool2d_with_index` or `max_pool3d_with_index` gave it. Of two at one position the last stays.
  operands: [x, indices]
  attributes: {output_size: *sizes}
  ignores: [ksize, strides, padding, paddings, data_format]
  paddle: [unpool, unpool3d]
  legacy: {ignores: [unpooling_type]}
