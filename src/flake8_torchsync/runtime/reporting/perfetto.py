"""The replayed steps in Chrome's trace format, which ui.perfetto.dev opens."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from flake8_torchsync.runtime.replay.play import Lanes, Span
from flake8_torchsync.runtime.replay.timeline import ONE_OPERATION
from flake8_torchsync.runtime.reporting.entries import process_name
from flake8_torchsync.runtime.reporting.predicting import ProcessReplay
from flake8_torchsync.runtime.reporting.report import ReportedWait, TraceReport
from flake8_torchsync.runtime.wording import UNANNOUNCED, describe, label

_HOST = 1


def as_json(report: TraceReport, views: Sequence[ProcessReplay]) -> str:
    events: list[dict[str, Any]] = []
    for view in views:
        who = f"{process_name(report, view.process)}, " if len(report.processes) > 1 else ""
        for offset, (title, lanes) in enumerate((("now", view.now), ("no waits", view.predicted))):
            pid = 2 * view.process + offset + 1
            events.append({"pid": pid, **_title("process_name", _HOST, who + title)})
            events += ({"pid": pid, **event} for event in _events(lanes, view.entries))
    about = {"otherData": {"crash": report.crash}} if report.crash else {}
    return json.dumps({"traceEvents": events, "displayTimeUnit": "ms", **about}) + "\n"


def _events(lanes: Lanes, entries: Sequence[ReportedWait]) -> Iterator[dict[str, Any]]:
    origin = lanes.steps[0][0]

    def piece(thread: int, name: str, start: float, end: float, **more: object) -> dict[str, Any]:
        # Whole nanoseconds, so that rounding cannot make neighbours overlap.
        first, last = (round(max(0.0, time - origin) * 1e9) for time in (start, end))
        times = {"ts": first / 1000, "dur": (last - first) / 1000}
        return {"ph": "X", "tid": thread, "name": name, **times, **more}

    yield _title("thread_name", _HOST, "host")
    for start, end in lanes.steps:
        yield piece(_HOST, "step", start, end)
    streams = sorted({span.stream for span in lanes.spans if span.stream is not None})
    for index, stream in enumerate(streams, _HOST + 1):
        yield _title("thread_name", index, f"GPU {stream >> 16}, stream {stream & 0xFFFF}")
    for start, end, on, name, site in _joined(lanes.spans):
        if end <= origin:
            continue
        if on is not None:
            yield piece(_HOST + 1 + streams.index(on), name, start, end)
        elif site is None:
            yield piece(_HOST, UNANNOUNCED, start, end, cat="wait")
        else:
            details = {"wait": describe(entries[site])}
            yield piece(_HOST, label(entries[site]), start, end, cat="wait", args=details)


def _joined(spans: Sequence[Span]) -> list[Span]:
    """A read is a copy and then a wait for it, which show as one."""
    waits: list[Span] = []
    for span in (span for span in spans if span.stream is None):
        if waits and waits[-1].site == span.site and span.start - waits[-1].end < ONE_OPERATION:
            waits[-1] = waits[-1]._replace(end=span.end)
        else:
            waits.append(span)
    return [*waits, *(span for span in spans if span.stream is not None)]


def _title(kind: str, thread: int, name: str) -> dict[str, Any]:
    return {"ph": "M", "tid": thread, "name": kind, "args": {"name": name}}
