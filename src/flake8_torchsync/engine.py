"""The way in, which the plugin and the commands share."""

import contextlib
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from msgspec import msgpack

from flake8_torchsync.config import Settings, absolute
from flake8_torchsync.findings import Finding
from flake8_torchsync.project.cache import Cache, cache_folder
from flake8_torchsync.project.files import File, Need, Project, Script
from flake8_torchsync.project.verdicts import Reporter, Verdicts
from flake8_torchsync.project.workspace import Document, Workspace
from flake8_torchsync.syntax.outline import Outline
from flake8_torchsync.terminal import shown, tell

if TYPE_CHECKING:
    from flake8_torchsync.project.building import Builder

__all__ = ["Document", "Engine", "check", "cores", "idle_warning"]


def check(source: str, settings: Settings) -> list[Finding]:
    """The findings in a source by itself."""
    document = Document(absolute("source.py"), source, settings._replace(single_file=True))
    return Engine(jobs=0, cached=False).check([document])[0]


class Engine:
    """Checks files in the light of their projects, as those were on disk when first seen."""

    def __init__(self, jobs: int, cached: bool, run: str = "") -> None:
        """With no jobs, all work is done in this process. Engines of one `run` say a thing once."""
        self._jobs = jobs
        self._run = run
        self._cache = Cache(cache_folder() if cached else None)
        self._cache.try_out(tell)  # here, so that flake8's workers do not each say it
        self._workspace = Workspace(self._notify)
        self._reporter = Reporter(self._cache, self._outline_of)
        self._builder: Builder | None = None
        self._verdicts = WeakKeyDictionary[Project, Verdicts]()
        self._said: set[str] = set()

    def check(self, documents: Sequence[Document]) -> list[list[Finding]]:
        """The findings in each document, in order. What goes wrong in one becomes its TSY001."""
        with contextlib.closing(self._cache):
            placed = self._workspace.place(documents)
            unbuilt = [p for p in dict.fromkeys(p for p, _ in placed) if p not in self._verdicts]
            try:
                self._build(unbuilt)
            except Exception as error:  # under flake8 it would cost all other results too
                self._verdicts.update((p, Verdicts.of_failure(p, error)) for p in unbuilt)
            return [
                self._reporter.findings(
                    project, self._verdicts[project], path, document.settings.strict
                )
                for document, (project, path) in zip(documents, placed, strict=True)
            ]

    def _build(self, projects: list[Project]) -> None:
        if scripts := [project for project in projects if isinstance(project, Script)]:
            self._verdicts.update(zip(scripts, self._work().build(scripts), strict=True))
        for project in projects:
            if not isinstance(project, Script):
                verdicts = self._verdicts[project] = self._stored(project) or self._refresh(project)
                for pattern in verdicts.idle_patterns:
                    self._notify(idle_warning(project, pattern))

    def _stored(self, project: Project) -> Verdicts | None:
        stored = self._cache.get("verdicts", project.key())
        return msgpack.decode(stored, type=Verdicts) if stored else None

    def _refresh(self, project: Project) -> Verdicts:
        if not project.spelling_torch:
            return Verdicts({}, [])
        with self._cache.turn_at(project.base):
            if verdicts := self._stored(project):  # another process has just built it
                return verdicts
            (verdicts,) = self._work().build([project])
            if project.repeatable:
                self._cache.put(msgpack.encode(verdicts), "verdicts", project.key())
            return verdicts

    def _outline_of(self, file: File) -> Outline:
        return self._work().outline(Need(file, lower=True))

    def _work(self) -> "Builder":
        """It is slow to import, and a run in which nothing changed does without."""
        if self._builder is None:
            from flake8_torchsync.project.building import Builder

            self._builder = Builder(self._cache, self._jobs)
        return self._builder

    def _notify(self, message: str) -> None:
        if message not in self._said and (
            not self._run or self._cache.is_first(self._run, message)
        ):
            tell(message)
        self._said.add(message)


def idle_warning(project: Project, pattern: str) -> str:
    settings = project.settings
    key = "hot" if pattern in settings.hot else "cold" if pattern in settings.cold else "no-sync"
    where = "the project" if os.path.samefile(project.base, ".") else shown(project.base)
    return f"warning: `{key}` pattern {pattern!r} matches no function in {where}"


def cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
