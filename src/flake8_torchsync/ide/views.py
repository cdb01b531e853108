"""Interprets a file and some of its callers again, to see what a person asks about."""

import posixpath
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from flake8_torchsync.engine.linking import Linker
from flake8_torchsync.engine.state import ProjectState
from flake8_torchsync.findings import Stop
from flake8_torchsync.heat.spread import HeatMap
from flake8_torchsync.interpreter.observing import Observation, observe
from flake8_torchsync.model.summaries import Site
from flake8_torchsync.model.symbols import Run
from flake8_torchsync.rules.analysis import ParsedFile
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.outline import decode_statement

# Of the other files that call a function, so many are interpreted again.
MAX_CALLERS = 3
_MAX_KEPT = 8


class View(NamedTuple):
    """What is seen from one root."""

    observation: Observation
    root: Run
    runs: list[Run]


class Viewer:
    """It holds for one state of a project. In a notebook, spans are those of its whole source."""

    def __init__(self, state: ProjectState, path: str) -> None:
        self.path = path
        self.summaries = state.summaries_behind(path)
        self.linker = Linker(self.summaries)
        self._answers = state.answers()
        self._settings = state.project.settings
        self.inquiry = self._answers.inquiry()
        self._nodes = self._answers.decoded
        self._observations: dict[tuple[str, str], Observation] = {}
        self.file = cache(self._open)

    def is_of(self, state: ProjectState, path: str) -> bool:
        # The nodes that the observations hold may have been forgotten.
        same = self._answers is state.answers() and self._nodes is self._answers.decoded
        return same and path == self.path and self.summaries == state.summaries_behind(path)

    def views(self, roots: list[tuple[str, int]], watched: str) -> list[View]:
        """Each root is given by its file, and the function that it is a guess at."""
        views = []
        for path in dict.fromkeys(path for path, _ in roots):
            if (path, watched) not in self._observations:
                if len(self._observations) >= _MAX_KEPT:
                    del self._observations[next(iter(self._observations))]
                self._observations[path, watched] = observe(path, watched, self.inquiry)
            observation = self._observations[path, watched]
            for root in observation.inference.roots:
                guess = root.function.node.id if root.function and not root.context else 0
                if (path, guess) in roots:
                    views.append(View(observation, root, root.reach(set())))
        return views

    def heated(self, views: list[View]) -> Iterator[tuple[View, HeatMap]]:
        maps: dict[int, HeatMap] = {}
        for view in views:
            inference = view.observation.inference
            if id(inference) not in maps:
                maps[id(inference)] = HeatMap(inference, self._settings, set(inference.runs))
            maps[id(inference)].spread_from(view.root)
            yield view, maps[id(inference)]

    def _open(self, path: str) -> ParsedFile:
        statements = self._answers.outline(path).statements
        content = self._answers.files[path].content
        return ParsedFile.of(path, content, lambda n: decode_statement(statements[n]))

    def stop(self, site: Site, run: Run | None = None) -> Stop:
        path, number = site
        locator, notebook = self.file(path)
        node = locator.node(number)
        line = locator.line(node)
        cell, line = notebook.cell_and_line(line) if notebook else (None, line)
        relative = posixpath.relpath(f"/{path}", posixpath.dirname(f"/{self.path}"))
        scope = run.function.name if run and run.function else ""
        is_block = isinstance(node, nodes.COMPOUND)
        return Stop(
            relative, line, cell, scope, (locator.first_line if is_block else locator.quote)(node)
        )
