"""What the two processes send each other, besides the protocol's own parameters."""

from pathlib import Path
from typing import Any, NamedTuple

FIX_ALL = "source.fixAll.torchsync"
SETTLE = "torchsync/settle"


class Client(NamedTuple):
    """What the editor said of itself."""

    encoding: str  # of columns
    has_markdown: bool
    resolves_edits: bool
    has_versioned_edits: bool
    folders: tuple[Path, ...]


class Part(NamedTuple):
    """A text document: a whole file, or one cell."""

    uri: str
    version: int
    text: str
    language: str


class Buffer(NamedTuple):
    """An open file, in full each time that it changes."""

    path: Path  # a notebook's ends in `.ipynb`
    parts: tuple[Part, ...]
    is_alone: bool  # it is in no file, so `path` is made up


class Closed(NamedTuple):
    path: Path


class DiskChanged(NamedTuple):
    pass


class Request(NamedTuple):
    number: int
    method: str
    params: Any


class Cancelled(NamedTuple):
    number: int


class Answer(NamedTuple):
    number: int
    result: Any
    error: str = ""


class Progress(NamedTuple):
    text: str  # empty at the end


class Settled(NamedTuple):
    """A change has been followed to its end."""
