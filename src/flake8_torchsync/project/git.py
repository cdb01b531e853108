"""What git knows of a folder."""

import os
from pathlib import Path

# Git sets these for its hooks, and they would make it answer for that repository everywhere.
_REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")


def repository_of(folder: Path) -> Path | None:
    """The top of the nearest repository, submodule or worktree."""
    return next((f for f in (folder, *folder.parents) if os.path.exists(f / ".git")), None)


def ignored_in(folder: Path) -> frozenset[str] | None:
    """The files and folders below `folder` that git ignores, outside nested repositories.

    None if git has no answer: it is missing, distrusts the repository, or ignores all of `folder`.
    """
    repository = repository_of(Path(os.path.realpath(folder)))
    if repository is None:
        return None
    import subprocess

    environment = {k: v for k, v in os.environ.items() if k not in _REPOSITORY_VARIABLES}
    environment["GIT_CEILING_DIRECTORIES"] = str(repository.parent)
    # A file system monitor is a program that the repository's configuration names.
    git = ("git", "-C", str(folder), "-c", "core.fsmonitor=")
    listing = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    try:
        output = subprocess.check_output(
            (*git, *listing), env=environment, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
    except (OSError, subprocess.CalledProcessError):
        return None
    paths = frozenset(str(folder / name) for name in os.fsdecode(output).split("\0") if name)
    return None if str(folder) in paths else paths
