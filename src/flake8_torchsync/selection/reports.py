"""A finding with its place in a project."""

from pathlib import Path
from typing import NamedTuple

from flake8_torchsync.config import absolute
from flake8_torchsync.findings import Finding, Stop
from flake8_torchsync.terminal import shown


class Report(NamedTuple):
    path: str  # as shown to the user
    finding: Finding  # in a notebook, its lines count from the top of the cell
    text: str = ""  # the source line that it starts on
    cell: int | None = None
    parts: "tuple[Report, ...]" = ()  # if it stands for several: each as it is alone, itself first

    @property
    def each(self) -> "tuple[Report, ...]":
        return self.parts or (self,)

    @property
    def loops(self) -> list[Stop]:
        return list(map(self._as_shown, self.finding.loops))

    @property
    def way(self) -> list[Stop]:
        """From the step loop to the function that holds the finding."""
        return list(map(self._as_shown, (*self.finding.loops[:1], *self.finding.calls)))

    def _as_shown(self, stop: Stop) -> Stop:
        return stop._replace(path=shown(absolute(Path(self.path).parent / stop.path)))
