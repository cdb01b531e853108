"""Pairs the waits of two reports, although lines have moved and the runs differ in length."""

from collections.abc import Callable
from difflib import SequenceMatcher
from itertools import product
from pathlib import PurePath
from typing import Literal, NamedTuple

from flake8_torchsync.runtime.reporting.report import ReportedWait, TraceReport

# How much of the shorter of two lines must be in the other, for that to be an edit of it.
_EDITED = 0.85
# A wait at the end of each epoch or every N steps falls differently into each run.
_MORE_OFTEN = 0.5
_MORE_IN_ALL = 2
_GROWTH = 1.25
# Below this, a run's time says more about chance than about its length.
_SHORTEST_SECONDS = 1.0

Pair = tuple[ReportedWait, ReportedWait]


class Length(NamedTuple):
    """How many times as long the new run was as the old one."""

    ratio: float
    by: Literal["steps", "cuda_seconds", "seconds"]


class ReportComparison(NamedTuple):
    gone: list[ReportedWait]
    new: list[ReportedWait]
    more_often: list[Pair]
    less_often: list[Pair]
    with_length: list[Pair]  # the count changed, but no more than the run's length
    kept: list[Pair]
    length: Length | None  # None if no wait had to be judged by its count


def compare(old: TraceReport, new: TraceReport) -> ReportComparison:
    gone, came = list(old.syncs), list(new.syncs)
    pairs: list[Pair] = []
    if not old.processes or not new.processes:
        pairs += _pair_unsplit(gone, came) if not old.processes else []
        pairs += [(b, a) for a, b in _pair_unsplit(came, gone)] if not new.processes else []
    for likeness in (_same, _edited):
        pairs += _pair(gone, came, likeness)
    length = _length(old, new)
    found = ReportComparison(gone, came, [], [], [], [], length)
    for pair in pairs:
        before, after = pair
        if before.per_step is not None and after.per_step is not None:
            grew = _is_more_a_step(before.per_step, after.per_step)
            fell = _is_more_a_step(after.per_step, before.per_step)
            changed = False
        else:
            # One entry of an unsplit report stands for several of the other.
            then = sum(count_of(a) for a, b in pairs if b is after)
            now = sum(count_of(b) for a, b in pairs if a is before)
            grew = _is_more_in_all(then * max(1, length.ratio), now)
            fell = _is_more_in_all(now * max(1, 1 / length.ratio), then)
            changed = _is_more_in_all(*sorted((then, now)))
        if grew or fell:
            (found.more_often if grew else found.less_often).append(pair)
        else:
            (found.with_length if changed else found.kept).append(pair)
    by_count = any(each.per_step is None for pair in pairs for each in pair)
    return found if by_count else found._replace(length=None)


def count_of(entry: ReportedWait) -> int:
    """In the process that waits there most often, so that more ranks are not more waits."""
    return max(entry.by_process, default=entry.count)


def _is_more_a_step(old: float, new: float) -> bool:
    return new >= max(old + _MORE_OFTEN, old * _GROWTH)


def _is_more_in_all(old: float, new: float) -> bool:
    return new >= max(old + _MORE_IN_ALL, old * _GROWTH)


def _length(old: TraceReport, new: TraceReport) -> Length:
    if old.steps and old.steps.seen and new.steps and new.steps.seen:
        return Length(new.steps.seen / old.steps.seen, "steps")

    def ratio(before: float, after: float) -> float:
        return max(after, _SHORTEST_SECONDS) / max(before, _SHORTEST_SECONDS)

    if old.cuda_seconds and new.cuda_seconds:
        return Length(ratio(old.cuda_seconds, new.cuda_seconds), "cuda_seconds")
    return Length(ratio(old.seconds, new.seconds), "seconds")


def _pair(
    olds: list[ReportedWait],
    news: list[ReportedWait],
    likeness: Callable[[ReportedWait, ReportedWait], float],
) -> list[Pair]:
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


def _pair_unsplit(whole: list[ReportedWait], split: list[ReportedWait]) -> list[Pair]:
    """A report without `processes` has one entry for all the lines of a library."""
    pairs = []
    for part in [each for each in split if each.library]:
        matches = [each for each in whole if _is_comparable(each, part) and _same_line(each, part)]
        if matches:
            pairs.append((max(matches, key=lambda each: _closeness(each, part)), part))
            split.remove(part)
    whole[:] = [each for each in whole if all(each is not paired for paired, _ in pairs)]
    return pairs


def _position(entry: ReportedWait) -> tuple[str, int, int]:
    return entry.file, entry.line, entry.library.line if entry.library else 0


def _is_comparable(old: ReportedWait, new: ReportedWait) -> bool:
    return old.kind == new.kind and _last(old.call) == _last(new.call)


def _same(old: ReportedWait, new: ReportedWait) -> float:
    """A library's wait is the same while the library's line is, however it is called."""
    if old.library and new.library:
        inside = _code(old.library.source) == _code(new.library.source) and old.cure == new.cure
        return inside * (1 + _same_line(old, new))
    return not old.library and not new.library and _same_line(old, new)


def _same_line(old: ReportedWait, new: ReportedWait) -> bool:
    return _code(old.source) == _code(new.source) and bool(old.source or old.line == new.line)


def _edited(old: ReportedWait, new: ReportedWait) -> float:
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


def _closeness(old: ReportedWait, new: ReportedWait) -> tuple[int, float]:
    """Decides among lines that read the same: by their paths' common end, then by frequency."""
    ends = zip(*(reversed(PurePath(each.file).parts) for each in (old, new)), strict=False)
    alike = [*(a == b for a, b in ends), False]
    return alike.index(False), -abs(round(old.per_step or 0) - round(new.per_step or 0))


def _code(source: str) -> str:
    return "".join(source.partition("  #")[0].split())


def _last(name: str | None) -> str:
    return (name or "").rpartition(".")[2]
