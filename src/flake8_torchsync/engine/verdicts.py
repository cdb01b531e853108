"""What a file's callers show of it, and the way from there to its findings."""

import gc
from collections.abc import Callable, Mapping
from functools import cache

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
        if stored := self._cache.get(*key):
            return msgpack.decode(stored, type=list[Finding])
        findings = self._apply_rules(files, path, verdict, strict)
        gc.collect(0)
        if not any(map(may_pass, findings)):
            self._cache.put(msgpack.encode(findings), *key)
        return findings

    def _apply_rules(
        self, files: Mapping[str, File], path: str, verdict: Verdict, strict: bool
    ) -> list[Finding]:
        from flake8_torchsync.rules import analysis, apply
        from flake8_torchsync.syntax.outlining import failure_of
        from flake8_torchsync.syntax.reading import room_to_work

        occurrences = analysis.worth_a_look(verdict.occurrences, verdict.facts, strict)
        if not occurrences:
            return []

        @cache
        def opened(name: str) -> analysis.ParsedFile:
            statements = self._outline_of(files[name]).statements
            content = files[name].content
            return analysis.ParsedFile.of(name, content, lambda n: decode_statement(statements[n]))

        try:
            with room_to_work():
                known = analysis.Analysis(
                    path, occurrences, opened, verdict.facts, self._with_fixes
                )
                return apply.findings_of(known, strict)
        except Exception as error:
            return [failure_of(error)]
