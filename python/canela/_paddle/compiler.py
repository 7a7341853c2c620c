"""Keeps what has been compiled for one function, and compiles what is missing."""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from paddle import Tensor

from canela._paddle import derivative
from canela._paddle.frozen import FrozenWeights
from canela._paddle.journal import Journal
from canela._paddle.options import Options
from canela._paddle.program import Example, Program
from canela._paddle.runner import SegmentRunner
from canela._paddle.segment import Ending, Segment
from canela._paddle.sites import Site, Traces
from canela._paddle.variants import Hints, Variant

# Each set of sizes and numbers has a runner. At this many, all are dropped, but not their code.
MAX_RUNNERS = 1024
# A program that has been compiled for this many sets of frozen weights takes later ones as inputs.
MAX_FREEZES = 64


@dataclass
class _Family:
    """The programs that differ only in sizes and numbers."""

    examples: list[Example] = field(default_factory=list)
    """The sizes and numbers of each call that needed a new variant."""
    variants: dict[tuple[tuple[int, int], ...], list[Variant]] = field(default_factory=dict)
    """The variants for each set of frozen weights, given as pairs of an input's position and id."""
    freezes: int = 0


class Compiler:
    def __init__(self, options: Options, frozen: FrozenWeights, journal: Journal) -> None:
        self.options, self.frozen, self.journal = options, frozen, journal
        self.sites: dict[Hashable, Site] = {}
        self.has_new_sites = True
        """Whether the last call reached a site for the first time."""
        self._traces = Traces(may_give_up=not options.strict)
        self._runners: dict[Hashable, SegmentRunner] = {}
        """The runners by steps and input types, and also the latest one for each outline."""
        self._families: dict[Hashable, _Family] = {}
        self._lock = threading.RLock()  # A signal handler may call the function again.

    def runner_for(
        self, segment: Segment, ending: Ending, hints_for: Callable[[Program], Hints]
    ) -> SegmentRunner:
        if self.options.freeze and (changed := self.frozen.take_changes()):
            self._forget(changed)
        types = tuple(map(segment.types.__getitem__, segment.inputs))
        weights = self.frozen.ids_among(segment.inputs.values())
        key = tuple(segment.entries), types, ending, weights
        if (runner := self._runners.get(key)) is None:
            if len(self._runners) >= MAX_RUNNERS:
                self._runners.clear()
            outline = segment.outline(ending), ending, weights
            similar = self._runners.get(outline)
            if not (runner := similar and similar.resized(segment)):
                variant_for = functools.partial(self._variant, segment, hints_for)
                runner = SegmentRunner(segment, ending, variant_for, self._of_derivatives.derive)
                self._runners[outline] = runner
            self._runners[key] = runner
        return runner

    @functools.cached_property
    def _of_derivatives(self) -> Compiler:
        """Compiles the backward passes that `create_graph` asks for.

        Paddle's graph holds it, unseen by the garbage collector. This compiler would not do, since
        it leads to the layer, and a layer that stores its result would then never be freed.
        """
        options = Options(device=self.options.device, allow_tf32=self.options.allow_tf32)
        return Compiler(options, FrozenWeights(False, lambda: None), self.journal)

    def derive(self, *args: Any) -> list[Tensor]:
        """Runs a backward pass. Takes the arguments of `derivative.segment_for`, then the seed."""
        *arguments, seed = args
        segment, ending = derivative.segment_for(*arguments)
        runner = self.runner_for(segment, ending, lambda _: Hints({}, {}))
        return runner.run([*segment.inputs.values(), *runner.numbers], seed)

    def _forget(self, weights: set[int]) -> None:
        self._runners.clear()
        for family in list(self._families.values()):
            for key in list(family.variants):
                if not weights.isdisjoint(weight for _, weight in key):
                    self.journal.retire(family.variants.pop(key))

    def _variant(
        self, segment: Segment, hints_for: Callable[[Program], Hints], program: Program
    ) -> Variant:
        device = segment.device or "cpu"
        is_staged = device == "cpu" and self.options.device != "cpu"
        device = self.options.device if is_staged else device
        placement = device, is_staged, self.options.allow_tf32, self.options.tune
        example = Example(program.shapes, program.numbers)
        with self._lock:
            reason = "a frozen weight has changed"
            if (family := self._families.get((program.key, placement))) is None:
                reason = self._traces.learn_from(program.trace)
                family = self._families[program.key, placement] = _Family()
                self.journal.traces += 1

            tensors = enumerate(segment.inputs[value] for value in program.inputs)
            weights = {i: x for i, x in tensors if x in self.frozen and not segment.defers(x)}
            key = tuple((i, id(weight)) for i, weight in weights.items())
            if key not in family.variants:
                family.freezes += 1
                if family.freezes > MAX_FREEZES:
                    weights, key = {}, ()
            variants = family.variants.setdefault(key, [])
            hints = None
            for variant in variants:
                if not (misfit := variant.misfit(example)):
                    return variant
                hints = hints or hints_for(program)
                reason = _describe(misfit, program, hints)

            family.examples += [example] if example not in family.examples else []
            constants = {i: self.frozen.hold(weight) for i, weight in weights.items()}
            hints = hints or hints_for(program)
            variant = Variant(program, family.examples, hints, constants, placement)
            variants.append(variant)
            self.journal.add_variant(variant, reason)
            return variant


def _describe(misfit: tuple[str, int], program: Program, hints: Hints) -> str:
    kind, position = misfit
    if kind == "number":
        sites = (s for op, s in zip(program.ops, program.sites, strict=True) for _ in op.numbers())
        where = [*sites][position].location
        return f"a number has changed to {program.numbers[position]} at {where}"
    users = (
        site
        for op, site in zip(program.ops, program.sites, strict=True)
        if any(position in slot for slot in op.operands)
    )
    name = f"'{hints.names[position]}'" if position in hints.names else "a tensor"
    where = next(users, program.sites[0]).location
    return f"the shape of {name} has changed to {list(program.shapes[position])} at {where}"
