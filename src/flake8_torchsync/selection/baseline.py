"""Baselines: findings that a project has accepted."""

import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from flake8_torchsync.config import ConfigError, absolute, decode
from flake8_torchsync.selection.reports import Report
from flake8_torchsync.terminal import shown

VERSION = 1
SOURCE_LIMIT = 120

# What formatters and the `ast.unparse` of different Python versions disagree on.
_LAYOUT = re.compile(r"""[\s'"()\\]""")
_CONFLICT = re.compile(
    r"^<{7}[^\n]*\n(?P<ours>.*?)(?:^\|{7}.*?)?^={7}[^\n]*\n(?P<theirs>.*?)^>{7}[^\n]*",
    re.MULTILINE | re.DOTALL,
)
_MARKER = re.compile(r"^(?:<{7}|={7}|>{7})", re.MULTILINE)


class Entry(NamedTuple):
    path: str  # from the baseline's folder
    code: str
    scope: str
    expression: str
    source: str  # only tells equal findings apart

    @classmethod
    def of(cls, report: Report, path: str = "") -> "Entry":
        found = report.finding
        return cls(path, found.code, found.scope, found.snippet, report.text.strip()[:SOURCE_LIMIT])


Baseline = dict[str, list[Entry]]  # by real path, so that links make no difference


def compare(
    reports: Sequence[Report], entries: Sequence[Entry]
) -> tuple[list[Report], list[Report], list[Entry]]:
    """Of one file: the reports that no entry accepts, the others, and the entries left over."""
    new = dict(enumerate(reports))
    unused = list(entries)
    # Unchanged lines pair up first, so that of two equal findings the added one is reported.
    keys: tuple[Callable[[Entry], Hashable], ...] = (
        lambda entry: (_identity(entry), _LAYOUT.sub("", entry.source)),
        _identity,
    )
    for key in keys:
        waiting = defaultdict(list)
        for entry in unused:
            waiting[key(entry)].append(entry)
        for index, report in list(new.items()) if unused else ():
            if matches := waiting[key(Entry.of(report))]:
                matches.pop()
                del new[index]
        unused = [entry for matches in waiting.values() for entry in matches]
    accepted = [report for index, report in enumerate(reports) if index not in new]
    return list(new.values()), accepted, sorted(unused)


def read(file: Path, merging: bool = False) -> Baseline:
    """With `merging`, a file with a merge conflict gives the entries of both sides."""
    try:
        text = decode(file.read_bytes())
        if merging:
            ours, theirs = (_entries(_CONFLICT.sub(side, text)) for side in (r"\1", r"\2"))
            entries = list((Counter(ours) | Counter(theirs)).elements())
        else:
            entries = _entries(text, "run --write-baseline on it, which merges the two sides")
        real = {name: os.path.realpath(absolute(file.parent / name)) for name, *_ in set(entries)}
    except FileNotFoundError:
        reason = "it does not exist; create it with --write-baseline"
    except OSError as error:
        reason = str(error.strerror)
    except ValueError as error:
        reason = str(error)
    else:
        baseline: Baseline = {}
        for entry in entries:
            baseline.setdefault(real[entry.path], []).append(entry)
        return baseline
    raise ConfigError(f"{shown(file)} is not a usable baseline: {reason}")


def name_in(file: Path, path: Path) -> str:
    """How a baseline names a source file: by the way that stays closest to its own folder."""
    ways = (os.path.relpath(f(path), f(file.parent)) for f in (os.path.abspath, os.path.realpath))
    return min(map(Path, ways), key=lambda way: way.parts.count("..")).as_posix()


def text_of(entries: Iterable[Entry]) -> str:
    # One finding a line, for short diffs.
    body = ",".join("\n    " + json.dumps(entry._asdict()) for entry in sorted(entries))
    return f'{{\n  "version": {VERSION},\n  "findings": [{body}\n  ]\n}}\n'


def _entries(text: str, way_out: str = "delete the file and write it again") -> list[Entry]:
    """Raises ValueError with the reason."""
    if marker := _MARKER.search(text):
        line = text.count("\n", 0, marker.start()) + 1
        raise ValueError(f"it has a merge conflict marker at line {line}; resolve it, or {way_out}")
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"it is not valid JSON: {error}") from None
    if not (isinstance(document, dict) and "version" in document):
        raise ValueError('it has no "version"')
    if (version := document["version"]) != VERSION:
        raise ValueError(f"its version is {version!r}, and this release reads {VERSION}")
    if not isinstance(document.get("findings"), list):
        raise ValueError('it has no list of "findings"')
    for number, item in enumerate(document["findings"], 1):
        for field in Entry._fields:
            if not (isinstance(item, dict) and isinstance(item.get(field), str)):
                raise ValueError(f'finding {number} has no text in "{field}"')
    return [Entry(*(item[field] for field in Entry._fields)) for item in document["findings"]]


def _identity(entry: Entry) -> tuple[str, str, str]:
    return entry.code, entry.scope, _LAYOUT.sub("", entry.expression)
