"""`--fix` and `--diff`: which files are rewritten, and writing them back."""

from collections.abc import Mapping, Sequence

from flake8_torchsync.cli.jobs import Job, Result, check
from flake8_torchsync.cures import rounds
from flake8_torchsync.cures.applying import CannotFix
from flake8_torchsync.engine import Engine
from flake8_torchsync.outputs import write_atomically
from flake8_torchsync.syntax.text import Content, DecodedFile, decode
from flake8_torchsync.terminal import counted


def fix(
    engine: Engine, jobs: Sequence[Job], results: Sequence[Result], unsafe: bool, write: bool
) -> list[Result]:
    """The results after the rewrites, which can mend findings in other files too."""
    levels = ("safe", "unsafe") if unsafe else ("safe",)
    fixable = {
        index: decode(result.before)
        for index, result in enumerate(results)
        if any(report.finding.fix in levels for report in result.reports)
    }

    contents: dict[int, Content] = {i: r.before for i, r in enumerate(results) if r.before}

    def checked(texts: Mapping[int, str]) -> dict[int, rounds.Checked]:
        # All files, since a wait in one may serve a timer in another.
        now = check(engine, jobs, {**contents, **texts}).items()
        return {i: rounds.Checked([each.finding for each in r.reports], r.found) for i, r in now}

    fixed = rounds.fix({index: source.text for index, source in fixable.items()}, checked, unsafe)
    outcomes = list(results)
    for index, source in fixable.items():
        job, result = jobs[index], results[index]
        try:
            after = _save(job, result.before, source, fixed[index], write)
        except (CannotFix, UnicodeError, OSError) as error:
            reason = error.strerror if isinstance(error, OSError) else error
            outcomes[index] = result._replace(warning=f"{job.name} was not fixed: {reason}")
        else:
            contents[index] = after
            unwritten = after if after != result.before and not write else b""
            outcomes[index] = result._replace(
                fixes=fixed[index].rewrites, after=unwritten, warning=_held_back(job, fixed[index])
            )
    for index, now in check(engine, jobs, contents).items():
        outcomes[index] = outcomes[index]._replace(
            reports=now.reports, accepted=now.accepted, unmatched=now.unmatched
        )
    return outcomes


def _held_back(job: Job, fixed: rounds.Fixed) -> str:
    if not fixed.held_back:
        return ""
    return (
        f"{job.name}: {counted(fixed.held_back, 'rewrite')} left out, since {rounds.WAIT_IS_NEEDED}"
    )


def _save(job: Job, before: bytes, source: DecodedFile, fixed: rounds.Fixed, write: bool) -> bytes:
    if source.encode(source.text) != before:
        raise CannotFix(f"its bytes would change when written as {source.encoding}")
    if fixed.obstacle:
        raise CannotFix(fixed.obstacle)
    after = source.encode(fixed.source)
    if write and after != before:
        if job.path.read_bytes() != before:
            raise CannotFix("it changed during the run")
        write_atomically(job.path, after)
    return after
