"""Shares out long work, and lets a terminal show its progress or an editor call it off."""

import contextlib
from collections.abc import Iterator
from typing import Any, Protocol

from flake8_torchsync.engine import workers
from flake8_torchsync.terminal import with_progress

_MANY = 8

Results = Iterator[tuple[Any, bytes | workers.Death]]


class Editor(Protocol):
    """A host that stays running. To stop the work, a method raises what is no `Exception`."""

    def pulse(self) -> None:
        """It is called often, also where stopping loses the analysis of a file."""

    def pause(self) -> None:
        """It is called where stopping loses nothing."""

    def wait_for_quiet(self) -> None:
        """It is called before workers are started, which the next edit would end."""

    def progress(self, label: str, left: int) -> None: ...


class Crew:
    """Its workers outlast a pause, or a stream of requests would keep a long item from ending."""

    def __init__(self, label: str, work: workers.Work, editor: Editor | None) -> None:
        self._label = label
        self._work = work
        self._editor = editor
        self._pool: workers.Pool[Any] | None = None

    def run(self, shared: object, items: list[Any], jobs: int) -> Results:
        """With no jobs, the work is done in this process."""
        if not items:
            return
        editor, many = self._editor, len(items) >= _MANY
        if jobs and not (self._pool and self._pool.shared is shared):
            self.dismiss()
            if editor and many:
                editor.wait_for_quiet()
            self._pool = workers.Pool(self._work, shared, jobs)
        pool = self._pool if jobs and self._pool else workers.Pool(self._work, shared, 0)
        pulse = (editor.pause if many and jobs else editor.pulse) if editor else None
        with contextlib.closing(pool.run(items, pulse)) as results:
            if editor is None:
                yield from with_progress(results, len(items), self._label)
                return
            if many:
                editor.progress(self._label, len(items))
            for done, result in enumerate(results, 1):
                yield result
                if many:
                    editor.progress(self._label, len(items) - done)
                    editor.pause()

    def dismiss(self) -> None:
        if self._pool:
            self._pool.close()
            self._pool = None
