"""Answers what a person asks about one file, by interpreting it and its callers again."""

import posixpath
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from flake8_torchsync.findings import Stop
from flake8_torchsync.heat.spread import Heat, HeatMap
from flake8_torchsync.interpreter.observing import Observation, observe
from flake8_torchsync.knowledge import libraries
from flake8_torchsync.model.events import Wait
from flake8_torchsync.model.summaries import Level, Site
from flake8_torchsync.model.symbols import Run
from flake8_torchsync.model.values import Kind, Value, innermost
from flake8_torchsync.project.live import describing
from flake8_torchsync.project.live.picture import Picture
from flake8_torchsync.rules.analysis import File
from flake8_torchsync.syntax import flow, nodes
from flake8_torchsync.syntax.locator import Span
from flake8_torchsync.syntax.nodes import Node
from flake8_torchsync.syntax.outline import decode_statement
from flake8_torchsync.terminal import counted

# Of the other files that call a function, so many are interpreted again.
MAX_CALLERS = 3
MAX_LISTED = 3
_MAX_KEPT = 8


class Note(NamedTuple):
    """Words, and the places that they speak of. A place without code is only named."""

    words: str  # Markdown, and never the user's text
    stops: tuple[Stop, ...] = ()


class Insight(NamedTuple):
    span: Span
    lines: list[list[Note]]


class Hint(NamedTuple):
    """A call that leads to a wait."""

    span: Span
    wait: Stop


class _View(NamedTuple):
    """What is seen from one root."""

    observation: Observation
    root: Run
    runs: list[Run]


class Study:
    """It holds for one state of the picture. In a notebook, spans are those of its whole source."""

    def __init__(self, picture: Picture, path: str) -> None:
        self.picture = picture
        self._project = picture.read()
        self._path = path
        self._inquiry = picture.index.inquiry()
        self._nodes = picture.index.decoded
        self._observations: dict[tuple[str, str], Observation] = {}
        self._file = cache(self._open)

    def is_of(self, picture: Picture, path: str) -> bool:
        # The index may have forgotten the nodes that the observations hold.
        same = self._project is picture.project and self._nodes is picture.index.decoded
        return same and path == self._path

    def at(self, line: int, column: int) -> Insight | None:
        locator = self._file(self._path).locator
        found = locator.name_at(line, column)
        if found is None:
            return None
        node, span = found
        if isinstance(node, nodes.FunctionDef):
            lines = self._of_function((self._path, node.id))
        else:
            lines = self._of_name(node, locator.around(line))
        return Insight(span, lines) if lines else None

    def hints(self) -> list[Hint]:
        sightings = [
            (path, seen)
            for path, summary in self.picture.summaries.items()
            for seen in summary.sightings
            if seen.level is Level.HOT and any(link.site[0] == self._path for link in seen.chain)
        ]
        paths = sorted({path for path, _ in sightings}, key=lambda path: (path != self._path, path))
        roots = self.picture.standing_roots({seen.function for _, seen in sightings})
        wanted = [(path, root.guess) for path, root in roots if path in paths[: MAX_CALLERS + 1]]
        waits: dict[int, Site] = {}
        for view, heat in self._heated(self._views(wanted, self._path)):
            for run in view.runs:
                for call in run.calls:
                    in_loop = call.region.enclosing_loop().loop and _is_hot(
                        heat.of(run, call.region)
                    )
                    if not in_loop or type(call.node) is not nodes.Call or call.node.id in waits:
                        continue
                    is_here = self._inquiry.site_of(call.node)[0] == self._path
                    if is_here and (wait := _wait_behind(call.callee, heat)):
                        waits[call.node.id] = self._inquiry.site_of(wait)
        locator = self._file(self._path).locator
        return sorted(
            Hint(locator.place(locator.node(number))[:4], self._stop(site))
            for number, site in waits.items()
        )

    def _of_name(self, node: Node, around: list[Node]) -> list[list[Note]]:
        owner = self._file(self._path).locator.statement(node)
        functions = [s for s in around if isinstance(s, nodes.FunctionDef)]
        if not isinstance(node, nodes.Param) and owner in functions:
            functions.remove(owner)  # a default or a decorator
        function = functions[-1] if functions else None
        views, left_out = self._views_of((self._path, function.id if function else 0))
        sources: dict[str, dict[tuple[str, Stop], None]] = {}
        callees = set[Site]()
        for view in views:
            for run in view.runs:
                callees.update(self._callees(node, run))
                value = view.observation.value(node, run)
                if value and (words := describing.of_value(value)):
                    origins = self._origins(node, value, run, view, function, around)
                    found = (*origins, *self._pinning(innermost(value), view))
                    sources.setdefault(words, {}).update(dict.fromkeys(found))
                elif value and value.kind is Kind.FUNCTION and value.function:
                    callees.add(self._inquiry.site_of(value.function))
        if not sources:
            own = [site for site in callees if not libraries.is_model(site[0])]
            return self._of_function(own[0]) if len(own) == 1 else []
        lines = [[Note(words), *_grouped(found)] for words, found in sorted(sources.items())]
        return lines[:MAX_LISTED] + _left_out(left_out)

    def _callees(self, node: Node, run: Run) -> Iterator[Site]:
        for call in run.calls:
            function = call.callee.function
            is_named = type(call.node) is nodes.Call and call.node.func.id == node.id
            if is_named and function and function.name == getattr(node, "attr", nodes.dotted(node)):
                yield self._inquiry.site_of(function.node)

    def _origins(
        self,
        node: Node,
        value: Value,
        run: Run,
        view: _View,
        function: nodes.FunctionDef | None,
        around: list[Node],
    ) -> Iterator[tuple[str, Stop]]:
        """The bindings that can reach the name and gave it such a value."""
        for target, source in self._bindings(node, function, around):
            held = view.observation.values.get(target.id, {})
            values = (view.observation.value(target, r) for r in ([run] if run in held else held))
            if not any(v and (v.kind, v.device) == (value.kind, value.device) for v in values):
                continue
            if source:
                yield "from", self._stop((self._path, source.id))
            elif isinstance(target, nodes.Param) and target.name in dict(run.context):
                for caller, call in self._calls_of(run, view):
                    yield "passed by", self._stop(self._inquiry.site_of(call), caller)

    def _bindings(
        self, node: Node, function: nodes.FunctionDef | None, around: list[Node]
    ) -> list[flow.Binding]:
        if isinstance(node, nodes.Param):
            return [flow.Binding(node, None)]
        locator, name = self._file(self._path).locator, nodes.dotted(node)
        statement = locator.statement(node)
        if own := [b for b in flow.bindings_of(name, statement) if b.target is node]:
            return own
        if name in flow.inner_variables(statement):
            return []
        if function:
            params = [flow.Binding(p, None) for p in function.params if p.name == name]
            if found := flow.reaching(name, function.body, statement, params):
                return found
        if "." in name:
            classes = [s for s in around if isinstance(s, nodes.ClassDef)][-1:]
            inside = (inner for cls in classes for inner in nodes.walk(cls))
            return [binding for inner in inside for binding in flow.bindings_of(name, inner)]
        return flow.reaching(name, locator.top_level(), statement, [])

    def _pinning(self, value: Value, view: _View) -> Iterator[tuple[str, Stop]]:
        if value.is_data and value.pinned:
            for site in self._own_sites(_made_at(value, view.runs)):
                yield "pinned", self._stop(site)._replace(code="")
        elif value.is_data and value.lost:
            for site in self._own_sites(value.lost[:1]):
                yield "no longer pinned after", self._stop(site)

    def _own_sites(self, found: Iterable[Node | None]) -> list[Site]:
        sites = (self._inquiry.site_of(node) for node in found if node)
        return [site for site in sites if not libraries.is_model(site[0])]

    def _of_function(self, site: Site) -> list[list[Note]]:
        views, left_out = self._views_of(site)
        heats, callers = [], []
        for view, heat in self._heated(views):
            for run in view.runs:
                if run.function and run.function.node.id == site[1]:
                    heats.append(heat.of(run, run.region))
                    callers += self._calls_of(run, view)
        hottest = max(heats, key=lambda heat: heat.strength, default=Heat(Level.UNKNOWN))
        lines = [[Note(words)]] if (words := describing.of_heat(hottest)) else []
        step, region = hottest.step or (None, None)
        if step and region and region.loop:
            for loop in self._own_sites([region.loop]):
                lines.append([Note("in the loop", (self._stop(loop, step),))])
        for caller, call in hottest.chain:
            for link in self._own_sites([call]):
                lines.append([Note("through", (self._stop(link, caller),))])
        shown = {call.id for _, call in hottest.chain}
        others = (
            (
                "also called by" if shown else "called by",
                self._stop(self._inquiry.site_of(call), run),
            )
            for run, call in callers
            if call.id not in shown
        )
        lines += [[note] for note in _grouped(dict.fromkeys(others))]
        return lines and lines + _left_out(left_out)

    def _calls_of(self, run: Run, view: _View) -> list[tuple[Run, Node]]:
        own = (r for r in view.runs if not (r.function and r.function.is_model))
        return [
            (caller, call.node) for caller in own for call in caller.calls if call.callee is run
        ]

    def _views_of(self, site: Site) -> tuple[list[_View], int]:
        """From the roots that reach a function, and how many files are left out."""
        home, function = site
        if not function:
            return self._views([(home, 0)], home), 0
        roots = [
            (path, root)
            for path, root in self.picture.standing_roots({function})
            if path == home or function not in root.tries
        ]

        def promise(path: str) -> tuple[object, ...]:
            sightings = self.picture.summaries[path].sightings
            ranks = [seen.rank for seen in sightings if seen.function == function]
            is_run = any(other == path and not root.guess for other, root in roots)
            return path == home, path == self._path, max(ranks, default=()), is_run

        paths = sorted(sorted({path for path, _ in roots}), key=promise, reverse=True)
        chosen = paths[: MAX_CALLERS + (home in paths)]
        wanted = [(path, root.guess) for path, root in roots if path in chosen]
        return self._views(wanted, home), len(paths) - len(chosen)

    def _views(self, roots: list[tuple[str, int]], watched: str) -> list[_View]:
        """Each root is given by its file, and the function that it is a guess at."""
        views = []
        for path in dict.fromkeys(path for path, _ in roots):
            if (path, watched) not in self._observations:
                if len(self._observations) >= _MAX_KEPT:
                    del self._observations[next(iter(self._observations))]
                self._observations[path, watched] = observe(path, watched, self._inquiry)
            observation = self._observations[path, watched]
            for root in observation.inference.roots:
                guess = root.function.node.id if root.function and not root.context else 0
                if (path, guess) in roots:
                    views.append(_View(observation, root, root.reach(set())))
        return views

    def _heated(self, views: list[_View]) -> Iterator[tuple[_View, HeatMap]]:
        maps: dict[int, HeatMap] = {}
        for view in views:
            inference = view.observation.inference
            if id(inference) not in maps:
                maps[id(inference)] = HeatMap(
                    inference, self._project.settings, set(inference.runs)
                )
            maps[id(inference)].spread_from(view.root)
            yield view, maps[id(inference)]

    def _open(self, path: str) -> File:
        statements = self._project.outlines[path].statements
        content = self._project.files[path].content
        return File.of(path, content, lambda n: decode_statement(statements[n]))

    def _stop(self, site: Site, run: Run | None = None) -> Stop:
        path, number = site
        locator, notebook = self._file(path)
        node = locator.node(number)
        line = locator.line(node)
        cell, line = notebook.cell_and_line(line) if notebook else (None, line)
        relative = posixpath.relpath(f"/{path}", posixpath.dirname(f"/{self._path}"))
        scope = run.function.name if run and run.function else ""
        is_block = isinstance(node, nodes.COMPOUND)
        return Stop(
            relative, line, cell, scope, (locator.first_line if is_block else locator.quote)(node)
        )


def _is_hot(heat: Heat) -> bool:
    return heat.level is Level.HOT and not heat.turned_off


def _wait_behind(first: Run, heat: HeatMap) -> Node | None:
    """The nearest wait that happens on each turn of a loop."""
    runs = [first]
    for run in runs:
        for event, region in () if run.function and run.function.is_model else run.events:
            if isinstance(event, Wait) and _is_hot(heat.of(run, region)):
                return event.node
        hot = (call.callee for call in run.calls if _is_hot(heat.of(run, call.region)))
        runs += [callee for callee in dict.fromkeys(hot) if callee not in runs]
    return None


def _made_at(value: Value, runs: list[Run]) -> set[Node | None]:
    """A buffer goes by the call of the function that makes it. This looks inside."""
    callees = {call.node: call.callee for run in runs for call in run.calls}
    found: set[Node | None] = set()
    pending = list(value.sites)
    while pending:
        node = pending.pop()
        callee = callees.pop(node, None)
        if callee and callee.result.sites:
            pending += callee.result.sites
        else:
            found.add(node)
    return found or {value.origin}


def _grouped(found: Iterable[tuple[str, Stop]]) -> list[Note]:
    stops: dict[str, list[Stop]] = {}
    for words, stop in found:
        stops.setdefault(words, []).append(stop)
    return [Note(words, tuple(sorted(alike))) for words, alike in stops.items()]


def _left_out(count: int) -> list[list[Note]]:
    return [[Note(f"Callers in {counted(count, 'more file')} are left out here")]] if count else []
