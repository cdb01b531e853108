"""The process that speaks the protocol. It only passes things on, so it is never busy."""

import asyncio
from collections.abc import Callable
from itertools import count
from typing import Any, BinaryIO
from urllib.parse import unquote

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from flake8_torchsync import __version__
from flake8_torchsync.server import messages, syncing
from flake8_torchsync.server.channel import Channel
from flake8_torchsync.server.messages import FIX_ALL, Buffer
from flake8_torchsync.server.progress import Indicator

# Others, such as a baseline of any name, are noticed a little later, as all are without a watcher.
_WATCHED = "**/{*.py,*.ipynb,*.json,pyproject.toml,setup.cfg,.gitignore}"
_REQUEST_FAILED = -32803


class Front:
    def __init__(self) -> None:
        # No filter on cells, since Markdown cells count when cells are numbered.
        notebooks = [types.NotebookDocumentFilterWithNotebook(notebook="jupyter-notebook")]
        self._server = LanguageServer(
            "torchsync",
            __version__,
            notebook_document_sync=types.NotebookDocumentSyncOptions(notebooks, save=True),
            protocol_cls=syncing.Protocol,
        )
        self._buffers: dict[str, Buffer] = {}
        self._channel: Channel | None = None
        self._deaths = 0
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._numbers = count()
        self._indicator: Indicator | None = None
        self._has_hints = True
        self._status = 1

        self._on(types.INITIALIZE, self._initialize)
        self._on(types.INITIALIZED, self._initialized)
        self._on(types.SHUTDOWN, self._shut_down)
        for method in (
            types.TEXT_DOCUMENT_DID_OPEN,
            types.TEXT_DOCUMENT_DID_CHANGE,
            types.TEXT_DOCUMENT_DID_CLOSE,
        ):
            self._on(method, lambda params: self._sync(params.text_document.uri))
        for method in (
            types.NOTEBOOK_DOCUMENT_DID_OPEN,
            types.NOTEBOOK_DOCUMENT_DID_CHANGE,
            types.NOTEBOOK_DOCUMENT_DID_CLOSE,
        ):
            self._on(method, lambda params: self._sync(params.notebook_document.uri))
        for method in (
            types.TEXT_DOCUMENT_DID_SAVE,
            types.NOTEBOOK_DOCUMENT_DID_SAVE,
            types.WORKSPACE_DID_CHANGE_WATCHED_FILES,
            types.WORKSPACE_DID_CHANGE_CONFIGURATION,
        ):
            self._on(method, lambda _: self._send(messages.DiskChanged()))
        self._on(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS, lambda _: self._send(self._client()))
        kinds = [types.CodeActionKind.QuickFix, FIX_ALL]
        self._pass_on(
            types.TEXT_DOCUMENT_CODE_ACTION, types.CodeActionOptions(kinds, resolve_provider=True)
        )
        for method in (types.CODE_ACTION_RESOLVE, types.TEXT_DOCUMENT_HOVER, messages.SETTLE):
            self._pass_on(method)

    def serve(self, stdin: BinaryIO, stdout: BinaryIO) -> int:
        try:
            self._server.start_io(stdin, stdout)
        finally:
            if self._channel:
                self._channel.close()
        return self._status

    def _on(self, method: str, handle: Callable[[Any], None]) -> None:
        # pygls sets attributes on a handler, which a method does not take.
        self._server.feature(method)(lambda params: handle(params))

    def _pass_on(self, method: str, options: object = None) -> None:
        async def ask(params: Any) -> Any:
            number = next(self._numbers)
            answer = self._waiting[number] = asyncio.get_running_loop().create_future()
            try:
                # pygls makes the parameters of a method of our own into what cannot be pickled.
                self._send(
                    messages.Request(number, method, None if method == messages.SETTLE else params)
                )
                return await answer
            except asyncio.CancelledError:
                if self._channel:
                    self._channel.send(messages.Cancelled(number))
                raise
            finally:
                del self._waiting[number]

        self._server.feature(method, options)(ask)

    def _initialize(self, params: types.InitializeParams) -> None:
        options = params.initialization_options
        self._has_hints = not (isinstance(options, dict) and options.get("inlayHints") is False)
        if self._has_hints:
            self._pass_on(types.TEXT_DOCUMENT_INLAY_HINT)
        if self._supports("window.work_done_progress"):
            self._indicator = Indicator(self._server)
        self._start()

    def _initialized(self, _: types.InitializedParams) -> None:
        if self._supports("workspace.did_change_watched_files.dynamic_registration"):
            options = types.DidChangeWatchedFilesRegistrationOptions(
                [types.FileSystemWatcher(_WATCHED)]
            )
            watch = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
            self._server.client_register_capability(types.RegistrationParams([watch]))

    def _shut_down(self, _: None) -> None:
        self._status = 0
        if self._channel:
            self._channel.close()
            self._channel = None

    def _supports(self, capability: str) -> Any:
        found: Any = self._server.client_capabilities
        for name in capability.split("."):
            found = getattr(found, name, None)
        return found

    def _client(self) -> messages.Client:
        formats = self._supports("text_document.hover.content_format") or ()
        resolved = self._supports("text_document.code_action.resolve_support.properties") or ()
        return messages.Client(
            encoding=syncing.encoding_of(self._server.workspace),
            has_markdown=types.MarkupKind.Markdown in formats,
            resolves_edits="edit" in resolved
            and self._supports("text_document.code_action.data_support"),
            has_versioned_edits=bool(self._supports("workspace.workspace_edit.document_changes")),
            folders=syncing.folders_of(self._server.workspace),
        )

    def _sync(self, uri: str) -> None:
        old, new = (
            self._buffers.pop(unquote(uri), None),
            syncing.buffer_of(self._server.workspace, uri),
        )
        if new:
            self._buffers[unquote(uri)] = new
        if old and not (new and new.path == old.path):
            self._send(messages.Closed(old.path))
        if new:
            self._send(new)
        kept = {part.uri for part in new.parts} if new else set()
        for part in old.parts if old else ():
            if part.uri not in kept:
                nothing = types.PublishDiagnosticsParams(part.uri, [])
                self._server.text_document_publish_diagnostics(nothing)

    def _start(self) -> Channel:
        # The parser is what may crash, so after one death it gets a process of its own.
        channel = self._channel = Channel(self._receive, self._mourn, careful=self._deaths > 0)
        for message in (self._client(), *self._buffers.values()):
            channel.send(message)
        return channel

    def _send(self, message: object) -> None:
        (self._channel or self._start()).send(message)

    def _mourn(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel = None
        self._deaths += 1
        for number in list(self._waiting):
            self._receive(messages.Answer(number, None, "the analysis ended unexpectedly"))
        self._receive(messages.Progress(""))
        if self._deaths == 1:
            self._start()
        else:
            text = "torchsync: the analysis ended unexpectedly, and starts again at the next edit"
            self._receive(types.ShowMessageParams(types.MessageType.Error, text))

    def _receive(self, message: object) -> None:
        if self._status == 0:
            return
        match message:
            case types.PublishDiagnosticsParams(uri=uri, version=version):
                if self._server.workspace.get_text_document(uri).version == version:
                    self._server.text_document_publish_diagnostics(message)
            case types.ShowMessageParams():
                self._server.window_show_message(message)
            case messages.Answer(number, result, error):
                answer = self._waiting.get(number)
                if answer and not answer.done():
                    if error:
                        answer.set_exception(JsonRpcException(error, _REQUEST_FAILED))
                    else:
                        answer.set_result(result)
            case messages.Progress(text) if self._indicator:
                self._indicator.show(text)
            case messages.Settled() if self._has_hints:
                if self._supports("workspace.inlay_hint.refresh_support"):
                    self._server.workspace_inlay_hint_refresh(None)
