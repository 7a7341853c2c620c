# Ops that rearrange or repeat every element. The rules are in decomp/rules/reshaping.cc.

reshape:
  doc: >-
    The same elements in another shape. One entry may be -1. An entry of 0 copies the size of that
    axis, unless x is empty.
  operands: [x]
  attributes: {shape: {type: dims, tensor: true}}
  view: true
  inplace: {out: x}
  legacy: {names: [reshape2, reshape], ignores: [inplace]}
flatten:
  doc: Merges the axes from `start_axis` to `stop_axis`, both included.
  operands: [x]
  attributes: {start_axis: {type: int, default: 0}, stop_axis: {type: int, default: -1}}
  view: true
  inplace: {out: x}
  legacy: {names: [flatten_contiguous_range], defaults: {start_axis: 1, stop_axis: 1}}
squeeze:
  doc: Drops those of the axes that have size 1. No axes means all of them.
  operands: [x]
  attributes: {axis: {type: ints, default: [], tensor: true}}
  view: true
  inplace: {out: x}
  legacy: {names: [squeeze2, squeeze], axis: axes}
unsqueeze:
  doc: Inserts axes of size 1, one after another.
  operands: [x]
  attributes: {axis: {type: ints, tensor: true}}
  view: true
  inplace: {out: x}
  legacy: {names: [unsqueeze2, unsqueeze], axis: axes}
transpose:
  doc: Axis i of the result is axis `perm[i]` of x.
  operands: [x]
  attributes: {perm: ints}
  view: true
  inplace: {out: x}
  legacy: {names: [transpose2, transpose], perm: axis, ignores: [data_format]}
contiguous:
  doc: x itself. As a result it is a view only if its elements are in row-major order, with no gaps.
  operands: [x]
  view: true

broadcast_tensors:
  doc: Broadcasts each tensor to their common shape.
  operands: [input*]
  results: [out*]
expand:
  doc: Broadcasts to `shape`, in which -1 keeps a size.
  operands: [x]
  attributes: {shape: {type: dims, tensor: true}}
  legacy: {names: [expand_v2], shape: expand_shapes_tensor}
expand_as:
  doc: Broadcasts to the shape of y, or without y to `target_shape`.
  operands: [x, "y?"]
  attributes: {target_shape: {type: dims, default: []}}
  legacy: {names: [expand_as_v2, expand_as], y: target_tensor}
tile:
  doc: Repeats the whole of x along each axis.
  operands: [x]
  attributes: {repeat_times: {type: dims, tensor: true}}
  legacy: {names: [tile, expand], repeat_times: expand_times}
repeat_interleave:
  doc: Repeats each element along one axis.
  operands: [x]
  attributes: {repeats: int, axis: {type: int, default: 0}}
  ignores: [output_size]
  legacy: {axis: dim}

pixel_shuffle:
  doc: Turns each group of channels into a square of pixels.
  operands: [x]
  attributes: {upscale_factor: int, data_format: &format {type: string, default: NCHW}}
pixel_unshuffle:
  doc: The inverse of `pixel_shuffle`.
  operands: [x]
  attributes: {downscale_factor: int, data_format: *format}
channel_shuffle:
  doc: Interleaves the groups of channels.
  operands: [x]
  attributes: {groups: int, data_format: *format}
  legacy: {names: [channel_shuffle, shuffle_channel], groups: group}
