"""Which waits are worth removing, in which order, and which only together."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

# Of a step's time. Less is within the noise of a measurement.
WORTHWHILE = 0.01
# The search takes a replay for each pair of these. Further lines are taken as one.
_SEARCHED = 12


class Group(NamedTuple):
    sites: list[int]
    saves: float  # of the step's time, once the groups before it are gone


def groups(sites: Sequence[int], saves: Callable[[frozenset[int]], float]) -> list[Group]:
    """The worthwhile removals, best first. `sites` has the likeliest first.

    A wait that is removed hands its time on to the next, so a line may gain little alone.
    """
    gain = functools.cache(saves)
    parts = [frozenset([site]) for site in sites[:_SEARCHED]]
    if rest := frozenset(sites[_SEARCHED:]):
        parts.append(rest)
    # Put back the waits that are missed least. Read backwards, that is the order to remove them in.
    stages = [frozenset(sites)]
    while parts:
        least = max(reversed(parts), key=lambda part: round(gain(stages[0] - part), 4))
        parts.remove(least)
        stages.insert(0, stages[0] - least)
    found = []
    while len(stages) > 1:
        # As far as brings most for each line.
        before = stages[0]
        reach = max(
            range(1, len(stages)), key=lambda count: (gain(stages[count]) - gain(before)) / count
        )
        stages = stages[reach:]
        if (more := gain(stages[0]) - gain(before)) * len(sites) < WORTHWHILE:
            break
        found.append(Group([site for site in sites if site in stages[0] - before], more))
    return found
