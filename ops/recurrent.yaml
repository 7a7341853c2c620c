# Recurrent networks. The rules are in decomp/recurrent.cc.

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
