"""Sorts the files that are asked about into projects, and reads those from disk."""

import os
from collections.abc import Callable, Sequence
from functools import cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from flake8_torchsync.config import Settings
from flake8_torchsync.knowledge.conventions import is_test_file
from flake8_torchsync.project import discovery
from flake8_torchsync.project.files import Disk, File, Project, Script, storable
from flake8_torchsync.project.roots import Root, Roots
from flake8_torchsync.syntax.text import Content, as_text
from flake8_torchsync.terminal import shown

# Past either limit a project is analysed one file at a time.
MAX_FILES = 20_000
MAX_BYTES = 300_000_000


class Document(NamedTuple):
    """A file to check. Its content stands in for whatever is on disk."""

    path: Path  # absolute
    content: Content
    settings: Settings


class Workspace:
    """It reads each file once, so it lasts for one run."""

    def __init__(self, notify: Callable[[str], None], disk: Callable[[Path], Disk] = Disk) -> None:

        self._notify = notify
        self._roots = Roots()
        self._members: dict[Root, dict[str, File] | None] = {}
        self._projects: dict[tuple[Root, Settings, bool], Project] = {}
        self._disk_at = cache(disk)

    def place(self, documents: Sequence[Document]) -> list[tuple[Project, str]]:
        """Each document's project, and its path in that."""
        located = [self._locate(document) for document in documents]
        edited: dict[Root, dict[str, File]] = {}
        for root, file, is_member in located:
            if is_member and file is not (self._members[root] or {}).get(file.path):
                edited.setdefault(root, {})[file.path] = file
        projects = {key: p for key, p in self._projects.items() if key[0] not in edited}
        placed: list[tuple[Project, str]] = []
        with_tests = self._needs_tests([file.path for _, file, _ in located])
        for document, (root, file, is_member) in zip(documents, located, strict=True):
            settings = document.settings._replace(strict=False)  # that only picks among findings
            if not is_member:
                placed.append((self._script(root, file, settings), file.path))
                continue
            key = root, settings, with_tests
            if key not in projects:
                files = (self._members[root] or {}) | edited.get(root, {})
                projects[key] = Project(root.base, files.values(), *key[1:])
            placed.append((projects[key], file.path))
        self._projects.update((key, p) for key, p in projects.items() if key[0] not in edited)
        return placed

    def _needs_tests(self, paths: Sequence[str]) -> bool:
        """Tests change no finding outside the tests."""
        return any(map(is_test_file, paths))

    def _locate(self, document: Document) -> tuple[Root, File, bool]:
        path, content, settings = document
        found = None if settings.single_file else self._roots.of(path.parent)
        root = found or Root(path.parent, path.parent)
        name = storable(path.relative_to(root.base).as_posix())
        members = self._members_of(root) if found else None
        known = members.get(name) if members else None
        if known and (content == known.content or content == as_text(known.content)):
            return root, known, True
        is_new = members is not None and path.suffix in discovery.SUFFIXES and not path.exists()
        return root, File.of(name, content), bool(known) or is_new

    def _script(self, root: Root, file: File, settings: Settings) -> Script:
        alone = self._is_alone(root, settings)
        return Script(root.base, file, settings, None if alone else self._disk_at(root.base))

    def _is_alone(self, root: Root, settings: Settings) -> bool:
        return settings.single_file or self._members.get(root, {}) is None

    def _members_of(self, root: Root) -> dict[str, File] | None:
        """None if there are too many."""
        if root not in self._members:
            found = discovery.walk(root.folder, lambda folder: self._roots.of(folder) == root)
            paths, start = list(islice(found, MAX_FILES + 1)), len(os.path.join(root.base, ""))
            members, size = {}, 0
            for path in paths if len(paths) <= MAX_FILES else ():
                if size <= MAX_BYTES and (file := self._disk_at(root.base).read(path[start:])):
                    members[file.path] = file
                    size += len(file.content)
            too_large = len(paths) > MAX_FILES or size > MAX_BYTES
            self._members[root] = None if too_large else members
            if too_large:
                self._notify(
                    f"note: the project in {shown(root.folder)} has over {MAX_FILES:,} files or "
                    f"{MAX_BYTES // 10**6} MB of code, so each file is analysed by itself"
                )
        return self._members[root]
