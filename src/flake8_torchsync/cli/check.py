"""`torchsync check`: run the jobs, print their results and choose the exit status."""

import argparse
import os
import sys
from collections import Counter
from pathlib import Path

from flake8_torchsync import terminal
from flake8_torchsync.cli import arguments, by_loop, formats, selection, sources
from flake8_torchsync.cli.jobs import Job, Result
from flake8_torchsync.cli.jobs import check as check_jobs
from flake8_torchsync.cli.jobs import run as run_jobs
from flake8_torchsync.config import ConfigError, absolute
from flake8_torchsync.engine import Engine
from flake8_torchsync.findings import CODES, UNANALYSED
from flake8_torchsync.reporting import baseline
from flake8_torchsync.reporting.policy import Policies
from flake8_torchsync.syntax.text import decode, split_lines
from flake8_torchsync.terminal import counted, printable, shown, tell

STALE_SHOWN = 10

Outcomes = list[tuple[Job, Result]]


def run(argv: list[str]) -> int:
    options = arguments.parse(argv)
    policies = selection.policies_for(options)
    # An existing file must be a baseline, so that a slip cannot overwrite something else.
    if (named := options.write_baseline) and os.path.exists(named) and os.path.getsize(named):
        policies.baselines[absolute(named)] = baseline.read(absolute(named))
    jobs = selection.jobs_for(options, policies)
    engine = Engine(options.jobs, cached=not options.no_cache)
    results = run_jobs(engine, jobs)
    if (options.fix or options.diff) and any(r.finding.fix for x in results for r in x.reports):
        from flake8_torchsync.cli.fixing import fix  # it needs LibCST

        write = options.paths != ["-"] and not options.diff
        results = fix(engine, jobs, results, options.unsafe_fixes, write)
    if options.by_loop:
        results = [r._replace(reports=list(filter(by_loop.is_listed, r.reports))) for r in results]
    outcomes = list(zip(jobs, results, strict=True))

    if options.write_baseline:
        _warn(options, outcomes)
        _write_baseline(absolute(options.write_baseline), engine, policies, outcomes)
        return 0
    if options.diff:
        _warn(options, outcomes)
        return _print_patches(outcomes)

    stream = sys.stdout
    if options.fix and options.paths == ["-"]:
        sys.stdout.buffer.write(results[0].after or jobs[0].stdin or b"")
        stream = sys.stderr
    reports = [report for _, result in outcomes for report in result.reports]
    render = formats.statistics if options.statistics else formats.FORMATS[options.format]
    terminal.write((by_loop.by_loop if options.by_loop else render)(reports), stream)
    _warn(options, outcomes)
    _tell_stale(engine, policies, outcomes)
    if outcomes:
        _summarise(options, [result for _, result in outcomes])
    return 1 if reports else 0


def _warn(options: argparse.Namespace, outcomes: Outcomes) -> None:
    if not outcomes:
        tell(f"warning: found no Python files or notebooks to check in {', '.join(options.paths)}")
    elif not any(job.policy.settings.strict for job, _ in outcomes):
        for code in filter(_is_strict, options.select or ()):
            tell(f"warning: {code} is reported only with --strict")
    for job, result in outcomes:
        if result.warning:
            tell(f"warning: {result.warning}")
        if options.diff or options.write_baseline:  # these do not print the findings
            for report in result.reports:
                if report.finding.code == UNANALYSED:
                    tell(f"warning: {job.name}: {report.finding.message}")
    hidden = sum(
        not result.analysed and UNANALYSED not in job.policy.codes.selected
        for job, result in outcomes
    )
    if hidden:
        tell(f"warning: {counted(hidden, 'file')} could not be analysed; {UNANALYSED} says why")


def _summarise(options: argparse.Namespace, results: list[Result]) -> None:
    findings = [report.finding for result in results for report in result.reports]
    found = counted(len(findings), "finding") if findings else "No findings"
    parts = [f"{found} in {counted(len(results), 'file')} checked"]
    for count, text in (
        (sum(result.fixes for result in results), "fixed"),
        (sum(result.accepted for result in results), "accepted by the baseline"),
        (0 if options.fix else sum(f.fix == "safe" for f in findings), "fixable with --fix"),
        (
            0 if options.unsafe_fixes else sum(f.fix == "unsafe" for f in findings),
            "fixable with --fix --unsafe-fixes",
        ),
    ):
        if count:
            parts.append(f"{count} {text}")
    tell("; ".join(parts) + ".")


def _print_patches(outcomes: Outcomes) -> int:
    changed = [(job, result) for job, result in outcomes if result.after]
    for job, result in changed:
        patch = sources.patch(job.name, result.before, result.after)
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


def _write_baseline(file: Path, engine: Engine, policies: Policies, outcomes: Outcomes) -> None:
    new = [(job.path, baseline.Entry.of(r)) for job, result in outcomes for r in result.reports]
    # A run over some of the files or rules must not drop what was accepted for the others.
    checked = {job.path: (job, result) for job, result in outcomes}
    kept = []
    for path, entries in policies.baselines.get(file, {}).items():
        if path in checked:
            job, result = checked[path]
            _, unmatched = baseline.compare(result.reports, entries)
            gone = Counter(_gone(engine, job, result, unmatched))
            kept += [(path, entry) for entry in (Counter(unmatched) - gone).elements()]
        elif os.path.exists(path):
            kept += [(path, entry) for entry in entries]
    try:
        sources.write_atomically(file, baseline.text_of(file, new + kept).encode())
    except OSError as error:
        raise ConfigError(f"{shown(file)} could not be written: {error.strerror}") from None
    also = f", and kept {len(kept)} that this run did not look for" if kept else ""
    tell(f"Wrote {counted(len(new), 'finding')} to {shown(file)}{also}.")


def _tell_stale(engine: Engine, policies: Policies, outcomes: Outcomes) -> None:
    stale = [
        (job.name, entry)
        for job, result in outcomes
        for entry in _gone(engine, job, result, result.unmatched)
    ]
    checked = {job.path for job, _ in outcomes}
    for accepted in policies.baselines.values():
        for path, entries in accepted.items():
            if path not in checked and not os.path.exists(path):
                stale += [(shown(path), entry) for entry in entries]
    if not stale:
        return
    count = counted(len(stale), "stale baseline entry", "stale baseline entries")
    tell(f"note: {count}, no longer found; run --write-baseline to drop them:")
    for name, entry in sorted(stale)[:STALE_SHOWN]:
        scope = f" in {entry.scope}" if entry.scope else ""
        tell(f"  {name}: {entry.code} {entry.expression}{scope}")
    if len(stale) > STALE_SHOWN:
        tell(f"  and {len(stale) - STALE_SHOWN} more")


def _gone(
    engine: Engine, job: Job, result: Result, unmatched: list[baseline.Entry]
) -> list[baseline.Entry]:
    """Those of the entries that this run would have seen, in either mode, were they still there."""
    entries = [
        entry for entry in unmatched if result.analysed and entry.code in job.policy.codes.selected
    ]
    if not entries or job.policy.settings.strict:
        return entries
    strict = Job(
        job.policy._replace(settings=job.policy.settings._replace(strict=True), accepted=[])
    )
    found = check_jobs(engine, [strict], {0: result.before})[0].reports
    return baseline.compare([report for report in found if report.finding.strict], entries)[1]


def _is_strict(code: str) -> bool:
    if code not in CODES:  # a prefix; the rules are slow to import
        return False
    from flake8_torchsync.rules import RULES

    return RULES[code].strict
