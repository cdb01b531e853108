"""Sets up each Python process of a trial. It joins through a `sitecustomize`, as for a trace."""

import functools
import json
import os
import signal
import sys
import threading
import time
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from flake8_torchsync.runtime.watching.imports import AfterImport
from flake8_torchsync.tuning.inside import kin
from flake8_torchsync.tuning.inside.diverting import Diverter
from flake8_torchsync.tuning.records import Brief

_WATCH_SECONDS = 0.25
_SEEDERS = {"random": "seed", "numpy.random": "seed", "torch": "manual_seed"}


def join(folder: str) -> None:
    with open(os.path.join(folder, "order.json"), encoding="utf-8") as file:
        order = Brief(*json.load(file))
    threading.Thread(target=_end_with, args=(order.supervisor, folder), daemon=True).start()
    Diverter(order.tree, order.writable).install()
    sys.meta_path.insert(0, _Mirrored(order))
    for module in _SEEDERS:
        AfterImport(module, functools.partial(_seed, module)).install()
    if order.steps:
        AfterImport("torch", functools.partial(_measure, folder, order)).install()


def _end_with(supervisor: int, folder: str) -> None:
    """So that no program trains on after `tune` was killed."""
    from flake8_torchsync.runtime.tracing.ending import is_running

    while is_running(supervisor):
        time.sleep(_WATCH_SECONDS)
    kin.kill_others(folder)
    os.killpg(0, signal.SIGKILL)


def _seed(module: str) -> None:
    rank = os.environ.get("RANK", "")
    getattr(sys.modules[module], _SEEDERS[module])(int(rank) if rank.isdecimal() else 0)


def _measure(folder: str, order: Brief) -> None:
    from flake8_torchsync.tuning.inside.probe import Probe

    Probe(folder, order)


class _Mirrored:
    """Imports from the copy what would come from the project, as after `pip install -e`."""

    def __init__(self, order: Brief) -> None:
        self._tree, self._project = order.tree, order.project + os.sep

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        spec = next(filter(None, (each.find_spec(name, path, target) for each in later)), None)
        origin = os.path.abspath(spec.origin) if spec and spec.origin and spec.has_location else ""
        if not (spec and origin.startswith(self._project)) or "site-packages" in origin:
            return spec
        folder = os.path.dirname(origin)
        folder = os.path.dirname(folder) if spec.submodule_search_locations else folder
        return PathFinder.find_spec(name, [self._tree + folder]) or spec
