"""The trace report as one page. Its script sets all text as text, so nothing here is markup."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from flake8_torchsync.runtime.replay.outcome import users_line
from flake8_torchsync.runtime.replay.play import Lanes
from flake8_torchsync.runtime.reporting import entries, summary
from flake8_torchsync.runtime.reporting.predicting import ProcessReplay
from flake8_torchsync.runtime.reporting.report import TraceReport
from flake8_torchsync.runtime.wording import UNANNOUNCED, duration, label, place
from flake8_torchsync.terminal import printable

_LONGEST_NAME = 160

Piece = tuple[float, float, str, str]  # start, end, cause, name


def as_html(report: TraceReport, views: Sequence[ProcessReplay]) -> str:
    names: dict[tuple[str, str], int] = {}
    lanes = [
        {"title": title, "pieces": _packed(pieces, played.steps[0][0], names)}
        for view in views[:1]
        for when, played in (("Now", view.now), ("No waits", view.predicted))
        if played is view.now or entries.letters(report)
        for title, pieces in _lanes(when, played, view)
    ]
    content = {
        "crash": report.crash,
        "verdict": summary.verdict(report),
        "shares": [(*each, duration(each.seconds)) for each in summary.shares(report)],
        "lanes": lanes,
        "names": list(names),
        "steps": [(start - v.now.steps[0][0]) * 1e6 for v in views[:1] for start, _ in v.now.steps],
        "sections": entries.sections(report),
        "outside": list(entries.outside_steps(report)),
        "method": [*summary.processes(report), *summary.method(report)],
    }
    # Without a `<`, no text can end the script that holds it.
    data = json.dumps(_printable(content), separators=(",", ":")).replace("<", "\\u003c")
    template = Path(__file__).with_name("page.html").read_text(encoding="utf-8")
    return template.replace("{{report}}", data)


def _printable(value: object) -> object:
    if isinstance(value, dict):
        return {key: _printable(each) for key, each in value.items()}
    if isinstance(value, (list, tuple)):
        return list(map(_printable, value))
    return printable(value) if isinstance(value, str) else value


def _lanes(when: str, lanes: Lanes, view: ProcessReplay) -> Iterator[tuple[str, list[Piece]]]:
    host: list[Piece] = []
    for start, end, call in lanes.stays:
        cost = None if call.part is None else view.costs.get(call.part)
        line = users_line(view.stacks[call.stack])
        name = f"{place(line)}: {line.source}" if line else "outside your code"
        other = "unexplained" if call.site is None else "waits"
        host.append((start, end, cost.cause if cost else other, name))
    streams: dict[int, list[Piece]] = {}
    for start, end, stream, name, site in lanes.spans:
        if stream is not None:
            streams.setdefault(stream, []).append((start, end, "gpu", name[:_LONGEST_NAME]))
        elif site is None:
            host.append((start, end, "unexplained", UNANNOUNCED))
        else:
            host.append((start, end, "waits", label(view.entries[site])))
    yield f"{when}: host", sorted(host)
    for stream, pieces in sorted(streams.items()):
        yield f"{when}: GPU" + f" stream {stream & 0xFFFF}" * (len(streams) > 1), pieces


def _packed(pieces: list[Piece], origin: float, names: dict[tuple[str, str], int]) -> list[float]:
    """For each piece its start and end in microseconds, and the number of its cause and name."""
    packed: list[float] = []
    for start, end, cause, name in (each for each in pieces if each[1] > max(origin, each[0])):
        number = names.setdefault((cause, name), len(names))
        first, last = (round(max(0.0, time - origin) * 1e6, 1) for time in (start, end))
        if packed[-2:] == [first, number]:
            packed[-2] = last
        else:
            packed += first, last, number
    return packed
