"""Joins the summaries of a project's files into what is to be reported in each file."""

from collections import Counter, defaultdict
from collections.abc import Mapping

from msgspec import structs

from flake8_torchsync.model.summaries import Level, Root, Sighting, Summary


def link(summaries: Mapping[str, Summary]) -> dict[str, list[Sighting]]:
    """Each event once, by its file, as it is where it runs most often."""
    owned = [(path, root) for path in sorted(summaries) for root in summaries[path].roots]
    live = [owned[index] for index in _live([root for _, root in owned])]
    callers = Counter(function for _, root in live for function in root.calls)
    alike = Counter[tuple[int, str]]()
    by_file = defaultdict[str, list[tuple[bool, Sighting]]](list)
    for path, root in live:
        sightings = [summaries[path].sightings[number] for number in root.sightings]
        alike.update({(seen.site[1], seen.likeness) for seen in sightings if seen.likeness})
        for seen in sightings:
            if seen.level is not Level.NO_GPU:
                by_file[seen.site[0]].append((seen.site[0] != path, seen))

    linked = {}
    for path, found in by_file.items():
        hottest: dict[bytes, Sighting] = {}
        for _, seen in sorted(found, key=lambda pair: pair[0]):  # the file's own first
            if seen.event not in hottest or _rank(seen) > _rank(hottest[seen.event]):
                hottest[seen.event] = seen
        linked[path] = [
            seen
            if alike[seen.site[1], seen.likeness] >= callers[seen.function]
            else structs.replace(seen, likeness="")
            for seen in hottest.values()
        ]
    return linked


def _rank(seen: Sighting) -> tuple[int, ...]:
    shown = seen.level >= Level.UNKNOWN and not seen.strict
    return shown, seen.level, seen.loop is not None, -len(seen.chain)


def _live(roots: list[Root]) -> list[int]:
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
