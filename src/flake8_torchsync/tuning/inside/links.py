"""A trial's tree mirrors the file system's root. What it has not copied, it borrows by a link."""

import contextlib
import os
import threading

# As they are before a trial's process diverts them.
from os import access, listdir, mkdir, readlink, rename, rmdir, symlink, unlink

# A path means the same with it, and it tells these links from the user's own.
_MARK = "//"


def borrow(real: str, copy: str) -> None:
    symlink(_MARK + real.lstrip("/"), copy)


def target_of(path: str) -> str | None:
    try:
        return readlink(path)
    except OSError:
        return None


def lender_of(copy: str) -> str | None:
    target = target_of(copy)
    return target[1:] if target and target.startswith(_MARK) else None


def reach(tree: str, path: str) -> None:
    """A folder that cannot be listed gets each link only when it is needed."""
    parent = os.path.dirname(path)
    if parent != path and not access(tree + path, os.F_OK):
        reach(tree, parent)
        if access(path, os.F_OK) and not access(parent, os.R_OK):
            with contextlib.suppress(OSError):
                borrow(path, tree + path)


def open_up(tree: str, folder: str) -> None:
    """Give the tree a folder of its own in that place, and all above it."""
    if (parent := os.path.dirname(folder)) != folder:
        open_up(tree, parent)
        reach(tree, folder)
    unfold((tree + folder).rstrip("/"))


def unfold(copy: str) -> None:
    """Turn a borrowed folder into one of borrowed entries. Others may be doing the same."""
    if (real := lender_of(copy)) is None:
        return
    names = listdir(real) if access(real, os.R_OK) else []
    draft = f"{copy}.{os.getpid()}.{threading.get_ident()}"
    mkdir(draft)
    for name in names:
        borrow(os.path.join(real, name), os.path.join(draft, name))
    with contextlib.suppress(OSError):
        unlink(copy)
    try:
        rename(draft, copy)
    except OSError:
        for name in names:
            unlink(os.path.join(draft, name))
        rmdir(draft)
