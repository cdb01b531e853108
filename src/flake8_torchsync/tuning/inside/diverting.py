"""Keeps a trial from changing any file outside its scratch folder.

The project's copy takes most writes. Those that would leave it, by a link or an absolute path, go
to a stand-in, which later reads are given.
"""

import functools
import importlib
import os
import shutil
import sys
from collections.abc import Callable
from typing import Any, Literal

from flake8_torchsync.runtime.watching.imports import AfterImport

# "name": it acts on a link itself, where the others act on what that points to.
Effect = Literal["read", "write", "update", "name", "move", "remove", "mode", "flags"]
# By module, each function with what it does to each parameter that is a path.
_FUNCTIONS: dict[str, dict[str, dict[tuple[int, str], Effect]]] = {
    "builtins": {"open": {(0, "file"): "mode"}},
    "io": {"open": {(0, "file"): "mode"}},
    "os": {
        "open": {(0, "path"): "flags"},
        **{name: {(0, "path"): "read"} for name in ("listdir", "scandir", "stat")},
        **{name: {(0, "path"): "update"} for name in ("chmod", "truncate", "utime")},
        **{name: {(0, "path"): "remove"} for name in ("remove", "rmdir", "unlink")},
        **{name: {(0, "src"): "move", (1, "dst"): "name"} for name in ("rename", "replace")},
        "link": {(0, "src"): "update", (1, "dst"): "name"},
        "symlink": {(1, "dst"): "name"},
        "mkdir": {(0, "path"): "name"},
    },
    # These write without Python's help.
    "cv2": {"imwrite": {(0, "filename"): "write"}},
    "h5py": {"File.__init__": {(1, "name"): "mode"}},
    "safetensors.torch": {"save_file": {(1, "filename"): "write"}},
    "sqlite3": {"connect": {(0, "database"): "update"}},
    "torch.serialization": {"_open_zipfile_writer": {(0, "name_or_buffer"): "write"}},
}
# Devices, and caches that it would take each trial long to fill again.
_FREE = ("/dev", "/proc", "/sys", "~/.cache", "~/.nv", "~/.triton")
_FREE_BY_VARIABLE = ("HF_HOME", "TORCH_HOME", "TORCHINDUCTOR_CACHE_DIR", "XDG_CACHE_HOME")
_access, _mkdir = os.access, os.mkdir


class Diverter:
    def __init__(self, scratch: str, project: str, stand_ins: str) -> None:
        named = filter(None, map(os.environ.get, _FREE_BY_VARIABLE))
        free = (os.path.realpath(os.path.expanduser(each)) + os.sep for each in (*_FREE, *named))
        self._free = scratch + os.sep, *(each for each in free if not project.startswith(each))
        self._stand_ins = stand_ins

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

    def place(self, path: str, effect: Effect) -> str | None:
        """Where to do it instead. None: nowhere, for that is to remove one of the user's files."""
        if effect == "read" and not _access(self._stand_ins, os.F_OK):
            return path
        folder, name = os.path.split(path.rstrip(os.sep) or path)
        is_link = effect in ("name", "move", "remove")
        real = os.path.join(os.path.realpath(folder), name) if is_link else os.path.realpath(path)
        if real.startswith(self._free):
            return path
        stand_in = self._stand_ins + real
        exists, has_stand_in = _access(real, os.F_OK), _access(stand_in, os.F_OK)
        is_folder = _access(real + os.sep, os.F_OK)
        if effect == "read":
            return stand_in if has_stand_in and not is_folder else path
        if effect == "remove":
            return stand_in if has_stand_in and not is_folder else None if exists else path
        _make_folders(stand_in if is_folder else os.path.dirname(stand_in))
        if effect in ("update", "move") and exists and not (has_stand_in or is_folder):
            shutil.copy(real, stand_in)
        return stand_in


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
            placed = self._diverter.place(text, effect)
            if placed is None:
                return None
            if placed != text and position < len(given):
                given[position] = placed
            elif placed != text:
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


def _make_folders(folder: str) -> None:
    if not _access(folder, os.F_OK):
        _make_folders(os.path.dirname(folder))
        try:
            _mkdir(folder)
        except FileExistsError:  # another process was quicker
            return
