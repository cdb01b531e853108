"""The patches that `--diff` prints."""

import io
import os

from flake8_torchsync.terminal import printable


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
