"""Takes projects from their files to what is seen in each, doing only what the cache lacks."""

import contextlib
import gc
import zlib
from collections.abc import Iterator, Sequence
from fnmatch import filter as matching
from typing import Any

from msgspec import Struct, msgpack

from flake8_torchsync.config import Settings
from flake8_torchsync.findings import BUG, Finding, may_pass, unanalysed
from flake8_torchsync.knowledge.conventions import is_test_file
from flake8_torchsync.model.summaries import Summary
from flake8_torchsync.project import workers
from flake8_torchsync.project.cache import Cache
from flake8_torchsync.project.files import Need, Project
from flake8_torchsync.project.index import Index, Question
from flake8_torchsync.project.linking import link
from flake8_torchsync.project.verdicts import Verdict, Verdicts
from flake8_torchsync.syntax.outline import Outline
from flake8_torchsync.syntax.outlining import failure_of, outline_of
from flake8_torchsync.terminal import with_progress

# For fewer files, starting workers costs more than it saves.
_MIN_FILES_FOR_WORKERS = 16

Results = Iterator[tuple[Any, bytes | workers.Death]]


class Analysed(Struct, array_like=True):
    summary: Summary
    failure: Finding | None = None
    # It holds while its questions get the same answers. Most often a glance shows that they do.
    questions: bytes = b""
    answers: bytes = b""
    files_read: list[str] = []
    glance: bytes = b""

    def holds_in(self, index: Index) -> bool:
        glance = index.glance(self.files_read)
        if glance != self.glance:
            if not self.questions:  # its worker died
                return False
            questions = msgpack.decode(zlib.decompress(self.questions), type=list[Question])
            if index.digest_of(questions) != self.answers:
                return False
            self.glance = glance
        return True


class Builder:
    def __init__(self, cache: Cache, jobs: int) -> None:
        """With no jobs, even the parser runs in this process."""
        self._cache = cache
        self._jobs = jobs
        self._outlines: dict[tuple[str, bytes], Outline] = {}

    def read(self, projects: Sequence[Project]) -> None:
        """Give the projects all the outlines that they need."""
        while needs := [(project, need) for project in projects for need in project.needs()]:
            self._outline([need for _, need in needs])
            for project, (file, _) in needs:
                project.outlines[file.path] = self._outlines[file.path, file.digest]
                project.repeatable &= not may_pass(project.outlines[file.path].failure)

    def build(self, projects: Sequence[Project]) -> list[Verdicts]:
        self.read(projects)
        indices = [(project.index(), project.settings) for project in projects]
        done: list[dict[str, Analysed]] = [{} for _ in projects]
        missing = []
        for number, project in enumerate(projects):
            for path in project.entries:
                if not project.with_tests and is_test_file(path):
                    continue
                analysed = self.stored(project, path)
                if analysed and analysed.holds_in(indices[number][0]):
                    done[number][path] = analysed
                else:
                    missing.append((number, path))
        for number, path, analysed in self.analyse(projects, indices, missing):
            done[number][path] = analysed
        return [_verdicts(*pair) for pair in zip(projects, done, strict=True)]

    def analyse(
        self,
        projects: Sequence[Project],
        indices: list[tuple[Index, Settings]],
        missing: list[tuple[int, str]],
    ) -> Iterator[tuple[int, str, Analysed]]:
        """Each of `missing` is the number of a project and a path in it."""
        jobs = self._jobs if self._jobs > 1 and len(missing) >= _MIN_FILES_FOR_WORKERS else 0
        if jobs:
            import flake8_torchsync.project.summarising  # noqa: F401 (once, not in each worker)
        for (number, path), result in self._run(_analyse, indices, missing, jobs, "Analysing"):
            if isinstance(result, workers.Death):
                analysed = Analysed(Summary([], []), unanalysed(result.cause, BUG))
            else:
                analysed = msgpack.decode(result, type=Analysed)
            if isinstance(result, workers.Death) or may_pass(analysed.failure):
                projects[number].repeatable = False
            elif self._is_worth_storing(projects[number], analysed):
                self._cache.put(result, *_key(projects[number], path))
            yield number, path, analysed

    def stored(self, project: Project, path: str) -> Analysed | None:
        stored = self._cache.get(*_key(project, path))
        return None if stored is None else msgpack.decode(stored, type=Analysed)

    def _is_worth_storing(self, project: Project, analysed: Analysed) -> bool:
        return True

    def outline(self, need: Need) -> Outline:
        self._outline([need])
        return self._outlines[need.file.path, need.file.digest]

    def _outline(self, needs: list[Need]) -> None:
        missing: dict[tuple[str, bytes], Need] = {}
        for need in sorted(needs, key=lambda need: need.lower):
            key = need.file.path, need.file.digest
            if key not in self._outlines and (stored := self._cache.get("outline", *key)):
                self._outlines[key] = msgpack.decode(stored, type=Outline)
            if key not in self._outlines or need.lower > self._outlines[key].lowered:
                missing[key] = need
        if self._jobs > 1 and sum(need.lower for need in missing.values()) > 1:
            import flake8_torchsync.syntax.lowering  # noqa: F401 (once, not in each worker)
        # The parser can crash, so it runs in a worker even for one file.
        for (file, _), result in self._run(
            _outline, None, [*missing.values()], self._jobs, "Reading"
        ):
            key = file.path, file.digest
            if isinstance(result, workers.Death):
                self._outlines[key] = Outline(failure=unanalysed(result.cause, BUG), lowered=True)
            else:
                self._outlines[key] = msgpack.decode(result, type=Outline)
                if not may_pass(self._outlines[key].failure):
                    self._cache.put(result, "outline", *key)

    def _run(
        self, work: workers.Work, shared: object, items: list[Any], jobs: int, label: str
    ) -> Results:
        if not items:
            return
        if jobs:
            gc.freeze()  # a collection in a worker would copy the pages that it shares
        try:
            yield from self._run_in_view(work, shared, items, jobs, label)
        finally:
            gc.unfreeze()

    def _run_in_view(
        self, work: workers.Work, shared: object, items: list[Any], jobs: int, label: str
    ) -> Results:
        with contextlib.closing(workers.run_all(work, shared, items, jobs)) as results:
            yield from with_progress(results, len(items), label)


def _key(project: Project, path: str) -> tuple[object, ...]:
    # Not by content: an edit that moves no code, such as a comment, changes no answer.
    return "summary", str(project.base), path, project.settings, type(project).__name__


def _outline(_: None, need: Need) -> bytes:
    return msgpack.encode(outline_of(need.file.path, need.file.content, need.lower))


def _analyse(indices: list[tuple[Index, Settings]], item: tuple[int, str]) -> bytes:
    from flake8_torchsync.project.summarising import summarise

    index, settings = indices[item[0]]
    inquiry = index.inquiry()
    try:
        analysed = Analysed(summarise(item[1], inquiry, settings))
    except Exception as error:
        analysed = Analysed(Summary([], []), failure_of(error))
    questions = inquiry.questions
    analysed.questions = zlib.compress(msgpack.encode(questions), 1)
    analysed.answers = index.digest_of(questions)
    analysed.files_read = sorted({q[1] for q in questions if q[0] in ("definition", "statements")})
    analysed.glance = index.glance(analysed.files_read)
    if len(indices) > 1:
        index.forget()  # each is a script's, and is not asked again
    return msgpack.encode(analysed)


def _verdicts(project: Project, analysed: dict[str, Analysed]) -> Verdicts:
    linked = link({path: result.summary for path, result in analysed.items()})
    verdicts = {path: Verdict(seen, None, project.facts_for(path)) for path, seen in linked.items()}
    for path, result in analysed.items():
        if failure := project.outlines[path].failure or result.failure:
            verdicts[path] = Verdict([], failure)
    encoded = {path: msgpack.encode(verdict) for path, verdict in verdicts.items()}
    return Verdicts(encoded, idle_patterns(project))


def idle_patterns(project: Project) -> list[str]:
    patterns = (*project.settings.hot, *project.settings.cold, *project.settings.no_sync)
    if not patterns:
        return []
    names = {name for path in project.files for name in project.outlines[path].functions}
    return [pattern for pattern in patterns if not matching(names, pattern)]
