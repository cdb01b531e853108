"""What the engine reports."""

from enum import IntEnum
from typing import NamedTuple

_LAST_OF_GROUP = {1: 11, 2: 7, 3: 5, 4: 3, 5: 4, 6: 1}
CODES = (
    "TSY001",
    *(f"TSY{group}{n:02}" for group, last in _LAST_OF_GROUP.items() for n in range(1, last + 1)),
)
_WRONG_DATA = ("TSY204", "TSY205", "TSY207", "TSY401", "TSY402")
_CRASHES = ("TSY501", "TSY502")


UNANALYSED = "TSY001"
BUG = "please report it, with the file"
NO_MEMORY = "allow it more memory, or split the file"


class Cost(IntEnum):
    """A rough order of what findings cost. Nothing is measured."""

    LOW = 0  # it is not seen to repeat, or runs in an evaluation, or finds the GPU idle
    EACH_STEP = 1
    EACH_PART = 2  # for each element, parameter or layer
    LARGE_TENSOR = 3
    WRONG_RESULT = 4  # or a crash

    @classmethod
    def of_fault(cls, code: str) -> "Cost":
        """For a finding that is not about how often a wait happens."""
        harms = code in (*_WRONG_DATA, *_CRASHES, "TSY304", "TSY305")
        return cls.WRONG_RESULT if harms else cls.EACH_STEP

    @property
    def label(self) -> str:
        return ("low", "medium", "high")[min(self, Cost.EACH_PART)]

    @property
    def reason(self) -> str:
        return _REASONS.get(self, "")


_REASONS = {
    Cost.EACH_PART: "it waits for each element, parameter or layer",
    Cost.LARGE_TENSOR: "the host fills or sends a tensor that may be large",
    Cost.WRONG_RESULT: "it can crash or give wrong results",
}


class Edit(NamedTuple):
    """New text for a span, which is counted as that of a finding is."""

    line: int
    column: int
    end_line: int
    end_column: int
    text: str
    path: str = ""  # of another file. In a finding, it is relative as that of a `Stop` is.


class Stop(NamedTuple):
    """A place on the way from a step loop to a finding."""

    path: str  # relative to the folder of the finding's file
    line: int
    cell: int | None
    scope: str  # the function that it is in, or is
    code: str

    @property
    def place(self) -> str:
        return f"{self.path}:{f'cell {self.cell}:' if self.cell else ''}{self.line}"


class Way(NamedTuple):
    """How a finding is reached."""

    start: Stop | None  # a step loop, or the `forward` or the like where no loop is seen
    calls: tuple[Stop, ...]  # outermost first
    is_loop: bool


class Finding(NamedTuple):
    """One fault. Lines count from 1; columns count characters from 0, the end exclusive."""

    line: int
    column: int
    end_line: int
    end_column: int
    code: str
    problem: str
    evidence: str  # may be empty; may name lines as "line 40"
    advice: str
    scope: str = ""  # the enclosing `Class.function`, empty at module level
    snippet: str = ""  # the reported expression, free of the file's layout
    fix: str = ""  # "safe" or "unsafe" when a rewrite exists
    edits: tuple[Edit, ...] = ()
    ways: tuple[Way, ...] = ()  # the hottest first
    strict: bool = False  # the default mode does not report it
    private: tuple[str, ...] = ()  # `fix` holds only if no other file spells one of these names
    fix_if_named: str = ""  # what it is if one does
    cost: Cost = Cost.LOW
    ties: tuple[str, ...] = ()  # findings of one file that share one of these are shown as one
    lull: str = ""  # shared by the waits, in any file, with no GPU work between them; not uploads
    moves_read: bool = False  # the fix does, which gains nothing while its lull has another wait

    def with_other_callers(self) -> "Finding":
        return self._replace(fix=self.fix_if_named, edits=self.edits if self.fix_if_named else ())

    @property
    def loops(self) -> tuple[Stop, ...]:
        return tuple(way.start for way in self.ways if way.start)

    @property
    def calls(self) -> tuple[Stop, ...]:
        return self.ways[0].calls if self.ways else ()

    @property
    def severity(self) -> str:
        """Wrong values, crashes and wrong timers are errors. Slow code is a warning."""
        return "error" if "TSY3" <= self.code <= "TSY503" or self.code in _WRONG_DATA else "warning"

    @property
    def message(self) -> str:
        evidence = f" ({self.evidence})" if self.evidence else ""
        return f"{self.problem}{evidence}; {self.advice}"


def may_pass(failure: Finding | None) -> bool:
    """The cause need not lie in the file, so another run has to try again."""
    return failure is not None and failure.advice in (BUG, NO_MEMORY)


def unanalysed(reason: str, advice: str, line: int = 1, what: str = "file") -> Finding:
    problem = f"this {what} could not be analysed because {reason}"
    return Finding(line, 0, line, 0, UNANALYSED, problem, "", advice)
