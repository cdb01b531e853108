"""Joins the summaries of a project's files into what is to be reported in each file."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from flake8_torchsync.model.summaries import Level, Root, Sighting, Summary

MAX_LOOPS = 16  # that one wait is listed under


def link(summaries: Mapping[str, Summary]) -> dict[str, list[Sighting]]:
    """The events by their file, each as it is where it runs most often."""
    owned = [(path, root) for path in sorted(summaries) for root in summaries[path].roots]
    live = [owned[index] for index in standing([root for _, root in owned])]
    by_file = defaultdict[str, list[tuple[bool, Sighting]]](list)
    for path, root in live:
        sightings = [summaries[path].sightings[number] for number in root.sightings]

        for seen in sightings:
            if seen.level is not Level.NO_GPU:
                by_file[seen.site[0]].append((seen.site[0] != path, seen))

    linked = {}
    for path, found in by_file.items():
        found.sort(key=lambda pair: pair[0])  # the file's own first
        linked[path] = list(_hottest([seen for _, seen in found]))
    return linked


def _hottest(sightings: list[Sighting]) -> Iterator[Sighting]:
    """The best sighting of each event, and then one from each other step loop that reaches it."""
    by_event = defaultdict[tuple[bytes, int], list[Sighting]](list)
    for seen in sightings:
        by_event[seen.event, seen.mode].append(seen)
    for alike in by_event.values():
        best, *others = sorted(alike, key=lambda seen: seen.rank, reverse=True)
        by_loop = {best.loop: best}
        for seen in others:
            if seen.in_loop and seen.strict <= best.strict and len(by_loop) < MAX_LOOPS:
                by_loop.setdefault(seen.loop, seen)
        yield from by_loop.values()


def standing(roots: list[Root]) -> list[int]:
    """A guess at a function stands only if no standing root really calls it."""
    guesses = defaultdict[int, list[int]](list)
    for index, root in enumerate(roots):
        guesses[root.guess].append(index)
    beats = [
        [
            other
            for function in root.outranks
            for other in guesses.get(function, ())
            # Of two guesses at one function, only a better informed one outranks the other.
            if function != root.guess or (other != index and function in roots[other].tries)
        ]
        for index, root in enumerate(roots)
    ]
    undecided_callers = Counter(index for beaten in beats for index in beaten)
    stands: dict[int, bool] = {}

    def decide(first: int) -> None:
        pending = [(first, True)]
        while pending:
            index, verdict = pending.pop()
            if index not in stands:
                stands[index] = verdict
                for other in beats[index]:
                    undecided_callers[other] -= 1
                    if verdict or not undecided_callers[other]:
                        pending.append((other, not verdict))

    for index in range(len(roots)):
        if not undecided_callers[index]:
            decide(index)
    for index in range(len(roots)):
        decide(index)  # of functions that only call each other, the first
    return [index for index in range(len(roots)) if stands[index]]
