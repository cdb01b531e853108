"""`select` and `ignore`. A finding answers to its code and to its former code."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from flake8_torchsync.findings import CODES, Finding


class Codes(NamedTuple):
    selected: frozenset[str] = frozenset()
    ignored: frozenset[str] = frozenset()  # not merely left out, but turned off by name

    @classmethod
    def chosen(cls, select: Sequence[str], ignore: Sequence[str]) -> "Codes":
        """As in flake8, the longer prefix decides, and `ignore` wins a tie."""
        return cls.of((c for c in CODES if _longest(select, c) > _longest(ignore, c)), ignore)

    @classmethod
    def of(cls, selected: Iterable[str], ignore: Sequence[str]) -> "Codes":
        # A bare `TSY` says nothing of one code that it does not say of the other.
        named = frozenset(code for code in CODES if _longest(ignore, code) > len("TSY"))
        selected = frozenset(selected)
        return cls(selected, named - selected)

    def without(self, ignore: Sequence[str]) -> "Codes":
        rest = (code for code in self.selected if not code.startswith(tuple(ignore)))
        return Codes.of(rest, (*self.ignored, *ignore))

    def shown(self, finding: Finding, strict: bool) -> Finding | None:
        """The finding under the code that is asked for, if either is."""
        if finding.former in self.ignored:
            return None
        if finding.code in self.selected:
            return finding
        if (
            finding.former in self.selected
            and finding.former_mode in ("default", "strict")[: 1 + strict]
        ):
            return finding._replace(code=finding.former, former=finding.code)
        return None


def codes_of(finding: Finding) -> tuple[str, ...]:
    return (finding.code, finding.former) if finding.former else (finding.code,)


def _longest(prefixes: Sequence[str], code: str) -> int:
    return max((len(prefix) for prefix in prefixes if code.startswith(prefix)), default=0)
