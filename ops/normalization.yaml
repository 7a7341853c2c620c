# Normalizations. Variances are biased. The rules are in decomp/rules/normalization.cc.

layer_norm:
  doc: Standardizes over the axes from `begin_norm_axis` on, then scales and shifts.
  operands: &affine [x, "scale?", "bias?"]
  attributes:
    epsilon: &epsilon {type: float, default: 1.0e-5}
    begin_norm_axis: {type: int, default: -1}
  legacy: {defaults: {begin_norm_axis: 1}}
rms_norm:
  doc: Divides by the root mean square over the last axes, by default one, then scales.
  operands: [x, "scale?"]
  attributes: {normalized_shape: {type: ints, default: []}, epsilon: *epsilon}
instance_norm:
  doc: Standardizes each channel of each sample, then scales and shifts each channel.
  operands: *affine
  attributes: {epsilon: *epsilon}
group_norm:
  doc: Standardizes each group of channels of each sample, then scales and shifts each channel.
  operands: *affine
  attributes: {groups: int, epsilon: *epsilon, data_format: &format {type: string, default: NCHW}}
  legacy: {data_format: data_layout}
batch_norm:
  doc: >-
    Standardizes each channel, then scales and shifts it. In training it uses the batch's own
    statistics and blends them into the running ones, which keep the weight `momentum`.
  operands: &running [x, mean, variance, "scale?", "bias?"]
  attributes: &batch
    is_test: {type: bool, default: true}
    momentum: {type: float, default: 0.9}
    epsilon: *epsilon
    data_format: *format
    use_global_stats: {type: bool, default: false}
    trainable_statistics: {type: bool, default: false}
  results: [out, mean_out, variance_out]
  inplace: {mean_out: mean, variance_out: variance}
  legacy: &layout {data_format: data_layout, defaults: {is_test: false}}
sync_batch_norm:
  doc: As `batch_norm` on one process, but it also standardizes a channel of one value.
  operands: *running
  attributes: *batch
  results: [out, mean_out, variance_out]
  inplace: {mean_out: mean, variance_out: variance}
  legacy: *layout
