"""The project's files, for a rewrite that follows a name out of its own."""

import ast
import posixpath
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache

from flake8_torchsync.cures.scopes import Scopes
from flake8_torchsync.cures.source import CannotRewrite, Source, require
from flake8_torchsync.project.resolution import Resolver, module_of

Definition = tuple[Scopes, ast.FunctionDef | ast.ClassDef]
_MOST_FILES = 40  # a name that more of them spell is not worth reading them all
_MOST_IMPORTS = 4  # that hand a name on


class Neighbours:
    def __init__(
        self,
        paths: Collection[str],
        spelling: Callable[[str, int], Sequence[str]],
        source_of: Callable[[str], Source],
    ) -> None:
        """`spelling` gives up to so many files that hold a word."""
        self._spelling = spelling
        self._resolver = cache(lambda: Resolver.over(paths, ()))
        self.scopes = cache(lambda path: Scopes(source_of(path)))

    def spell(self, *words: str) -> bool:
        return any(self._spelling(word, 1) for word in words)

    def is_only_in(self, path: str, word: str) -> bool:
        return list(self._spelling(word, 2)) == [path]

    def definition(self, scopes: Scopes, node: ast.expr) -> Definition | None:
        """The function or class, at the top of a file, that a name stands for."""
        module, _, name = scopes.imported(node).rpartition(".")
        if name and module != "builtins":
            return self._imported(scopes, module or ".", name, _MOST_IMPORTS)
        if not isinstance(node, ast.Name):
            return None
        variable = scopes.variable(node.id, node)
        is_global = variable is None or variable[0] is scopes.source.tree
        return self._defined(scopes, node.id, _MOST_IMPORTS) if is_global else None

    def uses(self, home: Scopes, function: ast.FunctionDef) -> Iterator[tuple[Scopes, ast.expr]]:
        """Wherever a function is named. Raises CannotRewrite if some may be out of sight."""
        paths = self._spelling(function.name, _MOST_FILES + 1)
        require(len(paths) <= _MOST_FILES and function in home.source.tree.body)
        ending = f".{posixpath.basename(module_of(home.source.path))}.{function.name}"
        for scopes in map(self.scopes, paths):
            for node in scopes.source.parents:
                if not isinstance(node, (ast.Name, ast.Attribute)):
                    continue
                dotted = f".{scopes.imported(node)}"
                if function.name in (getattr(node, "id", ""), dotted.rpartition(".")[2]):
                    found = self.definition(scopes, node)
                    require(found or not dotted.endswith(ending))
                    if found and found[1] is function:
                        yield scopes, node

    def _imported(self, importer: Scopes, module: str, name: str, depth: int) -> Definition | None:
        found = self._resolver().find(importer.source.path, module)
        path = None if found is None else self._resolver().file_of(found)
        return self._defined(self.scopes(path), name, depth - 1) if path and depth else None

    def _defined(self, scopes: Scopes, name: str, depth: int) -> Definition | None:
        tree = scopes.source.tree
        bindings = scopes.bindings((tree, name))
        if len(bindings) > 1:
            if any(isinstance(binding, (ast.alias, ast.FunctionDef)) for binding in bindings):
                raise CannotRewrite  # it may be either
            return None
        for binding in bindings or reversed(scopes.bindings((tree, "*"))):
            if isinstance(binding, (ast.FunctionDef, ast.ClassDef)):
                return scopes, binding
            statement = scopes.source.parents[binding]
            if isinstance(binding, ast.alias) and isinstance(statement, ast.ImportFrom):
                module = "." * statement.level + (statement.module or "")
                if found := self._imported(scopes, module, binding.name.strip("*") or name, depth):
                    return found
        return None
