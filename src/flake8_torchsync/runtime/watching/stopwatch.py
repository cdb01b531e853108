"""Estimates how long a thread has been inside its current call.

Torch warns of a sync only after the wait, and timing every call in advance would slow the program
down. So a thread looks at where the others are now and then, as a sampling profiler does.
"""

import sys
import threading
import time
from collections.abc import Callable, Collection
from types import CodeType, FrameType

FINE = 0.001
# Each look takes the GIL from the program. In a loop, the error of rare looks averages out.
COARSE = 0.05


class Stopwatch:
    def __init__(self, readers: Collection[CodeType]) -> None:
        """`readers` is the code that a thread runs between its wait and its call of `take`."""
        self._readers = readers
        self._dwelling: dict[int, tuple[CodeType, int, float]] = {}
        self.period = FINE
        # Told of each look: the threads' frames, and the time since the last.
        self.onlooker: Callable[[dict[int, FrameType], float], None] | None = None
        self._running = True
        self._thread = threading.Thread(target=self._run, name="torchsync", daemon=True)

    def start(self) -> None:
        if self._running:
            self._thread.start()

    def stop(self) -> None:
        self._running = False
        if self._thread.is_alive():
            self._thread.join()

    def take(self, frame: FrameType) -> float:
        """The seconds that this thread has just spent on the instruction that `frame` is at."""
        code, offset, seconds = self._dwelling.pop(threading.get_ident(), (None, 0, 0.0))
        return seconds if code is frame.f_code and offset == frame.f_lasti else 0.0

    def _run(self) -> None:
        before = time.perf_counter()
        while self._running:
            time.sleep(self.period)
            now = time.perf_counter()
            self._sample(now - before)
            before = now

    def _sample(self, gap: float) -> None:
        dwelling = self._dwelling
        frames = sys._current_frames()
        # This frame holds `frames`; the cycle would keep other threads' tensors alive.
        del frames[threading.get_ident()]
        if onlooker := self.onlooker:
            onlooker(frames, gap)
        for ended in dwelling.keys() - frames.keys():
            dwelling.pop(ended, None)
        # A sample that is a little late was kept out by Python code, so the gap was no wait.
        # One that is later than Python code allows was kept out by a call that held the GIL.
        waited = not FINE / 2 < gap - self.period < sys.getswitchinterval() + FINE
        for thread, frame in frames.items():
            if frame.f_code in self._readers and frame.f_back is not None:
                frame = frame.f_back
            code, offset, seconds = dwelling.get(thread, (None, 0, 0.0))
            if code is frame.f_code and offset == frame.f_lasti:
                dwelling[thread] = (code, offset, seconds + gap)
            else:
                dwelling[thread] = (frame.f_code, frame.f_lasti, gap if waited else 0.0)
