"""Writes legacy programs by hand, and runs saved models in Paddle Inference."""

import struct

import numpy as np
from paddle import inference
from paddle.base.proto import framework_pb2 as proto

from bench.compare import TOLERANCES

DTYPES = {"bool": 0, "int32": 2, "int64": 3, "float32": 5, "float64": 6, "uint8": 20}
TENSOR, FEED, FETCH, SCOPES, ARRAY = 7, 9, 10, 11, 13


class Variable(str):
    """As an attribute, the name of the tensor that holds it."""


class Long(int):
    """An attribute of 64 bits."""


class Longs(list):
    pass


class Block:
    """Slots are given as a name or a list of names, which are declared as they first appear."""

    def __init__(self, program, parent=None):
        self.program, self.index = program, len(program.root.blocks)
        self.desc = program.root.blocks.add(
            idx=self.index, parent_idx=parent.index if parent else -1
        )

    def declare(self, name, shape=(), dtype="float32", kind=TENSOR, persistable=False):
        self.program.declared.add(name)
        variable = self.desc.vars.add(name=name, persistable=persistable)
        variable.type.type = kind
        if kind in (TENSOR, ARRAY):
            holder = variable.type.dense_tensor if kind == TENSOR else variable.type.tensor_array
            holder.tensor.data_type = DTYPES[str(dtype)]
            holder.tensor.dims.extend(shape)
        return name

    def op(self, kind, inputs, outputs, /, **attributes):
        op = self.desc.ops.add(type=kind)
        for slots, given in (op.inputs, inputs), (op.outputs, outputs):
            for slot, value in given.items():
                names = [value] if isinstance(value, str) else value
                slots.add(parameter=slot, arguments=names)
                for name in names:
                    if name not in self.program.declared:
                        self.declare(name)
        for name, value in attributes.items():
            op.attrs.add(name=name, **_attribute(value))

    def constant(self, name, value, dtype="float32"):
        self.declare(name, [1], dtype)
        attributes = {"shape": Longs([1]), "value": float(value), "dtype": DTYPES[dtype]}
        self.op("fill_constant", {}, {"Out": name}, **attributes)
        return name

    def nested(self, kind, condition, reads=(), writes=()):
        """Adds a `while` or a `conditional_block`, and returns its block."""
        block = Block(self.program, self)
        scopes = self.declare(f"scopes{block.index}", kind=SCOPES)
        if kind == "while":
            slots = {"Condition": condition, "X": reads}, {"Out": writes, "StepScopes": scopes}
            self.op(kind, *slots, sub_block=block, is_test=True)
        else:
            slots = {"Cond": condition, "Input": reads}, {"Out": writes, "Scope": scopes}
            self.op(kind, *slots, sub_block=block, is_scalar_condition=True)
        return block


def _attribute(value):
    if isinstance(value, list):
        if isinstance(value, Longs):
            return {"type": proto.LONGS, "longs": value}
        if any(isinstance(item, float) for item in value):
            return {"type": proto.FLOATS, "floats": value}
        return {"type": proto.INTS, "ints": value}
    if isinstance(value, Block):
        return {"type": proto.BLOCK, "block_idx": value.index}
    kind, field = {
        bool: (proto.BOOLEAN, "b"),
        int: (proto.INT, "i"),
        Long: (proto.LONG, "l"),
        float: (proto.FLOAT, "f"),
        str: (proto.STRING, "s"),
        Variable: (proto.VAR, "var_name"),
    }[type(value)]
    return {"type": kind, field: value}


def record(array):
    """A tensor as a weights file holds it."""
    desc = proto.VarType.TensorDesc(data_type=DTYPES[str(array.dtype)], dims=array.shape)
    encoded = desc.SerializeToString()
    return struct.pack("<IQIi", 0, 0, 0, len(encoded)) + encoded + array.tobytes()


class LegacyProgram(Block):
    def __init__(self, version=2006000):
        self.root, self.declared, self.weights, self.feeds = proto.ProgramDesc(), set(), {}, 0
        self.root.version.version = version
        super().__init__(self)
        self.declare("feed", kind=FEED, persistable=True)
        self.declare("fetch", kind=FETCH, persistable=True)

    def feed(self, name, shape, dtype="float32"):
        self.op("feed", {"X": "feed"}, {"Out": self.declare(name, shape, dtype)}, col=self.feeds)
        self.feeds += 1
        return name

    def parameter(self, name, array):
        self.weights[name] = array
        return self.declare(name, array.shape, array.dtype, persistable=True)

    def save(self, folder, *outputs, name="m.pdmodel", weights="m.pdiparams"):
        for column, output in enumerate(outputs):
            self.op("fetch", {"X": output}, {"Out": "fetch"}, col=column)
        (folder / name).write_bytes(self.root.SerializeToString())
        if weights:
            records = [record(self.weights[key]) for key in sorted(self.weights)]
            (folder / weights).write_bytes(b"".join(records))
        return folder / name


def paddle_inference(path):
    """A function that runs the model with no rewriting. Paddle's own translator refuses many old
    files, so legacy ones go to its legacy executor."""
    if path.suffix:
        weights = path.with_suffix(".pdiparams")
        config = inference.Config(str(path), str(weights) if weights.exists() else "")
    else:
        config = inference.Config(str(path.parent))
    config.disable_glog_info()
    config.disable_mkldnn()
    config.switch_ir_optim(False)
    config.enable_new_ir(path.suffix == ".json")
    config.enable_new_executor(path.suffix == ".json")
    predictor = inference.create_predictor(config)

    def run(*inputs):
        for name, array in zip(predictor.get_input_names(), inputs, strict=True):
            predictor.get_input_handle(name).copy_from_cpu(array)
        predictor.run()
        names = predictor.get_output_names()
        return [predictor.get_output_handle(name).copy_to_cpu() for name in names]

    return run


def assert_close(got, expected):
    for ours, theirs in zip(got, expected, strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        if str(theirs.dtype) not in TOLERANCES:
            np.testing.assert_array_equal(ours, theirs)
            continue
        rtol, atol = TOLERANCES[str(theirs.dtype)]
        scale = np.abs(theirs[np.isfinite(theirs)]).max(initial=0)
        np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=atol * scale)
