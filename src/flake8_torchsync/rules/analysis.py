"""Everything that is known about one file, in the form that rules read."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TypeVar

import libcst as cst

from flake8_torchsync.config import Settings
from flake8_torchsync.heat.spread import Heat, HeatMap, Level
from flake8_torchsync.interpreter.program import Program
from flake8_torchsync.model.events import Cause, Event, Wait
from flake8_torchsync.syntax.locator import Locator
from flake8_torchsync.timeline.replay import find_hazards

T = TypeVar("T")


def _likeness(event: Event) -> object:
    return (event.node, event.value.dtype, event.plain_target) if isinstance(event, Wait) else None


class Analysis:
    def __init__(self, module: cst.Module, locator: Locator, settings: Settings) -> None:
        self.strict = settings.strict
        self.line = locator.line
        self.quote = locator.quote
        self.quote_new = locator.quote_new
        self.operand = locator.operand
        self.statement = locator.statement
        program = Program(module)
        self.torch_name = program.torch_name
        heat = HeatMap(program, settings)
        self._waits = defaultdict[Cause, list[tuple[Wait, Heat]]](list)
        self._others: list[object] = [*find_hazards(program)]
        runs_of = Counter(run.function for run in program.runs)
        alike = Counter(
            key for run in program.runs for key in {_likeness(e) for e, _ in run.events}
        )
        for run in program.runs:
            for event, region in run.events:
                there = heat.of(run, region)
                if isinstance(event, Wait):
                    if alike[_likeness(event)] < runs_of[run.function]:
                        event = event._replace(always=False)
                    if there.per_input and event.moves_data:
                        # Moving each input once is what such a function is for.
                        there = Heat(Level.UNKNOWN)
                    self._waits[event.cause].append((event, there))
                elif there.level is not Level.NO_GPU:
                    self._others.append(event)
        program.release()

    def events(self, kind: type[T]) -> list[T]:
        return [event for event in self._others if isinstance(event, kind)]

    def waits(self, cause: Cause, at_least: Level | None = None) -> Iterator[tuple[Wait, str]]:
        """The waits in code that is hot enough, each with the evidence that a caller adds.

        By default that is hot code and, in strict mode, functions that the file never calls.
        """
        if at_least is None:
            at_least = Level.UNKNOWN if self.strict else Level.HOT
        found = [(wait, heat) for wait, heat in self._waits[cause] if heat.level >= at_least]
        # Of several runs of one function, the first to report a place is the one that is kept.
        found.sort(key=lambda pair: (-pair[1].level, pair[1].caller is not None))
        for wait, heat in found:
            evidence = ""
            if heat.caller:
                name, call = heat.caller
                origin = f"`{name}`," if name else "the loop at"
                evidence = f"reached from {origin} line {self.line(call)}"
            yield wait, evidence
