"""`noqa` comments, read as flake8 reads them."""

import tokenize

from flake8_torchsync.findings import Finding
from flake8_torchsync.reporting.codes import codes_of
from flake8_torchsync.syntax.text import split_lines


def unsuppressed(findings: list[Finding], source: str) -> list[Finding]:
    if not findings or "noqa" not in source.lower():
        return findings
    from flake8.defaults import NOQA_FILE, NOQA_INLINE_REGEXP  # type: ignore[import-untyped]

    lines = split_lines(source)
    if any(map(NOQA_FILE.match, lines)):
        return []
    spans = _spans(lines)

    def suppressed(finding: Finding) -> bool:
        first, last = spans.get(finding.line, (finding.line, finding.line))
        match = NOQA_INLINE_REGEXP.search("".join(lines[first - 1 : last]))
        if match is None:
            return False
        codes = match["codes"]
        prefixes = tuple(codes.replace(",", " ").split()) if codes else ("",)
        return any(code.startswith(prefixes) for code in codes_of(finding))

    return [finding for finding in findings if not suppressed(finding)]


def _spans(lines: list[str]) -> dict[int, tuple[int, int]]:
    """Lines that a string or a backslash joins share one comment: each one's first and last."""
    spans: dict[int, tuple[int, int]] = {}
    first = 1
    try:
        for token in tokenize.generate_tokens(iter(lines).__next__):
            if token.type in (tokenize.NL, tokenize.NEWLINE):
                last = token.start[0]
                if last > first:
                    spans.update(dict.fromkeys(range(first, last + 1), (first, last)))
                first = last + 1
    except (tokenize.TokenError, SyntaxError, ValueError):
        return {}
    return spans
