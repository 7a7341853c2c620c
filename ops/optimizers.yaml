# The updates of Paddle's optimizers. The rules are in decomp/rules/optimizers.cc. A `master_param`
# is a float32 copy of a half `param`: it takes the update, and `param` becomes its rounding.

sgd:
  doc: param - learning_rate * grad.
  operands: [param, learning_rate, grad, "master_param?"]
  ignores: [multi_precision]
  results: [param_out, "master_param_out?"]
  inplace: {param_out: param, master_param_out: master_param}
momentum:
  doc: >-
    The velocity becomes mu * velocity + grad, and `param` takes a step against it. Before that, `grad` is multiplied
    by `rescale_grad`, and the `regularization_method` l2_decay adds `regularization_coeff` * param.
  operands: [param, grad, velocity, learning_rate, "master_param?"]
  attributes:
    mu: {type: scalar, default: 0.9, tensor: true}
    use_nesterov: &off {type: bool, default: false}
    regularization_method: {type: string, default: ""}
    regularization_coeff: {type: scalar, default: 0.0, tensor: true}
    rescale_grad: {type: scalar, default: 1.0, tensor: true}
  ignores: [multi_precision]
  results: [param_out, velocity_out, "master_param_out?"]
  inplace: {param_out: param, velocity_out: velocity, master_param_out: master_param}
adam:
  doc: >-
    Kingma and Ba's update. The powers of the betas are those of this step, and come out as those of the next unless
    `use_global_beta_pow`. `amsgrad` divides by the largest second moment so far. Where `skip_update` is true, nothing changes.
  operands: &adam [param, grad, learning_rate, moment1, moment2, "moment2_max?", beta1_pow, beta2_pow, "master_param?", "skip_update?"]
  attributes:
    beta1: &beta1 {type: scalar, default: 0.9, tensor: true}
    beta2: &beta2 {type: scalar, default: 0.999, tensor: true}
    epsilon: &epsilon {type: scalar, default: 1.0e-8, tensor: true}
    use_global_beta_pow: *off
    amsgrad: *off
  ignores: &ignored [lazy_mode, min_row_size_to_use_multithread, multi_precision]
  results: &results [param_out, moment1_out, moment2_out, "moment2_max_out?", beta1_pow_out, beta2_pow_out, "master_param_out?"]
  inplace: &updates
    param_out: param
    moment1_out: moment1
    moment2_out: moment2
    moment2_max_out: moment2_max
    beta1_pow_out: beta1_pow
    beta2_pow_out: beta2_pow
    master_param_out: master_param
adamw:
  doc: As `adam`, at the rate learning_rate * `lr_ratio`. With `with_decay`, `param` first shrinks by that rate times `coeff`.
  operands: *adam
  attributes:
    beta1: *beta1
    beta2: *beta2
    epsilon: *epsilon
    lr_ratio: {type: scalar, default: 1.0, tensor: true}
    coeff: {type: scalar, default: 0.01, tensor: true}
    with_decay: *off
    use_global_beta_pow: *off
    amsgrad: *off
  ignores: *ignored
  results: *results
  inplace: *updates
