"""Which files lie in a folder, and which of them a run covers."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from flake8_torchsync.config import ConfigError, absolute, has_table
from flake8_torchsync.project import git
from flake8_torchsync.project.patterns import Patterns, from_file
from flake8_torchsync.terminal import shown, tell

SKIPPED_FOLDERS = frozenset(
    (
        *(".git", ".hg", ".svn", ".eggs", ".nox", ".tox", ".venv"),
        *(".ipynb_checkpoints", "__pycache__", "node_modules", "site-packages"),
    )
)
ENVIRONMENT_MARKERS = frozenset({"pyvenv.cfg", "conda-meta"})
PACKAGING_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
ROOT_MARKERS = frozenset({*PACKAGING_FILES, ".git"})


def is_source(name: str) -> bool:
    return name.lower().endswith((".py", ".ipynb"))


def named(name: str) -> Path:
    """A path that the user gave. A shell's `$PWD` keeps links that the current folder has lost."""
    path, here = absolute(name), Path.cwd()
    if not path.is_relative_to(here):
        known = {str(folder) for folder in (here, *here.parents)}
        for above in (path, *path.parents):
            if (real := os.path.realpath(above)) in known:
                return real / path.relative_to(above)
    return path


def working_in(names: Iterable[str]) -> list[Path]:
    """The current folder, and those among the paths that the user gave."""
    return [Path.cwd(), *(named(name) for name in names if os.path.isdir(name))]


def find(
    names: Iterable[str], exclusions: Callable[[Path], Patterns], excluded: Callable[[Path], bool]
) -> list[Path]:
    """The files under the named paths, each once. `exclusions` gives those of a folder."""
    found: set[Path] = set()
    for name in names:
        if not os.path.exists(name):
            raise ConfigError(f"{name}: no such file or folder")
        path = named(name)
        if excluded(path):
            continue
        found.update(map(Path, walk(path, exclusions)) if path.is_dir() else (path,))
    # One file must not be fixed under two names. The real name wins over a link.
    unique: dict[str, Path] = {}
    for path in sorted(found, key=lambda path: (path.is_symlink(), path)):
        unique.setdefault(os.path.realpath(path), path)
    return sorted(unique.values(), key=shown)


def walk(
    top: Path,
    exclusions: Callable[[Path], Patterns] | None,
    set_aside: list[str] | None = None,
) -> Iterator[str]:
    """With `set_aside` it lists a project, and puts there what is excluded or is another."""
    is_project = set_aside is not None
    set_aside = [] if set_aside is None else set_aside

    def skipped(entry: os.DirEntry[str], folder: bool, rules: Sequence[Patterns]) -> bool:
        for patterns in reversed(rules):
            if patterns.may_match(entry.name):
                # The user named `top`, so patterns that hide it do not count.
                verdict = patterns.verdict(Path(entry), folder)
                if verdict is not None and not patterns.cover(top):
                    return verdict
        return False

    # Where git has no answer, its ignore files are read here.
    ignored = git.ignored_in(top)
    # What a project holds must not depend on the current folder.
    above = _above(top, top if is_project else Path.cwd()) if ignored is None else []
    pending = [(top, ignored, [rule for folder in above for rule in _gitignores(folder)])]
    while pending:
        folder, ignored, ignores = pending.pop()
        try:
            entries = {entry.name: entry for entry in os.scandir(folder)}
        except OSError as error:
            if not is_project:
                tell(f"warning: {shown(folder)} was skipped: {error.strerror}")
            continue
        if folder != top:
            if not ENVIRONMENT_MARKERS.isdisjoint(entries):
                continue
            if is_project and not ROOT_MARKERS.isdisjoint(entries) and _stands_apart(folder, top):
                set_aside.append(str(folder))
                continue
            if ".git" in entries:
                ignored, ignores = git.ignored_in(folder), []
        if ignored is None and (".git" in entries or ".gitignore" in entries):
            ignores = [*ignores, *_gitignores(folder)]
        excluded = [exclusions(folder)] if exclusions else []
        for name, entry in entries.items():
            is_folder = entry.is_dir(follow_symlinks=False)
            if is_folder:
                candidate = name not in SKIPPED_FOLDERS
            else:
                candidate = is_source(name) and os.path.isfile(entry)
            if not candidate or entry.path in (ignored or ()):
                continue
            if skipped(entry, is_folder, ignores):
                continue
            if skipped(entry, is_folder, excluded):
                set_aside.append(entry.path)
            elif is_folder:
                pending.append((folder / name, ignored, ignores))
            else:
                yield entry.path


def _stands_apart(folder: Path, top: Path) -> bool:
    """Our table makes a project of its own. So does a repository, except below such a table."""
    is_repository = os.path.exists(folder / ".git") and not has_table(top / "pyproject.toml")
    return is_repository or has_table(folder / "pyproject.toml")


def _above(top: Path, without_git: Path) -> list[Path]:
    """The folders above `top` whose ignore files apply to it, outermost first."""
    chain = [top, *top.parents]
    root = git.repository_of(top) or without_git
    return chain[chain.index(root) : 0 : -1] if root in chain else []


def _gitignores(folder: Path) -> list[Patterns]:
    files = (folder / ".git" / "info" / "exclude", folder / ".gitignore")
    return [from_file(folder, file) for file in files if os.path.isfile(file)]
