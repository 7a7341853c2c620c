"""Takes over PaddleX's engine for saved models, since PaddleOCR accepts no new engine's name."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from paddlex.inference.models.engines import RunnerEngine
from paddlex.inference.models.engines.paddle import PaddleStaticEngine
from paddlex.inference.models.runners.inference_runner import InferenceRunner
from paddlex.inference.models.runners.utils import sort_inputs
from paddlex.inference.models.utils.model_paths import get_model_paths
from paddlex.utils import logging
from paddlex.utils.deps import is_dep_available
from paddlex.utils.device import get_default_device

from canela._core import Error
from canela._model import Model, load

# Reports why Canela does not run a model, and gives Paddle's runner for it.
LeaveToPaddle = Callable[[str], InferenceRunner]


class CanelaRunner(InferenceRunner):
    def __init__(self, model: Model, leave_to_paddle: LeaveToPaddle) -> None:
        self.model = model
        self._names = [entry.name for entry in model.inputs]
        self._leave_to_paddle = leave_to_paddle
        self._paddle: InferenceRunner | None = None

    def __call__(self, x: Sequence[Any]) -> list[Any]:
        """PaddleX gives the inputs in the order of their sorted names."""
        if len(x) != len(self._names):
            raise ValueError(f"The model takes {len(self._names)} inputs, but got {len(x)}")
        try:
            return self.model(*map(np.asarray, sort_inputs(x, self._names)))
        except Error as error:
            # Paddle ignores even the rank that a model declares.
            if self._paddle is None:
                self._paddle = self._leave_to_paddle(str(error))
        return self._paddle(x=x)

    def close(self) -> None:
        if self._paddle is not None:
            self._paddle.close()


def _load(folder: Path, config: dict[str, Any]) -> Model:
    device = config.get("device_type") or get_default_device()
    if device != "cpu":
        raise Error(f"Canela takes PaddleX's models only on the CPU, and this one is for {device}")
    files = get_model_paths(folder).get("paddle")
    if files is None:
        raise Error(f"{folder} lacks inference.pdiparams, or both inference.json and .pdmodel")
    threads = config.get("cpu_threads", int(os.environ.get("PADDLE_PDX_CPU_NUM_THREADS", "0")))
    return load(files[0], max_threads=threads)


def _build_runner(engine: RunnerEngine, **request: Any) -> InferenceRunner:
    name = request["model_name"]

    def leave_to_paddle(reason: str) -> InferenceRunner:
        if not is_dep_available("paddlepaddle"):
            raise Error(f"Canela cannot run {name}, and Paddle is not installed: {reason}")
        logging.warning("Canela leaves %s to Paddle: %s", name, reason)
        return RunnerEngine.build_runner(engine, **request)

    try:
        model = _load(request["model_dir"], request["engine_config"])
    except Error as error:
        return leave_to_paddle(str(error))
    logging.info("Canela runs %s", name)
    return CanelaRunner(model, leave_to_paddle)


def install() -> None:
    PaddleStaticEngine.build_runner = _build_runner
    # Paddle is now needed only for what Canela leaves to it.
    PaddleStaticEngine.ensure_environment = RunnerEngine.ensure_environment
