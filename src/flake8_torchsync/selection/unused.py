"""TSY002: comments that name our codes and silence nothing."""

from collections.abc import Iterator, Sequence

from flake8_torchsync.findings import CODES, Finding
from flake8_torchsync.selection.comments import Comment

# It is about comments, not code, so it has no place among the engine's rules.
CODE = "TSY002"
NAME = "unused-noqa"
SUMMARY = "This comment silences nothing."
DOCUMENTATION = """
A `# noqa` or `# torchsync: ignore` comment names a TSY code that is not found there, not even in
strict mode. Left in place, it would hide the next real finding. Only
`torchsync check --report-unused-noqa` reports it.

**When to ignore it.** The finding shows only with other `hot`, `cold` or `no-sync` patterns, or
the file is also checked as part of another project. Add TSY002 to the comment's codes.
"""


def unused(
    comments: Sequence[Comment], findings: Sequence[Finding], codes: frozenset[str]
) -> Iterator[Finding]:
    """`findings` are all that strict mode finds, whatever is selected."""
    for comment in comments:
        if comment.place is None or CODE in comment.prefixes or not codes:
            continue
        line, column, end = comment.place
        found = {f.code for f in findings if comment.silences(f.line, f.code)}
        idle = [
            prefix
            for prefix in dict.fromkeys(comment.prefixes)
            # A bare `noqa` may be meant for another tool.
            if prefix.startswith("TSY") or not comment.is_noqa
            if not any(code.startswith(prefix) for code in found)
            # A run cannot speak for the rules that it was told to leave out.
            if all(code in codes for code in CODES if code.startswith(prefix))
        ]
        if not idle:
            continue
        named = ", ".join(idle)
        kind = "noqa" if comment.is_noqa else "torchsync: ignore"
        problem = f"this `{kind}` comment silences {f'no {named}' if named else 'nothing'}"
        advice = "remove it" if set(idle) == set(comment.prefixes) else f"remove {named} from it"
        yield Finding(line, column, line, end, CODE, problem, "", advice, snippet=named)
