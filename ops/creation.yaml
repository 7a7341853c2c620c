# New tensors, copies and casts. The rules are in decomp/rules/creation.cc.

cast:
  doc: Converts to another dtype.
  operands: [x]
  attributes: {dtype: dtype}
  inplace: {out: x}
  legacy: {dtype: out_dtype, ignores: [in_dtype]}
assign: {doc: A copy of x., operands: [x], inplace: {out: x}}
assign_out:
  doc: A copy of x, which Paddle stores in `output`.
  operands: [x, output]
  inplace: {out: output}
assign_value:
  doc: A constant with the given elements, in row-major order.
  attributes: &literal {shape: ints, dtype: dtype, values: scalars}
  legacy: {values: [fp32_values, fp64_values, int32_values, int64_values, bool_values]}
assign_value_over:
  doc: As `assign_value`, which Paddle stores in `output`.
  operands: [output]
  attributes: *literal
  inplace: {out: output}
  paddle: [assign_value]

full:
  doc: A tensor with one value in every element.
  attributes: &full {shape: dims, value: scalar, dtype: {type: dtype, default: f32}}
  legacy: {names: [fill_constant], value: str_value, defaults: {shape: [], value: 0}}
full_over:
  doc: As `full`, which Paddle stores in `output`.
  operands: [output]
  attributes: *full
  inplace: {out: output}
  paddle: [full]
full_like:
  doc: A tensor of x's shape, and by default its dtype, with one value in every element.
  operands: [x]
  attributes: {value: {type: scalar, tensor: true}, dtype: {type: dtype, optional: true}}
  legacy: {names: [fill_any_like, fill_zeros_like, fill_zeros_like2], defaults: {value: 0}}
full_batch_size_like:
  doc: As `full`, with the size of one axis taken from an axis of `input`.
  operands: [input]
  attributes:
    <<: *full
    input_dim_idx: {type: int, default: 0}
    output_dim_idx: {type: int, default: 0}
  legacy: {names: [fill_constant_batch_size_like], value: str_value, defaults: {value: 0}}
full_with_tensor:
  doc: Repeats a tensor of one element.
  operands: [value]
  attributes: {shape: {type: dims, tensor: true}, dtype: {type: dtype, default: f32}}
full_int_array:
  doc: A constant vector.
  attributes: {value: ints, dtype: {type: dtype, default: i64}}
empty:
  doc: A tensor whose elements are left open. They are zeros.
  attributes: {shape: {type: dims, tensor: true}, dtype: {type: dtype, default: f32}}
fill:
  doc: x with one value in every element.
  operands: [x]
  attributes: {value: {type: scalar, default: 0, tensor: true}}
  inplace: {out: x}
  legacy: [fill_any]

arange:
  doc: The numbers from `start` up to but not including `end`, `step` apart.
  attributes:
    start: {type: scalar, tensor: true}
    end: {type: scalar, tensor: true}
    step: {type: scalar, default: 1, tensor: true}
    dtype: {type: dtype, default: i64}
  legacy: [range]
linspace:
  doc: Evenly spaced numbers from `start` to `stop`, both included.
  attributes:
    start: {type: scalar, tensor: true}
    stop: {type: scalar, tensor: true}
    number: {type: dim, tensor: true}
    dtype: {type: dtype, default: f32}
  legacy: {number: Num}
logspace:
  doc: "`base` to the power of each number of a `linspace`."
  attributes:
    start: {type: scalar, tensor: true}
    stop: {type: scalar, tensor: true}
    num: {type: dim, tensor: true}
    base: {type: scalar, default: 10, tensor: true}
    dtype: {type: dtype, default: f32}
meshgrid:
  doc: Lays vector i along axis i, and repeats it over the other axes.
  operands: [inputs*]
  results: [out*]
one_hot:
  doc: A new last axis in float32, with 1 at position x. A class out of range is an error.
  operands: [x]
  attributes: {num_classes: {type: dim, tensor: true}}
  legacy: {names: [one_hot_v2], num_classes: depth, only: {dtype: 5}}
sequence_mask:
  doc: A new last axis with 1 at the positions below x. A negative `max_len` means the largest x.
  operands: [x]
  attributes: {max_len: {type: dim, default: -1, tensor: true}, out_dtype: {type: dtype, default: i64}}
shard_index:
  doc: >-
    The position of each index within one of `nshards` equal shards of `index_num`, or
    `ignore_value` if it lies in another. An index out of range is an error.
  operands: [input]
  attributes: {index_num: int, nshards: int, shard_id: int, ignore_value: {type: int, default: -1}}
eye:
  doc: A matrix with ones on the diagonal. It is square if `num_columns` is -1.
  attributes:
    num_rows: {type: dim, tensor: true}
    num_columns: {type: dim, default: -1, tensor: true}
    dtype: {type: dtype, default: f32}
tril:
  doc: Zeroes what lies above a diagonal of the last two axes.
  operands: [x]
  attributes: {diagonal: {type: dim, default: 0, tensor: true}}
  inplace: {out: x}
triu:
  doc: Zeroes what lies below a diagonal of the last two axes.
  operands: [x]
  attributes: {diagonal: {type: dim, default: 0, tensor: true}}
  inplace: {out: x}

shape: {doc: The sizes as an int32 vector., operands: [input]}
shape64: {doc: The sizes as an int64 vector., operands: [input]}
numel: {doc: The number of elements as a 0-D int64., operands: [x], legacy: [size]}
