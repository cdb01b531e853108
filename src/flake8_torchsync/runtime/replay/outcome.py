"""What one process of a traced program hands in. Times are in seconds."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from flake8_torchsync.runtime.records import Sync
from flake8_torchsync.runtime.replay.timeline import Origin, Step

Role = Literal["user", "library", "loader", "backward", "optimizer", "compiled"]


class Caller(NamedTuple):
    """A function that is running. That of a library is at its first line."""

    file: str
    line: int
    function: str
    source: str
    role: Role


# Outermost first: the user's frames, and those of libraries that say what is going on.
Stack = tuple[Caller, ...]


def users_line(stack: Stack) -> Caller | None:
    return next((each for each in reversed(stack) if each.role == "user"), None)


class Fetch(NamedTuple):
    """A call of a loader's `next`."""

    loader: int
    seconds: float
    restarts: bool = False  # it started or stopped the workers, with the time of `iter`


class TimedStep(NamedTuple):
    seconds: float  # by the GPU's clock
    age: int  # in steps since the last halt, in which a loader's workers could get ahead
    own: float = 0.0  # the tracer's time
    fetches: tuple[Fetch, ...] = ()
    samples: tuple[tuple[int, float], ...] = ()  # by stack, from rare looks


class LoaderFacts(NamedTuple):
    stack: int  # of its first `next`
    workers: int
    ahead: int  # the batches that they prefetch
    pinned: bool
    persistent: bool
    work: float = 0.0  # the CPU time that a worker takes for a batch, if that is known


class OptimizerFacts(NamedTuple):
    name: str
    fused: bool | None  # None if it has no such option
    foreach: bool | None


class Compilation(NamedTuple):
    """A graph break, or a function that was compiled again."""

    at: Caller
    reason: str
    recompiles: int = 0
    seconds: float = 0.0  # that they took


@dataclass
class Outcome:
    """A site is an index into `syncs`, and a stack one into `stacks`."""

    rank: int | None = None
    used_gpu: bool = False
    syncs: list[Sync] = field(default_factory=list)
    # For each of `syncs`, the part of its count and seconds that fell in the counted steps.
    in_steps: list[tuple[int, float]] = field(default_factory=list)
    step: str | None = None  # what was taken for a step
    seen: int = 0
    counted: int = 0  # without the warm-up, and the steps that compiled
    timed: list[TimedStep] = field(default_factory=list)
    profile: list[Step] = field(default_factory=list)
    obstacle: str | None = None  # why there is no profile
    cuda_seconds: float | None = None  # since CUDA started
    stacks: list[Stack] = field(default_factory=lambda: [()])
    reached: dict[int, int] = field(default_factory=dict)  # each site's stack
    origins: list[Origin] = field(default_factory=list)
    loaders: list[LoaderFacts] = field(default_factory=list)
    optimizers: dict[int, OptimizerFacts] = field(default_factory=dict)  # by the stack of `step`
    compilations: list[Compilation] = field(default_factory=list)
    cores: int = 1
