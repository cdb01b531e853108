"""What the host has waited for since it last gave the GPU real work. A wait costs what was queued.

Each function is walked once, as if from an unknown start. Its callers then fill that in.
"""

from collections import defaultdict
from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

from flake8_torchsync.model import roles
from flake8_torchsync.model.steps import (
    Advance,
    Choice,
    Enter,
    Finally,
    Launch,
    Repeat,
    Signal,
    Step,
    Waited,
)
from flake8_torchsync.model.symbols import Inference, Run
from flake8_torchsync.syntax.nodes import Node

MAX_SMALL_KERNELS = 16  # more than these in a row are real work
_WORK = (Signal.MAY_WORK, Signal.TRAIN, Signal.UPDATE)


class Start(IntEnum):
    """What a lull follows."""

    UNKNOWN = 0  # whatever came before the function or the loop's turn
    LOOP = 1  # of small kernels or of waits
    WORK = 2


class Lull(NamedTuple):
    start: Start = Start.UNKNOWN
    first: Node | None = None  # of its waits, on any path
    waits: frozenset[Node] = frozenset()  # on every path
    kernels: int = 0  # since the last of them

    def then(self, later: "Lull") -> "Lull":
        if later.start or self.kernels + later.kernels > MAX_SMALL_KERNELS:
            return later._replace(start=max(self.start, later.start, Start.LOOP))
        kernels = later.kernels + (0 if later.first else self.kernels)
        return Lull(self.start, self.first or later.first, self.waits | later.waits, kernels)


_BUSY = Lull(Start.WORK)


def lulls_before_waits(inference: Inference, wanted: set[Run]) -> dict[tuple[Run, Node], Lull]:
    effects: dict[int, Lull | None] = {}
    generators = {run.id for run in inference.runs if _is_iterated(run)}
    walks = [(run, _Walk(run, effects, generators)) for run in inference.runs]
    found: dict[tuple[Run, Node], Lull] = {}
    at_calls = defaultdict[int, list[Lull]](list)
    roots = set(inference.roots)
    for run, walk in reversed(walks):
        # A step may also be called from code that we do not see.
        is_open = run in roots or (run.function and roles.runs_every_step(run.function))
        entry = _BUSY if is_open else _common(at_calls[run.id])
        for place, lull in walk.places if run in wanted else ():
            if isinstance(place, int):
                at_calls[place].append(entry.then(lull))
            else:
                found.setdefault((run, place), entry.then(lull))
    return found


def _is_iterated(run: Run) -> bool:
    return bool(
        run.is_generator and run.function and "contextmanager" not in run.function.decorators
    )


def _common(calls: Sequence[Lull]) -> Lull:
    if not calls:
        return _BUSY
    return _join(calls)._replace(
        first=calls[0].first if len({c.first for c in calls}) == 1 else None
    )


def _join(paths: Sequence[Lull]) -> Lull:
    """Work on any path counts."""
    latest = max(paths, key=lambda lull: (lull.start, lull.kernels))
    firsts = [lull.first for lull in paths if lull.start == latest.start]
    first = None if latest.start and not all(firsts) else next(filter(None, firsts), None)
    return latest._replace(first=first, waits=frozenset.intersection(*(p.waits for p in paths)))


class _Walk:
    def __init__(self, run: Run, effects: dict[int, Lull | None], generators: set[int]) -> None:
        """It adds the run's own effect to those of its callees."""
        self._effects = effects
        self._generators = generators
        self._callee_waited = False  # the last one, after its last work
        # The lull before each wait, and before each call, which is named by its run's id.
        self.places: list[tuple[Node | int, Lull]] = []
        self._exits: dict[Signal, list[Lull]] = {Signal.RETURN: [], Signal.END_TURN: []}
        effects[run.id] = self._until(Signal.RETURN, run.steps)

    def _until(self, signal: Signal, steps: list[Step]) -> Lull | None:
        outer, self._exits[signal] = self._exits[signal], []
        end = self._play(steps, Lull())
        ends, self._exits[signal] = [*self._exits[signal], *filter(None, [end])], outer
        return _join(ends) if ends else None

    def _play(self, steps: list[Step], start: Lull) -> Lull | None:
        """None if control does not get past the steps."""
        lull: Lull | None = start
        for step in steps:
            lull = lull and self._step(step, lull)
        return lull

    def _step(self, step: Step, lull: Lull) -> Lull | None:
        if isinstance(step, Waited):
            self.places.append((step.node, lull))
            return lull.then(Lull(first=step.node, waits=frozenset({step.node})))
        if isinstance(step, Launch):
            is_work = step.heavy and not (step.is_recap and self._callee_waited)
            return _BUSY if is_work else lull.then(Lull(kernels=step.kernels))
        if isinstance(step, Choice):
            return self._choose(step, lull)
        if isinstance(step, Repeat):
            return self._repeat(step.body, lull)
        if isinstance(step, Finally):
            return self._play(step.body + step.cleanup, lull)
        if isinstance(step, Enter):
            return self._enter(step, lull)
        if isinstance(step, Advance) or step in _WORK or step is Signal.YIELD:
            return _BUSY
        if isinstance(step, Signal) and step in self._exits:
            self._exits[step].append(lull)
            return None
        return None if step is Signal.RAISE else lull

    def _choose(self, choice: Choice, lull: Lull) -> Lull | None:
        usual: list[Lull] = []
        seldom: list[Lull] = []
        synchronized: list[Lull] = []
        for path, is_seldom in zip(choice.paths, choice.seldom, strict=True):
            if end := self._play(path, lull):
                (seldom if is_seldom else usual).append(end)
                # Its condition is likely the very one under which there is a GPU.
                synchronized += [end] * (Signal.SYNCHRONIZE in path and not is_seldom)
                if end.start == lull.start and not (lull.first or is_seldom):
                    lull = lull._replace(first=end.first)  # alternatives are cured together
        ends = synchronized or usual or seldom
        return _join(ends) if ends else None

    def _repeat(self, body: list[Step], lull: Lull) -> Lull:
        since = len(self.places)
        end = self._until(Signal.END_TURN, body) or Lull()
        # A turn that does real work follows the last one. Without that, each wait is the cost.
        entry = end._replace(first=None) if end.start is Start.WORK else Lull(Start.LOOP)
        self.places[since:] = [(place, entry.then(at)) for place, at in self.places[since:]]
        return lull if end == Lull() else Lull(max(lull.start, entry.start), waits=end.waits)

    def _enter(self, call: Enter, lull: Lull) -> Lull | None:
        self.places.append((call.run, lull if call.body is None else _BUSY))
        if call.body is None:
            effect = self._effects.get(call.run, _BUSY)  # there is none yet in a recursion
            self._callee_waited = bool(effect and effect.waits)
            return effect and lull.then(effect)
        if call.run in self._generators:
            return self._repeat(call.body, lull)
        return self._play(call.body, lull)
