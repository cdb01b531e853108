"""Decides where walks begin."""

from collections.abc import Iterator

from flake8_torchsync.interpreter.imports import Sources
from flake8_torchsync.model.events import Cause, Event, Wait
from flake8_torchsync.model.regions import Activity
from flake8_torchsync.model.symbols import Inference, Run, leading_to
from flake8_torchsync.streams.callers import call_unseen
from flake8_torchsync.streams.functions import file_scope
from flake8_torchsync.streams.handlers import HANDLERS
from flake8_torchsync.streams.heap import CallFrame
from flake8_torchsync.streams.machine import Machine, WalkContext

# In expressions that are evaluated. These keep the walks cheap beside inference.
_MOST_FUEL = 20_000
_LEAST_FUEL = 1_000
_FUEL_FOR_A_FILE = 40_000


def find_stream_hazards(
    path: str, inference: Inference, sources: Sources
) -> Iterator[tuple[Run, list[Event]]]:
    """From each root that leads to a use of streams, then from each such function that is left."""
    watched = leading_to(filter(_may_leave_stream, inference.runs), inference.runs)
    if not watched:
        return
    waits = (event for run in inference.runs for event, _ in run.events if isinstance(event, Wait))
    known = WalkContext(
        sources,
        HANDLERS,
        {wait.node for wait in waits if wait.cause not in (Cause.IDLE, Cause.WALK)},
        {run.function.node for run in watched if run.function},
        set(),
        {},
        {},
    )
    left = _FUEL_FOR_A_FILE
    for run in dict.fromkeys((*inference.roots, *reversed(inference.runs))):
        function = run.function
        if run not in watched or (
            function and (function.path != path or function.node in known.played)
        ):
            continue
        fuel = max(min(left, _MOST_FUEL), _LEAST_FUEL)
        machine = Machine(known, fuel)
        scope = file_scope(machine, path)
        machine.heap.frames.append(CallFrame(scope, None, None))
        if function:
            call_unseen(machine, scope, function)
        else:
            scope.slots["__name__"] = "__main__"
            list(machine.execute(sources.statements(path)))
        left -= fuel - machine.fuel
        yield run, [*machine.accesses.hazards.values(), *machine.timers.hazards]


def _may_leave_stream(run: Run) -> bool:
    """With a computed index, only a timer is worth the walk."""
    is_timed = any(region.work & Activity.TIMES for region in (run.region, *run.loops))
    return run.leaves_stream or (run.names_gpu and is_timed)
