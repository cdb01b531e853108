"""Which project a file belongs to. Only its place decides, never the files that a run names."""

import os
from pathlib import Path
from typing import NamedTuple

from flake8_torchsync.config import has_table
from flake8_torchsync.project.discovery import ROOT_MARKERS, SKIPPED_FOLDERS


class Root(NamedTuple):
    folder: Path  # what holds the project's files
    base: Path  # what their paths and absolute imports are relative to


class Roots:
    """Finds the roots of many folders, looking at each folder once."""

    def __init__(self) -> None:
        self._known: dict[Path, tuple[Path | None, Path | None]] = {}

        self._home = Path(os.path.expanduser("~"))

    def of(self, folder: Path) -> Root | None:
        """None for the folder of a loose script."""
        configured, marked = self._nearest(folder)
        if root := configured or marked:
            return Root(root, root)
        package = None
        while _is_package(folder) and not self._is_too_wide(folder):
            package, folder = folder, folder.parent
        return Root(package, folder) if package else None

    def _nearest(self, folder: Path) -> tuple[Path | None, Path | None]:
        """The nearest folder with a `[tool.torchsync]`, and the nearest with any marker."""
        if self._is_too_wide(folder):
            return None, None
        if folder not in self._known:
            configured, marked = self._nearest(folder.parent)
            if _is_marked(folder):
                marked = folder
                configured = folder if has_table(folder / "pyproject.toml") else configured
            self._known[folder] = configured, marked
        return self._known[folder]

    def _is_too_wide(self, folder: Path) -> bool:
        """It holds more than one project, whatever markers lie in it."""
        return folder in (self._home, folder.parent) or folder.name in SKIPPED_FOLDERS


def _is_package(folder: Path) -> bool:
    return os.path.isfile(os.path.join(folder, "__init__.py"))


def _is_marked(folder: Path) -> bool:
    # Inside a package, a `setup.py` is a module like any other.
    markers = ROOT_MARKERS - {"setup.py"} if _is_package(folder) else ROOT_MARKERS
    return any(os.path.exists(os.path.join(folder, name)) for name in markers)
