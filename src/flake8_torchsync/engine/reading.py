"""The names and the outline of each file, from memory, from the cache or from its text."""

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING

from msgspec import msgpack

from flake8_torchsync.engine.cache import Cache
from flake8_torchsync.engine.crew import Crew, Editor
from flake8_torchsync.engine.workers import Death
from flake8_torchsync.findings import BUG, may_pass, unanalysed
from flake8_torchsync.knowledge import libraries
from flake8_torchsync.project.files import File
from flake8_torchsync.syntax.notebook import NotANotebook, python_of
from flake8_torchsync.syntax.outline import Outline
from flake8_torchsync.syntax.scanning import FileNames, names_in

if TYPE_CHECKING:
    from flake8_torchsync.syntax.outlining import Memory

_NAMES = msgpack.Decoder(FileNames)


class Reader:
    def __init__(
        self, cache: Cache, jobs: int = 0, editor: Editor | None = None, careful: bool = False
    ) -> None:
        """The parser can crash, so with any jobs it runs in a worker, even for one file.

        An editor's text is parsed here, and only where it changed, unless this is `careful`.
        """
        self.cache = cache
        self._jobs = jobs
        self._editor = editor
        self._parses_edits = editor is not None and not careful
        self._owner = os.getpid()
        self._crew = Crew("Reading", _outline, editor)
        self._names: dict[tuple[str, bytes], FileNames] = {}
        self._outlines: dict[tuple[str, bytes], Outline] = {}
        self._memories: dict[str, Memory] = {}

    def __getstate__(self) -> dict[str, object]:
        return vars(Reader(self.cache)) | {"_outlines": self._outlines}

    def names(self, file: File) -> FileNames:
        key = file.path, file.digest
        if key not in self._names:
            if stored := self.cache.get("names", *key):
                self._names[key] = _NAMES.decode(stored)
            else:
                if self._editor:
                    self._editor.pulse()
                self._names[key] = _scan(file)
                if file.is_saved:
                    self.cache.put(msgpack.encode(self._names[key]), "names", *key)
        return self._names[key]

    def outline(self, file: File) -> Outline:
        if (file.path, file.digest) not in self._outlines:
            self.parse([file])
        return self._outlines[file.path, file.digest]

    def parsed(self, file: File) -> Outline | None:
        """Its outline, if that takes no parsing."""
        key = file.path, file.digest
        if key not in self._outlines and (stored := self.cache.get("outline", *key)):
            self._outlines[key] = msgpack.decode(stored, type=Outline)
        return self._outlines.get(key)

    def parse(self, files: Iterable[File]) -> None:
        """Many at once are parsed side by side."""
        missing = []
        for file in files:
            if self.parsed(file):
                continue
            if self._parses_edits and (not file.is_saved or file.path in self._memories):
                self._outlines[file.path, file.digest] = self._parse_changes(file)
            else:
                missing.append(file)
        jobs = self._jobs if os.getpid() == self._owner else 0  # a worker needs no other
        if jobs > 1 and len(missing) > 1:
            import flake8_torchsync.syntax.lowering  # noqa: F401 (once, not in each worker)
        crew = self._crew if jobs else Crew("", _outline, None)
        for file, result in crew.run(None, missing, jobs):
            key = file.path, file.digest
            if isinstance(result, Death):
                self._outlines[key] = Outline(unanalysed(result.cause, BUG))
            else:
                self._outlines[key] = msgpack.decode(result, type=Outline)
                if not may_pass(self._outlines[key].failure):
                    self.cache.put(result, "outline", *key)

    def expect_edits(self, file: File) -> None:
        if self._parses_edits and file.path not in self._memories:
            self._parse_changes(file)

    def keep_only(self, files: Iterable[File], edited: set[str]) -> None:
        used = {(file.path, file.digest) for file in files}
        for known in (self._names, self._outlines):
            for key in known.keys() - used:
                if not libraries.is_model(key[0]):
                    del known[key]
        self._memories = {path: m for path, m in self._memories.items() if path in edited}

    def rest(self) -> None:
        self._crew.dismiss()

    def _parse_changes(self, file: File) -> Outline:
        from flake8_torchsync.syntax.outlining import outline_of

        return outline_of(file.path, file.content, self._memories.setdefault(file.path, {}))


def _scan(file: File) -> FileNames:
    try:
        return names_in(python_of(file.path, file.content))
    except NotANotebook:  # its outline says why
        return FileNames()


def _outline(_: None, file: File) -> bytes:
    from flake8_torchsync.syntax.outlining import outline_of

    return msgpack.encode(outline_of(file.path, file.content))
