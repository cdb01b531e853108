"""`--fix` and `--diff`: which files are rewritten, and writing them back."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from flake8_torchsync.cli.jobs import Job, Result, check
from flake8_torchsync.cures import rounds
from flake8_torchsync.cures.plans import Checked
from flake8_torchsync.cures.rounds import CannotFix, Fixed
from flake8_torchsync.engine import Engine
from flake8_torchsync.outputs import NotWritten, write_together
from flake8_torchsync.syntax.text import Content, decode
from flake8_torchsync.terminal import counted, shown, tell

_MOST_NAMED = 5  # of the waits that a loop still has


class Fixer:
    def __init__(self, engine: Engine, jobs: Sequence[Job], results: Sequence[Result]) -> None:
        self._engine = engine
        self._jobs = jobs
        self._results = results
        self._numbers = {job.path: number for number, job in enumerate(jobs)}
        self._before = {n: result.before for n, result in enumerate(results) if result.before}
        self._obstacles: dict[Path, str] = {}

    def fix(self, unsafe: bool, write: bool) -> list[Result]:
        """The results after the rewrites, which can mend findings in other files too."""
        while True:  # a file that cannot be written may share a plan with others
            fixed = rounds.fix(self._read, self._checked, unsafe)
            after = self._encoded(fixed.texts)
            if after is not None and (not write or self._write(after)):
                break
        outcomes = list(self._results)
        for number, now in check(self._engine, self._jobs, {**self._before, **after}).items():
            path = self._jobs[number].path
            outcomes[number] = now._replace(
                before=self._before[number],
                after=after.get(number, b""),
                fixes=fixed.mended[path],
                warning=self._warning(path, fixed),
            )
        for note in _of_loops(fixed) if unsafe else ():
            tell(f"note: {note}")
        return outcomes

    def _read(self, path: Path) -> str:
        if self._numbers.get(path) not in self._before:
            raise CannotFix(f"{shown(path)} would have to change too, and is not being checked")
        before = self._before[self._numbers[path]]
        source = decode(before)
        if source.encode(source.text) != before:
            self._obstacles[path] = f"its bytes would change when written as {source.encoding}"
        if path in self._obstacles:
            raise CannotFix(f"{shown(path)} would have to change too")
        return source.text

    def _checked(self, texts: rounds.Texts) -> dict[Path, Checked]:
        """All files, since a wait in one may serve a timer in another."""
        contents: dict[int, Content] = {**self._before}
        contents.update((self._numbers[path], text) for path, text in texts.items())
        results = check(self._engine, self._jobs, contents, strict=True).items()
        return {
            self._jobs[number].path: Checked(
                result.found,
                [report.finding for report in result.reports],
                result.unmatched.strict_only(self._jobs[number].policy),
            )
            for number, result in results
        }

    def _encoded(self, texts: rounds.Texts) -> dict[int, bytes] | None:
        after = {}
        for path, text in texts.items():
            number = self._numbers[path]
            try:
                after[number] = decode(self._before[number]).encode(text)
            except UnicodeError as error:
                self._obstacles[path] = str(error)
                return None
        return after

    def _write(self, after: Mapping[int, bytes]) -> bool:
        try:
            write_together({self._jobs[n].path: (self._before[n], new) for n, new in after.items()})
        except NotWritten as error:
            self._obstacles[error.path] = str(error)
            return False
        return True

    def _warning(self, path: Path, fixed: Fixed) -> str:
        name = self._jobs[self._numbers[path]].name
        if path in self._obstacles:
            return f"{name} was not fixed: {self._obstacles[path]}"
        reasons = Counter(reason for placed, reason in fixed.left_out if placed.path == path)
        parts = [f"{counted(n, 'rewrite')} left out, since {why}" for why, n in reasons.items()]
        return f"{name}: {'; '.join(parts)}" if parts else ""


def _of_loops(fixed: Fixed) -> Iterator[str]:
    for (path, line), waits in fixed.loops.items():
        if waits:
            places = list(dict.fromkeys(f"{shown(p)}:{f.line} ({f.code})" for p, f in waits))
            more = f" and {len(places) - _MOST_NAMED} more" * (len(places) > _MOST_NAMED)
            named = ", ".join(places[:_MOST_NAMED]) + more
            yield f"the loop at {shown(path)}:{line} still waits at {named}"
    if fixed.loops:
        cleared = sum(not waits for waits in fixed.loops.values())
        yield (
            f"no wait is left in {cleared} of {counted(len(fixed.loops), 'changed loop')}"
            + "; `--by-loop` has advice for the rest" * (cleared < len(fixed.loops))
        )
