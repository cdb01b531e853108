"""What inference and the timeline record for the rules. Each event is about its `node`."""

from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from flake8_torchsync.model.values import Device, Kind, Mark, Value
from flake8_torchsync.syntax.nodes import Expression, Node


class Cause(Enum):
    WALK = auto()  # a builtin iterates a tensor
    COMPARE = auto()  # a builtin compares or tests tensors one by one
    CONDITION = auto()
    READ = auto()
    NUMBER = auto()
    FORMAT = auto()
    SHAPE = auto()  # the size of the result depends on the data
    CHECK = auto()  # the operation validates or steers on the host
    BUILT = auto()  # an upload of something made on the spot
    UPLOAD = auto()
    LIBRARY = auto()
    IDLE = auto()  # the call does nothing but wait


class Use(Enum):
    """What the waited-for value is for, which decides the cure."""

    OTHER = auto()
    TOTAL = auto()  # it is added to a running total
    COLLECTED = auto()  # it goes into a list
    STASHED = auto()  # a whole tensor does, and the GPU may have no room for them all
    ELEMENT = auto()  # it is one of a tensor's elements, which a loop reads in turn
    ROW = auto()  # the same, but it has been worked on or handed on since
    FACTOR = auto()  # it only scales a loss or the like
    LISTED = auto()  # a comprehension reads one number from each of several tensors
    UNCHANGED = auto()  # a loop reads the same value on each turn
    COMPUTED = auto()  # torch works on it on the host, and the result goes back
    LOGGED = auto()
    METERED = auto()  # a meter or the like takes note of it
    REPORTED = auto()  # it is a statistic, which other code shows or adds up
    STATE = auto()  # an object keeps it: a flag that is tested, or a tensor that is uploaded
    CONSTANT = auto()  # a module uploads it, though it never changes
    PRESENCE = auto()  # the branch seems to ask whether an attribute is set
    CLAMP = auto()  # the branch limits the tested value
    SELECT = auto()  # the branch only picks between values of one shape
    STOP = auto()  # the branch ends a loop
    SKIP = auto()  # the branch saves work on a mask that may be empty
    SHORTCUT = auto()  # the branch handles an empty or a trivial case apart
    CHECK = auto()  # the branch raises
    SIZE = auto()
    MASKED = auto()  # a selection that is only reduced or assigned to
    NEEDED = auto()  # the host cannot go on without it, as a simulator needs its action


CURABLE_USES = frozenset(Use) - {Use.OTHER, Use.SIZE, Use.STASHED, Use.NEEDED}
# Their cures change a line or two, and nothing that the program shows.
MECHANICAL_USES = frozenset({Use.TOTAL, Use.COLLECTED, Use.ELEMENT, Use.LISTED, Use.METERED})


class Traits(NamedTuple):
    """The part of a value that rules read."""

    kind: Kind
    device: Device
    marks: int
    dtype: str | None
    rank: int | None
    pinned: bool | None

    @classmethod
    def of(cls, value: Value) -> "Traits":
        return cls(value.kind, value.device, value.marks, value.dtype, value.rank, value.pinned)

    @property
    def needs_no_pinning(self) -> bool:
        """It is as good as sure to be under 1 MB, so a `non_blocking` upload does not stall."""
        is_indices = self.rank == 1 and self.dtype in ("bool", "int")
        # What was pinned, and has lost that by its gaps, was pinned for its size.
        is_plain = not self.marks & (Mark.STAGING | Mark.LARGE)
        is_tokens = self.rank == 2 and self.dtype == "int" and is_plain
        is_marked = bool(self.marks & (Mark.TINY | Mark.SPACED))
        return is_marked or self.rank == 0 or is_indices or is_tokens


class Event(Struct, array_like=True, frozen=True, tag=True):
    node: Node


FROM_LIST = "building a tensor from a list"
_COPIES = ("move", "`.cpu()`", "`.to()` to the host", "`.tolist()`")


class Wait(Event, frozen=True):
    """The host waits for the GPU over the tensor `subject`."""

    cause: Cause
    subject: Expression
    value: Traits
    what: str  # the operation or construct
    advice: str = ""  # where the operation table or a library model has some
    curable: bool = True  # a cure can be named
    use: Use = Use.OTHER
    about: Expression | None = None  # what the cure has to name: a total, a list, a loader

    plain_target: bool = False  # an upload whose one argument is known to be a device
    on_gpu: bool = True  # something speaks for a GPU here, or else only strict mode reports it

    @property
    def moves_data(self) -> bool:
        """It copies a whole tensor, rather than a number or what a factory makes."""
        if self.cause is Cause.BUILT and not self.value.marks & Mark.FROM_NUMBERS:
            return False
        return self.value.rank != 0 and (self.what in _COPIES or self.cause is Cause.UPLOAD)

    @property
    def is_upload(self) -> bool:
        return self.cause in (Cause.BUILT, Cause.UPLOAD)

    @property
    def is_test(self) -> bool:
        return self.cause in (Cause.CONDITION, Cause.COMPARE)

    @property
    def is_large(self) -> bool:
        """An upload that costs more than the wait: the host also fills or copies much memory."""
        marks = self.value.marks
        may_be = marks & Mark.LARGE or self.use in (Use.STATE, Use.CONSTANT)
        return (
            self.is_upload
            and self.what in ("move", "copy")
            and bool(may_be)
            and not marks & Mark.TINY
        )

    @property
    def costs_only_its_wait(self) -> bool:
        """So that on an idle GPU it costs next to nothing."""
        return self.cause is not Cause.WALK and not (self.cause is Cause.BUILT and self.is_large)


class Halt(Event, frozen=True):
    """The host waits for a stream or an event."""


class Host(Event, frozen=True):
    """The host reads a clock or a buffer. A fix may want to put a wait here."""


class Branch(Event, frozen=True):
    """Python tests the number that this wait has read."""


class AsyncCopy(Event, frozen=True):
    """A `non_blocking` copy. `host` is its host side."""

    upload: bool
    subject: Expression
    host: Traits
    loader: Node | None


class SlowCopy(Event, frozen=True):
    """A blocking `copy_` between the GPU and `subject`, an unpinned buffer that an object keeps."""

    upload: bool
    subject: Expression


class FreedSource(Event, frozen=True):
    """Nothing holds the source of this `non_blocking` upload once the statement is over."""

    subject: Expression
    is_sure: bool  # or else it is a batch, which its iterator may hold, or may not be on the host


class HostRead(Event, frozen=True):
    """Python takes the value of a host tensor. Nothing waits, but a compiler cannot follow."""

    subject: Expression
    is_test: bool


class Setting(Enum):
    ANOMALY_DETECTION = auto()
    LAUNCH_BLOCKING = auto()
    COUNTERS_MOVED = auto()  # an optimizer's, to the GPU
    COUNTERS_LOADED = auto()


class SlowSetting(Event, frozen=True):
    setting: Setting

    @property
    def is_for_debugging(self) -> bool:
        return self.setting in (Setting.ANOMALY_DETECTION, Setting.LAUNCH_BLOCKING)


class EachWeight(Event, frozen=True):
    """A loop changes a model's tensors one by one."""

    loop: Node
    operation: str  # its `_foreach_` twin


class PinLost(Event, frozen=True):
    pinned_at: Node | None
    rebound: Expression | None = None  # the variable that held the pinned tensor
    copied_at: Node | None = None


class PinRestored(Event, frozen=True):
    """The result of this operation is pinned again."""


class PinDiscarded(Event, frozen=True):
    subject: Expression


class UntimedEvent(Event, frozen=True):
    subject: Expression


class Averaged(Event, frozen=True):
    """This duration is added to others, none left out."""
