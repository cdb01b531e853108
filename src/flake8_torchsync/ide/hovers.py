"""What is known of the name at a place, and where that comes from."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from flake8_torchsync.findings import Stop
from flake8_torchsync.heat.spread import Heat
from flake8_torchsync.ide import describing
from flake8_torchsync.ide.views import MAX_CALLERS, View, Viewer
from flake8_torchsync.knowledge import libraries
from flake8_torchsync.model.summaries import Level, Site
from flake8_torchsync.model.symbols import Run
from flake8_torchsync.model.values import Kind, Value, innermost
from flake8_torchsync.syntax import flow, nodes
from flake8_torchsync.syntax.locator import Span
from flake8_torchsync.syntax.nodes import Node
from flake8_torchsync.terminal import counted

MAX_LISTED = 3


class Note(NamedTuple):
    """Words, and the places that they speak of. A place without code is only named."""

    words: str  # Markdown, and never the user's text
    stops: tuple[Stop, ...] = ()


class Insight(NamedTuple):
    span: Span
    lines: list[list[Note]]


class Hovers:
    def __init__(self, viewer: Viewer) -> None:
        self._viewer = viewer
        self._path = viewer.path

    def at(self, line: int, column: int) -> Insight | None:
        locator = self._viewer.file(self._path).locator
        found = locator.name_at(line, column)
        if found is None:
            return None
        node, span = found
        if isinstance(node, nodes.FunctionDef):
            lines = self._of_function((self._path, node.id))
        else:
            lines = self._of_name(node, locator.around(line))
        return Insight(span, lines) if lines else None

    def _of_name(self, node: Node, around: list[Node]) -> list[list[Note]]:
        owner = self._viewer.file(self._path).locator.statement(node)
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
                    callees.add(self._viewer.inquiry.site_of(value.function))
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
                yield self._viewer.inquiry.site_of(function.node)

    def _origins(
        self,
        node: Node,
        value: Value,
        run: Run,
        view: View,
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
                yield "from", self._viewer.stop((self._path, source.id))
            elif isinstance(target, nodes.Param) and target.name in dict(run.context):
                for caller, call in self._calls_of(run, view):
                    yield "passed by", self._viewer.stop(self._viewer.inquiry.site_of(call), caller)

    def _bindings(
        self, node: Node, function: nodes.FunctionDef | None, around: list[Node]
    ) -> list[flow.Binding]:
        if isinstance(node, nodes.Param):
            return [flow.Binding(node, None)]
        locator, name = self._viewer.file(self._path).locator, nodes.dotted(node)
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

    def _pinning(self, value: Value, view: View) -> Iterator[tuple[str, Stop]]:
        if value.is_data and value.pinned:
            for site in self._own_sites(_made_at(value, view.runs)):
                yield "pinned", self._viewer.stop(site)._replace(code="")
        elif value.is_data and value.lost:
            for site in self._own_sites(value.lost[:1]):
                yield "no longer pinned after", self._viewer.stop(site)

    def _own_sites(self, found: Iterable[Node | None]) -> list[Site]:
        sites = (self._viewer.inquiry.site_of(node) for node in found if node)
        return [site for site in sites if not libraries.is_model(site[0])]

    def _of_function(self, site: Site) -> list[list[Note]]:
        views, left_out = self._views_of(site)
        heats, callers = [], []
        for view, heat in self._viewer.heated(views):
            for run in view.runs:
                if run.function and run.function.node.id == site[1]:
                    heats.append(heat.of(run, run.region))
                    callers += self._calls_of(run, view)
        hottest = max(heats, key=lambda heat: heat.strength, default=Heat(Level.UNKNOWN))
        lines = [[Note(words)]] if (words := describing.of_heat(hottest)) else []
        step, region = hottest.step or (None, None)
        if step and region and region.loop:
            for loop in self._own_sites([region.loop]):
                lines.append([Note("in the loop", (self._viewer.stop(loop, step),))])
        for caller, call in hottest.chain:
            for link in self._own_sites([call]):
                lines.append([Note("through", (self._viewer.stop(link, caller),))])
        shown = {call.id for _, call in hottest.chain}
        others = (
            (
                "also called by" if shown else "called by",
                self._viewer.stop(self._viewer.inquiry.site_of(call), run),
            )
            for run, call in callers
            if call.id not in shown
        )
        lines += [[note] for note in _grouped(dict.fromkeys(others))]
        return lines and lines + _left_out(left_out)

    def _calls_of(self, run: Run, view: View) -> list[tuple[Run, Node]]:
        own = (r for r in view.runs if not (r.function and r.function.is_model))
        return [
            (caller, call.node) for caller in own for call in caller.calls if call.callee is run
        ]

    def _views_of(self, site: Site) -> tuple[list[View], int]:
        """From the roots that reach a function, and how many files are left out."""
        home, function = site
        if not function:
            return self._viewer.views([(home, 0)], home), 0
        roots = [
            (path, root)
            for path, root in self._viewer.linker.roots_reaching({function})
            if path == home or function not in root.tries
        ]

        def promise(path: str) -> tuple[object, ...]:
            occurrences = self._viewer.summaries[path].occurrences
            ranks = [seen.rank for seen in occurrences if seen.function == function]
            is_run = any(other == path and not root.guess for other, root in roots)
            return path == home, path == self._path, max(ranks, default=()), is_run

        paths = sorted(sorted({path for path, _ in roots}), key=promise, reverse=True)
        chosen = paths[: MAX_CALLERS + (home in paths)]
        wanted = [(path, root.guess) for path, root in roots if path in chosen]
        return self._viewer.views(wanted, home), len(paths) - len(chosen)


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
