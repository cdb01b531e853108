"""Pairs the waits of two reports, although lines have moved and the runs differ in length."""

from collections.abc import Callable
from difflib import SequenceMatcher
from itertools import product
from pathlib import PurePath
from typing import NamedTuple

from flake8_torchsync.runtime.reporting.report import Entry, Report

# How much of the shorter of two lines must be in the other, for that to be an edit of it.
_EDITED = 0.85
# A wait at the end of each epoch or every N steps falls differently into each run.
_MORE_OFTEN = 0.5


class Comparison(NamedTuple):
    gone: list[Entry]
    new: list[Entry]
    more_often: list[tuple[Entry, Entry]]
    less_often: list[tuple[Entry, Entry]]
    kept: list[tuple[Entry, Entry]]


def compare(old: Report, new: Report) -> Comparison:
    gone, came = list(old.syncs), list(new.syncs)
    pairs: list[tuple[Entry, Entry]] = []
    if not old.processes or not new.processes:
        pairs += _pair_unsplit(gone, came) if not old.processes else []
        pairs += [(b, a) for a, b in _pair_unsplit(came, gone)] if not new.processes else []
    for likeness in (_same, _edited):
        pairs += _pair(gone, came, likeness)
    more = [(before, after) for before, after in pairs if _has_grown(before, after)]
    less = [(before, after) for before, after in pairs if _has_grown(after, before)]
    return Comparison(gone, came, more, less, [pair for pair in pairs if pair not in more + less])


def _has_grown(old: Entry, new: Entry) -> bool:
    if old.per_step is None or new.per_step is None:
        return False
    return new.per_step - old.per_step >= max(_MORE_OFTEN, old.per_step / 4)


def _pair(
    olds: list[Entry], news: list[Entry], likeness: Callable[[Entry, Entry], float]
) -> list[tuple[Entry, Entry]]:
    """Takes the pairs out of the lists. Lines that read the same are paired in their order."""
    candidates = [
        (score, _closeness(old, new), old, new)
        for old, new in product(sorted(olds, key=_position), sorted(news, key=_position))
        if _is_comparable(old, new) and (score := likeness(old, new))
    ]
    pairs = []
    for *_, old, new in sorted(candidates, key=lambda each: each[:2], reverse=True):
        if old in olds and new in news:
            pairs.append((old, new))
            olds.remove(old)
            news.remove(new)
    return pairs


def _pair_unsplit(whole: list[Entry], split: list[Entry]) -> list[tuple[Entry, Entry]]:
    """A report without `processes` has one entry for all the lines of a library."""
    pairs = []
    for part in [each for each in split if each.library]:
        matches = [each for each in whole if _is_comparable(each, part) and _same_line(each, part)]
        if matches:
            pairs.append((max(matches, key=lambda each: _closeness(each, part)), part))
            split.remove(part)
    whole[:] = [each for each in whole if all(each is not paired for paired, _ in pairs)]
    return pairs


def _position(entry: Entry) -> tuple[str, int, int]:
    return entry.file, entry.line, entry.library.line if entry.library else 0


def _is_comparable(old: Entry, new: Entry) -> bool:
    return old.kind == new.kind and _last(old.call) == _last(new.call)


def _same(old: Entry, new: Entry) -> float:
    """A library's wait is the same while the library's line is, however it is called."""
    if old.library and new.library:
        inside = _code(old.library.source) == _code(new.library.source) and old.cure == new.cure
        return inside * (1 + _same_line(old, new))
    return not old.library and not new.library and _same_line(old, new)


def _same_line(old: Entry, new: Entry) -> bool:
    return _code(old.source) == _code(new.source) and bool(old.source or old.line == new.line)


def _edited(old: Entry, new: Entry) -> float:
    if old.library and new.library:
        if _last(old.library.function) != _last(new.library.function):
            return 0.0
        sources = old.library.source, new.library.source
    elif old.library or new.library or PurePath(old.file).name != PurePath(new.file).name:
        return 0.0
    else:
        sources = old.source, new.source
    before, after = map(_code, sources)
    matcher = SequenceMatcher(None, before, after, autojunk=False)
    shared = sum(block.size for block in matcher.get_matching_blocks() if block.size > 1)
    return matcher.ratio() if shared and shared >= _EDITED * min(len(before), len(after)) else 0.0


def _closeness(old: Entry, new: Entry) -> tuple[int, float]:
    """Decides among lines that read the same: by their paths' common end, then by frequency."""
    ends = zip(*(reversed(PurePath(each.file).parts) for each in (old, new)), strict=False)
    alike = [*(a == b for a, b in ends), False]
    return alike.index(False), -abs(round(old.per_step or 0) - round(new.per_step or 0))


def _code(source: str) -> str:
    return "".join(source.partition("  #")[0].split())


def _last(name: str | None) -> str:
    return (name or "").rpartition(".")[2]
