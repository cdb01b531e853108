"""The files that are analysed together, and which of them need how close a look."""

import os
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from itertools import chain, islice
from pathlib import Path
from typing import NamedTuple

from flake8_torchsync.config import Settings
from flake8_torchsync.knowledge import backends, libraries
from flake8_torchsync.model.summaries import ProjectFacts
from flake8_torchsync.project.cache import digest
from flake8_torchsync.project.index import Index, resolver_over
from flake8_torchsync.project.resolution import Resolver
from flake8_torchsync.syntax.outline import Outline
from flake8_torchsync.syntax.text import Content, as_text, spells_torch

MAX_NEIGHBOURS = 500  # of a loose script, that are searched for its callers


class File(NamedTuple):
    path: str  # relative to the project, with `/`
    content: Content
    digest: bytes
    spells_torch: bool

    @classmethod
    def of(cls, path: str, content: Content) -> "File":
        data = (
            b"\0" + content.encode(errors="surrogatepass") if isinstance(content, str) else content
        )
        return cls(path, content, digest(data), spells_torch(content))


def storable(path: str) -> str:
    """A path as text that can be encoded, whatever bytes its name is made of."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


class Disk:
    """The files below one folder, each read once."""

    def __init__(self, base: Path) -> None:
        self._base = base
        self._resolver = Resolver(
            lambda path: os.path.isfile(base / path), lambda path: os.path.isdir(base / path)
        )
        self.read = cache(self._read)
        self.imported_by = cache(self._imported_by)
        self.backends_in = cache(self._backends_in)

    def _read(self, path: str) -> File | None:
        try:
            with open(os.path.join(self._base, path), "rb") as stream:
                return File.of(storable(path.replace(os.sep, "/")), stream.read())
        except OSError:
            return None

    def _imported_by(self, path: str, names: tuple[str, ...]) -> list[File]:
        files = map(self.read, sorted(self._resolver.imported_files(path, names)))
        return [file for file in files if file]

    def _backends_in(self, folder: Path) -> set[str]:
        paths = sorted((self._base / folder).glob("*.py"))[:MAX_NEIGHBOURS]
        files = filter(None, (self.read(str(folder / path.name)) for path in paths))
        return {name for file in files for name in backends.named_in(as_text(file.content))}


class Need(NamedTuple):
    file: File
    lower: bool


class Project:
    """A whole project, in which every file that leads to torch is a starting point."""

    def __init__(
        self, base: Path, files: Iterable[File], settings: Settings, with_tests: bool = True
    ) -> None:
        """Without tests, only their own findings and the safety of fixes differ."""
        self.with_tests = with_tests
        self.base = base
        self.files = {file.path: file for file in files}
        self.settings = settings
        self.outlines: dict[str, Outline] = {}
        self.repeatable = True  # unless something failed that may not fail again
        self._reached: set[str] | None = None
        self.entries: list[str] = []

    @property
    def spelling_torch(self) -> set[str]:
        return {path for path, file in self.files.items() if file.spells_torch}

    def may_call(self, path: str, functions: Sequence[str]) -> bool:
        """Whether a file other than `path` so much as spells one of the names."""
        others = (file for file in self.files.values() if file.path != path)
        return any(_spells(file.content, name) for file in others for name in functions)

    def facts_for(self, path: str) -> ProjectFacts:
        """A file that no program with a device is seen to use may serve any of them."""
        reach = self._backends_reach
        named = {name for name, paths in reach.items() if path in paths} or set(reach)
        return ProjectFacts(tuple(sorted(named | self._backends_around())), self._blocking_moves)

    @cached_property
    def _backends_reach(self) -> dict[str, set[str]]:
        """For each backend, the files of every program in which some file names it."""
        naming = defaultdict[str, set[str]](set)
        for path in self.files:
            for name in self.outlines[path].backends:
                naming[name].add(path)
        if len(naming) < 2:
            return naming
        imports, importers = self._import_graph
        return {n: _closure(_closure(paths, importers), imports) for n, paths in naming.items()}

    @cached_property
    def _blocking_moves(self) -> tuple[str, ...]:
        return tuple(sorted({n for path in self.files for n in self.outlines[path].blocking_moves}))

    def _backends_around(self) -> set[str]:
        return set()

    def key(self) -> tuple[object, ...]:
        contents = sorted((file.path, file.digest) for file in self.files.values())
        return (
            digest(b"".join(path.encode() + data for path, data in contents)),
            self.settings,
            self.with_tests,
        )

    def needs(self) -> list[Need]:
        """The outlines that are still missing. Getting them may show that more are."""
        if unread := [file for path, file in self.files.items() if path not in self.outlines]:
            return [Need(file, file.spells_torch) for file in unread]
        if self._reached is None:
            self._reached = self._follow_imports()
        skimmed = sorted(path for path in self._reached if not self.outlines[path].lowered)
        imports = set[str]().union(*(self.outlines[path].imports for path in self._reached))
        packages = {name.partition(".")[0] for name in imports}
        # Some models hand out loggers.
        models = sorted(libraries.models_for(packages | {"logging"}) if self._reached else ())
        return [Need(self.files[path], True) for path in skimmed] + [
            Need(File.of(path, libraries.source_of(path)), True)
            for path in models
            if path not in self.outlines
        ]

    def index(self) -> Index:
        # An outline that happens to be lowered must tell no more than one that is not.
        reached = self._reached or set()
        outlines = {p: self.outlines[p] if p in reached else Outline() for p in sorted(self.files)}
        outlines.update(
            (p, self.outlines[p]) for p in sorted(self.outlines) if libraries.is_model(p)
        )
        return Index(outlines, self.spelling_torch)

    def _follow_imports(self) -> set[str]:
        """Find the files whose imports lead to torch, and give them with all that they import."""
        if len(self.spelling_torch) in (0, len(self.files)):
            self.entries = sorted(self.spelling_torch)
            return self.spelling_torch
        imports, importers = self._import_graph
        leading = _closure(self.spelling_torch, importers)
        self.entries = sorted(leading)
        return _closure(leading, imports)

    @cached_property
    def _import_graph(self) -> tuple[dict[str, set[str]], dict[str, set[str]]]:
        """What each file imports, and what imports it."""
        resolver = resolver_over(self.files)
        imports = {p: resolver.imported_files(p, self.outlines[p].imports) for p in self.files}
        importers: dict[str, set[str]] = {path: set() for path in self.files}
        for path, imported in imports.items():
            for other in imported:
                importers[other].add(path)
        return imports, importers


class Script(Project):
    """One file that nothing is known to call. It sees what it imports, if it is given a disk."""

    def __init__(self, base: Path, file: File, settings: Settings, disk: "Disk | None") -> None:
        super().__init__(base, [file], settings)
        self._path = file.path
        self._unfollowed = [file.path] if disk else []
        self._disk = disk

    def key(self) -> tuple[object, ...]:
        return *super().key(), self._path

    def needs(self) -> list[Need]:
        while self._disk and self._unfollowed and all(p in self.outlines for p in self._unfollowed):
            followed, self._unfollowed = self._unfollowed, []
            for path in followed:
                for file in self._disk.imported_by(path, tuple(self.outlines[path].imports)):
                    if file.path not in self.files:
                        self.files[file.path] = file
                        self._unfollowed.append(file.path)
        return super().needs()

    def may_call(self, path: str, functions: Sequence[str]) -> bool:
        """The scripts around it may. If it is analysed by itself, anything may."""
        own = self.base / path
        around = chain(own.parent.parent.glob("*.py"), own.parent.rglob("*.py"))
        others = [other for other in islice(around, MAX_NEIGHBOURS + 1) if other != own]
        if self._disk is None or len(others) >= MAX_NEIGHBOURS:
            return True
        files = (self._disk.read(os.path.relpath(other, self.base)) for other in others)
        return Project(self.base, filter(None, files), self.settings).may_call(path, functions)

    def _backends_around(self) -> set[str]:
        """A script beside it may choose the device."""
        return self._disk.backends_in(Path(self._path).parent) if self._disk else set()

    def _follow_imports(self) -> set[str]:
        reached = super()._follow_imports()
        self.entries = [path for path in self.entries if path == self._path]
        return reached


def _spells(content: Content, name: str) -> bool:
    # Decoding a whole project would cost an editor more than the edit does.
    if isinstance(content, bytes) and name.isascii():
        return name.encode() in content
    return name in as_text(content)


def _closure(start: set[str], edges: Mapping[str, set[str]]) -> set[str]:
    found, pending = set(start), list(start)
    while pending:
        news = edges[pending.pop()] - found
        found |= news
        pending += news
    return found
