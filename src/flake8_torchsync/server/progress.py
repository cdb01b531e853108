"""The editor's progress indicator."""

import asyncio
import contextlib
from itertools import count

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer


class Indicator:
    def __init__(self, server: LanguageServer) -> None:
        self._progress = server.work_done_progress
        self._tokens = (f"torchsync-{number}" for number in count())
        self._text = ""
        self._changed = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    def show(self, text: str) -> None:
        """An empty text ends it."""
        self._text = text
        self._changed.set()
        if text and (self._task is None or self._task.done()):
            self._task = asyncio.ensure_future(self._run(next(self._tokens), text))

    async def _run(self, token: str, first: str) -> None:
        with contextlib.suppress(JsonRpcException):  # the editor may refuse
            await self._progress.create_async(token)
            self._progress.begin(token, types.WorkDoneProgressBegin("torchsync", message=first))
            while self._text:
                self._changed.clear()
                self._progress.report(token, types.WorkDoneProgressReport(message=self._text))
                await self._changed.wait()
            self._progress.end(token, types.WorkDoneProgressEnd())
