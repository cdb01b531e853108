"""Rewrites and checks in turn, until nothing is left that can be rewritten."""

from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeVar

from flake8_torchsync.findings import Finding
from flake8_torchsync.fixes.rewriting import CannotFix, rewrite

K = TypeVar("K")

# One rewrite can uncover another, as when a sync at one timer moves the fault to the next.
MAX_ROUNDS = 10


class Fixed(NamedTuple):
    source: str
    rewrites: int = 0
    obstacle: str = ""  # why it is left as it was


def fix(
    sources: Mapping[K, str],
    wanted: Callable[[Mapping[K, str]], Mapping[K, list[Finding]]],
    unsafe: bool,
) -> dict[K, Fixed]:
    """`wanted` gives the findings to mend in the files as they are by then."""
    levels = ("safe", "unsafe") if unsafe else ("safe",)
    files = {key: Fixed(source) for key, source in sources.items()}
    for _ in range(MAX_ROUNDS):
        before = dict(files)
        for key, findings in wanted({key: file.source for key, file in files.items()}).items():
            edits = [finding.edits for finding in findings if finding.fix in levels]
            if edits and not files[key].obstacle:
                try:
                    source, applied = rewrite(files[key].source, edits)
                    files[key] = Fixed(source, files[key].rewrites + applied)
                except CannotFix as error:
                    files[key] = Fixed(sources[key], obstacle=str(error))
        if files == before:
            break
    return files
