"""The standard library's `timeit`, which knows nothing of the GPU's queue."""

import time
from typing import Any


def timeit(stmt: Any) -> float:
    start = time.perf_counter()
    for _ in range(9):
        stmt()
    return time.perf_counter() - start


def repeat(stmt: Any) -> list[float]:
    return [timeit(stmt)]


class Timer:
    def __init__(self, stmt: Any) -> None:
        self.stmt = stmt

    def timeit(self) -> float:
        return timeit(self.stmt)

    def repeat(self) -> list[float]:
        return repeat(self.stmt)
