"""One run of `tune`: a trace, the candidates that it suggests, and the search among them."""

import contextlib
from collections import defaultdict
from functools import cache
from pathlib import Path

from flake8_torchsync.runtime.reporting import speed
from flake8_torchsync.tuning import candidates
from flake8_torchsync.tuning.candidates import Candidate
from flake8_torchsync.tuning.editing import Rewriter
from flake8_torchsync.tuning.records import Measurement, Survey
from flake8_torchsync.tuning.search import NO_EDIT, Conclusion, Row, Search, Timing, Version
from flake8_torchsync.tuning.sources import ProjectFiles
from flake8_torchsync.tuning.starts import Starts
from flake8_torchsync.tuning.trials import Failed, original

STEP_SECONDS = 3.0  # that the steps of a run take together
_TRACED_STEPS, _MOST_STEPS = 60, 600


class Session:
    def __init__(self, starts: Starts, project: Path, inexact: bool) -> None:
        self.sources = ProjectFiles(project)
        self.promising: list[str] = []  # what only --inexact would try
        self.files = starts.files = cache(self._files)
        self._starts, self._inexact = starts, inexact
        self._candidates: dict[str, Candidate] = {}
        self._waits = defaultdict[Path, set[int]](set)

    def search(self, steps: int | None) -> Conclusion:
        """Raises Failed if the program cannot be measured as it is."""
        report = self._starts.trace(steps or _TRACED_STEPS)
        traced = report.steps
        assert traced
        for wait in report.syncs:
            if wait.per_step:
                self._waits[original(wait.file)].add(wait.line)
        first, measured = self._survey(steps, traced.seen, traced.mean)
        survey = measured.survey or Survey()
        editor = Rewriter(self.sources.text, self.sources.debug_lines, survey)
        untried = self._choose(candidates.candidates(candidates.Clues(report, survey, editor)))
        search = Search(self._starts, first, speed.drift(report, first.seconds) / 2)
        outcome = search.find([each.idea.option for each in self._candidates.values()])
        return outcome._replace(rows=outcome.rows + untried)

    def _survey(
        self, asked: int | None, seen: int, mean: float | None
    ) -> tuple[Timing, Measurement]:
        if seen >= (asked or _TRACED_STEPS):
            fitting = min(max(round(STEP_SECONDS / (mean or 1)), _TRACED_STEPS), _MOST_STEPS)
            with contextlib.suppress(Failed):  # it may have no more steps than were seen
                return self._starts.survey(asked or fitting)
        return self._starts.survey(seen, has_more=False)

    def _choose(self, found: list[Candidate]) -> list[Row]:
        """Returns the rows of those that cannot be tried."""
        rows, titles = [], [candidate.idea.option.title for candidate in found]
        for candidate in found:
            option = candidate.idea.option
            if candidate.idea.is_inexact and not self._inexact:
                is_named = option.replaces not in titles and not candidate.idea.obstacle
                self.promising += [option.title] * is_named
                continue
            self._candidates[option.title] = candidate
            obstacle = candidate.idea.obstacle
            if obstacle or candidate.edits is None or not self.files((option,)):
                del self._candidates[option.title]
                rows.append(Row(option.title, None, False, obstacle or NO_EDIT))
        return rows

    def _files(self, version: Version) -> dict[Path, bytes]:
        edits = [edit for option in version for edit in self._candidates[option.title].edits or ()]
        has_plans = any(option.title == candidates.LOOP_PLANS for option in version)
        return self.sources.changed(edits, self._waits if has_plans else {})
