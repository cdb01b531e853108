"""Replays the processes of one program, which move in step."""

from collections.abc import Container, Sequence

from flake8_torchsync.runtime.replay.play import play
from flake8_torchsync.runtime.replay.timeline import GpuWork, Step


def slowest(ranks: Sequence[Sequence[Step]], removed: Container[int | None] = ()) -> float:
    return max(play(steps, removed) for steps in ranks)


def without_peers(ranks: Sequence[Sequence[Step]]) -> list[list[Step]]:
    """Give each collective the least time that it took anywhere.

    Its kernel runs until the last rank arrives, so it holds the waits of the other ranks.
    """
    times = [
        [work.seconds for call in step for work in call.work if _is_collective(work)]
        for steps in ranks
        for step in steps
    ]
    if len(ranks) < 2 or len(set(map(len, times))) > 1:
        return [list(steps) for steps in ranks]
    least = [min(each) for each in zip(*times, strict=True)]

    def shortened(step: Step) -> Step:
        left = iter(least)
        return [
            call._replace(
                work=tuple(
                    work._replace(seconds=next(left)) if _is_collective(work) else work
                    for work in call.work
                )
            )
            for call in step
        ]

    return [[shortened(step) for step in steps] for steps in ranks]


def _is_collective(work: GpuWork) -> bool:
    return work.name.startswith("nccl")
