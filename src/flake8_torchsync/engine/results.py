"""The result of analysing one file, and whether it still holds."""

import zlib
from multiprocessing import parent_process
from typing import NamedTuple

from msgspec import Struct, msgpack

from flake8_torchsync.config import Settings
from flake8_torchsync.engine.cache import Cache
from flake8_torchsync.findings import Finding, may_pass
from flake8_torchsync.model.summaries import Summary
from flake8_torchsync.project.questions import Answers, Question, files_read


class Analysed(Struct, array_like=True):
    summary: Summary
    failure: Finding | None = None
    is_repeatable: bool = False  # nothing failed that may not fail again
    # It holds while its questions get the same answers. Most often a glance shows that they do.
    questions: bytes = b""
    answers: bytes = b""
    files_read: list[str] = []
    glance: bytes = b""

    def holds_for(self, answers: Answers) -> bool:
        glance = answers.glance(self.files_read)
        if glance != self.glance:
            if not self.questions:  # its worker died
                return False
            questions = msgpack.decode(zlib.decompress(self.questions), type=list[Question])
            if answers.digest_of(questions) != self.answers:
                return False
            self.glance = glance
        return True


class Task(NamedTuple):
    """What the analysis of any of a project's files needs."""

    answers: Answers
    settings: Settings
    cache: Cache


def analyse(task: Task, path: str) -> bytes:
    from flake8_torchsync.engine.summarising import summarise
    from flake8_torchsync.syntax.outlining import failure_of

    answers, inquiry = task.answers, task.answers.inquiry()
    try:
        analysed = Analysed(summarise(path, inquiry, task.settings), answers.outline(path).failure)
    except Exception as error:
        analysed = Analysed(Summary([], []), failure_of(error))
    questions = inquiry.questions
    analysed.questions = zlib.compress(msgpack.encode(questions), 1)
    analysed.answers = answers.digest_of(questions)
    analysed.files_read = files_read(questions)
    analysed.glance = answers.glance(analysed.files_read)
    failures = analysed.failure, *(answers.outline(read).failure for read in analysed.files_read)
    analysed.is_repeatable = not any(map(may_pass, failures))
    if parent_process():
        task.cache.flush()  # a worker is ended without notice
    return msgpack.encode(analysed)
