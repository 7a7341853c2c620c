// The rules of ops/optimizers.yaml.
#include "decomp/rules.gen.h"

namespace canela::decomp::rules {
namespace {

// The weight that an update works on, in the dtype that it computes in.
class Weight {
 public:
  Weight(Value param, Value master)
      : value(floats(master ? master : param, "param")), param_(param) {
    if (master) require_shape(master, param.shape(), "master_param");
  }

  Value like(Value x, std::string_view name) const {
    return as(read_as(floats(x, name), param_.shape(), name), value.dtype());
  }
  Value number(Value x, std::string_view name) const {
    return as(only_element(x, name), value.dtype());
  }

  const Value value;

 private:
  Value param_;
};

// `updated` in the shape and dtype of the tensor that it replaces. Null if `old` is absent.
Value stored_as(Value updated, Value old) {
  return old ? as(reshaped(updated, old.shape()), old.dtype()) : old;
}

}  // namespace

Values sgd(Value param, Value learning_rate, Value grad, Value master_param) {
  const Weight w(param, master_param);
  const Value updated = w.value - w.number(learning_rate, "learning_rate") * w.like(grad, "grad");
  return {stored_as(updated, param), stored_as(updated, master_param)};
}

Values momentum(Value param, Value grad, Value velocity, Value learning_rate, Value master_param,
                Value mu, bool use_nesterov, const std::string& regularization_method,
                Value regularization_coeff, Value rescale_grad) {
  const Weight w(param, master_param);
  Value slope = w.like(grad, "grad") * w.number(rescale_grad, "rescale_grad");
  if (regularization_method == "l2_decay")
    slope = w.value * w.number(regularization_coeff, "regularization_coeff") + slope;
  mu = w.number(mu, "mu");
  const Value speed = w.like(velocity, "velocity") * mu + slope;
  const Value updated = w.value - w.number(learning_rate, "learning_rate") *
                                      (use_nesterov ? slope + speed * mu : speed);
  return {stored_as(updated, param), stored_as(speed, velocity), stored_as(updated, master_param)};
}

Values adamw(Value param, Value grad, Value learning_rate, Value moment1, Value moment2,
             Value moment2_max, Value beta1_pow, Value beta2_pow, Value master_param,
             Value skip_update, Value beta1, Value beta2, Value epsilon, Value lr_ratio,
             Value coeff, bool with_decay, bool use_global_beta_pow, bool amsgrad) {
  if (amsgrad && !moment2_max) fail("expected a 'moment2_max' for 'amsgrad'");
  const Weight w(param, master_param);
  const Value slope = w.like(grad, "grad");
  beta1 = w.number(beta1, "beta1");
  beta2 = w.number(beta2, "beta2");
  const Value power1 = w.number(beta1_pow, "beta1_pow");
  const Value power2 = w.number(beta2_pow, "beta2_pow");
  const Value rate = w.number(learning_rate, "learning_rate") * w.number(lr_ratio, "lr_ratio");

  const Value mean = beta1 * w.like(moment1, "moment1") + (1 - beta1) * slope;
  const Value square = beta2 * w.like(moment2, "moment2") + (1 - beta2) * slope * slope;
  const Value largest = amsgrad ? larger(square, w.like(moment2_max, "moment2_max")) : square;
  // The bias corrections are folded into the rate and into epsilon.
  const Value correction = prim::sqrt(1 - power2);
  const Value direction = mean / (prim::sqrt(largest) + w.number(epsilon, "epsilon") * correction);
  const Value decayed = with_decay ? w.value - rate * w.number(coeff, "coeff") * w.value : w.value;
  const Value updated = decayed - rate * (correction / (1 - power1)) * direction;

  const auto result = [&](Value changed, Value old, bool changes = true) {
    if (!old || !changes) return old;
    changed = stored_as(changed, old);
    return skip_update ? select(as(only_element(skip_update, "skip_update"), boolean), old, changed)
                       : changed;
  };
  return {result(updated, param),
          result(mean, moment1),
          result(square, moment2),
          result(largest, moment2_max, amsgrad),
          result(power1 * beta1, beta1_pow, !use_global_beta_pow),
          result(power2 * beta2, beta2_pow, !use_global_beta_pow),
          result(updated, master_param)};
}

Values adam(Value param, Value grad, Value learning_rate, Value moment1, Value moment2,
            Value moment2_max, Value beta1_pow, Value beta2_pow, Value master_param,
            Value skip_update, Value beta1, Value beta2, Value epsilon, bool use_global_beta_pow,
            bool amsgrad) {
  const Value one = filled(param.graph(), {}, 1.0, f32);
  return adamw(param, grad, learning_rate, moment1, moment2, moment2_max, beta1_pow, beta2_pow,
               master_param, skip_update, beta1, beta2, epsilon, one, one, /*with_decay=*/false,
               use_global_beta_pow, amsgrad);
}

}  // namespace canela::decomp::rules
