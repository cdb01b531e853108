"""`--by-loop`: each step loop with every wait that it reaches."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from flake8_torchsync.cli.formats import concise
from flake8_torchsync.findings import UNANALYSED, Stop
from flake8_torchsync.selection.reports import Report
from flake8_torchsync.terminal import Styled, counted, printable


def is_listed(report: Report) -> bool:
    return bool(report.finding.loops) or report.finding.code == UNANALYSED


def by_loop(reports: Sequence[Report]) -> Iterator[Styled]:
    waits = defaultdict[Stop, list[Report]](list)
    for report in reports:
        for loop in report.loops:
            waits[loop].append(report)
    for loop, found in sorted(
        waits.items(), key=lambda item: (item[0].path, item[0].cell or 0, item[0].line)
    ):
        yield printable(f"{loop.place}: {loop.code}") + "\n", "bold"
        strict = sum(report.finding.strict for report in found)
        some = f", of which only --strict reports {strict}" if strict else ""
        yield f"  {counted(len(found), 'wait')} on each step{some}\n", "cyan"
        for report in found:
            yield "  ", ""
            yield from concise([report])
        yield "\n", ""
    yield from concise([report for report in reports if not report.finding.loops])
