"""One file as the interpreter reads it: its lowered statements, and what they define."""

import zlib
from functools import cache

from msgspec import Struct, msgpack

from flake8_torchsync.findings import Finding
from flake8_torchsync.syntax.nodes import AnyStatement


class Outline(Struct, array_like=True):
    failure: Finding | None = None
    statements: list[bytes] = []
    names: dict[str, list[int]] = {}  # the statements that bind or change each global
    fillers: dict[str, list[str]] = {}  # functions, by the global containers that they add to


def encode_statement(statement: AnyStatement) -> bytes:
    return zlib.compress(msgpack.encode(statement), 1)


def decode_statement(data: bytes) -> AnyStatement:
    return _decoder().decode(zlib.decompress(data))


@cache
def _decoder() -> "msgpack.Decoder[AnyStatement]":
    return msgpack.Decoder(AnyStatement)
