"""One step's lanes of host and GPU, now and as predicted, drawn in characters."""

from collections.abc import Iterable, Mapping

from flake8_torchsync.runtime.replay.play import Lanes, busy_times
from flake8_torchsync.runtime.reporting.predicting import ProcessReplay

WIDTH = 64
_BUSY, _PARTLY, _IDLE = "█", "▒", "·"
_ASCII = str.maketrans({_BUSY: "#", _PARTLY: "+", _IDLE: "."})
UNNAMED = "?"


def draw(view: ProcessReplay, letters: Mapping[int, str], *, unicode: bool) -> list[str]:
    """`letters` has the mark of each site's waits."""
    now, predicted = _window(view.now), _window(view.predicted)
    cell = max(now[1], predicted[1]) / WIDTH
    lines = []
    for title, lanes, (start, length) in (
        ("now", view.now, now),
        ("no waits", view.predicted, predicted),
    ):
        cells = max(1, round(length / cell))
        work = busy_times(lanes.spans)
        gpu = "".join(map(_shade, _cover(work, start, cell, cells)))
        lines += [f"{title:9}host {_host(lanes, letters, start, cell, cells)}", f"{'':9}GPU  {gpu}"]
    lines.append(f"{'':14}{_BUSY} busy  {_PARTLY} partly busy  {_IDLE} idle  a b c waiting")
    return lines if unicode else [line.translate(_ASCII) for line in lines]


def _window(lanes: Lanes) -> tuple[float, float]:
    """The start and length of the step before the last, which lasts until the last begins."""
    start, through = lanes.steps[max(0, len(lanes.steps) - 2)]
    return start, (lanes.steps[-1][0] if len(lanes.steps) > 1 else through) - start


def _host(lanes: Lanes, letters: Mapping[int, str], start: float, cell: float, cells: int) -> str:
    waits: dict[str, list[tuple[float, float]]] = {}
    for span in lanes.spans:
        if span.stream is None:
            letter = UNNAMED if span.site is None else letters[span.site]
            waits.setdefault(letter, []).append((span.start, span.end))
    covers = {letter: _cover(spans, start, cell, cells) for letter, spans in waits.items()}
    lane = []
    for index, running in enumerate(_cover(lanes.steps, start, cell, cells)):
        waiting = {letter: cover[index] for letter, cover in covers.items()}
        blocked = sum(waiting.values())
        lane.append(max(waiting, key=waiting.__getitem__) if blocked > 0.5 else _shade(running))
    # A short wait still shows, in the cell where it is longest.
    for letter, cover in covers.items():
        if letter not in lane and max(cover) > 0:
            lane[cover.index(max(cover))] = letter
    return "".join(lane)


def _shade(share: float) -> str:
    return _BUSY if share > 0.7 else _PARTLY if share > 0.2 else _IDLE


def _cover(
    spans: Iterable[tuple[float, float]], origin: float, cell: float, cells: int
) -> list[float]:
    """How much of each cell the spans fill."""
    shares = [0.0] * cells
    for span in spans:
        start, end = (max(0.0, (time - origin) / cell) for time in span)
        for index in range(int(start), min(cells, int(end) + 1)):
            shares[index] += min(end, index + 1) - max(start, index)
    return shares
