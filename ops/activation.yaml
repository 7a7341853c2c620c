# Activations. The rules are in decomp/rules/activation.cc.

relu:
  doc: x where it is positive, else 0.
  operands: [x]
  arithmetic: promoted
  inplace: {out: x}
relu6: {doc: "x limited to [0, 6].", operands: [x], arithmetic: floating}
leaky_relu:
  doc: x where it is positive, else x times the slope.
  operands: [x]
  attributes: {negative_slope: {type: float, default: 0.01}}
  arithmetic: floating
  inplace: {out: x}
  legacy: {negative_slope: alpha, defaults: {negative_slope: 0.02}}
prelu:
  doc: A leaky relu whose slope is a tensor. `mode` is all, channel or element.
  operands: [x, alpha]
  attributes: {data_format: {type: string, default: NCHW}, mode: {type: string, default: all}}
  arithmetic: floating
elu:
  doc: x where it is positive, else alpha * (exp(x) - 1).
  operands: [x]
  attributes: {alpha: {type: float, default: 1}}
  arithmetic: floating
  inplace: {out: x}
celu:
  doc: x where it is positive, else alpha * (exp(x / alpha) - 1).
  operands: [x]
  attributes: {alpha: {type: float, default: 1}}
  arithmetic: floating
selu:
  doc: A scaled `elu`.
  operands: [x]
  attributes:
    scale: {type: float, default: 1.0507009873554805}
    alpha: {type: float, default: 1.6732632423543772}
  arithmetic: floating
gelu:
  doc: x times the normal distribution function, or its approximation by tanh.
  operands: [x]
  attributes: {approximate: {type: bool, default: false}}
  arithmetic: floating
sigmoid: {doc: 1 / (1 + exp(-x))., operands: [x], arithmetic: floating, inplace: {out: x}}
logsigmoid: {doc: log(sigmoid(x))., operands: [x], arithmetic: floating}
silu: {doc: x * sigmoid(x)., operands: [x], arithmetic: floating, inplace: {out: x}}
swish: {doc: "As `silu`.", operands: [x], arithmetic: floating}
swiglu:
  doc: silu(x) * y. Without y, they are the halves of the last axis of x.
  operands: [x, "y?"]
  arithmetic: floating
softplus:
  doc: log(1 + exp(beta * x)) / beta, or x once beta * x passes the threshold.
  operands: [x]
  attributes: {beta: {type: float, default: 1}, threshold: {type: float, default: 20}}
  arithmetic: floating
mish:
  doc: x * tanh(softplus(x)), with `lambda` as the threshold.
  operands: [x]
  attributes: {lambda: {type: float, default: 20}}
  arithmetic: floating
  legacy: {lambda: threshold}
softsign: {doc: x / (1 + abs(x))., operands: [x], arithmetic: floating}
stanh:
  doc: scale_b * tanh(scale_a * x).
  operands: [x]
  attributes: {scale_a: {type: float, default: 0.67}, scale_b: {type: float, default: 1.7159}}
  arithmetic: floating
tanh_shrink: {doc: x - tanh(x)., operands: [x], arithmetic: floating}
hardsigmoid:
  doc: x * slope + offset, limited to [0, 1].
  operands: [x]
  attributes: {slope: {type: float, default: 0.1666667}, offset: {type: float, default: 0.5}}
  arithmetic: floating
  legacy: {names: [hard_sigmoid], defaults: {slope: 0.2}}
hardswish: {doc: x * relu6(x + 3) / 6., operands: [x], arithmetic: floating, legacy: [hard_swish]}
hardtanh:
  doc: x limited to [t_min, t_max].
  operands: [x]
  attributes: {t_min: {type: float, default: -1}, t_max: {type: float, default: 1}}
  arithmetic: floating
  inplace: {out: x}
  legacy: {names: [brelu], defaults: {t_min: 0, t_max: 24}}
hardshrink:
  doc: 0 where abs(x) is below the threshold, else x.
  operands: [x]
  attributes: {threshold: {type: float, default: 0.5}}
  arithmetic: floating
  legacy: [hard_shrink]
softshrink:
  doc: x moved towards 0 by the threshold, and no further.
  operands: [x]
  attributes: {threshold: {type: float, default: 0.5}}
  arithmetic: floating
  legacy: {threshold: lambda}
thresholded_relu:
  doc: x where it exceeds the threshold, else `value`.
  operands: [x]
  attributes: {threshold: {type: float, default: 1}, value: {type: float, default: 0}}
  arithmetic: floating
  inplace: {out: x}
softmax:
  doc: exp(x) over its sum along an axis. As in Paddle, x - max(x) is floored at -64.
  operands: [x]
  attributes: {axis: {type: int, default: -1}}
  arithmetic: floating
  inplace: {out: x}
  legacy: {ignores: [data_format]}
log_softmax:
  doc: The logarithm of `softmax`.
  operands: [x]
  attributes: {axis: {type: int, default: -1}}
  arithmetic: floating
