"""Writes the rows of the op table as programs for a GPU pack: `record_op_table.py DIR`."""

import sys
from pathlib import Path

import paddle
from op_rows import all_rows
from test_ops import arguments, specs

from bench.gpu.record import record


def on_float32(row):
    """The row's function and inputs, with float32 for the bfloat16 that NumPy lacks."""
    inputs = arguments(row, row.sizes[0])
    narrow = [x.dtype == paddle.bfloat16 for x in inputs]
    if not any(narrow):
        return row.function, specs(row, is_dynamic=True), inputs

    def function(*xs):
        pairs = zip(xs, narrow, strict=True)
        return row.function(*(x.astype("bfloat16") if is_narrow else x for x, is_narrow in pairs))

    pairs = zip(inputs, narrow, strict=True)
    return function, None, [x.astype("float32") if is_narrow else x for x, is_narrow in pairs]


if __name__ == "__main__":
    for i, row in enumerate(all_rows()):
        record(Path(sys.argv[1], f"op_{i:03}_{row.ops[0]}"), *on_float32(row))
