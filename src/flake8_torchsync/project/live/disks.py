"""The files of a workspace that changes: on disk, and as text that is not saved."""

import os
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path

from flake8_torchsync.config import Settings, absolute
from flake8_torchsync.project.files import Disk, File, Project, Script
from flake8_torchsync.project.roots import Root
from flake8_torchsync.project.workspace import Document, Workspace
from flake8_torchsync.syntax.text import Content

# Some file systems keep times this coarsely, so a younger file may change again unseen.
_GRAIN_NS = 2 * 10**9

# By their base and path: what the file system said of each when it was read, and the file.
Stamped = dict[tuple[Path, str], tuple[tuple[int, ...], File]]


class LiveWorkspace(Workspace):
    """One look at the disk. It reads only the files that have changed since the earlier look."""

    def __init__(self, notify: Callable[[str], None], earlier: "LiveWorkspace | None") -> None:
        known, read = earlier._read if earlier else {}, Stamped()
        super().__init__(notify, lambda base: _StampedDisk(base, known, read))
        self._read: Stamped = read
        self._open: dict[Path, Content] = {}

    def place(self, documents: Sequence[Document]) -> list[tuple[Project, str]]:
        self._open = {document.path: document.content for document in documents}
        return super().place(documents)

    def _needs_tests(self, paths: Sequence[str]) -> bool:
        return True  # so that opening one does not start another project

    def identity(self, document: Document, project: Project) -> Hashable:
        """What a document's project has in common with its earlier and later versions."""
        place = (
            document.path if isinstance(project, Script) else self._roots.of(document.path.parent)
        )
        return place, project.settings

    def _script(self, root: Root, file: File, settings: Settings) -> Script:
        if self._is_alone(root, settings):
            return Script(root.base, file, settings, None)
        disk = _EditedDisk(root.base, self._disk_at(root.base), self._open)
        return Script(root.base, file, settings, disk)


class _StampedDisk(Disk):
    def __init__(self, base: Path, known: Stamped, read: Stamped) -> None:
        super().__init__(base)
        self._known, self._now = known, read

    def _read(self, path: str) -> File | None:
        try:
            status = os.stat(os.path.join(self._base, path))
        except OSError:
            return None
        key = self._base, path
        stamp = status.st_mtime_ns, status.st_ctime_ns, status.st_size, status.st_ino
        known = self._known.get(key)
        file = known[1] if known and known[0] == stamp else super()._read(path)
        if file and time.time_ns() - status.st_mtime_ns > _GRAIN_NS:
            self._now[key] = stamp, file
        return file


class _EditedDisk(Disk):
    """A script imports what the editor holds, where that is not saved."""

    def __init__(self, base: Path, saved: Disk, edited: Mapping[Path, Content]) -> None:
        super().__init__(base)
        self._saved, self._edited = saved, edited

    def _read(self, path: str) -> File | None:
        file, content = self._saved.read(path), self._edited.get(absolute(self._base / path))
        return File.of(file.path, content) if file and content is not None else file
