"""A finding with its place in a project."""

from typing import NamedTuple

from flake8_torchsync.findings import Finding


class Report(NamedTuple):
    path: str  # as shown to the user
    finding: Finding  # in a notebook, its lines count from the top of the cell
    text: str = ""  # the source line that it starts on
    cell: int | None = None
