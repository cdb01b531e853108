"""One file as the rest of the project sees it: its lowered statements, and what they define."""

import zlib
from functools import cache

from msgspec import Struct, msgpack

from flake8_torchsync.findings import Finding
from flake8_torchsync.syntax.nodes import AnyStatement


class ClassOutline(Struct, array_like=True):
    bases: list[str]  # the last part of each name
    methods: list[str]


class Outline(Struct, array_like=True):
    # Dotted names that may be modules, relative ones with their leading dots.
    imports: list[str] = []
    functions: list[str] = []  # each `name` and `Class.name`
    failure: Finding | None = None
    backends: list[str] = []  # that it shows a device may be
    blocking_moves: list[str] = []  # `to` or `cuda`, if it defines one without `non_blocking`
    # Only a lowered outline has what follows.
    lowered: bool = False
    statements: list[bytes] = []
    names: dict[str, list[int]] = {}  # the statements that bind or change each global
    stars: list[str] = []  # the modules that it imports everything from
    exported: list[str] | None = None  # `__all__`
    classes: dict[str, ClassOutline] = {}
    decorated: dict[str, list[str]] = {}  # definitions, by each part of their decorators' names
    # Names that may turn an option on, and as `method(False)` the calls that turn one off.
    mentions: list[str] = []
    fillers: dict[str, list[str]] = {}  # functions, by the global containers that they add to


def encode_statement(statement: AnyStatement) -> bytes:
    return zlib.compress(msgpack.encode(statement), 1)


def decode_statement(data: bytes) -> AnyStatement:
    return _decoder().decode(zlib.decompress(data))


@cache
def _decoder() -> "msgpack.Decoder[AnyStatement]":
    return msgpack.Decoder(AnyStatement)
