"""One file of a project."""

import os
from hashlib import sha256
from typing import NamedTuple

from flake8_torchsync.knowledge import libraries
from flake8_torchsync.syntax.notebook import is_notebook, without_outputs
from flake8_torchsync.syntax.text import Content, as_text, spells_torch


class File(NamedTuple):
    path: str  # relative to the project, with `/`
    content: Content
    digest: bytes
    spells_torch: bool
    is_saved: bool

    @classmethod
    def of(cls, path: str, content: Content, is_saved: bool = True) -> "File":
        content = without_outputs(content) if is_notebook(path) else content
        data = (
            b"\0" + content.encode(errors="surrogatepass") if isinstance(content, str) else content
        )
        return cls(storable(path), content, digest(data), spells_torch(content), is_saved)

    @classmethod
    def of_model(cls, path: str) -> "File":
        return cls.of(path, libraries.source_of(path))

    def spells(self, name: str) -> bool:
        # Decoding a whole project would cost an editor more than the edit does.
        if isinstance(self.content, bytes) and name.isascii():
            return name.encode() in self.content
        return name in as_text(self.content)


def digest(data: bytes) -> bytes:
    return sha256(data).digest()[:16]


def storable(path: str) -> str:
    """A path as text that can be encoded, whatever bytes its name is made of."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")
