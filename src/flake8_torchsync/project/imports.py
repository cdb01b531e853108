"""Which files import which, and what they take."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

from flake8_torchsync.project.resolution import Resolver
from flake8_torchsync.syntax.scanning import STAR, WHOLE, Imports, starred


class ImportEdge(NamedTuple):
    importer: str
    taken: str  # a name, `STAR` or `WHOLE`
    bound: str


def imported_files(resolver: Resolver, path: str, imports: Imports) -> set[str]:
    """The files of the modules that it names, and of the packages that it names them through."""
    modules = set[str]()
    for name, taken in imports.items():
        if (module := resolver.find(path, name)) is not None:
            modules.update(_named_on_the_way(module, name))
            if resolver.is_package(module):
                modules.update(filter(None, (resolver.submodule(module, n) for n, _ in taken if n)))
    return set(filter(None, map(resolver.file_of, modules)))


def _named_on_the_way(module: str, name: str) -> Iterator[str]:
    for _ in name.lstrip(".").split("."):
        yield module
        module = module.rpartition("/")[0]


def closure(start: Iterable[str], next_of: Callable[[str], Iterable[str]]) -> set[str]:
    found = set(start)
    pending = list(found)
    while pending:
        news = set(next_of(pending.pop())) - found
        found |= news
        pending += news
    return found


def inverted(words: Mapping[str, Iterable[str]]) -> dict[str, list[str]]:
    """From the words of each file to the files of each word."""
    paths = defaultdict(list)
    for path in words:
        for word in words[path]:
            paths[word].append(path)
    return paths


class ImportGraph:
    """It resolves no more imports than a question needs."""

    def __init__(self, imports: Mapping[str, Imports], libraries: Sequence[str]) -> None:
        self._imports = imports
        self._programs: dict[frozenset[str], set[str]] = {}
        self.resolver = resolver = Resolver.over(imports, libraries)
        self.imported_by = cache(lambda path: imported_files(resolver, path, imports[path]))
        self.imports_of = cache(self._imports_of)
        self.starred_by = cache(self._starred_by)

    def __reduce__(self) -> tuple[object, ...]:
        return ImportGraph, (self._imports, self.resolver.libraries)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ImportGraph) and self.__reduce__() == other.__reduce__()

    def _starred_by(self, path: str) -> list[str]:
        stars = starred(self._imports.get(path, {}))
        modules = (self.resolver.find(path, name) for name in stars)
        files = (self.resolver.file_of(module) for module in modules if module is not None)
        return [file for file in files if file]

    def programs_with(self, paths: frozenset[str]) -> set[str]:
        """All files of every program that imports one of these."""
        if paths not in self._programs:
            importing = closure(paths, lambda path: self._importers.get(path, ()))
            self._programs[paths] = closure(importing, self.imported_by)
        return self._programs[paths]

    @cached_property
    def _importers(self) -> dict[str, list[str]]:
        return inverted({path: self.imported_by(path) for path in self._imports})

    def _imports_of(self, module: str) -> list[ImportEdge]:
        """Every import of a module, or of something from it."""
        find, found = self.resolver.find, []
        parent, _, stem = module.rpartition("/")
        by_module, by_taken = self._by_last_name
        is_package = self.resolver.is_package(module)
        for path, name in by_module.get(stem, []) + (by_module.get("", []) if is_package else []):
            taken = self._imports[path][name]
            if find(path, name) == module:
                found += [ImportEdge(path, *each) for each in taken]
        for path, name, bound in by_taken.get(stem, ()):
            if find(path, name) == parent:
                found.append(ImportEdge(path, WHOLE, bound))
        return found

    @cached_property
    def _by_last_name(
        self,
    ) -> tuple[dict[str, list[tuple[str, str]]], dict[str, list[tuple[str, str, str]]]]:
        by_module, by_taken = defaultdict(list), defaultdict(list)
        for path, imports in self._imports.items():
            for name, taken in imports.items():
                by_module[name.rpartition(".")[2]].append((path, name))
                for each, bound in taken:
                    if each not in (WHOLE, STAR):
                        by_taken[each].append((path, name, bound))
        return by_module, by_taken
