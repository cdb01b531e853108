"""The calls in a file's loops that lead to a wait."""

from typing import NamedTuple

from flake8_torchsync.findings import Stop
from flake8_torchsync.heat.spread import Heat, HeatMap
from flake8_torchsync.ide.views import MAX_CALLERS, Viewer
from flake8_torchsync.model.events import Wait
from flake8_torchsync.model.summaries import Level, Site
from flake8_torchsync.model.symbols import Run
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.locator import Span
from flake8_torchsync.syntax.nodes import Node


class Hint(NamedTuple):
    """A call that leads to a wait."""

    span: Span
    wait: Stop


def hints_of(viewer: Viewer) -> list[Hint]:
    occurrences = [
        (path, seen)
        for path, summary in viewer.summaries.items()
        for seen in summary.occurrences
        if seen.level is Level.HOT and any(link.site[0] == viewer.path for link in seen.chain)
    ]
    paths = sorted({path for path, _ in occurrences}, key=lambda path: (path != viewer.path, path))
    roots = viewer.linker.roots_reaching({seen.function for _, seen in occurrences})
    wanted = [(path, root.guess) for path, root in roots if path in paths[: MAX_CALLERS + 1]]
    waits: dict[int, Site] = {}
    for view, heat in viewer.heated(viewer.views(wanted, viewer.path)):
        for run in view.runs:
            for call in run.calls:
                in_loop = call.region.enclosing_loop().loop and _is_hot(heat.of(run, call.region))
                if not in_loop or type(call.node) is not nodes.Call or call.node.id in waits:
                    continue
                is_here = viewer.inquiry.site_of(call.node)[0] == viewer.path
                if is_here and (wait := _wait_behind(call.callee, heat)):
                    waits[call.node.id] = viewer.inquiry.site_of(wait)
    locator = viewer.file(viewer.path).locator
    return sorted(
        Hint(locator.place(locator.node(number))[:4], viewer.stop(site))
        for number, site in waits.items()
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
