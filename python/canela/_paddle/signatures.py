"""The parameters of Paddle's eager ops, read from the C++ headers in its wheel."""

import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import paddle

from canela._core import Unsupported

# The ops that are public functions too take these keywords beside their parameters' names.
_ALIASES = {
    "input": "x",
    **dict.fromkeys(("other", "mat2", "tensor"), "y"),
    **dict.fromkeys(("dim", "dims"), "axis"),
    **{"dim1": "axis1", "dim2": "axis2", "keepdim": "keepdims", "values": "value"},
}
_DECLARATION = re.compile(r"PADDLE_API (.+?) (\w+)\((.*)\);")
_COMMA = re.compile(r", (?![^{<]*[}>])")


class Signature(NamedTuple):
    parameters: dict[str, str]
    """Maps each parameter's name to its C++ type."""
    results: list[bool]
    """Whether each result is a list of tensors."""

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments that are given, by their parameters' names."""
        if any(not isinstance(name, str | None) for name in args[len(self.parameters) :]):
            raise Unsupported("it has too many arguments")
        arguments = dict(zip(self.parameters, args, strict=False))
        for keyword, value in kwargs.items():
            name = keyword if keyword in self.parameters else _ALIASES.get(keyword)
            if name is None or name not in self.parameters or name in arguments:
                raise Unsupported(f"Canela does not know its argument '{keyword}'")
            arguments[name] = value
        return arguments


@functools.cache
def _declarations() -> dict[str, tuple[str, str]]:
    folder = Path(paddle.sysconfig.get_include(), "paddle/phi/api/include")
    text = "".join((folder / name).read_text("utf-8") for name in ("fused_api.h", "api.h"))
    return {name: (results, parameters) for results, name, parameters in _DECLARATION.findall(text)}


@functools.cache
def signature_of(name: str) -> Signature | None:
    if name not in _declarations():
        return None
    results, parameters = _declarations()[name]
    declared = (part.partition(" = ")[0].rpartition(" ") for part in _COMMA.split(parameters))
    return Signature(
        {name: type_ for type_, _, name in declared if name != "predefined_out"},
        ["vector" in part for part in results.split(", ")],
    )
