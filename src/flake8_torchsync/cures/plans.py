"""Which findings are mended together, and whether a rewrite did what it promised."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from flake8_torchsync.findings import Cost, Edit, Finding

WAIT_IS_NEEDED = "a timer or a copy relies on a wait that would go"
NO_GAIN = "the wait would stay, or another finding would come"
_WAIT = "TSY1"

Loop = tuple[Path, int]  # a step loop, by its first line


class Checked(NamedTuple):
    """The findings of one file, in strict mode."""

    found: Sequence[Finding]  # also those that are silenced, accepted or not selected
    wanted: Sequence[Finding]  # to be mended
    allowed: Sequence[Finding] = ()  # to be mended along with a loop that has a wanted one

    @property
    def mendable(self) -> list[Finding]:
        return [*self.wanted, *self.allowed]


class Located(NamedTuple):
    path: Path
    finding: Finding

    def beside(self, relative: str) -> Path:
        """A file that the finding names."""
        return Path(os.path.normpath(self.path.parent / relative)) if relative else self.path

    @property
    def place(self) -> object:
        return self.path, self.finding[:5]

    @property
    def loops(self) -> set[Loop]:
        starts = (way.start for way in self.finding.ways if way.is_loop and way.start)
        return {(self.beside(start.path), start.line) for start in starts}

    @property
    def is_wait(self) -> bool:
        return self.finding.code.startswith(_WAIT)


class Plan(NamedTuple):
    """Edits that are made all together or not at all."""

    mends: tuple[Located, ...]

    @property
    def edits(self) -> dict[Path, list[Edit]]:
        edits = defaultdict[Path, list[Edit]](list)
        for placed in self.mends:
            for edit in placed.finding.edits:
                edits[placed.beside(edit.path)].append(edit._replace(path=""))
        return edits

    @property
    def identity(self) -> object:
        """It outlasts edits to other lines."""
        return frozenset((path, f.code, f.scope, f.snippet) for path, f in self.mends)


def all_found(checked: Mapping[Path, Checked]) -> list[Located]:
    return [Located(path, finding) for path, each in checked.items() for finding in each.found]


def plans_for(mendable: Sequence[Located], found: Iterable[Located]) -> Iterator[Plan]:
    """A local rewrite stands alone. To move a read gains only if all waits beside it go too."""
    lulls, chosen = defaultdict[str, list[Located]](list), {each.place for each in mendable}
    for placed in found:
        lulls[placed.finding.lull].append(placed)
    for placed in mendable:
        if not placed.finding.moves_read:
            yield Plan((placed,))
            continue
        beside = lulls.pop(placed.finding.lull, [])
        if beside and all(each.place in chosen for each in beside):
            yield Plan(tuple(each for each in beside if each.finding.moves_read))


def faults(
    before: Iterable[Located], plans: Iterable[Plan], after: Sequence[Located]
) -> dict[Path, str]:
    """By file, what is wrong after the plans. They may change any text, so findings are counted."""
    expected = Counter(map(_kind, before))
    expected.subtract(_kind(each) for plan in plans for each in plan.mends if _goes(each))
    excess = Counter(map(_kind, after)) - +expected
    wrong = sorted((each for each in after if _kind(each) in excess), key=_is_error)
    return {each.path: WAIT_IS_NEEDED if _is_error(each) else NO_GAIN for each in wrong}


def _kind(placed: Located) -> object:
    return placed.path, placed.finding.scope, _WAIT if placed.is_wait else placed.finding.code


def _is_error(placed: Located) -> bool:
    return placed.finding.severity == "error"


def _goes(placed: Located) -> bool:
    """Other rewrites may leave one wait in place of one for each element or turn."""
    finding = placed.finding
    is_many = finding.moves_read or finding.code == "TSY101" or finding.cost is Cost.EACH_PART
    return placed.is_wait and not is_many
