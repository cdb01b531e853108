"""Writing files without harming what is there."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from flake8_torchsync.config import ConfigError
from flake8_torchsync.terminal import shown

_SOURCE = frozenset(".py .pyi .pyw .pyx .ipynb .toml .sh .c .cc .cpp .cu .cuh .h".split())
# The folder is closed to us, or the file is mounted by itself, as in a container.
_NO_RENAME = frozenset((errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY))


class Output(NamedTuple):
    """A file that an option writes."""

    option: str
    file: Path
    # Given a file with content, raises ConfigError unless that is the option's kind of output.
    recognise: Callable[[Path], object]

    def tagged(self, tag: str) -> "Output":
        """The same in a file beside it. A stream has no such file."""
        return self if _is_stream(self.file) else self._replace(file=beside(self.file, tag))

    def vet(self, arguments: Iterable[str] = ()) -> None:
        """Before the run: raises ConfigError unless the file is ours to write."""
        try:
            self._vet()
            if not _is_stream(self.file) and any(map(self._is_named_by, arguments)):
                raise ConfigError(f"{shown(self.file)} is also among the other arguments")
        except (ConfigError, OSError) as error:
            raise ConfigError(
                f"{self.option}: {error}. Is the file name after {self.option} missing? "
                "Name a new file, or one that this option wrote"
            ) from None

    def write(self, data: bytes) -> None:
        """Raises ConfigError or OSError. The file may have changed hands during the run."""
        self._vet()
        if _is_stream(self.file):
            # Opened again, a redirected stream would have a position of its own.
            descriptor = _standard_stream(self.file)
            with open(descriptor or self.file, "ab", closefd=not descriptor) as stream:
                stream.write(data)
            return
        try:
            write_atomically(self.file, data)
        except OSError as error:
            if error.errno not in _NO_RENAME or not os.path.isfile(self.file):
                raise
            self.file.write_bytes(data)

    def has_content(self) -> bool:
        file = self.file
        return os.path.isfile(file) and not _is_stream(file) and os.path.getsize(file) > 0

    def shares_file_with(self, other: "Output") -> bool:
        return not _is_stream(self.file) and _is_same(self.file, other.file)

    def _is_named_by(self, argument: str) -> bool:
        return any(_is_same(self.file, name) for name in (argument, argument.split("=", 1)[-1]))

    def _vet(self) -> None:
        real = Path(os.path.realpath(self.file))
        if _SOURCE & {self.file.suffix.lower(), real.suffix.lower()}:
            link = "" if real.name == self.file.name else f", a link to {real.name},"
            raise ConfigError(f"{shown(self.file)}{link} is named like a source file")
        if _is_stream(self.file):
            is_writable = bool(_standard_stream(self.file)) or os.access(self.file, os.W_OK)
        elif os.path.lexists(real):
            is_writable = os.path.isfile(real) and not _is_read_only(real)
        else:
            is_writable = os.path.isdir(real.parent) and os.access(real.parent, os.W_OK)
        if not is_writable:
            raise ConfigError(f"cannot write a file at {shown(self.file)}")
        if self.has_content():
            self.recognise(self.file)


def beside(file: Path, tag: str) -> Path:
    return file.parent / f"{file.stem}.{tag}{file.suffix}"


def write_atomically(path: Path, data: bytes) -> None:
    """Replace the file, or the target of the link, in one step, keeping its mode and owner."""
    target = Path(os.path.realpath(path))
    old = target.stat() if target.exists() else None
    # A rename would get round the file's write protection.
    if old and _is_read_only(target):
        raise PermissionError(errno.EACCES, "the file is read-only")
    temporary = target.with_name(f".torchsync-{os.urandom(6).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if old:
                if hasattr(os, "chown"):
                    with contextlib.suppress(OSError):
                        os.chown(temporary, old.st_uid, old.st_gid)
                temporary.chmod(stat.S_IMODE(old.st_mode))
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    finally:
        temporary.unlink(missing_ok=True)


class NotWritten(Exception):
    def __init__(self, path: Path, reason: str) -> None:
        super().__init__(reason)
        self.path = path


def write_together(changes: Mapping[Path, tuple[bytes, bytes]]) -> None:
    """From each file's old content to its new one: all or none, also after Ctrl-C."""
    with contextlib.ExitStack() as undo:
        for path, (before, after) in changes.items():
            try:
                if path.read_bytes() != before:
                    raise NotWritten(path, "it changed during the run")
                write_atomically(path, after)
            except OSError as error:
                raise NotWritten(path, error.strerror or str(error)) from None
            undo.callback(write_atomically, path, before)
        undo.pop_all()


def _is_read_only(file: Path) -> bool:
    return not (file.stat().st_mode & 0o222 and os.access(file, os.W_OK))


def _is_stream(file: Path) -> bool:
    """A device, a pipe, or what the shell has opened for us: it is added to, never replaced."""
    try:
        mode = file.stat().st_mode
    except OSError:  # the traced program may have closed it
        return file in (Path("/dev/stdout"), Path("/dev/stderr"))
    is_open = stat.S_ISREG(mode) and _is_same(file.parent, "/dev/fd")
    return is_open or stat.S_ISCHR(mode) or stat.S_ISFIFO(mode) or bool(_standard_stream(file))


def _standard_stream(file: Path) -> int | None:
    for descriptor in (1, 2):
        with contextlib.suppress(OSError):
            if os.path.samestat(file.stat(), os.fstat(descriptor)):
                return descriptor
    return None


def _is_same(file: Path, other: Path | str) -> bool:
    try:
        return os.path.samefile(file, other)
    except OSError:  # one is yet to be made
        return os.path.realpath(file) == os.path.realpath(other)
