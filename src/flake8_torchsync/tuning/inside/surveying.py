"""Finds what a program trains with, and the lines on which it makes that."""

import inspect
import os
import sys
from collections import defaultdict
from collections.abc import Hashable
from contextlib import ExitStack
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch.nn.modules.conv import _ConvNd
from torch.nn.modules.module import register_module_forward_hook
from torch.utils.data import DataLoader, IterableDataset
from torch.utils.data.dataloader import _BaseDataLoaderIter

from flake8_torchsync.knowledge import facts
from flake8_torchsync.runtime.watching import frames
from flake8_torchsync.runtime.watching.patches import after_each_call
from flake8_torchsync.tuning.inside import datasets
from flake8_torchsync.tuning.records import Origin, SeenLoader, Survey

# Of one convolution: a GAN's judge sees two, and an evaluation or an epoch's last batch add more.
_FEW_SHAPES = 4


class Surveyor:
    def __init__(self, early: ExitStack, undo: ExitStack) -> None:
        """What would slow a step down is undone by `early`."""
        self._survey = Survey()
        self._origins = WeakKeyDictionary[object, Origin]()
        self._loaders = WeakKeyDictionary[object, SeenLoader]()
        self._shapes = defaultdict[int, set[object]](set)
        self._is_plain = True  # float32, and neither compiled nor under autocast
        self._giving: set[int] = set()  # the loaders of the present step, by their ids
        self._offsets: dict[tuple[int, int], int] = {}  # when each file was first seen
        for owner in (torch.nn.Module, DataLoader, torch.optim.Optimizer):
            after_each_call(early, owner, "__init__", self._note_made)
        after_each_call(undo, DataLoader, "_get_iterator", self._note_pass)
        after_each_call(early, _BaseDataLoaderIter, "__next__", self._note_batch)
        # `Module.__call__` is taken: it may have to count the steps.
        early.callback(register_module_forward_hook(self._note_call).remove)

    def _note_made(self, made: Any, *_: object) -> None:
        origin = _origin(made)
        if isinstance(made, torch.optim.Optimizer):
            can_fuse = "fused" in inspect.signature(type(made)).parameters
            is_torchs = type(made).__module__.startswith("torch.")
            if can_fuse and is_torchs and not made.defaults.get("fused"):
                self._survey.unfused.append(origin)
        elif isinstance(made, DataLoader):
            data = made.dataset
            self._loaders[made] = SeenLoader(origin, made.num_workers, *datasets.handles(data))
            self._survey.loaders.append(self._loaders[made])
            # The loaders may share their number of workers, so one speaks for all.
            self._survey.workers_would_clash |= made.num_workers < 2 and (
                isinstance(data, IterableDataset) or datasets.has_generator(data)
            )
        elif isinstance(made, Hashable):
            self._origins[made] = origin

    def _note_pass(self, loader: Any, batches: object) -> None:
        if loader in self._loaders:
            self._loaders[batches] = self._loaders[loader]
            self._loaders[loader].passes += 1

    def _note_batch(self, batches: object, *_: object) -> None:
        if batches in self._loaders:
            self._giving.add(id(self._loaders[batches]))
            for file, offset in datasets.offsets().items():
                self._survey.workers_would_clash |= self._offsets.setdefault(file, offset) != offset

    def note_step(self) -> None:
        for loader in self._survey.loaders:
            loader.steps += id(loader) in self._giving
        self._giving.clear()

    def _note_call(self, module: torch.nn.Module, _: object, output: object) -> None:
        if torch.compiler.is_compiling():
            return
        if isinstance(module, _ConvNd):
            self._shapes[id(module)].add(getattr(output, "shape", None))
        weight = next(torch.nn.Module.parameters(module), None)
        if weight is None or not torch.is_grad_enabled():
            return
        self._is_plain &= weight.dtype is torch.float32 and not torch.is_autocast_enabled()
        callers = (each.f_locals.get("self") for each in frames.stack_of(sys._getframe(1)))
        # A wrapper, such as DDP, has no forward pass of its own.
        if _is_wrapper(module) or any(
            isinstance(each, torch.nn.Module) and each is not module and not _is_wrapper(each)
            for each in callers
            if not hasattr(type(each), "training_step")
        ):
            return
        origin = self._origins.get(module) if isinstance(module, Hashable) else None
        if origin and origin not in self._survey.models:
            self._survey.models.append(origin)
        self._survey.forward += (at for at in _origin(None) if at not in self._survey.forward)

    def note_backward(self) -> None:
        is_blocking = os.environ.get(facts.LAUNCH_BLOCKING) == "1"
        self._survey.is_debugging |= torch.is_anomaly_enabled() or is_blocking
        self._survey.backward += (at for at in _origin(None) if at not in self._survey.backward)

    def finish(self) -> Survey:
        survey, cudnn = self._survey, torch.backends.cudnn
        files = (
            (inspect.getattr_static(m, "__file__", None), n) for n, m in sys.modules.copy().items()
        )
        survey.files = [
            file for file, name in files if isinstance(file, str) and frames.is_users(file, name)
        ]
        survey.shapes_vary = any(len(shapes) > _FEW_SHAPES for shapes in self._shapes.values())
        is_chosen = cudnn.benchmark or cudnn.deterministic
        survey.could_autotune = bool(self._shapes) and not (survey.shapes_vary or is_chosen)
        with torch.no_grad():
            survey.could_tf32 = self._is_plain and _is_at_full_precision()
        survey.could_autocast = self._is_plain and bool(survey.backward)
        survey.could_compile = bool(survey.models) and not any(map(_is_compiled, self._origins))
        survey.has_several_gpus = torch.cuda.device_count() > 1
        return survey


def _is_at_full_precision() -> bool:
    try:
        return torch.get_float32_matmul_precision() == "highest"
    except RuntimeError:  # the program has set it in two ways
        return False


def _is_compiled(made: object) -> bool:
    own = vars(made)
    return bool(own.get("_compiled_call_impl") or "_orig_mod" in own.get("_modules", ()))


def _is_wrapper(module: torch.nn.Module) -> bool:
    return isinstance(module, (torch.nn.DataParallel, torch.nn.parallel.DistributedDataParallel))


def _origin(made: object) -> Origin:
    """The user's lines, without those within the object's own constructors."""
    return [
        (frame.f_code.co_filename, frame.f_lineno)
        for frame in frames.stack_of(sys._getframe(1))
        if frames.is_users(frame.f_code.co_filename, frames.module_of(frame))
        if frame.f_code.co_name != "__init__" or frame.f_locals.get("self") is not made
    ]
