"""The process that runs the engine. It does the most urgent thing, and starts over at any news."""

import gc
import time
import traceback
from functools import partial
from typing import Any

from lsprotocol import types

from flake8_torchsync.engine import Engine
from flake8_torchsync.machine import cores
from flake8_torchsync.selection.reports import Report
from flake8_torchsync.server import insights
from flake8_torchsync.server.actions import Actions, Refusal
from flake8_torchsync.server.desk import Desk
from flake8_torchsync.server.drafts import OpenFile
from flake8_torchsync.server.inbox import Inbox, Interrupted
from flake8_torchsync.server.messages import SETTLE, Answer, Request, Settled
from flake8_torchsync.syntax.outlining import failure_of
from flake8_torchsync.syntax.reading import room_to_work
from flake8_torchsync.terminal import printable

# Many editors watch no files, so when idle we look at the disk, for a fiftieth of the time at most.
_LOOK_AFTER_SECONDS = 2.0
_LOOK_AT_LEAST_EVERY_SECONDS = 30.0
_IDLE_OVER_BUSY = 50
# An analysis that is abandoned leaves its runs and scopes behind, and they refer to each other.
_COLLECT_AFTER_ABANDONED = 8


class Analyst:
    def __init__(self, pipe: Any, careful: bool) -> None:
        self._inbox = Inbox(pipe)
        self._engine = Engine(cores(), True, notify=self._note, editor=self._inbox, careful=careful)
        self._desk = Desk(self._engine, partial(self._say, types.MessageType.Error))
        self._published: dict[str, types.PublishDiagnosticsParams] = {}
        self._noted: set[str] = set()
        self._revision: object = None
        self._settling: set[int] = set()  # the requests for which the disk has been looked at

    def run(self) -> None:
        """Until the front is gone."""
        # A full collection takes as long as an edit, so it is mostly left until all is settled.
        gc.set_threshold(*gc.get_threshold()[:2], 100)
        is_look, pause, abandoned = False, _LOOK_AFTER_SECONDS, 0
        while True:
            began = time.process_time()
            try:
                self._work()
            except Interrupted:
                is_look, abandoned = False, abandoned + 1
                continue
            except Exception as error:
                self._fail(error)
            if abandoned >= _COLLECT_AFTER_ABANDONED:
                abandoned = 0
                gc.collect()
            if is_look:
                spent = (time.process_time() - began) * _IDLE_OVER_BUSY
                pause = min(max(spent, _LOOK_AFTER_SECONDS), _LOOK_AT_LEAST_EVERY_SECONDS)
            if is_look := not self._inbox.wait(pause):
                self._desk.look_again()

    def _work(self) -> None:
        self._take_changes()
        files = list(reversed(self._desk.files.values()))
        for file in files if self._inbox.is_head_start else ():
            if file.reports is None and (not file.policy or self._desk.was_read(file)):
                self._publish(file, settled=False)
        self._inbox.end_head_start()
        self._answer_all()
        while not self._desk.is_finished:
            self._finish_all(files)
            self._desk.is_finished = True
            self._inbox.end_progress()
            self._answer_all()
        if self._revision != self._engine.revision:
            self._revision = self._engine.revision
            self._inbox.send(Settled())
        self._engine.rest()
        for request in [r for r in self._inbox.requests if r.number in self._settling]:
            self._reply(request, None)

    def _finish_all(self, files: list[OpenFile]) -> None:
        """Each by its own code first. One whose callers are new must not hold up the others."""
        files = sorted(
            files, key=lambda file: bool(file.policy and not self._desk.was_settled(file))
        )
        known = [file for file in files if not file.policy or self._desk.was_settled(file)]
        for group in (known, files[len(known) :]):
            for file in group:
                if file.reports is None or not file.policy:
                    self._publish(file, settled=False)
            for file in group:
                self._publish(file, settled=True)

    def _take_changes(self) -> None:
        for change in self._inbox.take_changes():
            self._desk.take(change)
            # The front has cleared what was closed, which may come back just as it was.
            uris = {draft.part.uri for file in self._desk.files.values() for draft in file.drafts}
            self._published = {uri: sent for uri, sent in self._published.items() if uri in uris}
        settling = {r.number for r in self._inbox.requests if r.method == SETTLE}
        if settling - self._settling:
            self._desk.look_again()
        self._settling = settling
        self._desk.show()

    def _publish(self, file: OpenFile, settled: bool) -> None:
        self._inbox.pulse()
        try:
            if file.policy and settled:
                self._engine.settle([file.path])
            elif file.policy:
                self._desk.catch_up(file)
            file.reports = self._desk.reports(file)
        except Exception as error:
            traceback.print_exc()
            file.reports = [Report("", failure_of(error))]
        for draft in file.drafts:
            part = draft.part
            found = list({id(each): each for _, each in self._desk.found_in(file, draft)}.values())
            params = types.PublishDiagnosticsParams(part.uri, found, part.version)
            if self._published.get(part.uri) != params:
                self._published[part.uri] = params
                self._inbox.send(params)

    def _answer_all(self) -> None:
        while due := list(filter(self._is_due, self._inbox.requests)):
            self._answer(due[-1])  # the latest first, as an earlier one may be a long one
            self._desk.show()

    def _is_due(self, request: Request) -> bool:
        if request.method != types.TEXT_DOCUMENT_INLAY_HINT:
            return request.method != SETTLE
        # Some editors ask only once, as the file is opened.
        found = self._desk.find(request.params.text_document.uri)
        if self._desk.is_finished or not (found and found[0].policy):
            return True
        return self._desk.was_settled(found[0])

    def _answer(self, request: Request) -> None:
        try:
            self._reply(request, self._result_of(request.method, request.params))
        except Refusal as refusal:
            self._reply(request, None, str(refusal))
        except Exception as error:
            traceback.print_exc()
            self._reply(request, None, f"torchsync failed with {type(error).__name__}")

    def _result_of(self, method: str, params: Any) -> Any:
        client = self._desk.client
        if method == types.CODE_ACTION_RESOLVE:
            if params.edit or not params.data:
                return params
            found = self._desk.find(params.data["uri"])
            if not (found and found[0].policy):
                raise Refusal("the file has been closed or excluded since the fix was offered")
            self._publish(found[0], settled=True)
            return Actions(self._desk, *found).resolved(params)
        found = self._desk.find(params.text_document.uri)
        if found is None:
            return None
        file, draft = found
        if method == types.TEXT_DOCUMENT_HOVER and (
            rule := insights.rule_at(draft, params.position, client.has_markdown)
        ):
            return rule
        if not (file.policy and self._desk.was_read(file)):
            return None
        if method in (types.TEXT_DOCUMENT_HOVER, types.TEXT_DOCUMENT_INLAY_HINT):
            with room_to_work():
                viewer = self._desk.viewer(file)
                if method == types.TEXT_DOCUMENT_INLAY_HINT:
                    return insights.hints_in(viewer, file, draft, params.range) if viewer else []
                position, markdown = params.position, client.has_markdown
                return viewer and insights.name_at(viewer, file, draft, position, markdown)
        if draft.is_half_typed:
            return None
        # Whether a fix is safe depends on every caller.
        was_settled = self._desk.was_settled(file)
        if file.reports is None:
            self._publish(file, settled=False)
        if was_settled and any(report.finding.fix for report in file.reports or ()):
            self._publish(file, settled=True)
        return Actions(self._desk, file, draft).offered(params, with_fixes=was_settled)

    def _reply(self, request: Request, result: object, error: str = "") -> None:
        self._inbox.requests = [r for r in self._inbox.requests if r.number != request.number]
        self._inbox.send(Answer(request.number, result, error))

    def _fail(self, error: Exception) -> None:
        traceback.print_exc()
        problem = f"the analysis failed with {type(error).__name__}; the server's log has more"
        self._note(problem)
        self._inbox.end_progress()
        for request in self._inbox.requests:
            self._reply(request, None, problem)

    def _note(self, message: str) -> None:
        if message not in self._noted:
            self._noted.add(message)
            self._say(types.MessageType.Warning, message)

    def _say(self, kind: types.MessageType, message: str) -> None:
        self._inbox.send(types.ShowMessageParams(kind, f"torchsync: {printable(message)}"))
