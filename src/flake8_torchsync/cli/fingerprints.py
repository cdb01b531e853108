"""What GitHub's code scanning knows a finding by from one commit to the next."""

import hashlib
import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from flake8_torchsync.selection.reports import Report

# The parameters of GitHub's upload action. With any other hash, it warns of each finding, and the
# alerts that it has fingerprinted itself close and open anew.
_WINDOW, _BASE, _MODULUS, _END_OF_FILE = 100, 37, 2**64, 0xFFFF


def fingerprints(reports: Sequence[Report], contents: dict[str, bytes]) -> Iterator[str]:
    """One for each report. `contents` holds the files by the reports' paths."""
    for path, found in groupby(reports, key=lambda report: report.path):
        lines: list[str] = []
        seen = Counter[str]()
        for report in found:
            finding = report.finding
            if report.cell:  # these all point at line 1, so that cannot tell them apart
                identity = ascii((finding.code, finding.scope, finding.snippet))
                yield _numbered(hashlib.sha256(identity.encode()).hexdigest()[:16], seen)
            else:
                lines = lines or line_hashes(contents.get(path, b""))
                yield lines[min(finding.line, len(lines)) - 1]


def line_hashes(content: bytes) -> list[str]:
    """For each line, a hash of the UTF-16 units from its start on, without blanks."""
    text = content.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")
    data = text.replace(" ", "").replace("\t", "").encode("utf-16-le")
    units = [*struct.unpack(f"<{len(data) // 2}H", data), _END_OF_FILE, *[0] * _WINDOW]
    starts = [0, *(index + 1 for index, unit in enumerate(units) if unit == ord("\n"))]
    seen = Counter[str]()
    hashes = []
    for start in starts:
        value = 0
        for unit in units[start : start + _WINDOW]:
            value = value * _BASE + unit
        hashes.append(_numbered(f"{value % _MODULUS:x}", seen))
    return hashes


def _numbered(value: str, seen: Counter[str]) -> str:
    seen[value] += 1
    return f"{value}:{seen[value]}"
