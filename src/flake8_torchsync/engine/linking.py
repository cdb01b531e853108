"""Joins the summaries of a file's callers into what is to be reported in it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping

from msgspec import structs

from flake8_torchsync.model.summaries import Level, Occurrence, Root, Summary

MAX_LOOPS = 16  # that one wait is listed under


class Linker:
    """It may hold more summaries than a question allows, and they then play no part."""

    def __init__(self, summaries: Mapping[str, Summary]) -> None:
        self._summaries = summaries
        self._roots = [(path, root) for path in sorted(summaries) for root in summaries[path].roots]
        # By each function that has a guess: the roots that really call it.
        self._calling: dict[int, list[int]] = {r.guess: [] for _, r in self._roots if r.guess}
        self._seeing = defaultdict[str, list[int]](list)
        for number, (path, root) in enumerate(self._roots):
            for function in (self._calling.keys() & root.calls).difference(root.tries):
                self._calling[function].append(number)
            for file in {summaries[path].occurrences[n].site[0] for n in root.occurrences}:
                self._seeing[file].append(number)

    def sees(self, path: str) -> bool:
        return path in self._seeing

    def occurrences_in(
        self, path: str, callers: Container[str], unused: Callable[[str], Container[str]] | None
    ) -> list[Occurrence]:
        """The events in a file, each as it is where it runs most often.

        `unused` gives the classes of a file that nothing builds. Their waits are strict.
        """
        roots = self._standing(self._seeing.get(path, ()), callers)
        roots.sort(key=lambda owned: owned[0] != path)  # the file's own first
        found: list[Occurrence] = []
        for file, root in roots:
            seen = (self._summaries[file].occurrences[n] for n in root.occurrences)
            here = (s for s in seen if s.site[0] == path and s.level > Level.NO_GPU)
            is_unused = unused and root.owner and root.owner in unused(file)
            found += (
                structs.replace(s, strict=not s.mode or s.strict) if is_unused else s for s in here
            )
        return list(_hottest(found))

    def roots_reaching(self, functions: set[int]) -> list[tuple[str, Root]]:
        """Each with its file, less the guesses that real calls replace."""
        numbered = enumerate(self._roots)
        reaching = (n for n, (_, root) in numbered if not functions.isdisjoint(root.calls))
        return self._standing(reaching, self._summaries)

    def _standing(self, wanted: Iterable[int], callers: Container[str]) -> list[tuple[str, Root]]:
        """A guess at a function stands only if no standing root really calls it."""
        asked = [number for number in wanted if self._roots[number][0] in callers]
        beats: dict[int, list[int]] = {number: [] for number in asked}
        pending = list(asked)
        for number in pending:
            guess = self._roots[number][1]
            for other in self._calling.get(guess.guess, ()):
                file, root = self._roots[other]
                # Of two guesses at one function, only a better informed one outranks the other.
                if file in callers and (root.guess != guess.guess or guess.guess in guess.tries):
                    if other not in beats:
                        pending.append(other)
                    beats.setdefault(other, []).append(number)
        stands = _decide(beats)
        return [self._roots[number] for number in asked if stands[number]]


def _decide(beats: Mapping[int, list[int]]) -> dict[int, bool]:
    undecided_callers = Counter(number for beaten in beats.values() for number in beaten)
    stands: dict[int, bool] = {}
    # First those that nothing calls. Then, of functions that only call each other, the first.
    for first in sorted(beats, key=lambda number: (undecided_callers[number] > 0, number)):
        decided = [] if first in stands else [first]
        stands.setdefault(first, True)
        for number in decided:
            for other in beats[number]:
                undecided_callers[other] -= 1
                if other not in stands and (stands[number] or not undecided_callers[other]):
                    stands[other] = not stands[number]
                    decided.append(other)
    return stands


def _hottest(occurrences: list[Occurrence]) -> Iterator[Occurrence]:
    """The best occurrence of each event, and then one from each other step loop that reaches it."""
    by_event = defaultdict[tuple[bytes, int], list[Occurrence]](list)
    for seen in occurrences:
        by_event[seen.event, seen.mode].append(seen)
    for alike in by_event.values():
        best, *others = sorted(alike, key=lambda seen: seen.rank, reverse=True)
        by_loop = {best.loop: best}
        for seen in others:
            if seen.in_loop and seen.strict <= best.strict and len(by_loop) < MAX_LOOPS:
                by_loop.setdefault(seen.loop, seen)
        yield from by_loop.values()
