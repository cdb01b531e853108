"""What inference records for the rules. The order of events does not matter; see `steps`."""

from enum import Enum, auto
from typing import NamedTuple

from libcst import BaseExpression, CSTNode

from flake8_torchsync.model.values import Mark, Value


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


_COPIES = ("move", "`.cpu()`", "`.to()` to the host", "`.tolist()`")


class Wait(NamedTuple):
    """The host waits for the GPU at `node`, over the tensor `subject`."""

    cause: Cause
    node: CSTNode
    subject: BaseExpression
    value: Value
    what: str  # the operation or construct
    advice: str = ""  # where the operation table has some
    only_tested: bool = False  # nothing but the truth of the result is used
    plain_target: bool = False  # an upload whose one argument is known to be a device
    always: bool = True  # every run of the function has this wait, over such a value

    @property
    def moves_data(self) -> bool:
        """It copies a whole tensor, rather than a number or what a factory makes."""
        if self.cause is Cause.BUILT and not self.value.marks & Mark.FROM_NUMBERS:
            return False
        return self.value.rank != 0 and (self.what in _COPIES or self.cause is Cause.UPLOAD)


class AsyncCopy(NamedTuple):
    """A `non_blocking` copy. `host` is its host side."""

    node: CSTNode
    upload: bool
    subject: BaseExpression
    host: Value


class PinLost(NamedTuple):
    operation: CSTNode
    pinned_at: CSTNode | None
    rebound: BaseExpression | None = None  # the variable that held the pinned tensor
    copied_at: CSTNode | None = None


class PinRestored(NamedTuple):
    operation: CSTNode


class PinDiscarded(NamedTuple):
    node: CSTNode
    subject: BaseExpression
    local: bool  # a variable of this scope
    own: bool  # and one that no caller or container is known to share


class UntimedEvent(NamedTuple):
    node: CSTNode
    subject: BaseExpression


class Averaged(NamedTuple):
    """These durations are added up, none left out."""

    durations: frozenset[CSTNode]


Event = Wait | AsyncCopy | PinLost | PinRestored | PinDiscarded | UntimedEvent | Averaged
