"""What one process of a traced program hands in."""

from dataclasses import dataclass, field

from flake8_torchsync.runtime.records import Sync
from flake8_torchsync.runtime.replay.timeline import Step


@dataclass
class Outcome:
    rank: int | None = None
    used_gpu: bool = False
    syncs: list[Sync] = field(default_factory=list)
    # For each of `syncs`, the part of its count and seconds that fell in the counted steps.
    in_steps: list[tuple[int, float]] = field(default_factory=list)
    step: str | None = None  # what was taken for a step
    seen: int = 0
    counted: int = 0  # without the warm-up, and the steps that compiled
    step_seconds: list[float] = field(default_factory=list)
    profile: list[Step] = field(default_factory=list)  # a site in it is an index into `syncs`
    obstacle: str | None = None  # why there is no profile
    cuda_seconds: float | None = None  # since CUDA started
