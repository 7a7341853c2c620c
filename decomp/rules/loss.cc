// The rules of ops/loss.yaml. Where Paddle gives labels and weights no gradient, they are detached.
#include "decomp/autodiff/pullback.h"
#include "decomp/rules.gen.h"
#include "decomp/support/softmax.h"

namespace canela::decomp::rules {
namespace {

// Paddle's stand-ins for the logarithm of 0.
constexpr double kLowestCrossEntropyLog = -1e20;
constexpr double kLowestBinaryLog = -100;
// Paddle's floor for p * (1 - p), which divides the gradient of bce_loss.
constexpr double kLeastBinaryVariance = 1e-12;

Value total_of(Value x) { return sum(x, {}, false, {}); }

}  // namespace

Values cross_entropy_with_softmax(Value input, Value label, bool soft_label, bool use_softmax,
                                  std::int64_t ignore_index, std::int64_t axis) {
  const Value x = floats(input, "input");
  const std::size_t classes = checked_axis(axis, x.rank());
  require_shape(label, soft_label ? x.shape() : with_size(x.shape(), classes, 1), "label");
  const auto softmax = use_softmax ? std::optional(Softmax(x, axis)) : std::nullopt;
  const auto log_probability = [&](Value v) {
    return softmax ? softmax->log_probability(v) : larger(prim::log(v), kLowestCrossEntropyLog);
  };

  Value loss;
  std::function<Value(Value)> to_logits;
  if (soft_label) {
    const Value shares = detached(as(label, x.dtype()));
    loss = -sum_over(shares * log_probability(x), {static_cast<std::int64_t>(classes)});
    // Paddle takes the labels to add up to 1.
    to_logits = [=](Value g) { return g * (softmax.value().probabilities() - shares); };
  } else {
    // Paddle truncates labels that are floats.
    const Value target = as(label, i64);
    const Value is_ignored = eq(target, ignore_index);
    const Value picked = widen(picked_along(input, classes, select(is_ignored, 0, target)));
    loss = select(is_ignored, 0, -log_probability(picked));
    to_logits = [=](Value g) {
      const Value is_target =
          eq(as(iota_along(x.graph(), x.shape(), classes), i32), as(target, i32));
      const Value probabilities = softmax.value().probabilities();
      return select(is_ignored, 0, g * select(is_target, probabilities - 1, probabilities));
    };
  }
  if (!softmax) return {detached(input), as(loss, input.dtype())};
  return {detached(as(softmax->probabilities(), input.dtype())),
          as(with_gradient(loss, x, to_logits), input.dtype())};
}

Value sigmoid_cross_entropy_with_logits(Value x, Value label, Value pos_weight, bool normalize,
                                        std::int64_t ignore_index) {
  require_shape(label, x.shape(), "label");
  if (pos_weight) pos_weight = read_as(pos_weight, x.shape(), "pos_weight");
  label = detached(label);
  pos_weight = detached(pos_weight);
  const Value tail = prim::log(1 + prim::exp(-prim::abs(x)));
  const Value loss = pos_weight ? (1 - label) * x + pos_weight * (tail + larger(-x, 0))
                                : larger(x, 0) - x * label + tail;
  const Value kept = select(eq(prim::trunc(label), ignore_index), 0, loss);
  if (!normalize) return kept;
  return kept / larger(total_of(as(ne(label, ignore_index), x.dtype())), 1e-5);
}

Value bce_loss(Value input, Value label) {
  require_shape(label, input.shape(), "label");
  input = checked(input, (input >= 0) & (input <= 1), "expected probabilities in [0, 1]");
  const Value loss = (label - 1) * larger(prim::log(1 - input), kLowestBinaryLog) -
                     label * larger(prim::log(input), kLowestBinaryLog);
  return with_gradient(loss, input, [=](Value g) {
    return g * (input - detached(label)) / larger((1 - input) * input, kLeastBinaryVariance);
  });
}

Value log_loss(Value input, Value label, double epsilon) {
  require_shape(label, input.shape(), "label");
  label = detached(label);
  return -(label * prim::log(input + epsilon)) - (1 - label) * prim::log(1 - input + epsilon);
}

Value huber_loss(Value input, Value label, double delta) {
  require_shape(label, input.shape(), "label");
  const Value error = prim::abs(label - input);
  return select(error <= delta, 0.5 * error * error, delta * (error - 0.5 * delta));
}

Value kldiv_loss(Value x, Value label, const std::string& reduction, bool log_target) {
  require_shape(label, x.shape(), "label");
  label = detached(label);
  const Value loss = log_target ? prim::exp(label) * (label - x)
                                : select(label <= 0, 0, label * (prim::log(label) - x));
  if (reduction == "none") return loss;
  if (reduction == "sum") return total_of(loss);
  if (reduction == "mean") return mean_all(loss);
  if (reduction != "batchmean") unsupported("the reduction '{}'", reduction);
  if (x.rank() == 0) return loss;
  return total_of(loss) / size_value(x.graph(), max(x.size(0), 1), x.dtype());
}

Value nll_loss(Value input, Value label, Value weight, std::int64_t ignore_index,
               const std::string& reduction) {
  require_min_rank(input, 2, "input");
  label = read_as(label, spliced(input.shape(), 1, 1, {}), "label");
  const DType dtype = floats(input, "input").dtype();
  const Value is_ignored = eq(indices(label, "label"), ignore_index);
  const Value target = select(is_ignored, 0, indices(label, "label"));
  const Value picked = reshaped(picked_along(input, 1, unsqueeze(target, {1})), label.shape());

  Value weights = as(~is_ignored, dtype);
  if (weight) {
    require_shape(weight, {input.size(1)}, "weight");
    weights = weights * as(prim::gather(detached(weight), {target}), dtype);
  }
  Value loss = select(is_ignored, 0, -widen(picked) * weights);
  if (reduction == "mean") {
    const Value total = total_of(weights);
    loss = total_of(loss) / select(eq(total, 0), 1, total);
  } else if (reduction == "sum") {
    loss = total_of(loss);
  } else if (reduction != "none") {
    unsupported("the reduction '{}'", reduction);
  }
  return as(loss, input.dtype());
}

Value label_smooth(Value label, Value prior_dist, double epsilon) {
  const Dim classes = label.rank() == 0 ? 1 : label.size(label.rank() - 1);
  const Value prior = prior_dist
                          ? reshaped(prior_dist, label.rank() == 0 ? Shape{} : Shape{classes})
                          : 1 / size_value(label.graph(), classes, label.dtype());
  return (1 - epsilon) * label + epsilon * prior;
}

Value hinge_loss(Value logits, Value labels) {
  require_shape(labels, logits.shape(), "labels");
  const Value margin = 1 - logits * (2 * detached(labels) - 1);
  return differentiated_as(larger(margin, 0), relu(margin));
}

Values accuracy(Value /*x*/, Value indices, Value label) {
  require_rank(indices, 2, "indices");
  const Dim rows = indices.size(0);
  const Value hits = eq(indices, as(reshaped(label, {rows, 1}), indices.dtype()));
  const Value correct = sum(any(hits, {1}, false), {}, false, i32);
  Graph& graph = label.graph();
  return {as(correct, f32) / size_value(graph, max(rows, 1), f32), correct,
          size_value(graph, rows, i32)};
}

}  // namespace canela::decomp::rules
