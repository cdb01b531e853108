"""Answers what the analysis of one file asks about the others, and keeps track of what it asked.

A summary stays valid for as long as its questions get the same answers.
"""

import gc
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, TypeVar, cast

from msgspec import msgpack

from flake8_torchsync.model.summaries import Global, Site
from flake8_torchsync.project.files import File, digest
from flake8_torchsync.project.names import NameIndex
from flake8_torchsync.syntax.nodes import ORDINAL_BITS, Node, Statement
from flake8_torchsync.syntax.outline import Outline, decode_statement

T = TypeVar("T")
# The name of a method, and its arguments.
Question = tuple[str, ...]

# These are about the code of the file that they name. The index of names answers all others.
_ABOUT_CODE: dict[str, Callable[..., object]] = {
    "statements": lambda outline: outline.statements,
    "definition": lambda outline, name: [
        outline.statements[n] for n in outline.names.get(name, ())
    ],
    "fillers": lambda outline, name: outline.fillers.get(name, []),
}
# Past this many statements, what files share is dropped, to bound the memory.
_MAX_DECODED = 8000
# Each edit may add shared results. So many are inherited.
_MAX_INHERITED = 2000


def files_read(questions: Sequence[Question]) -> list[str]:
    return sorted({question[1] for question in questions if question[0] in _ABOUT_CODE})


class Answers:
    """For one state of a project. A file is parsed when its code is first asked for."""

    def __init__(
        self, index: NameIndex, files: Mapping[str, File], outline_of: Callable[[File], Outline]
    ) -> None:
        self.index = index
        self.files = files
        self._outline_of = outline_of
        self._answers: dict[Question, Any] = {}
        self._digests: dict[Question, bytes] = {}
        self.pulse: Callable[[], None] | None = None  # it may raise, to abandon an analysis
        self.forget()

    def __reduce__(self) -> tuple[object, ...]:
        return Answers, (self.index, self.files, self._outline_of)  # for a worker that is spawned

    def inquiry(self) -> "Inquiry":
        if len(self.decoded) > _MAX_DECODED:
            self.forget()
            gc.collect()
        return Inquiry(self)

    def forget(self) -> None:
        self.decoded: dict[bytes, Statement] = {}
        self.homes: dict[int, str] = {}  # the file of each decoded statement
        self.shared: dict[Hashable, tuple[Any, dict[Question, Any]]] = {}
        self.unchecked: set[Hashable] = set()  # those of them that were inherited

    def inherit(self, earlier: "Answers", gone: Sequence[bytes]) -> None:
        """Take over the shared work of an earlier state, which lacks these statements now."""
        self.decoded, self.homes = earlier.decoded, earlier.homes
        for data in gone:
            if statement := self.decoded.pop(data, None):
                self.homes.pop(statement.id >> ORDINAL_BITS, None)
        if len(earlier.shared) <= _MAX_INHERITED:
            void = {q for q, answer in earlier._answers.items() if _holds_any(q, answer, gone)}
            kept = earlier.shared.items()
            self.shared = {key: entry for key, entry in kept if void.isdisjoint(entry[1])}
            self.unchecked = set(self.shared)

    def outline(self, path: str) -> Outline:
        file = self.files.get(path)
        return self._outline_of(file) if file else Outline()

    def ask(self, question: Question) -> Any:
        if question not in self._answers:
            kind, *about = question
            if kind in _ABOUT_CODE:
                self._answers[question] = _ABOUT_CODE[kind](self.outline(about[0]), *about[1:])
            else:
                self._answers[question] = getattr(self.index, kind)(*about)
        return self._answers[question]

    def digest_of(self, questions: Sequence[Question]) -> bytes:
        known = self._digests
        for question in questions:
            if question not in known:
                known[question] = digest(msgpack.encode(self.ask(question)))
        return digest(b"".join(map(known.__getitem__, questions)))

    def glance(self, paths: Sequence[str]) -> bytes:
        """It stays the same only if all answers do that involve no other files' code."""
        contents = (self.files[path].digest for path in paths if path in self.files)
        return digest(self.index.digest + b"".join(contents))


def _holds_any(question: Question, answer: Any, statements: Sequence[bytes]) -> bool:
    return question[0] in _ABOUT_CODE and any(data in answer for data in statements)


class Inquiry:
    """The project as the interpreter sees it, for the analysis of one file."""

    def __init__(self, answers: Answers) -> None:
        self._answers = answers
        self._asked: dict[Question, Any] = {}

    @property
    def questions(self) -> list[Question]:
        return list(self._asked)

    def site_of(self, node: Node) -> Site:
        return self._answers.homes[node.id >> ORDINAL_BITS], node.id

    def shared(self, key: Hashable, work: "Callable[[Inquiry], T]") -> T:
        answers = self._answers
        if key in answers.unchecked:
            answers.unchecked.remove(key)
            if any(
                answers.ask(asked) != answer for asked, answer in answers.shared[key][1].items()
            ):
                del answers.shared[key]
        if key not in answers.shared:
            apart = Inquiry(answers)
            answers.shared[key] = work(apart), apart._asked
        result, asked = answers.shared[key]
        self._asked.update(asked)
        return cast(T, result)

    def statements(self, path: str) -> Sequence[Statement]:
        return self._decode(path, self._ask("statements", path))

    def definition(self, path: str, name: str) -> Sequence[Statement]:
        return self._decode(path, self._ask("definition", path, name))

    def find(self, importer: str, name: str) -> str | None:
        return cast("str | None", self._ask("find", importer, name))

    def submodule(self, module: str, name: str) -> str | None:
        return cast("str | None", self._ask("submodule", module, name))

    def file_of(self, module: str) -> str | None:
        return cast("str | None", self._ask("file_of", module))

    def origin(self, path: str, name: str) -> str | None:
        files = self._ask("binding", path, name) if self.stars(path) else ()
        return next((file for file in (*files, path) if self._ask("definition", file, name)), None)

    def subclasses_with(self, path: str, base: str, method: str) -> Sequence[Global]:
        return cast("list[Global]", self._ask("subclasses_with", path, base, method))

    def classes_with(self, path: str, method: str) -> Sequence[Global]:
        return cast("list[Global]", self._ask("classes_with", path, method))

    def registered(self, path: str, name: str) -> Sequence[Global]:
        fillers = self._ask("fillers", path, name)
        return cast("list[Global]", self._ask("decorated_by", path, name, *fillers))

    def mentions(self, name: str) -> bool:
        return cast(bool, self._ask("mentions", name))

    def stars(self, path: str) -> Sequence[str]:
        return cast("Sequence[str]", self._ask("stars", path))

    def packages(self, path: str) -> Sequence[str]:
        return cast("Sequence[str]", self._ask("packages", path))

    def spells_torch(self, path: str) -> bool:
        return cast("bool", self._ask("spells_torch", path))

    def _ask(self, *question: str) -> Any:
        if self._answers.pulse:
            self._answers.pulse()
        if question not in self._asked:
            self._asked[question] = self._answers.ask(question)
        return self._asked[question]

    def _decode(self, path: str, encoded: list[bytes]) -> list[Statement]:
        decoded = self._answers.decoded
        for data in encoded:
            if data not in decoded:
                decoded[data] = decode_statement(data)
                self._answers.homes[decoded[data].id >> ORDINAL_BITS] = path
        return [decoded[data] for data in encoded]
