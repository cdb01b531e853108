"""Code actions. A fix is made by running `fixes` on the text, and comparing the two."""

import contextlib
import tokenize
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from flake8.defaults import NOQA_INLINE_REGEXP  # type: ignore[import-untyped]
from lsprotocol import types

from flake8_torchsync.cures import rounds
from flake8_torchsync.findings import UNANALYSED, Finding
from flake8_torchsync.server.drafts import Draft
from flake8_torchsync.server.messages import FIX_ALL, Client
from flake8_torchsync.syntax.locator import shortened
from flake8_torchsync.syntax.text import split_lines

QUICK_FIX = types.CodeActionKind.QuickFix.value
Found = list[tuple[Finding, types.Diagnostic]]


class Refusal(Exception):
    """The text tells the user why."""


class Actions:
    """Those of one version of a file or a cell."""

    def __init__(
        self, draft: Draft, found: Found, client: Client, check: Callable[[str], list[Finding]]
    ) -> None:
        """`check` gives what would be shown if the file held another text."""
        self._draft = draft
        self._found = found
        self._client = client
        self._check = check

    def offered(self, params: types.CodeActionParams, with_fixes: bool) -> list[types.CodeAction]:
        only, actions = params.context.only, []
        for action in self._all(params.range, with_fixes):
            if only and not any(f"{action.kind}.".startswith(f"{_text(kind)}.") for kind in only):
                continue
            with contextlib.suppress(Refusal):
                is_ready = action.edit or self._client.resolves_edits
                actions.append(action if is_ready else self.resolved(action))
        return actions

    def resolved(self, action: types.CodeAction) -> types.CodeAction:
        data: Any = action.data
        source = self._draft.text.source
        chosen = [finding for finding, _ in self._found if _key(finding) == data["finding"]]
        if data["version"] != self._draft.part.version or (data["finding"] and not chosen):
            raise Refusal("the code has changed since the fix was offered")

        def checked(texts: Mapping[int, str]) -> dict[int, rounds.Checked]:
            if texts[0] == source:
                found = [finding for finding, _ in self._found]
                return {0: rounds.Checked(chosen[:1] or found, found)}
            found = self._check(texts[0])
            return {0: rounds.Checked([] if chosen else found, found)}

        fixed = rounds.fix({0: source}, checked, unsafe=bool(chosen))[0]
        if fixed.source == source:
            cause = rounds.WAIT_IS_NEEDED if fixed.held_back else "no rewrite applies"
            raise Refusal(f"the file cannot be fixed: {fixed.obstacle or cause}")
        action.edit = self._edit(self._draft.text.edits_to(fixed.source))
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
                label = "" if finding.fix == "safe" else " (unsafe: it may change behaviour)"
                yield types.CodeAction(
                    f"Fix {finding.code} in {shortened(finding.snippet)}{label}",
                    QUICK_FIX,
                    [diagnostic],
                    is_preferred=finding.fix == "safe",
                    data=self._data(_key(finding)),
                )
        if with_fixes and any(finding.fix == "safe" for finding, _ in self._found):
            yield types.CodeAction(
                "Fix all that torchsync can fix safely", FIX_ALL, data=self._data("")
            )
        by_line = {(f.line, f.code): d for f, d in near if f.code != UNANALYSED}
        for (line, code), diagnostic in by_line.items():
            if edit := self._noqa(line, code):
                title = f"Silence {code} on line {line} with a noqa comment"
                yield types.CodeAction(title, QUICK_FIX, [diagnostic], edit=self._edit([edit]))

    def _data(self, finding: str) -> dict[str, object]:
        part = self._draft.part
        return {"uri": part.uri, "version": part.version, "finding": finding}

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
        if not self._client.has_versioned_edits:
            return types.WorkspaceEdit(changes={part.uri: edits})
        document = types.OptionalVersionedTextDocumentIdentifier(part.uri, part.version)
        return types.WorkspaceEdit(document_changes=[types.TextDocumentEdit(document, edits)])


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
