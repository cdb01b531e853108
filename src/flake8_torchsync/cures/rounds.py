"""Rewrites and checks in turn, until nothing is left that can be rewritten."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from difflib import SequenceMatcher
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

from flake8_torchsync.cures import applying, layout, plans
from flake8_torchsync.cures.plans import Checked, Located, Loop, Plan
from flake8_torchsync.findings import Edit
from flake8_torchsync.syntax.text import split_lines

# One rewrite can uncover another, as when a sync at one timer moves the fault to the next.
MAX_ROUNDS = 10
NOT_PYTHON = "the result would not be valid Python"

Texts = Mapping[Path, str]


class CannotFix(Exception):
    """A file must stay as it is, for the reason given."""


class Fixed(NamedTuple):
    texts: Texts  # of the files that have changed
    mended: Counter[Path]  # findings
    left_out: list[tuple[Located, str]]  # each with the reason
    loops: dict[Loop, list[Located]]  # those that have changed, with the waits that they still have


def fix(
    read: Callable[[Path], str],
    check: Callable[[Texts], Mapping[Path, Checked]],
    unsafe: bool,
    loops: Iterable[Loop] = (),
) -> Fixed:
    """`read` may raise CannotFix. `check` is given what has changed, and answers for all files.

    `loops` get a plan even without a wanted finding.
    """
    return _Rounds(read, check, unsafe, set(loops)).run()


class _Rounds:
    def __init__(
        self,
        read: Callable[[Path], str],
        check: Callable[[Texts], Mapping[Path, Checked]],
        unsafe: bool,
        planned: set[Loop],
    ) -> None:
        self._read = cache(read)
        self._check = check
        self._unsafe = unsafe
        self._texts: Texts = {}
        self._last: tuple[Texts, Mapping[Path, Checked]] | None = None
        self._planned = planned
        self._left_out: dict[object, tuple[Plan, str]] = {}
        self._old_lines = cache(_old_lines)

    def run(self) -> Fixed:
        mended, loops = Counter[Path](), set[Loop]()
        for _ in range(MAX_ROUNDS):
            checked = self._checked(self._texts)
            found = plans.all_found(checked)
            due = self._compatible(list(plans.plans_for(self._mendable(checked), found)))
            if not due:
                break
            # Missing waits are added first, since others can go more often once they are there.
            adding = [plan for plan in due if plan.mends[0].finding.severity == "error"]
            chosen = adding or self._harmless([], due, found)
            for placed in (placed for plan in chosen for placed in plan.mends):
                mended[placed.path] += 1
                loops |= self._loops_of(placed)
            self._texts = self._with(chosen)
        self._texts = {p: layout.wrapped(self._read(p), text) for p, text in self._texts.items()}
        waits: dict[Loop, list[Located]] = {self._now(loop): [] for loop in sorted(loops)}
        for placed in plans.all_found(self._checked(self._texts)) if loops else ():
            for loop in self._loops_of(placed) & loops:
                waits[self._now(loop)].append(placed)
        left_out = [(each, why) for plan, why in self._left_out.values() for each in plan.mends]
        return Fixed(self._texts, mended, left_out, waits)

    def _mendable(self, checked: Mapping[Path, Checked]) -> list[Located]:
        chosen = [Located(path, f) for path, each in checked.items() for f in each.wanted]
        if not self._unsafe:
            return [placed for placed in chosen if placed.finding.fix == "safe"]
        self._planned.update(*map(self._loops_of, chosen))
        allowed = (Located(path, f) for path, each in checked.items() for f in each.allowed)
        chosen += (placed for placed in allowed if self._planned & self._loops_of(placed))
        return [placed for placed in chosen if placed.finding.fix]

    def _loops_of(self, placed: Located) -> set[Loop]:
        """By their lines in the old text, which stay."""
        return {
            (path, self._lines_of(path)[line - 1] if path in self._texts else line)
            for path, line in placed.loops
        }

    def _lines_of(self, path: Path) -> list[int]:
        return self._old_lines(self._read(path), self._texts[path])

    def _now(self, loop: Loop) -> Loop:
        path, line = loop
        if path not in self._texts:
            return loop
        return path, bisect_left(self._lines_of(path), line) + 1

    def _compatible(self, candidates: list[Plan]) -> list[Plan]:
        """Those that can be carried out now. One that meets an earlier one has to wait."""
        chosen, made = [], defaultdict[Path, list[Edit]](list)
        for plan in candidates:
            if plan.identity in self._left_out:
                continue
            edits = plan.edits
            try:
                for path in edits:
                    self._read(path)
            except CannotFix as error:
                self._leave_out(plan, str(error))
                continue
            pairs = (pair for p, own in edits.items() for pair in product(own, made[p] + own))
            if any(applying.collide(*pair) for pair in pairs):
                continue
            if not all(map(applying.is_valid, map(self._with([plan]).__getitem__, edits))):
                self._leave_out(plan, NOT_PYTHON)
                continue
            chosen.append(plan)
            for path, own in edits.items():
                made[path] += own
        return chosen

    def _harmless(self, taken: list[Plan], more: list[Plan], found: list[Located]) -> list[Plan]:
        """`taken`, and those of `more` that remove their waits and bring no finding. It bisects."""
        if not more:
            return taken
        after = plans.all_found(self._checked(self._with(taken + more)))
        faults = plans.faults(found, taken + more, after)
        if not faults:
            return taken + more
        touching = {path: [plan for plan in more if path in plan.edits] for path in faults}
        # A timer can be spoilt from afar. Anything else is the fault of an edit in its own file.
        alone = [(own[0], faults[path]) for path, own in touching.items() if len(own) == 1]
        guilty = {plan: why for plan, why in alone if why == plans.NO_GAIN}
        if len(more) == 1:
            guilty = {more[0]: min(faults.values())}
        for plan, why in guilty.items():
            self._leave_out(plan, why)
        if guilty:
            return self._harmless(taken, [plan for plan in more if plan not in guilty], found)
        # Each faulty file is halved at the same time.
        suspects = {plan for own in touching.values() for plan in own[len(own) // 2 :]}
        later = [plan for plan in more if plan in suspects]
        if len(later) in (0, len(more)):
            later = more[len(more) // 2 :]
        sooner = self._harmless(taken, [plan for plan in more if plan not in later], found)
        return self._harmless(sooner, later, found)

    def _leave_out(self, plan: Plan, reason: str) -> None:
        self._left_out[plan.identity] = plan, reason

    def _with(self, chosen: list[Plan]) -> Texts:
        edits = defaultdict[Path, list[Edit]](list)
        for path, own in (item for plan in chosen for item in plan.edits.items()):
            edits[path] += own
        texts = {path: self._texts.get(path) or self._read(path) for path in edits}
        return {**self._texts, **{p: applying.apply(texts[p], own) for p, own in edits.items()}}

    def _checked(self, texts: Texts) -> Mapping[Path, Checked]:
        if self._last is None or self._last[0] != texts:
            self._last = texts, self._check(texts)
        return self._last[1]


def _old_lines(old: str, new: str) -> list[int]:
    """For each line of the new text, the number of the one that it is or has replaced."""
    blocks = SequenceMatcher(None, split_lines(old), split_lines(new), False).get_opcodes()
    return [min(a + n + 1, end) for _, a, end, b, stop in blocks for n in range(stop - b)]
