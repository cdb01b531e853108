"""What a watched program did, summed up by line."""

import linecache
from dataclasses import dataclass
from typing import Literal, NamedTuple

Kind = Literal["sync", "download", "upload", "unpinned-download", "unpinned-upload", "synchronize"]


@dataclass(frozen=True)
class LibraryLine:
    """The innermost line of a library that waited."""

    file: str
    line: int
    function: str
    source: str


class Place(NamedTuple):
    file: str
    line: int
    call: str | None
    library: LibraryLine | None = None
    cure: str | None = None


Site = tuple[Place, Kind]


@dataclass
class Sync:
    """All the waits of one kind on one line, and inside a library on one line of that."""

    file: str
    line: int
    source: str
    kind: Kind
    call: str | None  # the library function that this line called, if the wait was inside it
    count: int = 0
    seconds: float = 0.0
    library: LibraryLine | None = None
    cure: str | None = None  # the library's setting that avoids the wait


class Recording:
    """Adds waits up as they happen, so that it grows with lines and not with steps."""

    def __init__(self) -> None:
        self.syncs: list[Sync] = []
        self.by_site: dict[Site, Sync] = {}

    def add(self, place: Place, kind: Kind, seconds: float) -> None:
        sync = self.by_site.get((place, kind))
        if sync is None:
            # Read now: the file may be edited before a long run ends.
            source = linecache.getline(place.file, place.line).strip()
            sync = self.by_site[place, kind] = Sync(source=source, kind=kind, **place._asdict())
            self.syncs.append(sync)
        sync.count += 1
        sync.seconds += seconds

    def sort(self) -> None:
        """Put the worst first."""
        self.syncs.sort(key=lambda sync: (-sync.seconds, -sync.count, sync.file, sync.line))
