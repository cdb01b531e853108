"""Asks torch.compile where it broke its graphs, and what made it compile again."""

import linecache
import re
import sys
from collections.abc import Iterator
from typing import Any

from flake8_torchsync.runtime.replay.outcome import Caller, Compilation
from flake8_torchsync.runtime.watching import frames
from flake8_torchsync.runtime.watching.patches import compiler

# A guard's failure comes between the number of its compilation and a comment.
_GUARD = re.compile(r"(?:\S+/\d+: )?(.*?)(?:  # .*)?$", re.MULTILINE)


def found() -> list[Compilation]:
    return list(dict.fromkeys([*_breaks(), *_recompiles()]))


def _breaks() -> Iterator[Compilation]:
    for each in _log("graph_break_reasons") or ():
        lines = [_at(line.filename, line.lineno, line.name) for line in each.user_stack]
        if lines:
            at = next((line for line in reversed(lines) if line.role == "user"), lines[-1])
            yield Compilation(at, each.reason.strip().partition("\n")[0])


def _recompiles() -> Iterator[Compilation]:
    for code, failures in (_log("guard_failures") or {}).items():
        if again := compiler.seconds.get(code, [])[1:]:
            guard = _GUARD.match(failures[-1])
            at = _at(code.co_filename, code.co_firstlineno, code.co_name)
            yield Compilation(at, guard[1] if guard else "", len(again), sum(again))


def _log(name: str) -> Any:
    return getattr(sys.modules.get("torch._dynamo.utils"), name, None)


def _at(file: str, line: int, function: str) -> Caller:
    source = linecache.getline(file, line).strip()
    return Caller(file, line, function, source, "user" if frames.is_users(file, "") else "library")
