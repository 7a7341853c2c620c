# Recurrences along a sequence. The rules are in decomp/rules/recurrent.cc.

rnn:
  doc: >-
    Layers of `LSTM`, `GRU`, `RNN_TANH` or `RNN_RELU` over x `[steps, batch, features]`. `weight_list`
    has the input and hidden weights of each layer and direction, and then their biases.
  operands: [x, pre_state*, weight_list*, "sequence_length?", "dropout_state_in?"]
  attributes:
    dropout_prob: {type: float, default: 0.0}
    is_bidirec: {type: bool, default: false}
    num_layers: {type: int, default: 1}
    mode: {type: string, default: RNN_TANH}
    is_test: {type: bool, default: false}
  ignores: [input_size, hidden_size, seed]
  results: [out, "dropout_state_out?", state*]
  legacy: {dropout_state_out: DropoutState}
viterbi_decode:
  doc: >-
    The score and the tags of the best path through each of `potentials` `[batch, steps, tags]`. Paths are padded with zeros to
    the longest of `lengths`. With `include_bos_eos_tag`, the last row of `transition_params` scores a path's first tag, and the
    row before it the last.
  operands: [potentials, transition_params, lengths]
  attributes: {include_bos_eos_tag: {type: bool, default: true}}
  results: [scores, path]
  legacy: {transition_params: Transition, lengths: Length}
warpctc:
  doc: >-
    The connectionist temporal classification loss `[batch, 1]` of `logits` `[steps, batch, classes]`, for `label` `[batch, n]`. It is 0
    where a label cannot fit in its steps. `norm_by_times` divides the gradient, and not the loss, by `logits_length`.
  operands: [logits, label, logits_length, labels_length]
  attributes:
    blank: {type: int, default: 0}
    norm_by_times: {type: bool, default: false}
  results: [loss]
  legacy: {logits: Logits, labels_length: LabelLength}
