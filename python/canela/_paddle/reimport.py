"""Lets `paddle.from_dlpack` take the memory of a result.

Results reach Paddle through DLPack. Paddle keeps one deleter for each imported address, and calls
it under a lock. So a second import of the same memory displaces the first one's deleter, and
deadlocks when freeing it frees the first. Such memory goes in as a NumPy array instead, which
Paddle holds by a plain reference. Every other capsule goes to Paddle's own function.
"""

import contextlib
from typing import Any

import paddle

from canela._core import open_capsule_of_result
from canela._paddle import internals

_paddles_import = getattr(*internals.IMPORT_CAPSULE)


def _import_capsule(capsule: Any) -> Any:
    opened = open_capsule_of_result(capsule)
    if opened is None:
        return _paddles_import(capsule)
    elements, shape, strides, offset = opened
    whole = internals.DenseTensor()
    whole.set(elements, paddle.CPUPlace(), True)  # Not a copy.
    with contextlib.nullcontext() if paddle.in_dynamic_mode() else internals.eager_mode():
        base = paddle.Tensor(whole, place=paddle.CPUPlace())
        view = internals.eager_ops.as_strided(base, shape, strides, offset)
    imported = internals.DenseTensor()
    internals.share_dense(imported, view.get_tensor())  # That would not outlive `view`.
    return imported


def install() -> None:
    setattr(*internals.IMPORT_CAPSULE, _import_capsule)
