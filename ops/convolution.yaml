# Convolutions. `paddings` has one number for each spatial axis, or one before and one after each.
# The rules are in decomp/rules/convolution.cc.

conv2d:
  doc: >-
    Correlates images with a filter of shape [outputs, inputs / groups, height, width].
    `padding_algorithm` is EXPLICIT, VALID or SAME; the last ignores `dilations`.
  operands: &operands [x, filter]
  attributes:
    strides: &ones2 {type: ints, default: [1, 1]}
    paddings: &zeros2 {type: ints, default: [0, 0]}
    dilations: *ones2
    groups: &groups {type: int, default: 1}
    padding_algorithm: &algorithm {type: string, default: EXPLICIT}
    data_format: &format2 {type: string, default: NCHW}
  paddle: [conv2d, depthwise_conv2d]
conv3d:
  doc: As `conv2d`, for volumes.
  operands: *operands
  attributes:
    strides: &ones3 {type: ints, default: [1, 1, 1]}
    paddings: &zeros3 {type: ints, default: [0, 0, 0]}
    dilations: *ones3
    groups: *groups
    padding_algorithm: *algorithm
    data_format: &format3 {type: string, default: NCDHW}
conv2d_transpose:
  doc: >-
    The transpose of `conv2d`, with a filter of shape [inputs, outputs / groups, height, width].
    `output_size`, or else `output_padding`, extends the end of each axis.
  operands: *operands
  attributes:
    strides: *ones2
    paddings: *zeros2
    dilations: *ones2
    groups: *groups
    output_padding: &none {type: ints, default: []}
    output_size: {type: dims, default: [], tensor: true}
    padding_algorithm: *algorithm
    data_format: *format2
  paddle: [conv2d_transpose, depthwise_conv2d_transpose]
conv3d_transpose:
  doc: As `conv2d_transpose`, for volumes.
  operands: *operands
  attributes:
    strides: *ones3
    paddings: *zeros3
    dilations: *ones3
    groups: *groups
    output_padding: *none
    output_size: {type: dims, default: [], tensor: true}
    padding_algorithm: *algorithm
    data_format: *format3
