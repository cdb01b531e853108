"""What a file's callers show of it, and the way from there to its findings."""

import gc
from collections.abc import Callable, Mapping
from functools import cache
from itertools import islice

from msgspec import Struct, msgpack

from flake8_torchsync.engine.cache import Cache
from flake8_torchsync.findings import Finding, may_pass
from flake8_torchsync.model.summaries import Occurrence, ProjectFacts
from flake8_torchsync.project.files import File, digest
from flake8_torchsync.syntax.outline import Outline, decode_statement


class Verdict(Struct, array_like=True):
    occurrences: list[Occurrence] = []
    failure: Finding | None = None
    facts: ProjectFacts = ProjectFacts()
    cut_short: list[str] = []  # of it and its callers, those whose calls were not all followed


class _Report(Struct, array_like=True):
    """Findings, and what their fixes have learnt of files that the verdict does not name."""

    findings: list[Finding] = []
    opened: dict[str, bytes] = {}  # with their digests
    searches: list[tuple[str, int, list[str]]] = []

    def holds_for(self, files: Mapping[str, File]) -> bool:
        return all(
            name in files and files[name].digest == known for name, known in self.opened.items()
        ) and all(_spelling(files, word, most) == paths for word, most, paths in self.searches)


def _spelling(files: Mapping[str, File], word: str, most: int) -> list[str]:
    return list(islice((name for name, file in files.items() if file.spells(word)), most))


class Reporter:
    def __init__(
        self, cache: Cache, outline_of: Callable[[File], Outline], with_fixes: bool
    ) -> None:
        self._cache = cache
        self._outline_of = outline_of
        self._with_fixes = with_fixes

    def findings(
        self, files: Mapping[str, File], path: str, verdict: Verdict, strict: bool
    ) -> list[Finding]:
        if verdict.failure or not verdict.occurrences:
            return [verdict.failure] if verdict.failure else []
        named = sorted({name for occurrence in verdict.occurrences for name in occurrence.paths})
        contents = b"".join(files[name].digest for name in named)
        key = "findings", digest(msgpack.encode(verdict) + contents), strict, self._with_fixes
        stored = self._cache.get(*key)
        if stored and (report := msgpack.decode(stored, type=_Report)).holds_for(files):
            return report.findings
        report = self._apply_rules(files, path, verdict, strict)
        gc.collect(0)
        if not any(map(may_pass, report.findings)):
            self._cache.put(msgpack.encode(report), *key)
        return report.findings

    def _apply_rules(
        self, files: Mapping[str, File], path: str, verdict: Verdict, strict: bool
    ) -> _Report:
        from flake8_torchsync.cures.neighbours import Neighbours
        from flake8_torchsync.rules import analysis, apply
        from flake8_torchsync.syntax.outlining import failure_of
        from flake8_torchsync.syntax.reading import room_to_work

        report = _Report()
        occurrences = analysis.worth_a_look(verdict.occurrences, verdict.facts, strict)
        if not occurrences:
            return report
        if self._with_fixes and not strict:  # a fix has to know the waits beside its own
            occurrences = analysis.worth_a_look(verdict.occurrences, verdict.facts, True)

        @cache
        def opened(name: str) -> analysis.ParsedFile:
            file = files[name]
            report.opened[name] = file.digest
            outline = cache(lambda: self._outline_of(file))
            return analysis.ParsedFile.of(
                name, file.content, lambda n: decode_statement(outline().statements[n])
            )

        @cache
        def spelling(word: str, most: int) -> list[str]:
            report.searches.append((word, most, _spelling(files, word, most)))
            return report.searches[-1][2]

        neighbours = Neighbours(files, spelling, lambda name: analysis.source_of(name, opened))
        try:
            with room_to_work():
                known = analysis.Analysis(
                    path, occurrences, opened, verdict.facts, self._with_fixes, neighbours
                )
                report.findings = apply.findings_of(known, strict)
        except Exception as error:
            report.findings = [failure_of(error)]
        return report
