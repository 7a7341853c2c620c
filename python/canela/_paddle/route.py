"""How a call is run. The dispatcher, in C++, repeats it for every equal call."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import paddle

from canela._paddle.plan import Direct, Plan
from canela._paddle.refusal import Refusal
from canela._paddle.watch import Item


@dataclass(frozen=True)
class Route:
    outcome: Plan | Refusal
    run: Callable[..., Any]
    """`Plan.run`, or if `in_paddle` a function of the call's own arguments."""
    in_paddle: bool

    # When the route applies, beyond the arguments being equal.
    items: Sequence[Item] = ()
    lengths: Sequence[tuple[dict[Any, Any], int]] = ()
    weights: Sequence[paddle.Tensor] = ()
    """They follow the tensor arguments, and must keep their dtypes and sizes."""
    wanted: Sequence[bool] | None = None
    """Whether each argument and weight wants a gradient. None under `no_grad`."""
    written: Sequence[int] = ()
    """The tensors that must share no memory."""
    objects: Sequence[Any] = ()
    """Kept alive, since the key holds their addresses."""

    recipe: Any = None
    direct: Direct | None = None
