"""Baselines: findings that a project has accepted."""

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from flake8_torchsync.config import ConfigError, absolute, decode
from flake8_torchsync.reporting.codes import codes_of
from flake8_torchsync.reporting.reports import Report
from flake8_torchsync.terminal import shown

VERSION = 1
SOURCE_LIMIT = 120

# What formatters and the `ast.unparse` of different Python versions disagree on.
_LAYOUT = re.compile(r"""[\s'"()\\]""")


class Entry(NamedTuple):
    code: str
    scope: str
    expression: str
    source: str  # only tells equal findings apart

    @classmethod
    def of(cls, report: Report) -> "Entry":
        finding = report.finding
        return cls(finding.code, finding.scope, finding.snippet, report.text.strip()[:SOURCE_LIMIT])


Baseline = dict[Path, list[Entry]]  # by absolute path

FIELDS = ("path", *Entry._fields)


def compare(reports: Sequence[Report], entries: Sequence[Entry]) -> tuple[list[int], list[Entry]]:
    """The indices of one file's reports that no entry accepts, and the entries left over."""
    new = dict(enumerate(map(Entry.of, reports)))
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
        for index, entry in list(new.items()):
            for code in codes_of(reports[index].finding):
                if matches := waiting[key(entry._replace(code=code))]:
                    matches.pop()
                    del new[index]
                    break
        unused = [entry for matches in waiting.values() for entry in matches]
    return list(new), sorted(unused)


def read(file: Path) -> Baseline:
    def invalid(reason: str) -> ConfigError:
        return ConfigError(f"{shown(file)} is not a usable baseline: {reason}")

    try:
        document = json.loads(decode(file.read_bytes()))
    except FileNotFoundError:
        raise invalid("it does not exist; create it with --write-baseline") from None
    except OSError as error:
        raise invalid(str(error.strerror)) from None
    except (ValueError, RecursionError) as error:
        raise invalid(f"it is not valid JSON: {error}") from None
    if not (isinstance(document, dict) and "version" in document):
        raise invalid('it has no "version"')
    if document["version"] != VERSION:
        raise invalid(f"its version is {document['version']!r}, and this release reads {VERSION}")
    if not isinstance(document.get("findings"), list):
        raise invalid('it has no list of "findings"')
    baseline: Baseline = {}
    for number, item in enumerate(document["findings"], 1):
        for field in FIELDS:
            if not (isinstance(item, dict) and isinstance(item.get(field), str)):
                raise invalid(f'finding {number} has no text in "{field}"')
        path, *values = (item[field] for field in FIELDS)
        baseline.setdefault(absolute(file.parent / path), []).append(Entry(*values))
    return baseline


def text_of(file: Path, entries: Iterable[tuple[Path, Entry]]) -> str:
    rows = sorted(
        (Path(os.path.relpath(path, file.parent)).as_posix(), *entry) for path, entry in entries
    )
    # One finding a line, for short diffs.
    body = ",".join("\n    " + json.dumps(dict(zip(FIELDS, row, strict=True))) for row in rows)
    return f'{{\n  "version": {VERSION},\n  "findings": [{body}\n  ]\n}}\n'


def _identity(entry: Entry) -> tuple[str, str, str]:
    return entry.code, entry.scope, _LAYOUT.sub("", entry.expression)
