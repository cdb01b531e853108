"""Which project a file belongs to. Folders decide that, never the files that a run names."""

import os
import tempfile
from collections.abc import Iterable
from enum import Enum, auto
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from flake8_torchsync.config import has_table
from flake8_torchsync.project.discovery import ROOT_MARKERS, SKIPPED_FOLDERS

_OUR_TABLE = "[tool.torchsync]"


class Extent(Enum):
    PROJECT = auto()
    WITH_EXCLUDED = auto()  # for a file under `exclude` that is checked all the same
    FOLDER = auto()  # a loose script and those beside it


class ProjectRoot(NamedTuple):
    folder: Path  # what holds the project's files
    base: Path  # what their paths and absolute imports are relative to
    extent: Extent = Extent.PROJECT

    def covers(self, path: str) -> bool:
        if self.extent is Extent.FOLDER:
            return (self.base / path).parent == self.folder
        return (self.base / path).is_relative_to(self.folder)


class Roots:
    """Finds the roots of many folders, looking at each folder once."""

    def __init__(self, working: Iterable[Path]) -> None:
        """`working` are the folders that the user works in or has named."""
        self._working = set(working)
        home = Path(os.path.expanduser("~"))
        self._too_wide = {home, *home.parents}
        self.of = cache(self._of)
        self._markers_in = cache(_markers_in)

    def is_too_wide(self, folder: Path) -> bool:
        """It holds more than one project, whatever markers lie in it."""
        return folder in self._too_wide or folder == folder.parent or folder.name in SKIPPED_FOLDERS

    def _of(self, folder: Path) -> list[ProjectRoot]:
        """The widest first. The others serve if it is too large."""
        way = list(takewhile(lambda f: not self.is_too_wide(f), (folder, *folder.parents)))
        marked = [above for above in way if self._markers_in(above)]
        for marker in (_OUR_TABLE, ".git"):
            for count, above in enumerate(marked, 1):
                if marker in self._markers_in(above):
                    return [ProjectRoot(top, top) for top in reversed(marked[:count])]
        tops = [above for above in way if above in marked or self._is_worked_in(above, marked)]
        packages = list(takewhile(_is_package, way))
        if packages and not marked and not set(tops).difference(packages):
            return [ProjectRoot(packages[-1], packages[-1].parent)]
        return [ProjectRoot(top, top) for top in reversed(tops)]

    def _is_worked_in(self, folder: Path, marked: list[Path]) -> bool:
        """Unless it is only a folder of projects, or everybody's."""
        if folder not in self._working or folder == Path(tempfile.gettempdir()):
            return False
        return not (marked and folder in marked[0].parents) or any(folder.glob("*.py"))


def _is_package(folder: Path) -> bool:
    return os.path.isfile(os.path.join(folder, "__init__.py"))


def _markers_in(folder: Path) -> set[str]:
    # Inside a package, a `setup.py` is a module like any other.
    markers = ROOT_MARKERS - {"setup.py"} if _is_package(folder) else ROOT_MARKERS
    found = {name for name in markers if os.path.exists(os.path.join(folder, name))}
    return found | {_OUR_TABLE} if has_table(folder / "pyproject.toml") else found
