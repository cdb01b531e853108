"""The trace report, which is also its JSON. Fields are only ever added, each with a default."""

import dataclasses
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import msgspec

from flake8_torchsync.config import ConfigError
from flake8_torchsync.runtime.records import Sync

VERSION = 1


@dataclass
class LintFinding:
    code: str
    message: str
    strict: bool  # reported only in strict mode
    presumed: bool = False  # and only if its function is declared `hot`


@dataclass
class SourceLine:
    file: str
    line: int
    source: str


@dataclass
class ForwardLine(SourceLine):
    derivative: str  # the node of autograd that it made


@dataclass
class ReportedWait(Sync):
    rule: LintFinding | None = None
    per_step: float | None = None  # in the process that waits here most often
    seconds_per_step: float | None = None
    saves_alone: float | None = None  # seconds a step; None if the line was not in the replay
    group: int | None = None  # an index into the prediction's groups
    by_process: list[int] = field(default_factory=list)  # `count`, for each of the processes
    idle_seconds: float | None = None  # of the GPU in a step, on its account
    callers: list[SourceLine] = field(default_factory=list)  # that led to it, outermost first
    forward: list[ForwardLine] = field(default_factory=list)  # behind a wait in `backward()`
    advice: str | None = None  # where there is neither a `rule` nor a `cure`
    blocks: bool | None = None  # False for a copy that did not stop the host in the profile


Cause = Literal["loader", "launches", "host", "compilation"]


@dataclass
class Cost(SourceLine):
    """What the host spends its time on, other than waits. Times are for a step."""

    cause: Cause
    what: str
    seconds_per_step: float
    details: list[str]
    cure: str
    idle_seconds: float | None = None
    saves_alone: float | None = None
    group: int | None = None


@dataclass
class Account:
    """The parts of a mean step, which add up to it. All but the first are idle time."""

    gpu: float
    waits: float
    loader: float
    launches: float
    host: float
    compilation: float
    unexplained: float


@dataclass
class Steps:
    name: str
    seen: int
    counted: int
    timed: int
    seconds: float | None  # the median
    quartiles: tuple[float, float] | None
    mean: float | None = None
    margin: float | None = None  # half the width of the mean's 95% interval
    loader_seconds: float | None = None  # the mean time in `iter` and `next`


@dataclass
class Prediction:
    seconds: float  # of a step without waits
    bound_by: Literal["gpu", "host"]  # such a step
    host_seconds: float
    gpu_seconds: float
    groups: list[float]  # the seconds that each saves, once those before it are gone
    unnamed_waits: float  # in a step: those that only the profile shows, which are left in
    kernels: float | None = None  # in a step
    kernel_seconds: float | None = None  # their mean length
    on_gpu: list[str] = field(default_factory=list)  # what the GPU's time could be spared


@dataclass
class Process:
    rank: int | None
    waits: int
    steps: Steps | None


@dataclass
class TraceReport:
    version: int
    rank: int | None
    seconds: float
    syncs: list[ReportedWait]
    watched: bool = True  # whether any process used a GPU
    steps: Steps | None = None
    prediction: Prediction | None = None
    processes: list[Process] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    crash: str | None = None  # what happened, if the program crashed
    cuda_seconds: float | None = None  # the run without its start-up: since CUDA started
    account: Account | None = None
    costs: list[Cost] = field(default_factory=list)


def as_json(report: TraceReport) -> str:
    return json.dumps(dataclasses.asdict(report), indent=2) + "\n"


def load(path: Path) -> TraceReport:
    problem = f"{path} is not a report of `torchsync trace --save` or `--format json`"
    try:
        # Unlike msgspec's, this parser takes the lone surrogates of undecodable file names.
        content = json.loads(path.read_bytes())
        version = content.get("version") if isinstance(content, dict) else None
        if isinstance(version, int) and version > VERSION:
            raise ConfigError(f"{path} has format {version}; upgrade flake8-torchsync to read it")
        return msgspec.convert(content, TraceReport)
    except (ValueError, msgspec.ValidationError) as error:
        raise ConfigError(f"{problem}: {error}") from None
