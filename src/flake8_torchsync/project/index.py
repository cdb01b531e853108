"""Answers what the analysis of one file asks about the others, and keeps track of what it asked.

A summary stays valid for as long as its questions get the same answers.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property, lru_cache
from itertools import islice
from typing import Any, TypeVar, cast

from msgspec import msgpack, structs

from flake8_torchsync.knowledge import libraries
from flake8_torchsync.knowledge.conventions import is_test_file
from flake8_torchsync.model.summaries import Global, Site
from flake8_torchsync.model.values import MAX_TARGETS
from flake8_torchsync.project.cache import digest
from flake8_torchsync.project.resolution import Resolver
from flake8_torchsync.syntax.nodes import ORDINAL_BITS, Node, Statement
from flake8_torchsync.syntax.outline import Outline, decode_statement

T = TypeVar("T")
# The name of a method of Index, and its arguments.
Question = tuple[str, ...]


# With more candidates than this, a call is not followed.
MAX_SUBCLASSES = 16
MAX_NAMESAKES = 6


# Past this many statements, what files share is dropped, to bound the memory.
_MAX_DECODED = 8000
# Each edit may add shared results and answers. So many are inherited, and so many times over.
_MAX_INHERITED = 2000
_MAX_AGE = 100


def resolver_over(paths: Iterable[str]) -> Resolver:
    return _resolver_over(frozenset(paths))


@lru_cache(maxsize=4)
def _resolver_over(files: frozenset[str]) -> Resolver:
    folders = set[str]()
    for path in files:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return Resolver(files.__contains__, folders.__contains__)


class Index:
    def __init__(self, outlines: dict[str, Outline], spelling_torch: set[str]) -> None:
        self._outlines = outlines
        self._spelling_torch = spelling_torch
        self._resolver = resolver_over(path for path in outlines if not libraries.is_model(path))
        self._answers: dict[Question, Any] = {}
        self._digests: dict[Question, bytes] = {}
        self._age = 0
        self.decoded: dict[bytes, Statement] = {}
        self.homes: dict[int, str] = {}  # the file of each decoded statement
        self.shared: dict[Hashable, tuple[Any, dict[Question, Any]]] = {}
        self.unchecked: set[Hashable] = set()  # those of them that an earlier index worked out
        self.pulse: Callable[[], None] | None = None  # it may raise, to abandon an analysis

    def inquiry(self) -> "Inquiry":
        if len(self.decoded) > _MAX_DECODED:
            self.forget()
        return Inquiry(self)

    def forget(self) -> None:
        self.decoded, self.homes, self.shared, self.unchecked = {}, {}, {}, set()

    def inherit(self, earlier: "Index") -> dict[str, list[bytes]]:
        """Take over what an edit has left true, from an index that is then of no more use.

        It gives the files whose statements differ, each with those that it had.
        """
        before = earlier._outlines
        changed = {
            p: o.statements for p, o in before.items() if o.statements != self._statements(p)
        }
        self.decoded, self.homes = earlier.decoded, earlier.homes
        void: set[Question] = {("statements", path) for path in changed}
        for path, statements in changed.items():
            for data in set(statements).difference(self._statements(path)):
                if statement := self.decoded.pop(data, None):
                    self.homes.pop(statement.id >> ORDINAL_BITS, None)
            void.update(
                ("definition", path, name)
                for name in before[path].names
                if earlier._definition(path, name) != self._definition(path, name)
            )
        if len(earlier.shared) <= _MAX_INHERITED:
            kept = earlier.shared.items()
            self.shared = {key: entry for key, entry in kept if entry[1].keys().isdisjoint(void)}
        self.unchecked = set(self.shared)
        if earlier._age < _MAX_AGE and self._has_interfaces_of(earlier):
            self._age, self._answers, self._digests = (
                earlier._age + 1,
                earlier._answers,
                earlier._digests,
            )
            self._interfaces = earlier._interfaces
            self.unchecked &= earlier.unchecked
            for question in void:
                self._answers.pop(question, None)
                self._digests.pop(question, None)
        return changed

    def _has_interfaces_of(self, other: "Index") -> bool:
        ours, theirs = self._outlines, other._outlines
        return (
            self._spelling_torch == other._spelling_torch
            and ours.keys() == theirs.keys()
            and all(
                o is theirs[p] or _interface(o) == _interface(theirs[p]) for p, o in ours.items()
            )
        )

    def __reduce__(self) -> tuple[object, ...]:
        return Index, (self._outlines, self._spelling_torch)

    def ask(self, question: Question) -> Any:
        if question not in self._answers:
            self._answers[question] = getattr(self, f"_{question[0]}")(*question[1:])
        return self._answers[question]

    def digest_of(self, questions: Sequence[Question]) -> bytes:
        known = self._digests
        for question in questions:
            if question not in known:
                known[question] = digest(msgpack.encode(self.ask(question)))
        return digest(b"".join(map(known.__getitem__, questions)))

    def glance(self, files_read: Sequence[str]) -> bytes:
        """It stays the same only if all answers do that involve no other files' statements."""
        return digest(self._interfaces + self.digest_of([("statements", p) for p in files_read]))

    @cached_property
    def _interfaces(self) -> bytes:
        rest = {path: _interface(outline) for path, outline in self._outlines.items()}
        return digest(msgpack.encode((rest, sorted(self._spelling_torch))))

    def _outline(self, path: str) -> Outline:
        return self._outlines.get(path) or Outline()

    def _statements(self, path: str) -> list[bytes]:
        return self._outline(path).statements

    def _definition(self, path: str, name: str) -> list[bytes]:
        outline = self._outline(path)
        return [outline.statements[index] for index in outline.names.get(name, ())]

    def _find(self, importer: str, name: str) -> str | None:
        return None if libraries.is_model(importer) else self._resolver.find(importer, name)

    def _submodule(self, module: str, name: str) -> str | None:
        return self._resolver.submodule(module, name)

    def _file_of(self, module: str) -> str | None:
        return self._resolver.file_of(module)

    def _stars(self, path: str) -> list[str]:
        return self._outline(path).stars

    def _starred_files(self, path: str) -> list[str]:
        modules = (self._resolver.find(path, name) for name in self._stars(path))
        files = (self._resolver.file_of(module) for module in modules if module is not None)
        return [file for file in files if file]

    def _origin(self, path: str, name: str) -> str | None:
        seen, pending = {path}, [path]
        while pending:
            file = pending.pop()
            outline = self._outline(file)
            hidden = (
                name.startswith("_") if outline.exported is None else name not in outline.exported
            )
            if hidden and file != path:
                continue
            if name in outline.names:
                return file
            if outline.stars:
                pending += [f for f in self.ask(("starred_files", file)) if f not in seen]
                seen.update(pending)
        return None

    @cached_property
    def _classes(self) -> tuple[dict[str, list[Global]], dict[str, list[Global]]]:
        """All classes, by the name of each base and by the name of each method."""
        by_base, by_method = defaultdict(list), defaultdict(list)
        for path, outline in self._outlines.items():
            for name, cls in outline.classes.items():
                for base in cls.bases:
                    by_base[base].append((path, name))
                for method in dict.fromkeys(cls.methods):
                    by_method[method].append((path, name))
        return by_base, by_method

    def _descendants(self, base: str) -> set[Global]:
        found, pending = set[Global](), [base]
        while pending:
            news = set(self._classes[0].get(pending.pop(), ())) - found
            found |= news
            pending += [name for _, name in news]
        return found

    def _overriding(self, base: str, method: str) -> list[Global]:
        below = self.ask(("descendants", base))
        return [cls for cls in self._classes[1].get(method, ()) if cls in below] if below else []

    def _subclasses_with(self, path: str, base: str, method: str) -> list[Global]:
        found = _in_earnest(path, self.ask(("overriding", base, method)))
        return found if len(found) <= MAX_SUBCLASSES else [cls for cls in found if cls[0] == path]

    def _classes_with(self, path: str, method: str) -> list[Global]:
        candidates = _in_earnest(path, self._classes[1].get(method, ()))
        found = list(
            islice((c for c in candidates if self._may_meet(path, c[0])), MAX_NAMESAKES + 1)
        )
        return found if len(found) <= MAX_NAMESAKES else []

    def _may_meet(self, path: str, other: str) -> bool:
        """One folder of scripts has nothing to do with the next."""
        if libraries.is_model(other) or libraries.is_model(path):
            return not libraries.is_model(path)
        folder = path.rpartition("/")[0]
        roots, _ = self._resolver.search_path(folder)
        home = self._resolver.search_path(other.rpartition("/")[0])[0][0]
        return home in roots or not folder or other.startswith(f"{folder}/")

    @cached_property
    def _decorated(self) -> dict[str, list[Global]]:
        decorated = defaultdict[str, list[Global]](list)
        for path, outline in self._outlines.items():
            for decorator, names in outline.decorated.items():
                decorated[decorator] += [(path, name) for name in names]
        return decorated

    def _registered(self, path: str, name: str) -> list[Global]:
        decorators = name, *self._outline(path).fillers.get(name, ())
        found = _in_earnest(
            path, sorted({d for key in decorators for d in self._decorated.get(key, ())})
        )
        return found if len(found) <= MAX_TARGETS else []

    @cached_property
    def _mentioned(self) -> set[str]:
        outlines = (
            o
            for path, o in self._outlines.items()
            if not (is_test_file(path) or libraries.is_model(path))
        )
        return {name for outline in outlines for name in outline.mentions}

    def _mentions(self, name: str) -> bool:
        return name in self._mentioned

    def _packages(self, path: str) -> list[str]:
        return sorted({name.partition(".")[0] for name in self._outline(path).imports})

    def _spells_torch(self, path: str) -> bool:
        return path in self._spelling_torch


def _interface(outline: Outline) -> Outline:
    return structs.replace(outline, statements=[], functions=[])


def _in_earnest(path: str, found: Iterable[Global]) -> list[Global]:
    """What tests define plays no part outside their own file."""
    return [item for item in found if item[0] == path or not is_test_file(item[0])]


class Inquiry:
    """The index as the interpreter sees it, for the analysis of one file."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._asked: dict[Question, Any] = {}

    @property
    def questions(self) -> list[Question]:
        return list(self._asked)

    def site_of(self, node: Node) -> Site:
        return self._index.homes[node.id >> ORDINAL_BITS], node.id

    def shared(self, key: Hashable, work: "Callable[[Inquiry], T]") -> T:
        index = self._index
        if key in index.unchecked:
            index.unchecked.remove(key)
            if any(index.ask(asked) != answer for asked, answer in index.shared[key][1].items()):
                del index.shared[key]
        if key not in index.shared:
            apart = Inquiry(index)
            index.shared[key] = work(apart), apart._asked
        result, asked = index.shared[key]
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
        return cast("str | None", self._ask("origin", path, name))

    def subclasses_with(self, path: str, base: str, method: str) -> Sequence[Global]:
        return cast("list[Global]", self._ask("subclasses_with", path, base, method))

    def classes_with(self, path: str, method: str) -> Sequence[Global]:
        return cast("list[Global]", self._ask("classes_with", path, method))

    def registered(self, path: str, name: str) -> Sequence[Global]:
        return cast("list[Global]", self._ask("registered", path, name))

    def mentions(self, name: str) -> bool:
        return cast(bool, self._ask("mentions", name))

    def stars(self, path: str) -> Sequence[str]:
        return cast("Sequence[str]", self._ask("stars", path))

    def packages(self, path: str) -> Sequence[str]:
        return cast("Sequence[str]", self._ask("packages", path))

    def spells_torch(self, path: str) -> bool:
        return cast("bool", self._ask("spells_torch", path))

    def _ask(self, *question: str) -> Any:
        if self._index.pulse:
            self._index.pulse()
        if question not in self._asked:
            self._asked[question] = self._index.ask(question)
        return self._asked[question]

    def _decode(self, path: str, encoded: list[bytes]) -> list[Statement]:
        decoded = self._index.decoded
        for data in encoded:
            if data not in decoded:
                decoded[data] = decode_statement(data)
                self._index.homes[decoded[data].id >> ORDINAL_BITS] = path
        return [decoded[data] for data in encoded]
