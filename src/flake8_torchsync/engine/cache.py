"""A store of bytes in the user's cache folder. Whatever happens to it changes only speed."""

import contextlib
import os
import sqlite3
import sys
import time
import zlib
from collections.abc import Callable, Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from flake8_torchsync.project.files import digest
from flake8_torchsync.terminal import shown

MAX_BYTES = 512 * 2**20
_WRITE_EVERY_SECONDS = 1.0
_BUSY_SECONDS = 2.0
# How long a run waits for another that builds the same project and shows no progress.
_PATIENCE_SECONDS = 20.0
_LOCKS = 64
_ERRORS = (sqlite3.Error, OSError)


def cache_folder() -> Path:
    if named := os.environ.get("TORCHSYNC_CACHE_DIR"):
        return Path(named).absolute()
    import platformdirs

    return platformdirs.user_cache_path("torchsync", appauthor=False)


@cache
def _own_code() -> bytes:
    """A version number would not do: it stays the same in an editable install."""
    files = sorted(
        os.path.join(folder, name)
        for folder, _, names in os.walk(Path(__file__).parents[1])
        for name in names
        if name.endswith((".py", ".tsv"))
    )
    libcst = find_spec("libcst")
    if libcst and libcst.origin:
        files += map(str, Path(libcst.origin).parent.glob("_version.py"))
    return digest(b"".join([sys.version.encode(), *(Path(file).read_bytes() for file in files)]))


class Cache:
    """With no folder, it holds nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._connection: sqlite3.Connection | None = None
        self._pending: dict[bytes, bytes] = {}
        self._written = time.monotonic()
        self._failure = ""
        self._owner = os.getpid()

    def __reduce__(self) -> tuple[object, ...]:
        return Cache, (self._folder,)

    def try_out(self, notify: Callable[[str], None]) -> None:
        """Say so if it cannot be used at all, as in a home folder without file locks."""
        if folder := self._folder:
            with self._tolerating_failure(), contextlib.closing(self):
                self._open()
            if self._failure:
                notify(
                    f"note: the cache in {shown(folder)} cannot be used ({self._failure}), so "
                    "nothing is reused; if that lasts, set TORCHSYNC_CACHE_DIR to a local folder"
                )

    def get(self, *key: object) -> bytes | None:
        if self._folder is None:
            return None
        name = _name(key)
        stored = self._pending.get(name)
        with self._tolerating_failure():
            if stored is None:
                query = "SELECT value FROM entries WHERE key = ?"
                (stored,) = self._open().execute(query, (name,)).fetchone() or (None,)
        # SQLite does not notice damage inside a value.
        if isinstance(stored, bytes) and stored[:4] == _checksum(name, stored[4:]):
            return stored[4:]
        return None

    def put(self, value: bytes, *key: object) -> None:
        if self._folder is not None:
            name = _name(key)
            self._pending[name] = _checksum(name, value) + value
            if time.monotonic() - self._written > _WRITE_EVERY_SECONDS:
                self.flush()

    def is_first(self, *key: object) -> bool:
        """Whether no process has come here with this key before, as far as can be told."""
        if self._folder is not None:
            with self._tolerating_failure(), self._open() as connection:
                query = "INSERT OR IGNORE INTO entries VALUES (?, '')"
                return connection.execute(query, (_name(key),)).rowcount == 1
        return True

    def flush(self) -> None:
        pending, self._pending, self._written = self._pending, {}, time.monotonic()
        if pending and self._folder is not None:
            with self._tolerating_failure(), self._open() as connection:
                connection.executemany("REPLACE INTO entries VALUES (?, ?)", pending.items())
                while _bytes_in_use(connection) > MAX_BYTES and _drop_oldest(connection):
                    pass

    def close(self) -> None:
        self.flush()
        if self._connection:
            self._connection.close()
            self._connection = None

    @contextlib.contextmanager
    def turn_at(self, project: Path) -> Iterator[None]:
        """Let one process build a project while the others wait for its results.

        The lock is a transaction, so it ends with its process, however that ends.
        """
        with contextlib.ExitStack() as stack:
            if self._folder is not None:
                file = self._folder / f"lock-{zlib.crc32(os.fsencode(project)) % _LOCKS}"
                with contextlib.suppress(*_ERRORS):
                    lock = sqlite3.connect(file, timeout=0.25, isolation_level=None)
                    stack.callback(lock.close)
                    self._acquire(lock)
            stack.callback(self.flush)
            yield

    def _acquire(self, lock: sqlite3.Connection) -> None:
        version, deadline = None, time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            try:
                lock.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                if "locked" not in str(error):
                    raise
            latest = self._open().execute("PRAGMA data_version").fetchone()
            if latest != version:
                version, deadline = latest, time.monotonic() + _PATIENCE_SECONDS

    def _open(self) -> sqlite3.Connection:
        if self._owner != os.getpid():  # a connection may be neither used nor closed after a fork
            self._owner, self._parents, self._connection = os.getpid(), self._connection, None
        if self._connection is None:
            assert self._folder is not None
            self._folder.mkdir(parents=True, exist_ok=True, mode=0o700)
            connection = sqlite3.connect(self._folder / "cache.sqlite", timeout=_BUSY_SECONDS)
            self._connection = connection
            connection.execute("PRAGMA synchronous = OFF")
            connection.execute("CREATE TABLE IF NOT EXISTS entries (key BLOB UNIQUE, value BLOB)")
        return self._connection

    @contextlib.contextmanager
    def _tolerating_failure(self) -> Iterator[None]:
        """After a failure this run does without. A damaged file is dropped, for the next."""
        try:
            yield
        except (*_ERRORS, UnicodeError, MemoryError) as error:
            folder, self._folder, self._pending = self._folder, None, {}
            self._failure = getattr(error, "strerror", None) or str(error)
            self.close()
            if folder and not isinstance(error, OSError) and "locked" not in str(error):
                with contextlib.suppress(OSError):
                    (folder / "cache.sqlite").unlink()


class Recent(Cache):
    """Holds the last few entries, in memory."""

    def __init__(self, size: int) -> None:
        super().__init__(None)
        self._size = size
        self._entries: dict[tuple[object, ...], bytes] = {}

    def get(self, *key: object) -> bytes | None:
        if key in self._entries:
            self._entries[key] = self._entries.pop(key)
        return self._entries.get(key)

    def put(self, value: bytes, *key: object) -> None:
        self._entries[key] = value
        if len(self._entries) > self._size:
            del self._entries[next(iter(self._entries))]


def _name(key: tuple[object, ...]) -> bytes:
    return digest(_own_code() + ascii(key).encode())


def _checksum(name: bytes, value: bytes) -> bytes:
    return zlib.crc32(value, zlib.crc32(name)).to_bytes(4, "big")


def _bytes_in_use(connection: sqlite3.Connection) -> int:
    pages, free, size = (
        int(connection.execute(f"PRAGMA {name}").fetchone()[0])
        for name in ("page_count", "freelist_count", "page_size")
    )
    return (pages - free) * size


def _drop_oldest(connection: sqlite3.Connection) -> bool:
    oldest = "SELECT rowid FROM entries ORDER BY rowid LIMIT 1 + (SELECT count(*) / 4 FROM entries)"
    return connection.execute(f"DELETE FROM entries WHERE rowid IN ({oldest})").rowcount > 0
