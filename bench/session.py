"""The worker's side of a case: runs it in Paddle and in Canela, a step at a time."""

import dataclasses
import gc
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import paddle

import canela
from bench import (
    arbiter,
    compare,
    contender,
    draws,
    flops,
    loaders,
    memory,
    own_tests,
    shrink,
    timing,
)
from bench.compare import Values
from bench.contender import Contender
from bench.worker import one_line

# Measuring a peak is not repeated after this long.
PEAK_SECONDS = 1


class Session:
    def __init__(self, threads: int) -> None:
        loaders.start_paddle(threads)
        canela.set_num_threads(threads)
        # Since NumPy 2.4, Paddle's `__index__` fails on a vector of one element, which stops some
        # of GraphNet's samples in eager mode.
        paddle.Tensor.__index__ = lambda x: int(x.item())
        gc.freeze()  # Later collections skip Paddle's modules, and take no time.

    def variants(self, file: Path) -> list[str]:
        return loaders.variants(file)

    def own_test_failure(self, file: Path, variant: str) -> str | None:
        print(f"--- {file} {variant}, its own test")
        loaders.reset_paddle(trains=True)
        return own_tests.failure(file, variant)

    def load(
        self, file: Path, variant: str, max_elements: int | None, trains: bool
    ) -> tuple[int, int | None, list[str]]:
        """Runs a case in Paddle for reference. Returns the size of its inputs, its flops, notes."""
        print(f"--- {file} {variant}")
        self._contenders: dict[str, Contender] = {}
        canela.trim_memory()
        memory.release_freed_blocks()
        loaders.reset_paddle(trains)

        case = loaders.load(file, variant, trains=trains)
        self._case = case = case if max_elements is None else shrink.shrunk(case, max_elements)
        self._initial = contender.state(case.net, case.inputs)
        try:
            self._expected = self._add("eager", Contender(case))
            if self._contenders["eager"].returns_view:
                case.notes.append("Paddle eager returns a view of an input, which costs no copy")
        except Exception as error:
            # Some _C_ops calls in GraphNet's samples work only while tracing.
            try:
                self._expected = self._add_static()
            except Exception:
                raise error from None
            case.notes.append(f"checked against to_static, as eager fails: {one_line(error)}")
        self._arbiter = partial(arbiter.run_float64, file, variant)
        self._run_float64 = partial(self._arbiter, case, arbiter.next_draw())
        self._mutates = not all(
            compare.identical(value, self._expected[name]) for name, value in self._initial.items()
        )
        return sum(x.size * x.element_size() for x in case.inputs), case.flops, case.notes

    def check(self, freeze: bool, device: str, tune: bool) -> tuple[str | None, bool | None]:
        """Returns how Canela is wrong, if it is, and whether the case's own atol is met."""
        to_static = partial(
            canela.to_static, input_spec=self._case.specs, freeze=freeze, device=device, tune=tune
        )
        fast = Contender(self._case, to_static)
        first = self._add("canela", fast)
        self._leave_to_paddle(canela.explain(fast.function).fallback_ops)
        self._failing_in_float64 = self._run_float64
        problem = self._difference(first)
        if problem is None and self._case.other_inputs:
            problem = self._check_other_sizes(self._case.other_inputs)
        if problem is None:
            # Later calls take the cached path and reuse memory, and they are the ones timed.
            second = fast.observe()
            same = all(compare.identical(value, second[name]) for name, value in first.items())
            if not same and (problem := self._difference(second)):
                problem = f"on the second call, {problem}"
        atol = self._case.atol
        return problem, None if atol is None else compare.within_atol(first, self._expected, atol)

    def float64_gap(self) -> float:
        """Tells a wrong gradient from one that rounding has sent over a kink, such as ReLU's."""
        run = self._failing_in_float64
        return compare.gradient_gap(run(canela.to_static), run())

    def explain(self) -> tuple[int, list[str], int, float]:
        report = canela.explain(self._contenders["canela"].function)
        return report.kernels, list(report.fallback_ops), report.compilations, report.compile_ms

    def add_static(self) -> None:
        if "static" not in self._contenders:
            self._add_static()

    def paddle_modes(self) -> list[str]:
        return [name for name in self._contenders if name != "canela"]

    def peak_bytes(self, name: str) -> int:
        # One call can read low: malloc trims another thread's heap only when that frees a block.
        peaks: list[int] = []
        deadline = time.monotonic() + PEAK_SECONDS
        while len(peaks) < 3 and not (peaks and time.monotonic() > deadline):
            call = self._fresh_call(name)
            canela.trim_memory()
            peaks.append(memory.peak_bytes(call))
        return max(peaks)

    def page_faults(self) -> int:
        return memory.page_faults(self._fresh_call("canela"))

    def turn(self, name: str, seconds: float) -> float:
        memory.keep_freed_blocks()
        runner = self._contenders[name]
        reset = runner.reset if self._mutates else None
        return timing.take_turn(runner.call(), seconds, reset)

    def least_traffic(self) -> int:
        """The bytes moved by reading each input and weight once, and writing each output."""
        return sum(value.data.nbytes for value in self._expected.values())

    def count_flops(self) -> int:
        return flops.count(self._case)

    def check_peer(self, outputs: Values) -> str | None:
        # paddle2onnx turns a result with no axes into a vector of one element.
        outputs = dict(outputs)
        for name, expected in self._expected.items():
            if name in outputs and (expected.data.shape, outputs[name].data.shape) == ((), (1,)):
                outputs[name] = compare.Value(outputs[name].dtype, outputs[name].data.reshape(()))
        # A peer's running statistics follow its own convention.
        written = {name: self._expected[name] for name in self._initial}
        return self._difference({**outputs, **(written if self._case.trains else self._initial)})

    def _add(self, name: str, runner: Contender) -> Values:
        """Makes a contender's first call, and keeps it if that works."""
        values = runner.observe()
        self._contenders[name] = runner
        return values

    def _add_static(self) -> Values:
        to_static = partial(loaders.paddle_static, specs=self._case.specs)
        return self._add("static", Contender(self._case, to_static))

    def _leave_to_paddle(self, ops: list[str]) -> None:
        """Makes the reference again, if Canela has let Paddle draw its own random numbers."""
        if "eager" in self._contenders and draws.replaced(ops) != draws.replaced():
            self._case.left_to_paddle = ops
            self._expected = self._contenders["eager"].observe()
            self._run_float64 = partial(self._arbiter, self._case, arbiter.next_draw())

    def _difference(self, got: Values) -> str | None:
        return compare.difference(got, self._expected, self._run_float64)

    def _check_other_sizes(self, inputs: list[paddle.Tensor]) -> str | None:
        fast, reference = self._contenders["canela"], self._contenders[self.paddle_modes()[0]]
        expected = reference.observe(inputs)
        case = dataclasses.replace(self._case, inputs=inputs)
        run_float64 = partial(self._arbiter, case, arbiter.next_draw())
        reference.reset()
        before = canela.explain(fast.function).compilations
        problem = compare.difference(fast.observe(inputs), expected, run_float64)
        report = canela.explain(fast.function)
        # A size that the case computes in Python is a constant until it is seen to change.
        allowed = int("a number has changed" in str(report))
        if not problem and report.compilations > before + allowed:
            problem = "Canela compiled again"
        if problem:
            self._failing_in_float64 = run_float64
        fast.reset()
        return problem and f"{problem} (on {', '.join(str(list(x.shape)) for x in inputs)})"

    def _fresh_call(self, name: str) -> Callable[[], object]:
        runner = self._contenders[name]
        runner.reset()
        return runner.call()
