"""From the files of a run to their results."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from flake8_torchsync.engine import Document, Engine
from flake8_torchsync.findings import Finding, unanalysed
from flake8_torchsync.selection.policy import Policy
from flake8_torchsync.selection.reports import Report
from flake8_torchsync.selection.sifting import Unmatched, follow_moves, sift
from flake8_torchsync.syntax.text import Content


class Job(NamedTuple):
    policy: Policy
    content: bytes | None = None  # if it is not that of the file

    @property
    def path(self) -> Path:
        return self.policy.path

    @property
    def name(self) -> str:
        return self.policy.name


class Result(NamedTuple):
    """What `sift` gives, and what fixing adds."""

    reports: list[Report]
    accepted: list[Report]
    unmatched: Unmatched
    analysed: bool
    found: Sequence[Finding] = ()  # before any sifting
    before: bytes = b""
    fixes: int = 0
    after: bytes = b""  # if fixes have changed it
    warning: str = ""


Outcomes = list[tuple[Job, Result]]


def read(path: Path) -> bytes:
    """For a first look. If the file cannot be read, its job will say why."""
    try:
        return path.read_bytes()
    except OSError:
        return b""


def run(engine: Engine, jobs: Sequence[Job]) -> list[Result]:
    contents, results = {}, {}
    for index, job in enumerate(jobs):
        try:
            contents[index] = job.path.read_bytes() if job.content is None else job.content
        except OSError as error:
            reason = f"it cannot be read ({error.strerror})"
            failure = unanalysed(reason, "make it readable or exclude it")
            results[index] = Result(*sift(job.policy, b"", [failure]))
    for index, result in check(engine, jobs, contents).items():
        results[index] = result._replace(before=contents[index])
    return [results[index] for index in range(len(jobs))]


def check(
    engine: Engine, jobs: Sequence[Job], contents: Mapping[int, Content], strict: bool = False
) -> dict[int, Result]:
    """The results of those jobs whose content is given, by index.

    `strict` finds all, and changes nothing in what is reported.
    """
    documents = [
        Document(jobs[i].path, content, jobs[i].policy.widest(strict))
        for i, content in contents.items()
    ]
    found, policies = engine.check(documents), [jobs[index].policy for index in contents]
    sifted = follow_moves(policies, list(map(sift, policies, contents.values(), found)))
    return {i: Result(*each, all_) for i, each, all_ in zip(contents, sifted, found, strict=True)}
