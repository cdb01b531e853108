"""The files whose code may lead into a file. Only they bear on its findings."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property
from itertools import accumulate, filterfalse

from flake8_torchsync.knowledge.guesses import is_test_file
from flake8_torchsync.knowledge.libraries import is_model
from flake8_torchsync.knowledge.operations import is_told_by_name
from flake8_torchsync.model.summaries import Global
from flake8_torchsync.project.files import File
from flake8_torchsync.project.imports import closure, inverted
from flake8_torchsync.project.names import MAX_NAMESAKES, NameIndex
from flake8_torchsync.project.resolution import folders_above, module_of
from flake8_torchsync.syntax.notebook import is_notebook, python_of
from flake8_torchsync.syntax.scanning import STAR, WHOLE, WORD, code_in
from flake8_torchsync.syntax.text import as_text, split_lines

# A file that calls a method without importing its class brings its own callers, if they are few.
MAX_CALLERS_BROUGHT = 24
MAX_SHORT_SCRIPT = 150  # lines
MAX_SMALL_PROJECT = 500
_PLAIN_BASES = {"Function", "Module", "object"}  # they keep no list of their subclasses
_NO_USE = re.compile(r"\b(?:class\s+|super\(\s*)\w+")


class Callers:
    def __init__(self, index: NameIndex, files: Mapping[str, File]) -> None:
        self._index = index
        self._files = files
        self._users = cache(self._find_users)
        self._dispatchers = cache(self._find_dispatchers)
        self._brought_by = cache(self._find_brought)
        self._calling_by_name = cache(self._find_calling_by_name)
        self.unused_classes = cache(self._find_unused_classes)
        self._code = cache(self._find_code)
        self._words = cache(self._find_words)

    def of(self, path: str) -> set[str]:
        """The file, and all that may call it, directly or not. Tests call only tests."""
        importing = closure([path], self._users)
        dispatching = {other for file in importing for other in self._dispatchers(file)}
        found = importing.union(*map(self._brought_by, dispatching - importing))
        return found if is_test_file(path) else {f for f in found if not is_test_file(f)}

    def is_small(self, path: str, is_alone: bool) -> bool:
        """The project is small, or the file is a short script that uses none of it."""
        is_script = is_alone and all(map(is_model, self._index.graph.imported_by(path)))
        is_short = is_script and self._have_at_most(MAX_SHORT_SCRIPT, [path])
        return is_short or is_notebook(path) or self._is_small_project

    @cached_property
    def _is_small_project(self) -> bool:
        return self._have_at_most(MAX_SMALL_PROJECT, filterfalse(is_model, self._index.names))

    def _have_at_most(self, lines: int, paths: Iterable[str]) -> bool:
        scripts = (self._files[path].content for path in paths if not is_notebook(path))
        totals = accumulate(len(split_lines(as_text(content))) for content in scripts)
        return all(total <= lines for total in totals)

    def _find_unused_classes(self, path: str) -> set[str]:
        """Those that nothing names, in a file whose other definitions are imported one by one.

        A configuration may name a class of any other file, or one that is registered somehow.
        """
        own = self._index.names[path]
        taken = {edge.taken for edge in self._index.graph.imports_of(module_of(path))}
        if not taken or not taken.isdisjoint((STAR, WHOLE)):
            return set()
        named = taken.union(own.exported or (), *own.decorated.values())
        plain = {n for n, cls in own.classes.items() if _PLAIN_BASES.issuperset(cls.bases)} - named
        return plain and plain.difference(WORD.findall(_NO_USE.sub("", self._code(path))))

    def _find_brought(self, dispatcher: str) -> set[str]:
        found = [dispatcher]
        for file in found:
            importers = {each.importer for each in self._index.graph.imports_of(module_of(file))}
            if sum(not is_test_file(importer) for importer in importers) > MAX_CALLERS_BROUGHT:
                return {dispatcher}  # without a look at what each uses
            found += (f for f in self._users(file).difference(found) if not is_test_file(f))
            if len(found) > 1 + MAX_CALLERS_BROUGHT:
                return {dispatcher}
        return set(found)

    def _find_users(self, path: str) -> set[str]:
        """The files that use something that it defines, also through other modules."""
        # Both by module: the names that can be had from it, and the modules in it that hold some.
        offered, inner = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
        pending: list[tuple[str, set[str]]] = []

        def offer(module: str, names: set[str]) -> None:
            for holder in (module, *folders_above(module)):
                if news := names - offered[holder]:
                    offered[holder] |= news
                    pending.append((holder, news))

        offer(module_of(path), set(self._index.names[path].defined))
        users = set[str]()
        for module, names in pending:
            for importer, taken, bound in self._index.graph.imports_of(module):
                if taken == STAR:
                    passed_on = names.difference(self._index.names[importer].defined)
                    used = self._words(importer, "") & passed_on
                    inner[module_of(importer)] |= inner[module]
                elif taken in names:
                    used, passed_on = self._words(importer, "") & {bound}, {bound}
                elif taken == WHOLE or taken in inner[module]:
                    used = self._words(importer, bound) & names
                    passed_on = names if importer.endswith("__init__.py") else set()
                    inner[module_of(importer)].add(bound)
                else:
                    continue
                offer(module_of(importer), passed_on)
                if used:
                    users.add(importer)
        return users - {path}

    def _find_words(self, path: str, module: str) -> set[str]:
        """Those of a file's code, or those in it that follow a module's name."""
        code = self._code(path)
        if module := re.escape(module):
            code = " ".join(re.findall(rf"{module}(?<!\w{module})((?:\s*\.\s*\w+)+)", code))
        return set(WORD.findall(code))

    def _find_code(self, path: str) -> str:
        return code_in(python_of(path, self._files[path].content))

    def _find_dispatchers(self, path: str) -> set[str]:
        """The files that may reach it with no import: by a registry, a base class or a name."""
        own, found = self._index.names[path], set[str]()
        for decorator in own.decorated:
            if self._index.decorated_by(path, decorator):
                found.update(self._registry_readers(path, decorator))
        for name, cls in own.classes.items():
            for home, base in self._ancestors(path, name):
                for method in cls.methods:
                    if (path, name) in self._index.subclasses_with(home, base, method):
                        found.update(self._calling_on(home, method))
            for method in filter(is_told_by_name, self._calling.keys() & cls.methods):
                found.update(self._calling_by_name(method).get(path, ()))
        return found - {path}

    def _registry_readers(self, path: str, decorator: str) -> Iterator[str]:
        for home in self._definers(path, decorator):
            yield home
            for user in self._users(home):
                is_member = decorator in self._index.names[user].decorated
                if not is_member and decorator in self._words(user, ""):
                    yield user

    def _calling_on(self, home: str, method: str) -> Iterator[str]:
        """The files that may call a method on an object of a class from `home`."""
        if self._files[home].spells(f"self.{method}("):
            yield home
        for user in self._brought_by(home):
            if f" {method} " in f" {self._index.names[user].methods_called} ":
                yield user

    def _find_calling_by_name(self, method: str) -> dict[str, list[str]]:
        """By each file with a method of this name, those that may call it on an unknown object."""
        classes = {f: self._index.classes_with(f, method) for f in self._calling[method]}
        return inverted({file: [path for path, _ in found] for file, found in classes.items()})

    def _ancestors(self, path: str, name: str) -> list[Global]:
        names, found = self._index.names, [(path, name)]
        for home, cls in found:
            for base in names[home].classes[cls].bases:
                homes = (file for file in self._definers(home, base) if base in names[file].classes)
                found += [(other, base) for other in homes if (other, base) not in found]
        return found[1:]

    def _definers(self, path: str, name: str) -> list[str]:
        """The files that a name in this one may come from, if they are few."""
        files = self._defining.get(name, [])
        if path in files:
            return [path]
        imported = [file for file in files if file in self._index.graph.imported_by(path)]
        return imported or (files if len(files) <= MAX_NAMESAKES else [])

    @cached_property
    def _defining(self) -> dict[str, list[str]]:
        return inverted({p: names.defined for p, names in self._index.own.items()})

    @cached_property
    def _calling(self) -> dict[str, list[str]]:
        """By each method, the files that call it on another's object and have none of their own."""
        own = self._index.own.items()
        return inverted({p: set(n.methods_called.split()).difference(n.functions) for p, n in own})
