"""Runs the user's program in this process, the way `python` would."""

import builtins
import importlib.util
import os
import signal
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType, TracebackType
from typing import Any

from flake8_torchsync.runtime.watching.frames import count_as_users, is_users


class NotRunnable(Exception):
    """There is no such program."""


class OwnImports:
    """Keeps the modules of `trace` and of the program apart, where they have the same names.

    Until the program ends, `trace` imports only what torch does too, and a reader of TOML.
    """

    def __init__(self) -> None:
        # The first entry is the launcher's folder, or the working one.
        self._path = sys.path[0 if _is_path_safe() else 1 :]
        for name in [name for name in sys.modules if name.startswith(("tomllib", "tomli"))]:
            del sys.modules[name]

    def restore(self) -> None:
        """Once the program has ended, no import is to find its modules."""
        sys.path[:] = self._path
        for name, module in list(sys.modules.items()):
            file = vars(module).get("__file__") if isinstance(module, ModuleType) else None
            if name != "__main__" and isinstance(file, str) and _stands_in(name, file, self._path):
                del sys.modules[name]


def _stands_in(name: str, file: str, path: list[str]) -> bool:
    if not is_users(file, name):
        return False
    other = PathFinder.find_spec(name.partition(".")[0], path)
    return bool(other and other.origin and not is_users(other.origin, name))


def run(
    target: str,
    arguments: Sequence[str],
    *,
    is_module: bool,
    on_error: Callable[[BaseException], None],
) -> int:
    """Run a script or module as `__main__` and return the exit status it would have had."""
    # It stays in place afterwards: spawned workers, threads and exit handlers look things up in it.
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main)["__builtins__"] = builtins
    try:
        sys.argv = ["-m" if is_module else target, *arguments]
        code = _load_module(target, main) if is_module else _load_script(target, main)
        exec(code, vars(main))
    except NotRunnable:
        raise
    except SystemExit as request:
        on_error(request)
        if request.code is None or isinstance(request.code, int):
            return request.code or 0
        print(request.code, file=sys.stderr)
        return 1
    except BaseException as error:
        on_error(error)
        traceback = _without_launcher(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(traceback), traceback)
        return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0


def count_main_as_users() -> None:
    """In a process that the program started: what it runs is the user's, even if installed."""
    main = sys.modules["__main__"]
    package = sys.modules.get((getattr(main, "__package__", None) or "").partition(".")[0])
    for path in getattr(package, "__path__", None) or [getattr(main, "__file__", None)]:
        if path:
            count_as_users(os.path.abspath(path))


def _load_script(script: str, main: ModuleType) -> CodeType:
    path = os.path.abspath(script)
    _search_first(os.path.dirname(os.path.realpath(path)))
    count_as_users(path)
    main.__file__, main.__loader__ = path, SourceFileLoader("__main__", path)
    try:
        with open(path, "rb") as file:
            source = file.read()
    except OSError as error:
        raise NotRunnable(f"cannot read {script}: {error.strerror}") from None
    return compile(source, path, "exec", dont_inherit=True)


def _load_module(name: str, main: ModuleType) -> CodeType:
    _search_first(os.getcwd())
    top = _find(name.partition(".")[0])
    for path in top.submodule_search_locations or [top.origin or name]:
        count_as_users(path)
    spec = _find(name)
    if spec.submodule_search_locations is not None:
        spec = _find(f"{name}.__main__")
    loader: Any = spec.loader
    code: CodeType | None = loader.get_code(spec.name)
    if code is None:
        raise NotRunnable(f"module {name} has no Python code to run")
    main.__spec__, main.__package__, main.__loader__ = spec, spec.parent, loader
    main.__file__ = sys.argv[0] = spec.origin or name
    return code


def _find(name: str) -> ModuleSpec:
    try:
        spec = importlib.util.find_spec(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise  # the package is there, and one of its own imports failed
        spec = None
    if spec is None:
        raise NotRunnable(f"there is no module named {name}")
    return spec


def _search_first(folder: str) -> None:
    """Take over the entry that Python put on the path for the launcher, if it put one."""
    if not _is_path_safe():
        sys.path[0] = folder


def _is_path_safe() -> bool:
    return bool(sys.flags.isolated or getattr(sys.flags, "safe_path", False))


def _without_launcher(traceback: TracebackType | None) -> TracebackType | None:
    while traceback is not None and traceback.tb_frame.f_globals is globals():
        traceback = traceback.tb_next
    return traceback
