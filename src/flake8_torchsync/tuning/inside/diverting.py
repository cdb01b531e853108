"""Lets a trial's Python code change files as it likes, in the trial's tree alone.

A write to what the tree has only borrowed, or to an absolute path, makes a copy in the tree first.
Later reads are given that.
"""

import functools
import importlib
import os
import shutil
import stat
import sys
from collections.abc import Callable, Sequence
from typing import Any, Literal

from flake8_torchsync.runtime.watching.imports import AfterImport
from flake8_torchsync.tuning.inside import links

Effect = Literal["read", "write", "update", "look", "name", "take", "mode", "flags"]
# These act on a link itself, where the others act on what that points to.
_ON_LINKS = ("look", "name", "take")
# By module, each function with what it does to each parameter that is a path.
_FUNCTIONS: dict[str, dict[str, dict[tuple[int, str], Effect]]] = {
    "builtins": {"open": {(0, "file"): "mode"}},
    "io": {"open": {(0, "file"): "mode"}},
    "bz2": {"_builtin_open": {(0, "file"): "mode"}},  # which `shutil` has imported already
    "os": {
        "open": {(0, "path"): "flags"},
        **{name: {(0, "path"): "read"} for name in "access chdir listdir scandir stat".split()},
        **{name: {(0, "path"): "read"} for name in ("getxattr", "listxattr")},
        **{name: {(0, "path"): "look"} for name in ("lstat", "readlink")},
        **{name: {(0, "path"): "update"} for name in ("chmod", "setxattr", "truncate", "utime")},
        **{name: {(0, "path"): "name"} for name in ("mkdir", "remove", "unlink")},
        **{name: {(0, "src"): "take", (1, "dst"): "name"} for name in ("rename", "replace")},
        "rmdir": {(0, "path"): "take"},
        "link": {(0, "src"): "update", (1, "dst"): "name"},
        "symlink": {(1, "dst"): "name"},
    },
    # These write without Python's help.
    "cv2": {"imwrite": {(0, "filename"): "write"}},
    "h5py": {"File.__init__": {(1, "name"): "mode"}},
    "safetensors.torch": {"save_file": {(1, "filename"): "write"}},
    "sqlite3": {"connect": {(0, "database"): "update"}},
    "torch.jit._script": {"RecursiveScriptModule.save": {(1, "f"): "write"}},
    "torch.serialization": {"_open_zipfile_writer": {(0, "name_or_buffer"): "write"}},
}
_MOST_LINKS = 40
_access, _lstat, _open = os.access, os.lstat, os.open


class Diverter:
    def __init__(self, tree: str, writable: Sequence[str]) -> None:
        self._tree, self._writable = tree, tuple(each + os.sep for each in writable)
        # Until it exists, each read can go straight to its file.
        self._has_copied = f"{tree}.copied"

    def install(self) -> None:
        for name in ("builtins", "io", "os"):
            importlib.import_module(name)
        for name in _FUNCTIONS:
            AfterImport(name, functools.partial(self._patch, name)).install()
        # Python 3.10 looks these up only once.
        accessor = getattr(sys.modules.get("pathlib"), "_NormalAccessor", None)
        for name in _FUNCTIONS["os"].keys() & vars(accessor or object).keys():
            setattr(accessor, name, open if name == "open" else getattr(os, name))

    def _patch(self, module: str) -> None:
        for dotted, paths in _FUNCTIONS[module].items():
            *owners, name = dotted.split(".")
            owner = functools.reduce(getattr, owners, sys.modules[module])
            call = _Diverted(self, getattr(owner, name), paths)
            call.__module__ = module  # where pickle looks for it
            setattr(owner, name, functools.partialmethod(call) if owners else call)

    def place(self, path: str, effect: Effect) -> str:
        """Where to do it instead."""
        if effect in ("read", "look") and not _access(self._has_copied, os.F_OK):
            return (effect == "look" and links.lender_of(path)) or path
        try:
            copy, real = self._follow(path, effect in _ON_LINKS)
        except OSError as error:  # the tree has no such folder, and the call is to say so
            return os.path.join(error.filename or "", os.path.basename(path))
        if not copy.startswith(self._tree) or (real is None and copy == os.path.abspath(path)):
            return path
        if effect in ("read", "look"):
            is_same = effect == "read" and _access(path, os.F_OK) and _resolved(path) == real
            return path if is_same else real or copy
        os.close(_open(self._has_copied, os.O_CREAT))
        links.open_up(self._tree, os.path.dirname(copy).removeprefix(self._tree))
        if real and effect != "name" and links.lender_of(copy):
            _make_own(copy, real, effect)
        return copy

    def _is_writable(self, path: str) -> bool:
        return (path + os.sep).startswith(self._writable)

    def _in_tree(self, path: str) -> str:
        whole = path if os.path.isabs(path) else os.path.join(os.getcwd(), path)
        if self._is_writable(whole):
            return whole
        links.reach(self._tree, whole)
        return self._tree + whole

    def _follow(self, path: str, stops_at_link: bool) -> tuple[str, str | None]:
        """Its place in the tree, and the user's file if the tree has only borrowed that."""
        for _ in range(_MOST_LINKS):
            path = self._in_tree(path)
            folder, name = os.path.split(path.rstrip(os.sep))
            if name in (os.curdir, os.pardir):
                folder, name = os.path.split(_resolved(path))
            # A link of the user's may lead back to a folder that the tree has.
            folder = _resolved(self._in_tree(_resolved(folder)))
            copy = os.path.join(folder, name)
            is_own = self._is_writable(copy)
            real = links.lender_of(copy) if is_own else copy
            target = links.target_of(real or copy)
            if target is None or stops_at_link or copy.startswith("/proc/"):
                break
            path = os.path.join(folder, target)
        if real and self._is_writable(real):
            return real, None
        return copy if is_own else self._tree + copy, real


def _resolved(path: str) -> str:
    """Unlike `realpath`, it calls nothing that is diverted."""
    opened = _open(path, os.O_PATH)
    try:
        return links.target_of(f"/proc/self/fd/{opened}") or path
    finally:
        os.close(opened)


def _make_own(copy: str, real: str, effect: Effect) -> None:
    kind = _lstat(real).st_mode
    if stat.S_ISDIR(kind):
        links.unfold(copy)
    elif stat.S_ISREG(kind) and effect != "take":
        draft = f"{copy}.{os.getpid()}"
        with open(_open(real, os.O_RDONLY), "rb") as old, open(draft, "wb") as new:
            if effect == "update":
                shutil.copyfileobj(old, new)
        os.rename(draft, copy)


class _Diverted:
    """Like the builtin that it stands for, it does not become a method of a class that holds it."""

    def __init__(
        self, diverter: Diverter, original: Callable[..., Any], paths: dict[tuple[int, str], Effect]
    ) -> None:
        functools.update_wrapper(self, original)
        self._diverter, self._original, self._paths = diverter, original, paths

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        given = list(args)
        for (position, name), effect in self._paths.items():
            path = given[position] if position < len(given) else kwargs.get(name)
            if not isinstance(path, (str, bytes, os.PathLike)) or path in ("", ":memory:"):
                continue
            text = os.fsdecode(path)
            if (folder := kwargs.get(f"{name}_dir_fd", kwargs.get("dir_fd"))) is not None:
                text = os.path.join(f"/proc/self/fd/{folder}", text)
            if effect in ("mode", "flags"):
                how = given[position + 1] if position + 1 < len(given) else kwargs.get(effect)
                effect = _effect_of(how)
            if effect == "read" and kwargs.get("follow_symlinks") is False:
                effect = "look"
            placed: str | bytes = self._diverter.place(text, effect)
            if placed == text:
                continue
            placed = os.fsencode(placed) if isinstance(path, bytes) else placed
            if position < len(given):
                given[position] = placed
            else:
                kwargs[name] = placed
        return self._original(*given, **kwargs)

    def __reduce__(self) -> str:
        return self._original.__name__


def _effect_of(how: object) -> Effect:
    if isinstance(how, int):
        writes = how & (os.O_WRONLY | os.O_RDWR | os.O_CREAT)
        return "write" if how & os.O_TRUNC else "update" if writes else "read"
    letters = set(how) if isinstance(how, str) else set()
    return "write" if "w" in letters else "update" if letters & set("ax+") else "read"
