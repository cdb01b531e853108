"""Renders a finished trace in each form that was asked for."""

import argparse
import locale
from collections.abc import Iterator

from flake8_torchsync.config import Settings
from flake8_torchsync.runtime.reporting import merging, page, perfetto, report, text
from flake8_torchsync.runtime.reporting.findings import Linter
from flake8_torchsync.runtime.tracing.processes import Collected


def render(
    collected: Collected, seconds: float, options: argparse.Namespace, settings: Settings
) -> Iterator[tuple[str, str]]:
    """Pairs of an option's name and its content."""
    merged, views = merging.merge(collected.outcomes, collected.lost, seconds, Linter(settings))
    merged.rank, merged.crash = options.rank, collected.crash
    if options.timeline and views:
        yield "timeline", perfetto.as_json(merged, views)
    elif options.timeline:
        merged.notes.append("No timeline was written, because no steps were profiled.")
    if options.save:
        yield "save", report.as_json(merged)
    if options.html:
        yield "html", page.as_html(merged, views)
    if options.format == "json":
        yield "output", report.as_json(merged)
    else:
        unicode = bool(options.output) or "utf" in locale.getpreferredencoding().lower()
        yield "output", text.as_text(merged, views, unicode=unicode)
