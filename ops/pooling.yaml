# Pooling. Paddings are as for convolutions. The rules are in decomp/rules/pooling.cc.

pool2d:
  doc: >-
    The `max` or `avg` of each window of an image. `exclusive` leaves padding out of an average.
    With `adaptive`, `kernel_size` is the size of the result, and -1 keeps an axis as it is.
  operands: [x]
  attributes:
    kernel_size: {type: dims, tensor: true}
    strides: &ones2 {type: ints, default: [1, 1]}
    paddings: &zeros2 {type: ints, default: [0, 0]}
    pooling_type: &type {type: string, default: max}
    ceil_mode: &off {type: bool, default: false}
    exclusive: &on {type: bool, default: true}
    adaptive: *off
    global_pooling: *off
    padding_algorithm: &algorithm {type: string, default: EXPLICIT}
    data_format: {type: string, default: NCHW}
  legacy: &ksize {kernel_size: ksize}
pool3d:
  doc: As `pool2d`, for volumes.
  operands: [x]
  attributes:
    kernel_size: {type: dims, tensor: true}
    strides: &ones3 {type: ints, default: [1, 1, 1]}
    paddings: &zeros3 {type: ints, default: [0, 0, 0]}
    pooling_type: *type
    ceil_mode: *off
    exclusive: *on
    adaptive: *off
    global_pooling: *off
    padding_algorithm: *algorithm
    data_format: {type: string, default: NCDHW}
  legacy: *ksize
lp_pool2d:
  doc: The root of the sum of the powers in each window of an image. Signs are kept, as in Paddle.
  operands: [x]
  attributes:
    kernel_size: {type: dims, tensor: true}
    strides: *ones2
    paddings: *zeros2
    norm_type: {type: float, default: 2}
    ceil_mode: *off
    adaptive: *off
    global_pooling: *off
    padding_algorithm: *algorithm
    data_format: {type: string, default: NCHW}
  ignores: [exclusive, pooling_type]
  arithmetic: floating
max_pool2d_with_index:
  doc: >-
    The largest number in each window of an NCHW image, and its first row-major position in its
    channel, as int32. NaN is passed over.
  operands: [x]
  attributes:
    kernel_size: {type: dims, tensor: true}
    strides: *ones2
    paddings: *zeros2
    ceil_mode: *off
    adaptive: *off
    global_pooling: *off
  results: [out, mask]
  legacy: *ksize
max_pool3d_with_index:
  doc: As `max_pool2d_with_index`, for volumes.
  operands: [x]
  attributes:
    kernel_size: {type: dims, tensor: true}
    strides: *ones3
    paddings: *zeros3
    ceil_mode: *off
    adaptive: *off
    global_pooling: *off
  results: [out, mask]
  legacy: *ksize
