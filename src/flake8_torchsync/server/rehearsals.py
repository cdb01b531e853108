"""Tries out rewrites on the open files and on those that they reach, and writes nothing."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from lsprotocol import types

from flake8_torchsync.cures import rounds
from flake8_torchsync.cures.plans import Checked, Loop
from flake8_torchsync.cures.rounds import CannotFix, Fixed
from flake8_torchsync.findings import Finding
from flake8_torchsync.server.desk import Desk
from flake8_torchsync.server.text import Text
from flake8_torchsync.syntax.notebook import is_notebook
from flake8_torchsync.syntax.text import decode


class Rehearsal:
    def __init__(self, desk: Desk, path: Path, starts: Iterable[Path]) -> None:
        """It checks one file, and all that the files in `starts` lead to."""
        self._desk = desk
        self._path = path
        self._paths = {path}.union(*map(desk.reached_from, starts))

    def mend(self, finding: Finding) -> Fixed:
        """Along with the reads that have to move if this one does."""

        def is_chosen(path: Path, other: Finding) -> bool:
            is_same = path == self._path and other[:5] == finding[:5]
            return is_same or (finding.moves_read and other.lull == finding.lull)

        def checked(texts: rounds.Texts) -> dict[Path, Checked]:
            found = {}
            for path, each in self._desk.findings_if(self._paths, texts).items():
                chosen = [f for f in each.mendable if not texts and is_chosen(path, f)]
                found[path] = Checked(each.found, chosen)
            return found

        return rounds.fix(self._read, checked, unsafe=True)

    def mend_safely(self) -> Fixed:
        return rounds.fix(self._read, partial(self._desk.findings_if, self._paths), unsafe=False)

    def cure(self, loop: Loop) -> Fixed:
        def checked(texts: rounds.Texts) -> dict[Path, Checked]:
            found = self._desk.findings_if(self._paths, texts).items()
            return {p: Checked(each.found, (), each.mendable) for p, each in found}

        return rounds.fix(self._read, checked, unsafe=True, loops=[loop])

    def edit_for(self, fixed: Fixed) -> types.WorkspaceEdit:
        edits: dict[tuple[str, int | None], list[types.TextEdit]] = {}
        for path, source in fixed.texts.items():
            file = self._desk.files.get(path)
            part = file.drafts[0].part if file else None
            name = (part.uri, part.version) if part else (path.as_uri(), None)
            edits[name] = self._text_of(path).edits_to(source)
        return workspace_edit(self._desk, edits)

    def _read(self, path: Path) -> str:
        file = self._desk.files.get(path)
        if is_notebook(path) or not self._desk.is_checked(path):
            raise CannotFix(f"{path.name} would have to change too, and is not checked")
        if file and file.is_half_typed:
            raise CannotFix(f"{path.name} would have to change too, and has a syntax error")
        return self._text_of(path).source

    def _text_of(self, path: Path) -> Text:
        if file := self._desk.files.get(path):
            return file.drafts[0].text
        return Text(decode(path.read_bytes()).text, self._desk.client.encoding)


def workspace_edit(
    desk: Desk, edits: dict[tuple[str, int | None], list[types.TextEdit]]
) -> types.WorkspaceEdit:
    """The edits are by URI and version."""
    if not desk.client.has_versioned_edits:
        return types.WorkspaceEdit(changes={uri: each for (uri, _), each in edits.items()})
    return types.WorkspaceEdit(
        document_changes=[
            types.TextDocumentEdit(types.OptionalVersionedTextDocumentIdentifier(*name), each)
            for name, each in edits.items()
        ]
    )
