"""Writing source files back, and their differences."""

import contextlib
import errno
import io
import os
import stat
from pathlib import Path

from flake8_torchsync.terminal import printable


def write_atomically(path: Path, data: bytes) -> None:
    """Replace the file, or the target of the link, in one step, keeping its mode and owner."""
    target = Path(os.path.realpath(path))
    old = target.stat() if target.exists() else None
    # A rename would get round the file's write protection.
    if old and not (old.st_mode & 0o222 and os.access(target, os.W_OK)):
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


def patch(name: str, before: bytes, after: bytes) -> bytes:
    """A unified diff that `git apply` accepts, in the file's own encoding and line ends."""
    import difflib

    # A tab ends a name that has spaces.
    label = os.fsencode(printable(name.lstrip("/")) + ("\t" if " " in name else ""))
    old, new = io.BytesIO(before).readlines(), io.BytesIO(after).readlines()
    lines = difflib.diff_bytes(difflib.unified_diff, old, new, b"a/" + label, b"b/" + label)
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"
        for line in lines
    )
