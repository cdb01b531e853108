"""`select` and `ignore`."""

from collections.abc import Iterable, Sequence

from flake8_torchsync.findings import CODES


def chosen(select: Sequence[str], ignore: Sequence[str]) -> frozenset[str]:
    """As in flake8, the longer prefix decides, and `ignore` wins a tie."""
    return frozenset(code for code in CODES if _longest(select, code) > _longest(ignore, code))


def without(codes: Iterable[str], ignore: Sequence[str]) -> frozenset[str]:
    return frozenset(code for code in codes if not code.startswith(tuple(ignore)))


def _longest(prefixes: Sequence[str], code: str) -> int:
    return max((len(prefix) for prefix in prefixes if code.startswith(prefix)), default=0)
