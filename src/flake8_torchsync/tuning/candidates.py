"""The table of edits that `tune` may try. Each says when it applies, and what it may save."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from flake8_torchsync.cures.source import CannotRewrite
from flake8_torchsync.findings import Edit
from flake8_torchsync.knowledge import remedies
from flake8_torchsync.runtime.reporting.report import Cost, TraceReport
from flake8_torchsync.tuning.editing import Rewriter
from flake8_torchsync.tuning.evidence import Fidelity
from flake8_torchsync.tuning.records import SeenLoader, Survey
from flake8_torchsync.tuning.search import NO_COMPILING, NO_WORKERS, Option

_WORTH_A_RUN = 0.015  # of a step
_COMPILE_SECONDS = 90.0
_AUTOTUNE_SECONDS = 5.0
_GRAPHS = "torch.compile with CUDA graphs"
LOOP_PLANS = "The loop's waits removed"


class Clues(NamedTuple):
    """Times are shares of a step."""

    report: TraceReport
    survey: Survey
    editor: Rewriter

    def share(self, seconds: float | None) -> float:
        return (seconds or 0.0) / ((self.report.steps and self.report.steps.mean) or 1.0)

    @property
    def on_gpu(self) -> float:
        return self.share(self.report.account.gpu) if self.report.account else 1.0

    def costs(self, cure: str) -> list[Cost]:
        return [cost for cost in self.report.costs if cure in cost.cure]

    @property
    def loader(self) -> SeenLoader | None:
        return max(self.survey.loaders, key=lambda each: each.steps, default=None)


class Idea(NamedTuple):
    option: Option
    hope: float  # the share of a step that it acts on, which orders the candidates
    edits: Callable[[], Sequence[tuple[Path, Edit]]]  # may raise CannotRewrite
    is_inexact: bool = False
    obstacle: str = ""  # why it must not be tried


class Candidate(NamedTuple):
    idea: Idea
    edits: Sequence[tuple[Path, Edit]] | None  # None: no edit can be written for this code


def _loading(clues: Clues) -> Iterator[Idea]:
    loader, editor, costs = clues.loader, clues.editor, clues.costs("`DataLoader`")
    if not (loader and costs):
        return
    wanted = dict(re.findall(r"`(\w+)=(\w+)`", costs[0].cure))
    hope = clues.share(costs[0].seconds_per_step)
    if not editor.may_add_workers() and wanted.pop("num_workers", None):
        yield Idea(Option("DataLoader: more workers"), hope, list, obstacle=NO_WORKERS)
    has_workers = loader.workers or "num_workers" in wanted
    if not (has_workers and loader.passes > 1 and editor.may_persist(loader)):
        wanted.pop("persistent_workers", None)
    is_reshuffled = wanted.keys() != {"pin_memory"}
    title = "DataLoader: " + ", ".join(map("=".join, wanted.items()))
    option = Option(title, Fidelity.RESHUFFLED if is_reshuffled else Fidelity.SAME)
    if wanted:
        yield Idea(option, hope, partial(editor.loader_options, loader, wanted))


def _waits(clues: Clues) -> Iterator[Idea]:
    """The plans of `check --fix --unsafe-fixes`, which are made on top of the other edits."""
    prediction = clues.report.prediction
    if any(wait.per_step for wait in clues.report.syncs):
        # They may gain more once the host has less to do.
        saved = 1 - clues.share(prediction.seconds) if prediction else 0.0
        yield Idea(Option(LOOP_PLANS), max(saved, _WORTH_A_RUN), list)


def _fusing(clues: Clues) -> Iterator[Idea]:
    hope = sum(clues.share(cost.seconds_per_step) for cost in clues.costs(remedies.FUSE))
    if origins := clues.survey.unfused:
        yield Idea(Option("A fused optimizer"), hope / 2, lambda: clues.editor.fused(origins))


def _debugging(clues: Clues) -> Iterator[Idea]:
    if clues.survey.is_debugging:
        yield Idea(Option("Debug modes off"), 1.0, clues.editor.without_debug_modes)


def _autotuning(clues: Clues) -> Iterator[Idea]:
    if clues.survey.could_autotune:
        option = Option("cuDNN's autotuning", start_up=_AUTOTUNE_SECONDS)
        line = "{torch}.backends.cudnn.benchmark = True"
        yield Idea(option, clues.on_gpu / 20, lambda: clues.editor.setting(clues.survey, line))


def _tf32(clues: Clues) -> Iterator[Idea]:
    prediction = clues.report.prediction
    if clues.survey.could_tf32 and prediction and remedies.TF32 in " ".join(prediction.on_gpu):
        line = "{torch}.set_float32_matmul_precision({high})"
        option = Option("TF32 for matrix products", Fidelity.ROUNDED)
        yield Idea(option, clues.on_gpu / 3, lambda: clues.editor.setting(clues.survey, line), True)


def _autocast(clues: Clues) -> Iterator[Idea]:
    if clues.survey.could_autocast and clues.on_gpu > 1 / 2:  # it adds to the host's work
        # Dropout draws its numbers in another way for 16 bits.
        option = Option("Autocast to bfloat16", Fidelity.RESHUFFLED)
        yield Idea(option, clues.on_gpu / 4, lambda: clues.editor.autocast(clues.survey), True)


def _compiling(clues: Clues) -> Iterator[Idea]:
    if not clues.survey.could_compile:
        return
    editor, origins = clues.editor, clues.survey.models
    if clues.survey.has_several_gpus and editor.may_replicate():
        yield Idea(Option("torch.compile"), _WORTH_A_RUN, list, True, NO_COMPILING)
        return
    # One that is ranked may gain only with the waits in the model, around which graphs are cut.
    would_gain = any(
        cost.group is not None or clues.share(cost.saves_alone) > _WORTH_A_RUN
        for cost in clues.costs(remedies.GRAPH)
    )
    graphs = Option(_GRAPHS, Fidelity.RESHUFFLED, _COMPILE_SECONDS)
    plain = Option("torch.compile", Fidelity.RESHUFFLED, _COMPILE_SECONDS, replaces=_GRAPHS)
    # Last of all, since each run after it has to load what was compiled.
    if would_gain and not clues.survey.shapes_vary:  # each would get its own graph
        yield Idea(graphs, _WORTH_A_RUN, lambda: editor.compiled(origins, "reduce-overhead"), True)
    yield Idea(plain, _WORTH_A_RUN, lambda: editor.compiled(origins, ""), True)


_TABLE = (_debugging, _loading, _waits, _fusing, _autotuning, _tf32, _autocast, _compiling)


def candidates(clues: Clues) -> list[Candidate]:
    """The most promising first."""
    found = []
    ideas = (idea for row in _TABLE for idea in row(clues) if idea.hope >= _WORTH_A_RUN)
    for idea in sorted(ideas, key=lambda idea: -idea.hope):
        try:
            found.append(Candidate(idea, idea.edits()))
        except CannotRewrite:
            found.append(Candidate(idea, None))
    return found
