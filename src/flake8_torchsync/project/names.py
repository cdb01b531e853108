"""The index of names: what the whole project defines and mentions, known without parsing it."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from msgspec import msgpack, structs

from flake8_torchsync.knowledge import libraries
from flake8_torchsync.knowledge.guesses import is_test_file
from flake8_torchsync.model.summaries import Global, ProjectFacts
from flake8_torchsync.model.values import MAX_TARGETS
from flake8_torchsync.project.files import File, digest
from flake8_torchsync.project.imports import ImportGraph, closure, inverted
from flake8_torchsync.project.project import Project, Scan
from flake8_torchsync.syntax.scanning import FileNames, starred

# With more candidates than this, a call is not followed.
MAX_SUBCLASSES = 16
MAX_NAMESAKES = 6


class NameIndex:
    """It covers the library models that the project's imports call for, too."""

    def __init__(self, names: dict[str, FileNames], spelling_torch: set[str], graph: ImportGraph):
        self.names = names
        self.graph = graph
        self.resolver = graph.resolver
        self.spelling_torch = spelling_torch
        self._leads_to_torch = dict.fromkeys(spelling_torch, True)
        self._overriding: dict[tuple[str, str], list[Global]] = {}
        self._descendants: dict[str, set[Global]] = {}

    @classmethod
    def of(cls, project: Project, scan: Scan, earlier: ImportGraph | None) -> "NameIndex":
        files = project.files(scan)
        names = {path: scan(file) for path, file in sorted(files.items())}
        imports = {path: each.imports for path, each in names.items()}
        graph = ImportGraph(imports, project.libraries)
        if earlier and earlier == graph:
            graph = earlier  # with what it has resolved
        # Some models hand out loggers.
        packages = {"logging"}.union(*(each.packages for each in names.values()))
        for path in sorted(libraries.models_for(packages)):
            names[path] = scan(File.of_model(path))
        return cls(names, {path for path, file in files.items() if file.spells_torch}, graph)

    def __reduce__(self) -> tuple[object, ...]:
        return NameIndex, (self.names, self.spelling_torch, self.graph)

    @cached_property
    def digest(self) -> bytes:
        """It differs if any answer may."""
        answering = {p: structs.replace(n, methods_called="") for p, n in self.names.items()}
        return digest(
            msgpack.encode((answering, sorted(self.spelling_torch), self.resolver.libraries))
        )

    def leads_to_torch(self, path: str) -> bool:
        """Whether it spells torch, or its imports lead to a file that does."""
        known, seen, pending = self._leads_to_torch, {path}, [path]
        for file in pending:
            if known.get(file):
                known[path] = True
                return True
            news = set() if file in known else self.graph.imported_by(file) - seen
            seen |= news
            pending += news
        known.update(dict.fromkeys(seen, False))
        return False

    def find(self, importer: str, name: str) -> str | None:
        return None if libraries.is_model(importer) else self.resolver.find(importer, name)

    def submodule(self, module: str, name: str) -> str | None:
        return self.resolver.submodule(module, name)

    def file_of(self, module: str) -> str | None:
        return self.resolver.file_of(module)

    def stars(self, path: str) -> list[str]:
        return starred(self._of(path).imports)

    def packages(self, path: str) -> list[str]:
        return sorted(self._of(path).packages)

    def spells_torch(self, path: str) -> bool:
        return path in self.spelling_torch

    def binding(self, path: str, name: str) -> list[str]:
        """Of a file and those that its star imports lead to, the ones that bind a name."""
        found, seen, pending = [], {path}, [path]
        while pending:
            file = pending.pop()
            names = self._of(file)
            hidden = name[:1] == "_" if names.exported is None else name not in names.exported
            if file != path and hidden:
                continue
            if names.binds(name):
                found.append(file)
            pending += [other for other in self.graph.starred_by(file) if other not in seen]
            seen.update(pending)
        return found

    def subclasses_with(self, path: str, base: str, method: str) -> list[Global]:
        found = self.overriding(base, method)
        return _if_few(path, found, MAX_SUBCLASSES) or [cls for cls in found if cls[0] == path]

    def overriding(self, base: str, method: str) -> list[Global]:
        by_base, by_method = self._classes
        if base not in self._descendants:
            bases = closure([base], lambda name: (cls for _, cls in by_base.get(name, ())))
            self._descendants[base] = {cls for name in bases for cls in by_base.get(name, ())}
        if (base, method) not in self._overriding:
            self._overriding[base, method] = sorted(
                by_method[method].keys() & self._descendants[base]
            )
        return self._overriding[base, method]

    def classes_with(self, path: str, method: str) -> list[Global]:
        classes = self._classes[1].get(method, ())
        return _if_few(path, (c for c in classes if self._may_meet(path, c[0])), MAX_NAMESAKES)

    def decorated_by(self, path: str, *decorators: str) -> list[Global]:
        definitions = (each for name in decorators for each in self._decorated.get(name, ()))
        return sorted(_if_few(path, definitions, MAX_TARGETS))

    def mentions(self, name: str) -> bool:
        return f" {name} " in self._mentioned

    def facts_for(self, path: str) -> ProjectFacts:
        """A file that no program with a device is seen to use may serve any of them."""
        naming, moves = self._devices
        several = naming.items() if len(naming) > 1 else ()
        named = [name for name, paths in several if path in self.graph.programs_with(paths)]
        met = [move for move, paths in moves.items() if path in self.graph.programs_with(paths)]
        return ProjectFacts(
            tuple(sorted(named or naming)), tuple(sorted(met)), tuple(sorted(naming))
        )

    @cached_property
    def _devices(self) -> tuple[dict[str, frozenset[str]], ...]:
        """The files that name each backend, and those that define each blocking move."""
        naming = inverted({path: names.backends for path, names in self.own.items()})
        moves = inverted({path: names.blocking_moves for path, names in self.own.items()})
        return tuple({k: frozenset(paths) for k, paths in each.items()} for each in (naming, moves))

    def _of(self, path: str) -> FileNames:
        return self.names.get(path) or FileNames()

    @cached_property
    def own(self) -> dict[str, FileNames]:
        """Without the library models."""
        return {path: names for path, names in self.names.items() if not libraries.is_model(path)}

    @cached_property
    def _classes(self) -> tuple[dict[str, list[Global]], dict[str, dict[Global, None]]]:
        """All classes, by the name of each base and by the name of each method."""
        by_base, by_method = defaultdict(list), defaultdict[str, dict[Global, None]](dict)
        for path, names in self.names.items():
            for name, cls in names.classes.items():
                for base in cls.bases:
                    by_base[base].append((path, name))
                for method in cls.methods:
                    by_method[method][path, name] = None
        return by_base, by_method

    @cached_property
    def _decorated(self) -> dict[str, list[Global]]:
        decorated = defaultdict[str, list[Global]](list)
        for path, names in self.names.items():
            for decorator, definitions in names.decorated.items():
                decorated[decorator] += [(path, name) for name in definitions]
        return decorated

    @cached_property
    def _mentioned(self) -> str:
        earnest = (names.mentions for path, names in self.own.items() if not is_test_file(path))
        return f" {' '.join(earnest)} "

    def _may_meet(self, path: str, other: str) -> bool:
        """One folder of scripts has nothing to do with the next."""
        if libraries.is_model(other) or libraries.is_model(path):
            return not libraries.is_model(path)
        folder = path.rpartition("/")[0]
        roots, _ = self.resolver.search_path(folder)
        home = self.resolver.search_path(other.rpartition("/")[0])[0][0]
        return home in roots or not folder or other.startswith(f"{folder}/")


def _if_few(path: str, candidates: Iterable[Global], most: int) -> list[Global]:
    """What tests define plays no part outside their own file."""
    found: dict[Global, None] = {}
    for each in candidates:
        if each[0] == path or not is_test_file(each[0]):
            found[each] = None
        if len(found) > most:
            return []
    return list(found)
