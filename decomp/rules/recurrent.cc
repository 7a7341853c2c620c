// The rules of ops/recurrent.yaml.
#include "decomp/autodiff/pullback.h"
#include "decomp/rules.gen.h"
#include "decomp/support/positions.h"
#include "ir/cell.h"

namespace canela::decomp::rules {

Values rnn(Value x, const Values& pre_state, const Values& weight_list, Value sequence_length,
           Value /*dropout_state_in*/, double dropout_prob, bool is_bidirec,
           std::int64_t num_layers, const std::string& mode, bool is_test) {
  if (dropout_prob != 0 && !is_test && num_layers > 1) unsupported("dropout between layers");
  const ir::Cell cell = ir::cell_named(mode);
  const std::int64_t directions = is_bidirec ? 2 : 1;
  const std::int64_t states = ir::state_count(cell);
  if (num_layers < 1 || std::ssize(weight_list) / (4 * directions) != num_layers ||
      weight_list.size() % (4 * directions) != 0 || std::ssize(pre_state) != states) {
    fail("expected {} states and {} weights for each of {} layers, got {} and {} in all", states,
         4 * directions, num_layers, pre_state.size(), weight_list.size());
  }
  require_rank(x, 3, "x");
  require_rank(pre_state[0], 3, "pre_state");
  const Dim steps = x.size(0);
  const Dim batch = x.size(1);
  const Dim hidden = pre_state[0].size(2);
  const Dim gates = ir::gate_count(cell) * hidden;
  for (const Value state : pre_state) {
    require_same_dtype(x, state);
    require_shape(state, {num_layers * directions, batch, hidden}, "pre_state");
  }
  if (sequence_length) sequence_length = read_as(sequence_length, {batch}, "sequence_length");
  const Value lengths = sequence_length ? indices(sequence_length, "sequence_length")
                                        : broadcast_to(size_value(x.graph(), steps), {batch});
  const Value first_states = widen(stack(pre_state, 0));

  // One weight or bias of a layer for each direction, from index `first` of `weight_list` on.
  const auto parameters = [&](std::int64_t first, const Shape& shape) {
    Values parts;
    parts.reserve(directions);
    for (std::int64_t direction = 0; direction < directions; ++direction) {
      const Value part = weight_list[first + 2 * direction];
      require_same_dtype(x, part);
      parts.push_back(widen(read_as(part, shape, "weight_list")));
    }
    return parts;
  };
  Value sequence = floats(x, "x");
  Values last_states;
  last_states.reserve(num_layers);
  for (std::int64_t layer = 0; layer < num_layers; ++layer) {
    const std::int64_t weights = 2 * directions * layer;
    const std::int64_t biases = weights + 2 * directions * num_layers;
    Values inputs = parameters(biases, {gates});
    const Values input_weights = parameters(weights, {gates, sequence.size(2)});
    for (std::int64_t i = 0; i < directions; ++i) {
      inputs[i] = matmul(sequence, input_weights[i], false, true) + inputs[i];
    }
    const Value result = prim::recur(
        stack(inputs, 2), stack(parameters(weights + 1, {gates, hidden}), 0),
        stack(parameters(biases + 1, {gates}), 0),
        permuted(slice_along(first_states, 1, layer * directions, directions), {0, 2, 1, 3}),
        lengths, mode);
    sequence = reshaped(slice_along(result, 0, 0, steps), {steps, batch, directions * hidden});
    last_states.push_back(permuted(slice_along(result, 0, steps, states), {0, 2, 1, 3}));
  }
  Values results = unbind(as(joined(last_states, 1), x.dtype()), 0);
  // In training Paddle also returns the dropout mask, which is all ones since nothing is dropped.
  const Value mask = filled(x.graph(), is_test ? Shape{0} : sequence.shape(), 1.0, u8);
  results.insert(results.begin(), {as(sequence, x.dtype()), mask});
  return results;
}

// The CTC loss (Graves et al., 2006). The states are the label with a blank around each class.
// Scores of -inf enforce the lengths: past its last time step, a path must wait in the last blank.
Value warpctc(Value logits, Value label, Value logits_length, Value labels_length,
              std::int64_t blank, bool norm_by_times) {
  require_rank(logits, 3, "logits");
  require_rank(label, 2, "label");
  Graph& graph = logits.graph();
  const Dim steps = logits.size(0);
  const Dim batch = logits.size(1);
  const Dim classes = logits.size(2);
  require_shape(label, {batch, label.size(1)}, "label");
  if (blank < 0) fail("expected a 'blank' of at least 0, got {}", blank);
  graph.shapes().require_at_least(classes, blank + 1, "the number of classes, for 'blank'");
  const auto lengths_up_to = [&](Value lengths, const Dim& limit, const std::string& name) {
    lengths = indices(read_as(lengths, {batch, 1, 1}, name), name);
    return checked(lengths, (lengths >= 0) & (lengths <= size_value(graph, limit)),
                   "expected each of '" + name + "' in [0, {}]", limit);
  };
  const Value times = lengths_up_to(logits_length, steps, "logits_length");
  const Value last = 2 * lengths_up_to(labels_length, label.size(1), "labels_length");

  const Shape shape{batch, steps + 1, 2 * label.size(1) + 1};
  const Value state = iota_along(graph, shape, 2);
  const Value time = iota_along(graph, shape, 1);
  const Value blanks = filled(graph, {batch, 1, 1}, blank, i64);
  const Value given = reshaped(indices(label, "label"), {batch, 1, label.size(1)});
  const Value padded = joined({given, blanks}, 2);
  const Value tokens =
      select(eq(state % 2, 1) & (state < last),
             picked_along(padded, 2, broadcast_to(state / 2, with_size(shape, 1, 1))), blanks);
  const Value two_back = delayed(tokens, 2, 2, blank);
  const Value skips = ne(tokens, blank) & ne(tokens, two_back);

  Value wide = floats(logits, "logits");
  if (norm_by_times) {
    const Value counts = as(reshaped(larger(times, 1), {1, batch, 1}), wide.dtype());
    wide = with_gradient(wide, wide, [=](Value g) { return g / counts; });
  }
  const Shape emitted{steps, batch, shape[2]};
  const Value picked = picked_along(wide, 2, broadcast_to(moved_axis(tokens, 1, 0), emitted));
  const Value emissions = as(moved_axis(picked - logsumexp(wide, {2}, true, false), 0, 1), f64);
  const Value is_open = (state <= last) & ((time > 0) | (state < 2));
  const Value extended = joined({emissions, filled(graph, with_size(shape, 1, 1), 0.0, f64)}, 1);
  const Value waiting = select(eq(state, last) & is_open, filled(graph, {}, 0.0, f64), -kInfinity);
  const Value scores = select(time < times, select(is_open, extended, -kInfinity), waiting);

  const Value forward = prim::lattice(scores, reshaped(skips, {batch, shape[2]}));
  const Value total = picked_along(slice_along(forward, 1, steps, 1), 2, last);
  const Value fits = ne(total, -kInfinity);
  const Value loss = with_gradient(select(fits, -total, 0), scores, [=](Value g) {
    const auto mirrored = [](Value x) { return reversed(reversed(x, 1), 2); };
    const Value skips_back = delayed(reversed(skips, 2), 2, 2, std::int64_t{0});
    const Value backward =
        mirrored(prim::lattice(mirrored(scores), reshaped(skips_back, {batch, shape[2]})));
    return select(fits & ne(scores, -kInfinity),
                  -g * prim::exp(forward + backward - scores - total), 0);
  });
  return as(reshaped(loss, {batch, 1}), logits.dtype());
}

Values viterbi_decode(Value potentials, Value transition_params, Value lengths,
                      bool include_bos_eos_tag) {
  require_rank(potentials, 3, "potentials");
  require_same_dtype(potentials, transition_params);
  const Dim steps = potentials.size(1);
  const Dim tags = potentials.size(2);
  require_shape(transition_params, {tags, tags}, "transition_params");
  require_shape(lengths, {potentials.size(0)}, "lengths");
  ir::ShapeEnv& env = shapes(potentials);
  if (include_bos_eos_tag) env.require_at_least(tags, 2, "the number of tags");
  const Value transitions = floats(transition_params, "transition_params");
  const auto boundary = [&](const Dim& row) {
    return include_bos_eos_tag ? reshaped(slice_along(transitions, 0, row, 1), {tags})
                               : filled(transitions.graph(), {tags}, 0.0, transitions.dtype());
  };
  lengths = indices(lengths, "lengths");
  const Dim longest = observed_size(larger(max_over(lengths, {0}), 0), "the longest of 'lengths'");
  env.require_at_least(steps, longest, "the steps of 'potentials', for the longest of 'lengths'");
  const Value result = detached(prim::viterbi(widen(potentials), transitions, boundary(tags - 1),
                                              boundary(tags - 2), lengths));
  return {as(reshaped(slice_along(result, 1, steps, 1), lengths.shape()), potentials.dtype()),
          as(slice_along(result, 1, 0, longest), i64)};
}

}  // namespace canela::decomp::rules
