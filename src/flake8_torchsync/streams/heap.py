"""The open calls, and stores that can be undone, so that both sides of a branch are played."""

from collections.abc import Iterable, Sequence
from enum import IntEnum

from flake8_torchsync.streams.objects import (
    CONSTANTS,
    MISSING,
    CallArguments,
    Conditions,
    HeapClass,
    HeapDevice,
    ImportedName,
    Items,
    Routine,
    Stream,
    Thing,
    Unknown,
    Variables,
)

Changes = dict[tuple[Thing, object], object]
Condition = tuple[object, bool]


class Flow(IntEnum):
    CONTINUE = 1
    BREAK = 2
    RETURN = 3


class Arm:
    def __init__(self, condition: Condition, is_muted: bool) -> None:
        self.condition = condition
        self.is_muted = is_muted
        self.before: Changes = {}


class CallFrame(Thing):
    def __init__(
        self, scope: Variables, routine: Routine | None, given: CallArguments | None
    ) -> None:
        self.held: list[object] = []  # by the statements that are running
        super().__init__(scope=scope, held=self.held)
        self.scope = scope
        self.defines_in = scope  # what a function that is defined here sees
        self.defines: HeapClass | None = None  # set while a class body runs
        self.wanted = ""  # of a file's top level, only this name is asked for
        self.routine = routine
        self.given = given
        self.shared: set[str] = set()  # declared global or nonlocal
        self.results: list[object] = []
        self.branches: list[Arm] = []
        self.passed: list[Condition] = []
        self.exits: list[tuple[Flow, Changes]] = []  # of the branches that left early
        self.loops = 0
        self.in_last_turn = False
        self.is_muted = False
        self.knows_streams = True  # findings are placed in code that does


class Heap:
    def __init__(self) -> None:
        self.frames: list[CallFrame] = []
        self.kept: set[Thing] = set()  # by globals, or by code that we do not see
        self.shares_streams = False  # with such code

    def store(self, owner: Thing, key: object, value: object) -> None:
        for frame in self.frames:
            for branch in frame.branches:
                branch.before.setdefault((owner, key), owner.slots.get(key, MISSING))
        _put(owner, key, value)

    def open(self, condition: Condition) -> None:
        # A loop's last turn stands for all that were skipped, and only its waits are sure.
        self.frames[-1].branches.append(Arm(condition, self.in_last_turn))

    def close(self) -> Changes:
        """Undo what the innermost branch stored, and return that."""
        changes: Changes = {}
        for (owner, key), before in self.frames[-1].branches.pop().before.items():
            changes[owner, key] = owner.slots.get(key, MISSING)
            _put(owner, key, before)
        return changes

    def merge(self, paths: Sequence[Changes]) -> None:
        for owner, key in dict.fromkeys(place for changes in paths for place in changes):
            now = owner.slots.get(key, MISSING)
            self.store(owner, key, self.join([path.get((owner, key), now) for path in paths]))

    def rejoin(self, flow: Flow) -> None:
        """The branches that left with `flow` end up here."""
        frame = self.frames[-1]
        arriving = [changes for each, changes in frame.exits if each is flow]
        frame.exits = [entry for entry in frame.exits if entry[0] is not flow]
        if flow is Flow.RETURN:
            arriving = [{p: v for p, v in c.items() if p[0] is not frame.scope} for c in arriving]
        self.merge([{}, *arriving])

    def join(self, values: Sequence[object]) -> object:
        """What is either of these. An object outranks None, as the one that work is done on."""
        present = [value for value in values if value is not MISSING]
        if not all(isinstance(value, CONSTANTS) for value in present):
            present = [value for value in present if value is not None]
        if not present:
            return MISSING
        first = present[0]
        is_plain = isinstance(first, (*CONSTANTS, HeapDevice, Items, ImportedName))
        if all(value is first or (is_plain and value == first) for value in present):
            return first
        if lists := [value.known for value in present if isinstance(value, Items)]:
            longest = max(lists, key=len)
            if all(item in longest for known in lists for item in known):
                return Items(longest, True)
        self.give_away(present)
        return Unknown()

    def give_away(self, values: Iterable[object]) -> None:
        """We lose sight of these, so they may live on and be used at any time."""
        found = _reachable(values)
        self.kept |= found
        self.shares_streams |= any(isinstance(t, Stream) and not t.is_default for t in found)

    def note_streams(self) -> None:
        """The open calls deal with streams or with copies in flight."""
        for frame in self.frames:
            frame.knows_streams = True

    def alive(self) -> set[Thing]:
        return _reachable([*self.frames, *self.kept])

    @property
    def in_last_turn(self) -> bool:
        return any(frame.in_last_turn for frame in self.frames)

    def conditions(self) -> Conditions | None:
        """Those under which the code here runs. None if it may not run at all."""
        branches = [branch for frame in self.frames for branch in frame.branches]
        if any(each.is_muted for each in branches) or any(f.is_muted for f in self.frames):
            return None
        entered = frozenset(branch.condition for branch in branches)
        passed = entered.union(*(frame.passed for frame in self.frames))
        conditions = Conditions(entered, passed)
        return conditions if conditions.go_with(conditions) else None


def _put(owner: Thing, key: object, value: object) -> None:
    if value is MISSING:
        owner.slots.pop(key, None)
    else:
        owner.slots[key] = value


def _reachable(roots: Iterable[object]) -> set[Thing]:
    found: set[Thing] = set()
    pending = list(roots)
    while pending:
        value = pending.pop()
        if isinstance(value, Thing):
            if value not in found:
                found.add(value)
                pending += value.slots.values()
        elif isinstance(value, Items):
            pending += value.known
        elif isinstance(value, list):
            pending += value
    return found
