"""What `tune` tried and gained, in words."""

import statistics
from collections.abc import Iterator, Sequence

from flake8_torchsync.runtime.wording import duration
from flake8_torchsync.terminal import counted
from flake8_torchsync.tuning.evidence import Gain
from flake8_torchsync.tuning.search import NO_TIME, NOT_TRIED, Conclusion

_NOTABLE_SECONDS = 5.0


def lines(outcome: Conclusion, promising: Sequence[str]) -> Iterator[str]:
    yield ""
    cells = [("Edit", "Time saved", "Verdict")]
    for title, gain, is_kept, words in outcome.rows:
        verdict = "not tried" if words in NOT_TRIED else "kept" if is_kept else "dropped"
        cells.append((title, _saved(gain) if gain else "", f"{verdict}: {words}"))
    widths = [max(len(row[column]) for row in cells) for column in (0, 1)]
    for title, saved, verdict in cells if outcome.rows else ():
        yield f"{title:{widths[0]}}  {saved:{widths[1]}}  {verdict}"
    yield from [""] * bool(outcome.rows)
    unreached = [row.title for row in outcome.rows if row.words == NO_TIME]
    if outcome.gain:
        runs = outcome.before, outcome.after
        old, new = (duration(statistics.geometric_mean(r.seconds for r in each)) for each in runs)
        yield (
            f"With the patch, a step takes {new} in place of {old}, which saves "
            f"{_saved(outcome.gain)}, by {counted(sum(map(len, runs)), 'run')}."
        )
        delay = outcome.longest_start_up - statistics.median(r.start_up for r in outcome.before)
        if delay > _NOTABLE_SECONDS:
            yield f"It takes up to {delay:.0f} s longer to get going."
    elif unreached:
        yield "The budget ran out before a gain was found."
    else:
        yield "Nothing helped. `torchsync trace` says where the time goes."
    if unreached:
        yield f"A larger --budget would also try: {'; '.join(unreached)}."
    if promising:
        yield f"--inexact would also try: {'; '.join(promising)}."


def _saved(gain: Gain) -> str:
    # Not by the format for per cents, which writes "-0%".
    return "{}% ({}% to {}%)".format(*(round(100 * each) for each in gain))
