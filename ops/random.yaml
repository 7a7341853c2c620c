# Random numbers, from SplitMix64: each is a function of `random_key`, a 0-D int64, and of its
# position. A `seed` other than 0 replaces the key. The rules are in decomp/rules/random.cc.

uniform:
  doc: Evenly spread between `min` and `max`.
  operands: [random_key]
  attributes:
    shape: &shape {type: dims, tensor: true}
    min: {type: scalar, default: 0, tensor: true}
    max: {type: scalar, default: 1, tensor: true}
    dtype: &dtype {type: dtype, default: f32}
    seed: &seed {type: int, default: 0}
  legacy:
    names: [uniform_random]
    defaults: {min: -1}
    only: {diag_num: 0}
    ignores: [diag_step, diag_val]
uniform_inplace:
  doc: As `uniform`, with the shape and dtype of x.
  operands: [x, random_key]
  attributes:
    min: {type: float, default: 0}
    max: {type: float, default: 1}
    seed: *seed
    diag_num: {type: int, default: 0}
  ignores: [diag_step, diag_val]
  inplace: {out: x}
  legacy: {names: [uniform_random_inplace], defaults: {min: -1}}
uniform_random_batch_size_like:
  doc: As `uniform`, with the size of one axis taken from an axis of `input`.
  operands: [input, random_key]
  attributes:
    shape: dims
    input_dim_idx: {type: int, default: 0}
    output_dim_idx: {type: int, default: 0}
    min: {type: float, default: -1}
    max: {type: float, default: 1}
    dtype: *dtype
    seed: *seed
    diag_num: {type: int, default: 0}
  ignores: [diag_step, diag_val]
gaussian:
  doc: Normally distributed.
  operands: [random_key]
  attributes:
    shape: *shape
    mean: &mean {type: float, default: 0}
    std: &std {type: float, default: 1}
    dtype: *dtype
    seed: *seed
  legacy: [gaussian_random]
gaussian_inplace:
  doc: As `gaussian`, with the shape and dtype of x.
  operands: [x, random_key]
  attributes: {mean: *mean, std: *std, seed: *seed}
  inplace: {out: x}
truncated_gaussian_random:
  doc: Normally distributed, given that it lies between `a` and `b`.
  operands: [random_key]
  attributes:
    shape: dims
    mean: *mean
    std: *std
    a: {type: float, default: -2}
    b: {type: float, default: 2}
    dtype: *dtype
    seed: *seed
exponential:
  doc: Exponentially distributed with the rate `lam`, in the shape and dtype of x.
  operands: [x, random_key]
  attributes: {lam: {type: float, default: 1}}
  inplace: {out: x}
  legacy: {lam: lambda}
randint:
  doc: Integers from `low` up to but not including `high`.
  operands: [random_key]
  attributes: {shape: *shape, low: int, high: int, dtype: {type: dtype, default: i64}, seed: *seed}
randperm:
  doc: The numbers 0 to n - 1, shuffled.
  operands: [random_key]
  attributes: {n: {type: dim, tensor: true}, dtype: {type: dtype, default: i64}}
  legacy: {only: {seed: 0}}
bernoulli:
  doc: 1 with the probability x, and else 0. A probability outside [0, 1] is an error.
  operands: [x, random_key]
multinomial:
  doc: Positions along the last axis of a vector or matrix, drawn in proportion to the weights x.
  operands: [x, random_key]
  attributes:
    num_samples: {type: dim, default: 1, tensor: true}
    replacement: {type: bool, default: false}

dropout:
  doc: >-
    In training, zeroes each element with the probability p. The `mode` upscale_in_train then divides
    by 1 - p, and downgrade_in_infer multiplies by 1 - p at inference. Only training needs the key.
  operands: [x, "seed_tensor?", "random_key?"]
  attributes:
    p: {type: scalar, default: 0.5, tensor: true}
    is_test: {type: bool, default: true}
    mode: {type: string, default: upscale_in_train}
    seed: *seed
    fix_seed: {type: bool, default: false}
  inplace: {out: x}
  legacy:
    seed_tensor: Seed
    p: dropout_prob
    mode: dropout_implementation
    defaults: {is_test: false, mode: downgrade_in_infer}
rrelu:
  doc: >-
    Multiplies each negative element by a slope between `lower` and `upper`. It is random in
    training, which needs the key, and their mean at inference.
  operands: [x, "random_key?"]
  attributes:
    lower: {type: float, default: 0.125}
    upper: {type: float, default: 0.3333333333333333}
    is_test: {type: bool, default: true}
  legacy: {defaults: {is_test: false}}
gumbel_softmax:
  doc: The softmax of x plus Gumbel noise, over `temperature`. If `hard`, 1 at its first maximum.
  operands: [x, random_key]
  attributes:
    temperature: {type: float, default: 1}
    hard: {type: bool, default: false}
    axis: {type: int, default: -1}
