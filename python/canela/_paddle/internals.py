"""Every private name of Paddle's that the plugin uses, in Python or in C++.

A `Seam` is a name that the plugin replaces, as its owner and its key.
"""

from __future__ import annotations

import contextlib
import importlib
import logging
from collections.abc import Callable, Iterator
from typing import Any

import paddle

from canela._core import Error

Seam = tuple[Any, str]

TESTED_RELEASE = "3.3"
_ADVICE = f"Canela is tested with Paddle {TESTED_RELEASE}, and this is Paddle {paddle.__version__}"


def _seam(path: str) -> Seam:
    """Of "module:attribute.attribute"."""
    module, _, attributes = path.partition(":")
    *owners, name = attributes.split(".")
    try:
        owner = importlib.import_module(f"paddle.{module}".removesuffix("."))
        for step in owners:
            owner = getattr(owner, step)
        getattr(owner, name)
    except (ImportError, AttributeError):
        raise Error(
            f"{_ADVICE}, which lacks {attributes}. Install paddlepaddle=={TESTED_RELEASE}.*"
        ) from None
    return owner, name


def _find(path: str) -> Any:
    return getattr(*_seam(path))


if paddle.__version__.split(".")[:2] != TESTED_RELEASE.split("."):
    logging.getLogger("canela").warning("%s: compare its results with eager Paddle's", _ADVICE)

# Ops.
ops = _find(":_C_ops")
eager_ops = _find("base.core:eager.ops")
in_place_info = _find("base.libpaddle:pir.get_op_inplace_info")
VITERBI_DECODE = _seam(":_C_ops.viterbi_decode")
shaped_type = _find("base.libpaddle:pir.create_shaped_type")
serialize_program = _find("base.core:serialize_pir_program")

# Tensors and autograd.
has_memory = _find(":Tensor._is_initialized")
mark_written = _find(":Tensor._bump_inplace_version")
version_of = _find(":Tensor._inplace_version")
lend_elements = _find(":Tensor._share_underline_tensor_to")
"""The second tensor takes the first's elements, and keeps its own place in the autograd graph."""
add_gradient_hook = _find(":Tensor._register_grad_hook")
after_backward = _find("base.core:eager._add_backward_final_hook")
is_grad_enabled = _find("base.core:_has_grad")
SET_GRAD_ENABLED = _seam("base.core:_set_has_grad")
RUN_BACKWARD = (_seam("base.core:eager.run_backward"), _seam("base.core:eager.run_partial_grad"))
IMPORT_CAPSULE = _seam("base.core:from_dlpack")
DenseTensor = _find("base.core:DenseTensor")
share_dense = _find("base.core:DenseTensor._share_data_with")
eager_py_layer = _find("base.core:eager.PyLayer")
cpu_generator = _find("base.core:default_cpu_generator")

# Mixed precision.
AMP_BLOCK = _seam("amp.auto_cast:_g_amp_state_")
"""None outside `auto_cast`."""
AMP_LEVELS = _seam("amp.auto_cast:AMP_LEVEL")
NO_AMP = _find("base.core:AmpLevel.O0")
_amp_attributes = _find("base.core:_get_amp_attrs")


def casts_automatically() -> bool:
    return bool(_amp_attributes()._amp_level != NO_AMP)


# The keys of a Layer's own dicts.
WEIGHTS = ("_parameters", "_buffers")
MEMBERS = (*WEIGHTS, "_sub_layers")
HOOKS = ("_forward_pre_hooks", "_forward_post_hooks")
RESPELLED = "_data_format"
"""A norm's first call replaces it by a synonym."""

# Tracing.
into_value = _find("pir.core:_convert_into_value")
convert_call = _find("jit.dy2static.convert_call_func:convert_call")
convert_to_static = _find("jit.dy2static.program_translator:convert_to_static")
unwrap_decorators = _find("jit.dy2static.program_translator:unwrap_decorators")
graph_tracing_guard = _find("jit.dy2static.utils:graph_tracing_guard")
TransformOptions = _find("jit.dy2static.utils:TransformOptions")
switch_tracer = _find("base.core:_switch_tracer")
tracer_guard = _find("base.framework:_dygraph_guard")
eager_mode = _find("base.dygraph:guard")
TRACER = "_dygraph_tracer_"
SET_MODE = _seam("base.framework:GlobalThreadLocal.__setattr__")
ASSERTS_EAGER_MODE = _seam("base.framework:in_dygraph_mode")
TO_TENSOR = _seam("tensor.creation:_to_tensor_static")
SIZE_READERS = (_seam("utils:_contain_var"), _seam("utils:get_int_tensor_list"))
FINDS_PLAIN_OP = (_find("utils:inplace_utils"), "eval")
WARNS_OF_PLAIN_OP = _seam("utils.inplace_utils:warnings")
REFUSES_VIEWS = _seam("utils.inplace_utils:check_view_value")
FUNCTION_TO_SAVE = _seam("jit.api:get_ast_static_function")
SCRATCH_SUFFIX = "dropout_state__non_persistable"
_RECORDS = [
    _find(f"jit.dy2static.parameter_recorder:_global_{name}")
    for name in ("parameter_recorder", "inplace_map")
]


def forget_program(program: Any) -> None:
    """After a failure, its records would be kept for the next program at this address."""
    for record in _RECORDS:
        record.pop(program)


# The layers of `paddle.jit.load`.
LOADED_RUNS_EAGERLY = _seam("jit.pir_translated_layer:in_dynamic_mode")
RUN_LOADED = _seam("jit.pir_translated_layer:_run_dygraph")


def loaded_weight(layer: Any, holder: Any, name: str) -> Any:
    return getattr(layer, layer._persistable_var_name_dict[holder._suffix_varname_dict[name]])


# The bytecode tracer.
prefers_bytecode = _find("jit.api:ENV_ENABLE_SOT.get")
RUN_GRAPH = _seam("jit.sot.symbolic.compile_cache:FallbackWrapper.__call__")
BYTECODE_INTERPRETER = _find("jit.sot.symbolic.interpreter:__file__")
_min_graph_size = _find("jit.sot.utils.envs:min_graph_size_guard")


def graphs_of_any_size() -> contextlib.AbstractContextManager[Any]:
    """Paddle would leave a graph of under ten ops to its eager kernels."""
    return _min_graph_size(0)


def source_of(graph: Any) -> tuple[Callable[..., Any], Any]:
    """A function of one tuple of tensors that does what the graph does, and its input specs."""
    static = graph.compiled_fn
    return static.dygraph_function, static._input_spec


def weights_of(layer: paddle.nn.Layer) -> Iterator[tuple[str, Any]]:
    for members in WEIGHTS:
        yield from vars(layer)[members].items()
