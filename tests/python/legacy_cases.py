"""Legacy ops as files have them. Most leave out attributes, which tests the defaults."""

from dataclasses import dataclass, field

import numpy as np
from saved_files import Long, Longs, Variable

rng = np.random.default_rng(0)


def normal(*shape):
    return 3 * rng.standard_normal(shape, np.float32)


def unit(*shape):
    return rng.uniform(0.1, 0.9, shape).astype(np.float32)


def i32(*values):
    return np.array(values, np.int32)


def i64(*values):
    return np.array(values, np.int64)


def f32(*values):
    return np.array(values, np.float32)


def boxes(*shape):
    corner = 8 * unit(*shape, 2)
    return np.concatenate([corner, corner + 6 * unit(*shape, 2)], -1)


@dataclass
class Case:
    """`outputs` names slots: `Out*3` has three tensors, and `XShape!` is not fetched. `expected`
    stands in where Paddle no longer has the op, or ignores an attribute."""

    op: str
    inputs: dict
    attributes: dict = field(default_factory=dict)
    outputs: str = "Out"
    dtype: str = "float32"
    expected: object = None


X, IMAGE, ROWS = normal(2, 3, 4), normal(2, 3, 5, 6), normal(5, 4)
WHOLE = rng.integers(-20, 20, (2, 3, 4), dtype=np.int32)
FLAGS = X > 0
XSHAPE = "Out XShape!"
NMS = {"score_threshold": 0.3, "nms_top_k": 10, "keep_top_k": 6}
DETECTIONS = {"BBoxes": boxes(1, 9), "Scores": unit(1, 3, 9)}
ROIS = {"X": normal(2, 3, 16, 16), "ROIs": boxes(4), "RoisNum": i32(1, 3)}
SIDES = {"paddings": [1, 2, 0, 3]}
ASSIGNED = {"axes": Longs([1]), "starts": Longs([1]), "ends": Longs([3]), "steps": Longs([1])}

UNARY = (
    "abs sign floor ceil round square reciprocal exp expm1 sin cos atan tanh erf relu relu6 "
    "leaky_relu elu celu selu gelu sigmoid logsigmoid silu swish softplus mish softsign stanh "
    "tanh_shrink hard_sigmoid hard_swish brelu hard_shrink softshrink thresholded_relu softmax "
    "log_softmax isnan_v2 isfinite_v2 mean cumsum reduce_sum reduce_mean reduce_max reduce_min "
    "reduce_prod reduce_amax logsumexp fill_any_like"
)
BINARY = "add sub mul div max min"


def interpolations():
    for method in "nearest", "bilinear":
        plain = {"interp_method": method, "align_corners": False, "align_mode": 0}
        old, new = f"{method}_interp", f"{method}_interp_v2"
        for op in old, new:
            yield Case(op, {"X": IMAGE}, {"interp_method": method, "out_h": 7, "out_w": 9})
            yield Case(op, {"X": IMAGE, "OutSize": i32(8, 4)}, plain)
            yield Case(op, {"X": IMAGE, "SizeTensor": [i32(8), i32(9)]}, plain)
        yield Case(old, {"X": IMAGE}, {**plain, "scale": 2.0})
        yield Case(old, {"X": IMAGE}, {**plain, "scale": 1.7})
        yield Case(old, {"X": IMAGE}, {**plain, "scale": 1.5, "data_layout": "NHWC"})
        yield Case(new, {"X": IMAGE}, {**plain, "scale": [1.5, 2.0]})


def paddings():
    for mode in "constant", "reflect", "edge":
        padded = np.pad(IMAGE, [(0, 0), (0, 0), (1, 2), (0, 3)], mode)
        yield Case("pad2d", {"X": IMAGE}, {**SIDES, "mode": mode}, expected=padded)
    padded = np.pad(IMAGE, [(0, 0), (1, 2), (0, 3), (0, 0)], constant_values=2)
    options = {**SIDES, "data_format": "NHWC", "pad_value": 2.0}
    yield Case("pad2d", {"X": IMAGE}, options, expected=padded)


CASES = [
    *(Case(op, {"X": X}) for op in UNARY.split()),
    *(Case(op, {"X": unit(2, 3)}) for op in ("sqrt", "rsqrt", "log", "log2", "log1p", "asin")),
    *(
        Case(f"elementwise_{op}", {"X": IMAGE, "Y": normal(3)}, {"axis": 1})
        for op in BINARY.split()
    ),
    *interpolations(),
    *paddings(),
    Case("elementwise_sub", {"X": normal(3, 5), "Y": IMAGE}, {"axis": 1}),
    Case("elementwise_mul", {"X": IMAGE, "Y": normal(2, 3)}, {"axis": 0}),
    Case("elementwise_pow", {"X": unit(2, 3, 3), "Y": normal(3)}, {"axis": 1}),
    Case("elementwise_div", {"X": WHOLE, "Y": i32(3, -7, 2, 5)}, dtype="int32"),
    Case("elementwise_mod", {"X": WHOLE, "Y": i32(3, 7, 2)}, {"axis": 1}, dtype="int32"),
    Case("greater_than", {"X": X, "Y": normal(4)}),
    Case("less_than", {"X": X, "Y": X[0, :, 0]}, {"axis": 1}, expected=X[0, :, :1] > X),
    Case("logical_and", {"X": FLAGS, "Y": FLAGS[::-1].copy()}),
    Case("logical_not", {"X": FLAGS}),
    Case("isclose", {"Input": X, "Other": X + unit(4)}, {"rtol": "0.1", "atol": "0.25"}),
    Case("leaky_relu", {"X": X}, {"alpha": 0.3}),
    Case("softshrink", {"X": X}, {"lambda": 2.0}),
    Case("mish", {"X": X}, {"threshold": 1.0}),
    Case("pow", {"X": X}, {"factor": 3.0}),
    Case("relu6", {"X": X}, {"threshold": 2.0}, expected=X.clip(0, 2)),
    Case("swish", {"X": X}, {"beta": 2.0}, expected=X / (1 + np.exp(-2 * X))),
    Case(
        "hard_swish",
        {"X": X},
        {"threshold": 5.0, "scale": 4.0, "offset": 2.0},
        expected=X * (X + 2).clip(0, 5) / 4,
    ),
    Case("scale", {"X": X, "ScaleTensor": f32(3)}, {"bias": 2.0, "bias_after_scale": False}),
    Case("clip", {"X": X, "Max": f32(1)}, {"min": -2.0, "max": 0.0}),
    Case("sum", {"X": [X, normal(2, 3, 4)]}),
    Case("dropout", {"X": X}, {"is_test": True, "dropout_prob": 0.25}, "Out Mask!"),
    Case("reduce_sum", {"X": X}, {"dim": [1], "reduce_all": True, "keep_dim": True}),
    Case("reduce_sum", {"X": FLAGS}, {"dim": [-1], "in_dtype": 0, "out_dtype": 3}),
    Case("reduce_sum", {"X": WHOLE}, {"dim": [1]}, dtype="int64"),
    Case("reduce_sum", {"X": WHOLE}, {"dim": [1]}, dtype="int32", expected=WHOLE.sum(1, np.int32)),
    Case("reduce_max", {"X": X, "": i64(0, 2)}, {"dim": Variable("in1_0")}, expected=X.max((0, 2))),
    Case("reduce_prod", {"X": X}, {"dim": [1], "reduce_all": True}),
    Case("reduce_any", {"X": FLAGS}, {"dim": [1, 2]}),
    Case("arg_max", {"X": X}, {"axis": Long(1), "dtype": -1}),
    Case("arg_min", {"X": X}, {"axis": Long(-1), "keepdims": True, "dtype": 2}),
    Case("argsort", {"X": X}, {"descending": True}, "Out Indices"),
    Case("top_k", {"X": X}, {"k": 2}, "Out Indices"),
    Case("top_k_v2", {"X": X, "K": i32(2)}, {"axis": 1}, "Out Indices"),
    Case("mul", {"X": X, "Y": normal(12, 5)}),
    Case("mul", {"X": IMAGE, "Y": normal(5, 6, 7)}, {"x_num_col_dims": 2, "y_num_col_dims": 2}),
    Case("matmul", {"X": X, "Y": ROWS}, {"transpose_Y": True, "alpha": 0.5}),
    Case("matmul_v2", {"X": X, "Y": X}, {"trans_x": True}),
    Case("bmm", {"X": X, "Y": normal(2, 4, 5)}),
    *(Case("flatten2", {"X": X}, {"axis": axis}, XSHAPE) for axis in range(4)),
    Case("flatten", {"X": X}, expected=X.reshape(2, 12)),
    Case("reshape", {"X": X}, {"shape": [0, -1]}),
    Case("reshape2", {"X": X, "Shape": i32(4, 6)}, {"shape": [-1]}, XSHAPE),
    Case("reshape2", {"X": X, "Shape": i32(4, 6), "ShapeTensor": [i32(3), i32(-1)]}, {}, XSHAPE),
    Case("unsqueeze2", {"X": X, "AxesTensor": i32(1)}, {}, XSHAPE),
    Case("transpose", {"X": X}, {"axis": [2, 0, 1]}),
    Case("expand", {"X": X}, {"expand_times": [2, 1, 3]}),
    Case("expand_v2", {"X": normal(1, 4), "expand_shapes_tensor": [i32(3), i32(-1)]}),
    Case("expand_as_v2", {"X": normal(1, 4)}, {"target_shape": [2, 3, 4]}),
    Case("tile", {"X": X, "repeat_times_tensor": [i32(2), i32(1)]}),
    Case("shuffle_channel", {"X": normal(1, 6, 2, 2)}, {"group": 2}),
    Case("reverse", {"X": X}, {"axis": [1]}),
    Case("roll", {"X": X}, {"shifts": Longs([1]), "axis": Longs([2])}),
    Case("tril_triu", {"X": X}, {"lower": True}),
    Case("tril_triu", {"X": X}, {"diagonal": 1}),
    Case("concat", {"X": [X, X], "AxisTensor": i32(2)}),
    Case("split", {"X": X}, {"num": 2, "axis": 2}, "Out*2"),
    Case(
        "split",
        {"X": X, "SectionsTensorList": [i32(1), i32(-1)]},
        {"sections": [-1, -1], "axis": 1},
        "Out*2",
    ),
    Case(
        "slice",
        {"Input": X, "StartsTensor": i32(1), "EndsTensorList": [i32(3)]},
        {"axes": [2], "starts": [-1], "ends": [-1], "infer_flags": [-1]},
    ),
    Case(
        "strided_slice",
        {"Input": X},
        {
            "axes": [0, 2],
            "starts": [1, 0],
            "ends": [2, 4],
            "strides": [1, 2],
            "infer_flags": [1, 1],
            "decrease_axis": [0],
        },
    ),
    Case(
        "set_value",
        {"Input": X},
        {**ASSIGNED, "shape": Longs([1]), "fp32_values": [7.0], "int32_values": []},
        expected=np.where(np.arange(3)[:, None] > 0, np.float32(7), X),
    ),
    Case("set_value", {"Input": X, "ValueTensor": normal(2, 4)}, ASSIGNED),
    Case(
        "assign_value",
        {},
        {"shape": [2], "dtype": 3, "fp32_values": [], "int64_values": Longs([2**60 + 1, 3])},
        expected=i64(2**60 + 1, 3),
    ),
    Case(
        "fill_constant",
        {},
        {"shape": Longs([1]), "dtype": 3, "value": 2.0**60, "str_value": str(2**60 + 1)},
        expected=i64(2**60 + 1),
    ),
    Case("fill_constant", {"ShapeTensor": i32(2, 3)}, {"value": 1.0, "str_value": "-inf"}),
    Case("fill_constant", {"ValueTensor": f32(4)}, {"shape": Longs([2, 3])}),
    Case("fill_constant_batch_size_like", {"Input": X}, {"shape": [-1, 7], "value": 2.0}),
    Case("fill_zeros_like", {"X": X}, expected=np.zeros_like(X)),
    Case("range", {"Start": f32(1), "End": f32(3), "Step": f32(0.5)}),
    Case("shape", {"Input": X}),
    Case("size", {"Input": X}),
    Case("one_hot", {"X": i64([2], [0])}, {"depth": 3}, expected=f32([0, 0, 1], [1, 0, 0])),
    Case("one_hot_v2", {"X": i64(2, 0), "depth_tensor": i32(4)}),
    Case(
        "lookup_table",
        {"Ids": i64([2], [1]), "W": ROWS},
        {"padding_idx": Long(1), "is_sparse": True},
    ),
    Case("gather", {"X": X, "Index": i32(2, 0), "Axis": i32(1)}),
    Case("repeat_interleave", {"X": X, "RepeatsTensor": i32(2, 1, 3)}, {"dim": 1}),
    Case(
        "pool2d", {"X": IMAGE}, {"pooling_type": "avg", "ksize": [-1, -1], "global_pooling": True}
    ),
    Case(
        "pool2d",
        {"X": IMAGE},
        {"pooling_type": "max", "ksize": [2, 2], "strides": [2, 2], "ceil_mode": True},
    ),
    Case("layer_norm", {"X": X}, {}, "Y Mean! Variance!"),
    Case("grid_sampler", {"X": IMAGE, "Grid": unit(2, 3, 3, 2)}, {}, "Output"),
    Case("affine_channel", {"X": IMAGE, "Scale": normal(6), "Bias": normal(6)}),
    Case("norm", {"X": X}, {"axis": 1}, "Out Norm!"),
    Case("roi_align", ROIS, {"pooled_height": 2, "pooled_width": 3}),
    Case("roi_pool", ROIS, {"pooled_height": 2, "pooled_width": 3}, "Out Argmax!"),
    Case("multiclass_nms", DETECTIONS, NMS),
    Case("multiclass_nms", DETECTIONS, {**NMS, "score_threshold": 1.0}),
    Case("multiclass_nms3", DETECTIONS, NMS, "Out Index NmsRoisNum"),
    Case(
        "rnn",
        {
            "Input": X / 3,
            "PreState": [unit(1, 3, 2), unit(1, 3, 2)],
            "WeightList": [unit(8, 4), unit(8, 2), unit(8), unit(8)],
        },
        {"mode": "LSTM", "input_size": 4, "hidden_size": 2, "is_test": True},
        "Out State*2 DropoutState! Reserve!",
    ),
    *(
        Case(
            "viterbi_decode",
            {"Input": X, "Transition": normal(4, 4), "Length": i64(1, 2)},
            attributes,
            "Scores Path",
        )
        for attributes in ({}, {"include_bos_eos_tag": False})
    ),
]
