"""Which files a run covers."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from flake8_torchsync.cli.reports import shown
from flake8_torchsync.config import ConfigError, absolute
from flake8_torchsync.project.patterns import Patterns, from_file
from flake8_torchsync.terminal import tell

SUFFIXES = (".py", ".ipynb")
SKIPPED_FOLDERS = frozenset(
    (
        *(".git", ".hg", ".svn", ".eggs", ".nox", ".tox", ".venv"),
        *(".ipynb_checkpoints", "__pycache__", "node_modules", "site-packages"),
    )
)
ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


def find(
    names: Iterable[str], exclusions: Callable[[Path], Patterns], force_exclude: bool
) -> list[Path]:
    """The files under the named paths, each once. `exclusions` gives those of a folder."""
    found: set[Path] = set()
    for name in names:
        if not os.path.exists(name):
            raise ConfigError(f"{name}: no such file or folder")
        path = absolute(name)
        if force_exclude and exclusions(path.parent).cover(path):
            continue
        found.update(_walk(path, exclusions) if path.is_dir() else (path,))
    # Two workers must not fix one file under two names. The real name wins over a link.
    unique: dict[str, Path] = {}
    for path in sorted(found, key=lambda path: (path.is_symlink(), path)):
        unique.setdefault(os.path.realpath(path), path)
    return sorted(unique.values(), key=shown)


def _walk(top: Path, exclusions: Callable[[Path], Patterns]) -> Iterator[Path]:
    def skipped(path: Path, folder: bool, rules: Sequence[Patterns]) -> bool:
        for patterns in reversed(rules):
            # The user named `top`, so patterns that hide it do not count.
            verdict = patterns.verdict(path, folder)
            if verdict is not None and not patterns.cover(top):
                return verdict
        return False

    pending = [(top, [rule for folder in _above(top) for rule in _gitignores(folder)])]
    while pending:
        folder, inherited = pending.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError as error:
            tell(f"warning: {shown(folder)} was skipped: {error.strerror}")
            continue
        if folder != top and any(entry.name in ENVIRONMENT_MARKERS for entry in entries):
            continue
        ignores = [*inherited, *_gitignores(folder)]
        excluded = [exclusions(folder)]
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if is_folder:
                candidate = entry.name not in SKIPPED_FOLDERS
            else:
                candidate = entry.name.endswith(SUFFIXES) and os.path.isfile(entry)
            if not candidate:
                continue
            path = folder / entry.name
            if skipped(path, is_folder, ignores) or skipped(path, is_folder, excluded):
                continue
            if is_folder:
                pending.append((path, ignores))
            else:
                yield path


def _above(top: Path) -> list[Path]:
    """The folders above `top` whose ignore files apply to it, outermost first."""
    chain = [top, *top.parents]
    root = next((folder for folder in chain if os.path.exists(folder / ".git")), Path.cwd())
    return chain[chain.index(root) : 0 : -1] if root in chain else []


def _gitignores(folder: Path) -> list[Patterns]:
    files = (folder / ".git" / "info" / "exclude", folder / ".gitignore")
    return [from_file(folder, file) for file in files if os.path.isfile(file)]
