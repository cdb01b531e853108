"""What `tune` asks of a trial's processes, and what they hand back."""

from dataclasses import dataclass, field
from typing import NamedTuple

Line = tuple[str, int]
Origin = list[Line]  # the user's lines that made something, innermost first

# The first steps, which are never timed, have their losses compared.
CHECKED_STEPS = 20
FEWEST_STEPS = 2 * CHECKED_STEPS


class Brief(NamedTuple):
    supervisor: int  # its process id
    writable: list[str]  # folders
    tree: str  # where the file system's root is mirrored
    project: str
    line: Line | None  # that marks a step
    surveys: bool
    steps: int  # 0 in a trace, which counts its own
    has_more: bool  # the program goes on after them
    has_short_epochs: bool


@dataclass
class SeenLoader:
    origin: Origin
    workers: int
    # By which the program could change its data set, which persistent workers would miss.
    attributes: list[str]
    methods: list[str]
    passes: int = 0
    steps: int = 0  # that took a batch from it, where an evaluation takes all of its own in one


@dataclass
class Survey:
    """The objects that a program trains with, and where it makes them."""

    loaders: list[SeenLoader] = field(default_factory=list)
    files: list[str] = field(default_factory=list)  # the user's that were imported
    # Some data set is a stream, or has a file or random numbers of its own.
    workers_would_clash: bool = False
    is_debugging: bool = False
    unfused: list[Origin] = field(default_factory=list)  # optimizers that could be fused
    models: list[Origin] = field(default_factory=list)
    forward: list[Line] = field(default_factory=list)  # the lines that lead to a model's call
    backward: list[Line] = field(default_factory=list)
    shapes_vary: bool = False  # those of its convolutions
    could_autotune: bool = False
    could_tf32: bool = False
    could_autocast: bool = False
    could_compile: bool = False
    has_several_gpus: bool = False


@dataclass
class Measurement:
    seconds: float  # of a mean step
    losses: list[float]
    survey: Survey | None
    ready: float  # when the timed steps began, by `time.time`
    has_room: bool  # for another copy of the program, on the GPU and on the host
