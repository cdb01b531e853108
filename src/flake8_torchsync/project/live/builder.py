"""A builder whose work can be watched and abandoned, and that parses only what an edit changed."""

import contextlib
from collections.abc import Iterable
from typing import Any, Protocol

from flake8_torchsync.knowledge import libraries
from flake8_torchsync.project import workers
from flake8_torchsync.project.building import Analysed, Builder, Results
from flake8_torchsync.project.cache import Cache
from flake8_torchsync.project.files import File, Need, Project
from flake8_torchsync.project.index import Index
from flake8_torchsync.syntax.outlining import Memory, outline_of

_MANY = 8


class Watcher(Protocol):
    """To stop the work, a method raises what is no `Exception`."""

    def pulse(self) -> None:
        """It is called often, also where stopping loses the analysis of a file."""

    def pause(self) -> None:
        """It is called where stopping loses nothing."""

    def wait_for_quiet(self) -> None:
        """It is called before workers are started, which the next edit would end."""

    def progress(self, label: str, left: int) -> None: ...


class LiveBuilder(Builder):
    def __init__(self, cache: Cache, jobs: int, watcher: Watcher, careful: bool) -> None:
        """If `careful`, edited text too is parsed in a worker, where a crash costs nothing."""
        super().__init__(cache, jobs)
        self._watcher = watcher
        self._careful = careful
        self._memories: dict[str, Memory] = {}
        self._pool: workers.Pool[Any] | None = None

    def stop_workers(self) -> None:
        if self._pool:
            self._pool.close()
            self._pool = None

    def void(self, index: Index) -> None:
        """What workers are doing with this index is no longer wanted."""
        analysed = self._pool and self._pool.shared
        if isinstance(analysed, list) and analysed[0][0] is index:
            self.stop_workers()

    def expect_edits(self, file: File) -> None:
        if not self._careful and file.path not in self._memories:
            outline_of(file.path, file.content, True, self._memories.setdefault(file.path, {}))

    def keep_only(self, projects: Iterable[Project], edited: set[str]) -> None:
        used = {(path, file.digest) for p in projects for path, file in p.files.items()}
        for key in self._outlines.keys() - used:
            if not libraries.is_model(key[0]):
                del self._outlines[key]
        self._memories = {path: m for path, m in self._memories.items() if path in edited}

    def _outline(self, needs: list[Need]) -> None:
        for file, lower in () if self._careful else needs:
            known = self._outlines.get((file.path, file.digest))
            is_edited = isinstance(file.content, str) or file.path in self._memories
            if is_edited and not (known and known.lowered >= lower):
                memory = self._memories.setdefault(file.path, {})
                outline = outline_of(file.path, file.content, lower, memory)
                self._outlines[file.path, file.digest] = outline
        super()._outline(needs)

    def _is_worth_storing(self, project: Project, analysed: Analysed) -> bool:
        """What rests on unsaved text would push out what the next run can use."""
        read = (project.files.get(path) for path in analysed.files_read)
        return not any(file and isinstance(file.content, str) for file in read)

    def _run_in_view(
        self, work: workers.Work, shared: object, items: list[Any], jobs: int, label: str
    ) -> Results:
        watcher, many = self._watcher, len(items) >= _MANY
        if many:
            watcher.progress(label, len(items))
        if many and jobs:
            results = self._pool_for(work, shared, jobs).run(items, watcher.pause)
        else:
            results = workers.run_all(work, shared, items, jobs, watcher.pulse)
        with contextlib.closing(results):
            for done, result in enumerate(results, 1):
                yield result
                watcher.pause()
                if many:
                    watcher.progress(label, len(items) - done)
        if many and jobs:
            self.stop_workers()

    def _pool_for(self, work: workers.Work, shared: object, jobs: int) -> workers.Pool[Any]:
        """It outlasts a pause, or a stream of requests would keep a long item from ending."""
        if not (self._pool and (self._pool.work, self._pool.shared) == (work, shared)):
            self.stop_workers()
            self._watcher.wait_for_quiet()
            self._pool = workers.Pool(work, shared, jobs)
        return self._pool
