"""Code actions. A fix is made by trying it out, and comparing the texts."""

import contextlib
import tokenize
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flake8.defaults import NOQA_INLINE_REGEXP  # type: ignore[import-untyped]
from lsprotocol import types

from flake8_torchsync.cures.plans import Located, Loop
from flake8_torchsync.findings import UNANALYSED, Finding
from flake8_torchsync.server.desk import Desk
from flake8_torchsync.server.drafts import Draft, OpenFile
from flake8_torchsync.server.messages import FIX_ALL
from flake8_torchsync.server.rehearsals import Rehearsal, workspace_edit
from flake8_torchsync.syntax.locator import shortened
from flake8_torchsync.syntax.text import split_lines

QUICK_FIX = types.CodeActionKind.QuickFix.value
_UNSAFE = " (unsafe: it may change behaviour)"
Found = list[tuple[Finding, types.Diagnostic]]


class Refusal(Exception):
    """The text tells the user why."""


class Actions:
    """Those of one version of a file or a cell."""

    def __init__(self, desk: Desk, file: OpenFile, draft: Draft) -> None:
        self._desk = desk
        self._file = file
        self._draft = draft
        self._found = desk.found_in(file, draft)

    def offered(self, params: types.CodeActionParams, with_fixes: bool) -> list[types.CodeAction]:
        only, actions = params.context.only, []
        for action in list(self._all(params.range, with_fixes)):
            if only and not any(f"{action.kind}.".startswith(f"{_text(kind)}.") for kind in only):
                continue
            with contextlib.suppress(Refusal):
                is_ready = action.edit or self._desk.client.resolves_edits
                actions.append(action if is_ready else self.resolved(action))
        return actions

    def resolved(self, action: types.CodeAction) -> types.CodeAction:
        data: Any = action.data
        chosen = [finding for finding, _ in self._found if _key(finding) == data["finding"]]
        if data["version"] != self._draft.part.version or (data["finding"] and not chosen):
            raise Refusal("the code has changed since the fix was offered")
        path = self._file.path
        if data["loop"]:
            loop = Path(data["loop"][0]), data["loop"][1]
            rehearsal = Rehearsal(self._desk, path, [loop[0]])
            fixed = rehearsal.cure(loop)
        elif chosen:
            starts = [file for file, _ in Located(path, chosen[0]).loops if chosen[0].moves_read]
            rehearsal = Rehearsal(self._desk, path, starts)
            fixed = rehearsal.mend(chosen[0])
        else:
            rehearsal = Rehearsal(self._desk, path, [])
            fixed = rehearsal.mend_safely()
        if not fixed.texts:
            cause = fixed.left_out[0][1] if fixed.left_out else "no rewrite applies"
            raise Refusal(f"the file cannot be fixed: {cause}")
        action.edit = rehearsal.edit_for(fixed)
        return action

    def _all(self, span: types.Range, with_fixes: bool) -> Iterator[types.CodeAction]:
        # By lines, so that the cursor need not be on the very expression.
        near = [
            (finding, diagnostic)
            for finding, diagnostic in self._found
            if finding.line - 1 <= span.end.line and span.start.line <= finding.end_line - 1
        ]
        for finding, diagnostic in near:
            if finding.fix and with_fixes:
                label = "" if finding.fix == "safe" else _UNSAFE
                yield types.CodeAction(
                    f"Fix {finding.code} in {shortened(finding.snippet)}{label}",
                    QUICK_FIX,
                    [diagnostic],
                    is_preferred=finding.fix == "safe",
                    data=self._data(_key(finding)),
                )
        if with_fixes and not self._file.is_notebook:
            yield from self._plans(near, span)
        if with_fixes and any(finding.fix == "safe" for finding, _ in self._found):
            yield types.CodeAction(
                "Fix all that torchsync can fix safely", FIX_ALL, data=self._data("")
            )
        by_line = {(f.line, f.code): d for f, d in near if f.code != UNANALYSED}
        for (line, code), diagnostic in by_line.items():
            if edit := self._noqa(line, code):
                title = f"Silence {code} on line {line} with a noqa comment"
                yield types.CodeAction(title, QUICK_FIX, [diagnostic], edit=self._edit([edit]))

    def _plans(self, near: Found, span: types.Range) -> Iterator[types.CodeAction]:
        """For the loops of the findings there, and for one whose head is there."""
        path = self._file.path
        heads = {(path, line + 1) for line in range(span.start.line, span.end.line + 1)}
        wanted = heads.union(*(Located(path, finding).loops for finding, _ in near))
        curable = set[Loop]().union(
            *(Located(path, f).loops for f in self._desk.mendable(self._file))
        )
        for file, line in sorted(wanted & curable):
            where = f"line {line}" + f" of {file.name}" * (file != path)
            yield types.CodeAction(
                f"Cure the loop at {where}{_UNSAFE}",
                QUICK_FIX,
                [each for finding, each in near if (file, line) in Located(path, finding).loops],
                data=self._data("", [str(file), line]),
            )

    def _data(self, finding: str, loop: object = None) -> dict[str, object]:
        part = self._draft.part
        return {"uri": part.uri, "version": part.version, "finding": finding, "loop": loop}

    def _noqa(self, line: int, code: str) -> types.TextEdit | None:
        end = _next_comment(self._draft.python(), line)
        if end is None:
            return None
        line, comment = end
        text = self._draft.text.line(line)
        present = NOQA_INLINE_REGEXP.search(comment)
        if present and present["codes"]:
            after = present.start("codes") + len(present["codes"].rstrip(", \t"))
            start = stop = len(text) - len(comment) + after
            added = f", {code}"
        else:
            start, stop, added = len(text.rstrip()), len(text), f"  # noqa: {code}"
        return types.TextEdit(self._draft.text.range(line, start, line, stop), added)

    def _edit(self, edits: list[types.TextEdit]) -> types.WorkspaceEdit:
        part = self._draft.part
        return workspace_edit(self._desk, {(part.uri, part.version): edits})


def _text(kind: types.CodeActionKind | str) -> str:
    return kind.value if isinstance(kind, types.CodeActionKind) else kind


def _key(finding: Finding) -> str:
    return repr((*finding[:5], finding.fix))


def _next_comment(source: str, line: int) -> tuple[int, str] | None:
    """The first line from `line` on that can end in a comment, and the one that it has."""
    comment = ""
    with contextlib.suppress(tokenize.TokenError, SyntaxError, ValueError):
        for token in tokenize.generate_tokens(iter(split_lines(source)).__next__):
            if token.start[0] >= line:
                if token.type in (tokenize.NL, tokenize.NEWLINE):
                    return token.start[0], comment
                comment = token.string if token.type == tokenize.COMMENT else ""
    return None
