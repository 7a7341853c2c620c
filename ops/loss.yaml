# Losses. The rules are in decomp/rules/loss.cc.

cross_entropy_with_softmax:
  doc: >-
    The softmax along an axis, and its cross entropy with `label`: a class in an axis of size 1, or
    with `soft_label` a distribution. Without `use_softmax` the input is already a distribution.
  operands: [input, label]
  attributes:
    soft_label: &off {type: bool, default: false}
    use_softmax: {type: bool, default: true}
    ignore_index: &ignored {type: int, default: -100}
    axis: {type: int, default: -1}
  ignores: [numeric_stable_mode]
  results: [softmax, loss]
  inplace: {softmax: input}
  legacy: {names: [softmax_with_cross_entropy], input: Logits}
sigmoid_cross_entropy_with_logits:
  doc: The binary cross entropy of sigmoid(x). `normalize` divides by the labels not ignored.
  operands: [x, label, "pos_weight?"]
  attributes: {normalize: *off, ignore_index: *ignored}
  arithmetic: floating
  inplace: {out: x}
bce_loss:
  doc: The binary cross entropy of probabilities. One outside [0, 1] is an error.
  operands: [input, label]
  arithmetic: floating
  inplace: {out: input}
log_loss:
  doc: The binary cross entropy, with `epsilon` added under each logarithm.
  operands: [input, label]
  attributes: {epsilon: {type: float, default: 1.0e-4}}
  arithmetic: floating
  legacy: {input: Predicted, label: Labels, out: Loss}
huber_loss:
  doc: Half the squared error up to `delta`, and linear beyond.
  operands: [input, label]
  attributes: {delta: {type: float, default: 1}}
  arithmetic: floating
  legacy: {label: Y}
kldiv_loss:
  doc: >-
    The Kullback-Leibler divergence of `label` from the log-probabilities x. `reduction` is none,
    sum, mean or batchmean.
  operands: [x, label]
  attributes: {reduction: &mean {type: string, default: mean}, log_target: *off}
  arithmetic: floating
  legacy: {label: Target, out: Loss}
nll_loss:
  doc: Minus the log-probability of each label along axis 1. `reduction` is none, sum or mean.
  operands: [input, label, "weight?"]
  attributes: {ignore_index: *ignored, reduction: *mean}
label_smooth:
  doc: Blends each distribution with a prior, by default the uniform one.
  operands: [label, "prior_dist?"]
  attributes: {epsilon: {type: float, default: 0}}
  arithmetic: floating
hinge_loss:
  doc: "max(1 - logits * (2 * labels - 1), 0), for labels of 0 and 1."
  operands: [logits, labels]
  arithmetic: floating
  legacy: {out: Loss}
accuracy:
  doc: The share and the number of rows of `indices` that hold their label, and the number of rows.
  operands: [x, indices, label]
  results: [accuracy, correct, total]
  legacy: {x: Out}
