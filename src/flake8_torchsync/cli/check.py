"""`torchsync check`: run the jobs, print their results and choose the exit status."""

import argparse
import sys
from collections.abc import Iterator

from flake8_torchsync import terminal
from flake8_torchsync.cli import (
    arguments,
    baselines,
    by_loop,
    ci_formats,
    formats,
    job_summary,
    patches,
    selection,
    since,
)
from flake8_torchsync.cli.jobs import Outcomes, Result
from flake8_torchsync.cli.jobs import run as run_jobs
from flake8_torchsync.config import ConfigError
from flake8_torchsync.engine import Engine
from flake8_torchsync.findings import UNANALYSED
from flake8_torchsync.project import discovery
from flake8_torchsync.selection.reports import Report
from flake8_torchsync.syntax.text import decode, split_lines
from flake8_torchsync.terminal import Styled, counted, printable, tell

make_parser = arguments.make_parser


def run(argv: list[str]) -> int:
    options = arguments.parse(argv)
    if sys.stdout is None:
        raise ConfigError("standard output is closed")
    status = _check(options)
    return 0 if options.exit_zero else status


def _check(options: argparse.Namespace) -> int:
    policies = selection.policies_for(options)
    jobs = selection.jobs_for(options, policies)
    engine = Engine(options.jobs, not options.no_cache, discovery.working_in(options.paths))
    comparison = None
    if options.since is not None:
        change = since.change_since(options.since, options.paths)
        comparison = since.Comparison(engine, policies, change)
        jobs = comparison.jobs(jobs)
    results = run_jobs(engine, jobs)
    findings = [report.finding for result in results for report in result.reports]
    # A loop may have strict findings with a fix.
    may_mend = any(f.fix or (options.unsafe_fixes and f.loops) for f in findings)
    if (options.fix or options.diff) and may_mend:
        from flake8_torchsync.cli.fixing import Fixer  # it needs LibCST

        write = options.paths != ["-"] and not options.diff
        results = Fixer(engine, jobs, results).fix(options.unsafe_fixes, write)
    if options.by_loop:
        results = [r._replace(reports=list(filter(by_loop.is_listed, r.reports))) for r in results]
    outcomes = list(zip(jobs, results, strict=True))

    if options.write_baseline:
        _warn(options, outcomes)
        ((file, old),) = policies.baselines.items()
        baselines.write(file, old, outcomes)
        return 0
    if options.diff:
        _warn(options, outcomes)
        _tell_held_back(options, results)
        return _print_patches(outcomes)

    stream = sys.stdout
    if options.fix and options.paths == ["-"]:
        sys.stdout.buffer.write(results[0].after or jobs[0].content or b"")
        stream = sys.stderr
    if comparison:
        reports = comparison.shown(outcomes)
    else:
        reports = [each for job, result in outcomes for each in job.policy.shown(result.reports)]
    if options.with_effects:
        engine.look_again(discovery.working_in(options.paths))  # after any fixes
        change = since.uncommitted_change(options.paths)
        reports += since.effects_elsewhere(engine, policies, change, outcomes)
    if comparison or options.with_effects:
        reports.sort(key=lambda report: (report.path, report.cell or 0, report.finding[:2]))
    terminal.write(_rendered(options, reports, outcomes), stream)
    _warn(options, outcomes)
    _tell_held_back(options, results)
    if not comparison:
        baselines.tell_stale(list(policies.baselines.values()), outcomes)
    if options.format == "full" and not (options.by_loop or options.statistics):
        terminal.write(formats.worst_first(reports), stream)
    if outcomes or comparison:
        summary = _summary(
            options, results, len(reports), comparison.cured(outcomes) if comparison else 0
        )
        tell(summary)
        if options.format == "github":
            job_summary.append(summary, reports)
    return 1 if reports else 0


def _rendered(
    options: argparse.Namespace, reports: list[Report], outcomes: Outcomes
) -> Iterator[Styled]:
    if options.by_loop:
        return by_loop.by_loop(reports)
    if options.statistics:
        return formats.statistics(reports)
    if options.format == "sarif":
        contents = {job.name: result.after or result.before for job, result in outcomes}
        return ci_formats.sarif(reports, contents)
    return (formats.FORMATS | ci_formats.FORMATS)[options.format](reports)


def _warn(options: argparse.Namespace, outcomes: Outcomes) -> None:
    if not outcomes and options.since is None:
        tell(f"warning: found no Python files or notebooks to check in {', '.join(options.paths)}")
    for job, result in outcomes:
        if result.warning:
            tell(f"warning: {result.warning}")
        # These are not printed as findings.
        unseen = result.accepted + (
            result.reports if options.diff or options.write_baseline else []
        )
        for report in unseen:
            if report.finding.code == UNANALYSED:
                tell(f"warning: {job.name}: {report.finding.message}")
    hidden = sum(
        not result.analysed and UNANALYSED not in job.policy.codes for job, result in outcomes
    )
    if hidden:
        tell(f"warning: {counted(hidden, 'file')} could not be analysed; {UNANALYSED} says why")


def _tell_held_back(options: argparse.Namespace, results: list[Result]) -> None:
    levels = ("safe", "unsafe") if options.unsafe_fixes else ("safe",)
    held = sum(report.finding.fix in levels for result in results for report in result.accepted)
    if held and (options.fix or options.diff):
        why = "the baseline accepts; run with --no-baseline"
        why = why if options.since is None else "the change did not bring in; run without --since"
        tell(f"note: no fix was made for {counted(held, 'finding')} that {why} to fix all")


def _summary(options: argparse.Namespace, results: list[Result], shown: int, cured: int) -> str:
    findings = [report.finding for result in results for report in result.reports]
    noun = "finding" if options.since is None else "new finding"
    found = counted(shown, noun) if shown else f"No {noun}s"
    accepted = "accepted by the baseline" if options.since is None else "there before"
    parts = [f"{found} in {counted(len(results), 'file')} checked"]
    for count, text in (
        (sum(result.fixes for result in results), "fixed"),
        (sum(len(result.accepted) for result in results), accepted),
        (cured, "cured"),
        (0 if options.fix else sum(f.fix == "safe" for f in findings), "fixable with --fix"),
        (
            0 if options.unsafe_fixes else sum(f.fix == "unsafe" for f in findings),
            "fixable with --fix --unsafe-fixes",
        ),
    ):
        if count:
            parts.append(f"{count} {text}")
    return "; ".join(parts) + "."


def _print_patches(outcomes: Outcomes) -> int:
    changed = [(job, result) for job, result in outcomes if result.after]
    for job, result in changed:
        patch = patches.patch(job.name, result.before, result.after)
        if not sys.stdout.isatty():
            sys.stdout.buffer.write(patch)
            continue
        text = patch.decode(decode(result.before).encoding, "replace")
        lines = (printable(line.rstrip("\n").expandtabs(4)) for line in split_lines(text))
        styles = {"+": "green", "-": "red", "@": "cyan"}
        terminal.write(((line + "\n", styles.get(line[:1], "")) for line in lines), sys.stdout)
    sys.stdout.flush()
    fixes = sum(result.fixes for _, result in changed)
    tell(f"Would fix {counted(fixes, 'finding')} in {counted(len(changed), 'file')}.")
    return 1 if changed else 0
