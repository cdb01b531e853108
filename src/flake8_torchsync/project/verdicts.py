"""What is known of a project once it is built, and the way from there to findings."""

from collections.abc import Callable
from functools import cache

from msgspec import Struct, msgpack

from flake8_torchsync.findings import BUG, Finding, may_pass, unanalysed
from flake8_torchsync.model.summaries import ProjectFacts, Sighting
from flake8_torchsync.project.cache import Cache, digest
from flake8_torchsync.project.files import File, Project
from flake8_torchsync.syntax.outline import Outline, decode_statement


class Verdict(Struct, array_like=True):
    sightings: list[Sighting]
    failure: Finding | None = None
    facts: ProjectFacts = ProjectFacts()


class Verdicts(Struct, array_like=True):
    files: dict[str, bytes]  # each a Verdict, decoded only if the file is asked for
    idle_patterns: list[str]  # of `hot` and `cold`, those that match no function

    @classmethod
    def of_failure(cls, project: Project, error: Exception) -> "Verdicts":
        cause = error.strerror if isinstance(error, OSError) else type(error).__name__
        verdict = Verdict([], unanalysed(f"building its project failed ({cause})", BUG))
        return cls(dict.fromkeys(project.spelling_torch, msgpack.encode(verdict)), [])


class Reporter:
    def __init__(self, cache: Cache, outline_of: Callable[[File], Outline]) -> None:
        self._cache = cache
        self._outline_of = outline_of

    def findings(
        self, project: Project, verdicts: Verdicts, path: str, strict: bool
    ) -> list[Finding]:
        if path not in verdicts.files:
            return []
        verdict = msgpack.decode(verdicts.files[path], type=Verdict)
        if verdict.failure:
            return [verdict.failure]
        named = sorted({name for sighting in verdict.sightings for name in sighting.paths})
        contents = b"".join(project.files[name].digest for name in named)
        key = "findings", digest(verdicts.files[path] + contents), strict
        if stored := self._cache.get(*key):
            findings = msgpack.decode(stored, type=list[Finding])
        else:
            findings = self._apply_rules(project, verdict, path, strict)
            if not any(map(may_pass, findings)):
                self._cache.put(msgpack.encode(findings), *key)
        return [
            f.with_other_callers() if f.private and project.may_call(path, f.private) else f
            for f in findings
        ]

    def _apply_rules(
        self, project: Project, verdict: Verdict, path: str, strict: bool
    ) -> list[Finding]:
        from flake8_torchsync.rules import analysis, apply
        from flake8_torchsync.syntax.outlining import failure_of
        from flake8_torchsync.syntax.reading import room_to_work

        sightings = analysis.worth_a_look(verdict.sightings, strict)
        if not sightings:
            return []

        @cache
        def opened(name: str) -> analysis.File:
            file = project.files[name]
            statements = self._outline_of(file).statements
            return analysis.File.of(name, file.content, lambda n: decode_statement(statements[n]))

        try:
            with room_to_work():
                return apply.findings_of(
                    analysis.Analysis(path, sightings, opened, verdict.facts), strict
                )
        except Exception as error:
            return [failure_of(error)]
