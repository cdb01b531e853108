"""The front's end of the analyst's process."""

import asyncio
import contextlib
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from threading import Thread
from typing import Any


def _analyse(pipe: Any, careful: bool) -> None:
    from flake8_torchsync.server.analyst import Analyst  # the front does without the engine

    Analyst(pipe, careful).run()


class Channel:
    """It never blocks the event loop, in which both callbacks run."""

    def __init__(
        self, receive: Callable[[object], None], ended: Callable[[], None], careful: bool
    ) -> None:
        # A fork would copy the locks that the front's threads hold.
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_analyse, args=(theirs, careful), daemon=True)
        self._process.start()
        theirs.close()
        self._sender = ThreadPoolExecutor(1)
        self._is_closed = False
        loop = asyncio.get_running_loop()
        Thread(target=self._listen, args=(loop, receive, ended), daemon=True).start()

    def send(self, message: object) -> None:
        self._sender.submit(self._pipe.send, message)  # if that fails, `ended` follows

    def close(self) -> None:
        self._is_closed = True
        self._process.kill()
        self._process.join()
        self._sender.shutdown(wait=False, cancel_futures=True)

    def _listen(
        self,
        loop: asyncio.AbstractEventLoop,
        receive: Callable[[object], None],
        ended: Callable[[], None],
    ) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has ended
            with contextlib.suppress(EOFError, OSError):
                while True:
                    loop.call_soon_threadsafe(receive, self._pipe.recv())
            if not self._is_closed:
                loop.call_soon_threadsafe(ended)
