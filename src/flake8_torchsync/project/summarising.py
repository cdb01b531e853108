"""Analyses one file, with all that its code calls, and keeps what the project needs to know."""

import gc
from collections import Counter
from collections.abc import Iterator

from flake8_torchsync.config import Settings
from flake8_torchsync.heat.spread import Heat, HeatMap
from flake8_torchsync.interpreter.program import interpret
from flake8_torchsync.model import roles
from flake8_torchsync.model.events import Event, Wait
from flake8_torchsync.model.summaries import Level, Link, Root, Sighting, Summary, pack
from flake8_torchsync.model.symbols import Run, on_host
from flake8_torchsync.project.index import Inquiry
from flake8_torchsync.syntax.reading import room_to_work
from flake8_torchsync.timeline.replay import find_hazards


def summarise(path: str, inquiry: Inquiry, settings: Settings) -> Summary:
    with room_to_work():
        summary = _Summariser(path, inquiry, settings).summary()
        gc.collect(0)  # runs and scopes refer to each other, and are all still young
    return summary


class _Summariser:
    def __init__(self, path: str, inquiry: Inquiry, settings: Settings) -> None:
        self._path = path
        self._in_tests = roles.is_test_file(path)
        self._site_of = inquiry.site_of
        self._inference = interpret(path, inquiry)
        self._hazards = find_hazards(self._inference)
        self._eventful = self._leading_to_events()
        self._heat = HeatMap(self._inference, settings, self._eventful)
        self._sightings: dict[Sighting, int] = {}
        self._packed: dict[Event, tuple[bytes, set[str]]] = {}

    def summary(self) -> Summary:
        roots = [self._root(run) for run in self._inference.roots]
        return Summary(roots, list(self._sightings))

    def _leading_to_events(self) -> set[Run]:
        callers: dict[Run, list[Run]] = {}
        for run in self._inference.runs:
            for call in run.calls:
                callers.setdefault(call.callee, []).append(run)
        pending = [run for run in self._inference.runs if run.events or self._hazards.get(run)]
        found = set(pending)
        while pending:
            news = [run for run in callers.get(pending.pop(), ()) if run not in found]
            found.update(news)
            pending += news
        return found

    def _root(self, root: Run) -> Root:
        runs = root.reach(set())
        self._heat.spread_from(root)
        numbers = [self._sightings.setdefault(s, len(self._sightings)) for s in self._seen_in(runs)]
        calls = {_id_of(run) for run in runs}
        # A guess at another file's method knows more than that file's own.
        is_own = root.function and root.function.path == self._path
        outranks = {_id_of(run) for run in runs[1 if is_own else 0 :] if self._is_evidence(run)}
        guess = 0 if root.context else _id_of(root)
        return Root(guess, sorted(calls - {0}), sorted(outranks - {0}), numbers)

    def _is_evidence(self, run: Run) -> bool:
        """Neither a test nor a trial on the CPU shows how a function is really used."""
        function = run.function
        if function is None or self._is_only_tested(function.path):
            return False
        return not (on_host(run.context) and roles.runs_every_step(function))

    def _is_only_tested(self, path: str) -> bool:
        return self._in_tests and not roles.is_test_file(path)

    def _seen_in(self, runs: list[Run]) -> Iterator[Sighting]:
        runs_of = Counter(map(_id_of, runs))
        runs = [run for run in runs if run in self._eventful]
        alike = Counter(key for run in runs for key in {_likeness(e) for e, _ in run.events})
        for run in reversed(runs):
            for hazard in self._hazards.get(run, ()):
                yield self._sighting(hazard, run, Heat(Level.ONCE), True)
            for event, region in run.events:
                heat = self._heat.of(run, region)
                if not isinstance(event, Wait):
                    heat = Heat(min(heat.level, Level.ONCE))
                elif heat.per_input and event.moves_data:
                    heat = Heat(Level.UNKNOWN)  # moving each input once is what it is for
                always = alike[_likeness(event)] >= runs_of[_id_of(run)]
                yield self._sighting(event, run, heat, always)

    def _sighting(self, event: Event, run: Run, heat: Heat, always: bool) -> Sighting:
        if event not in self._packed:
            self._packed[event] = pack(event, self._site_of)
        packed, paths = self._packed[event]
        site = self._site_of(event.node)
        if self._is_only_tested(site[0]):
            heat = Heat(Level.NO_GPU)
        chain = tuple(
            Link(caller.function.name if caller.function else "", self._site_of(call))
            for caller, call in (heat.chain if heat.level is Level.HOT else ())
        )
        named = tuple(sorted(paths.union(link.site[0] for link in chain)))
        likeness = str(_likeness(event)[1:]) if always else ""
        return Sighting(packed, site, named, _id_of(run), heat.level, chain, likeness)


def _id_of(run: Run) -> int:
    return run.function.node.id if run.function else 0


def _likeness(event: Event) -> tuple[object, ...]:
    details = (event.value.dtype, event.plain_target) if isinstance(event, Wait) else ()
    return event.node, type(event).__name__, *details
