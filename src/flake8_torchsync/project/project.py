"""The files that are analysed together."""

import posixpath
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from flake8_torchsync.config import Settings
from flake8_torchsync.project.discovery import PACKAGING_FILES
from flake8_torchsync.project.files import File, digest
from flake8_torchsync.project.imports import imported_files
from flake8_torchsync.project.resolution import Resolver, folders_above, folders_of, module_of
from flake8_torchsync.project.roots import Extent, ProjectRoot
from flake8_torchsync.project.snapshots import ProjectListing, Snapshot
from flake8_torchsync.syntax.scanning import FileNames

_LIBRARY_FOLDERS = ("lib", "libs", "python", "src")

Scan = Callable[[File], FileNames]


class ProjectKey(NamedTuple):
    """What a project has in common with its earlier and later versions."""

    root: ProjectRoot
    settings: Settings
    alone: str = ""  # its only file, if it is no folder's


class Project:
    """Its own files can call and be called. Those that are set aside can only be called."""

    def __init__(self, key: ProjectKey, listing: ProjectListing, snapshot: Snapshot) -> None:
        self.key = key
        self.settings = key.settings
        self.own = listing.files
        self._set_aside = listing.set_aside
        self._is_whole = listing.is_whole
        self._snapshot = snapshot
        self._all: dict[str, File] | None = None if listing.set_aside else self.own

    @property
    def is_loose(self) -> bool:
        return self.key.root.extent is Extent.FOLDER

    def files(self, scan: Scan) -> dict[str, File]:
        """Its own, and those that their imports lead to."""
        if self._all is None:
            files, pending = dict(self.own), list(self.own.values())
            for file in pending:
                for path in imported_files(
                    self._open_resolver, file.path, scan(file).imports
                ).difference(files):
                    if found := self._snapshot.read(self.key.root.base, path):
                        files[path] = found
                        pending.append(found)
            self._all = dict(sorted(files.items()))
        return self._all

    def digest(self, scan: Scan) -> bytes:
        contents = (file.path.encode() + file.digest for file in self.files(scan).values())
        return digest(b"".join(contents) + ascii(self.libraries).encode())

    def is_same_as(self, other: "Project", scan: Scan) -> bool:
        return self.files(scan) == other.files(scan) and self.libraries == other.libraries

    def may_call(self, path: str, functions: Sequence[str]) -> bool:
        """Whether a file other than `path` may, even an excluded one, or one that is unseen."""
        root = self.key.root
        if self.key.alone or not self._is_whole or (self.is_loose and root.folder != root.base):
            return True
        if self.is_loose:  # the scripts above it can import it
            above = root.folder.parent
            wider = ProjectRoot(above, above, Extent.FOLDER)
        else:
            wider = root._replace(extent=Extent.WITH_EXCLUDED) if self._set_aside else root
        listing = self._snapshot.list(wider)
        if listing is None:
            return True
        others = listing.files if self.is_loose else listing.files.keys() - self.own.keys()
        files = [*self.own.values(), *(listing.files[other] for other in others)]
        return _spell([file for file in files if file is not self.own[path]], functions)

    def are_far_from_torch(self, paths: Sequence[str], scan: Scan) -> bool:
        """A quick test that they can have no finding, which looks at no other file's names."""
        if any(self.own[path].spells_torch for path in paths):
            return False
        if not (self._set_aside or any(file.spells_torch for file in self.own.values())):
            return True
        return not any(self._is_connected(self.own[path], scan) for path in paths)

    def _is_connected(self, file: File, scan: Scan) -> bool:
        names = scan(file)
        if imported_files(self._open_resolver, file.path, names.imports):
            return True
        if not (names.functions or file.spells("lambda")):
            return False
        methods = (f".{m}(" for cls in names.classes.values() for m in cls.methods if m[0] != "_")
        module = posixpath.basename(module_of(file.path))
        others = (other for other in self.own.values() if other is not file)
        is_package = file.path.endswith("__init__.py")  # `from . import x` does not spell it
        return is_package or _spell(others, [module, *methods])

    @cached_property
    def _open_resolver(self) -> Resolver:
        """It also finds what is set aside."""
        base, snapshot, is_aside = self.key.root.base, self._snapshot, self._is_set_aside
        folders = folders_of(self.own)
        return Resolver(
            lambda path: path in self.own or (is_aside(path) and snapshot.is_file(base, path)),
            lambda path: path in folders or (is_aside(path) and snapshot.is_folder(base, path)),
            self.libraries,
        )

    @cached_property
    def libraries(self) -> list[str]:
        """The folders whose modules any file may import by name."""
        base, is_file = self.key.root.base, self._snapshot.is_file
        return sorted(
            folder
            for folder in folders_of(self.own)
            if folder and f"{folder}/__init__.py" not in self.own
            if posixpath.basename(folder) in _LIBRARY_FOLDERS
            or any(is_file(base, f"{folder}/{name}") for name in PACKAGING_FILES)
        )

    def _is_set_aside(self, path: str) -> bool:
        return bool(self._set_aside) and not self._set_aside.isdisjoint(
            (path, *folders_above(path))
        )


def _spell(files: Iterable[File], names: Sequence[str]) -> bool:
    return any(file.spells(name) for file in files for name in names)
