"""What each name in a file can stand for: all its bindings, in whatever order they run."""

import ast
import builtins
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from flake8_torchsync.cures.source import CannotRewrite, Source
from flake8_torchsync.knowledge import facts

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_REFLECTION = frozenset({"__import__", "eval", "exec", "globals", "locals", "vars"})
Variable = tuple[ast.AST, str]  # by its scope


class Scopes:
    """A comprehension counts as part of the scope around it, which can only cost a proof."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._bindings = defaultdict[Variable, list[ast.AST]](list)
        self._names = defaultdict[str, list[ast.Name]](list)
        self._shared: set[str] = set()  # declared global or nonlocal somewhere
        self._imported: dict[str, None] = {}
        self.attributes: set[str] = set()
        self.stores = defaultdict[str, list[ast.AST]](list)  # by the attribute's name
        self._scope_of = dict[ast.AST, ast.AST]({source.tree: source.tree})
        self.mentions = cache(self._mentions)
        for node, parent in source.parents.items():  # each after its parent
            self._scope_of[node] = self._scope_below(parent, node)
            if isinstance(node, ast.Name):
                self._names[node.id].append(node)
            elif isinstance(node, (ast.Global, ast.Nonlocal)):
                self._shared.update(node.names)
            elif isinstance(node, ast.Attribute):
                self.attributes.add(node.attr)
                if isinstance(node.ctx, ast.Store):
                    self.stores[node.attr].append(node)
            if name := _bound_by(node):
                self._bindings[self.scope_of(node), name].append(node)
                if isinstance(node, ast.alias):
                    self._imported[name] = None
        # Then any name may be something else.
        self.is_open = (source.tree, "*") in self._bindings
        # Then no tensor's shape is known, since that one may be another name for it.
        self.reshapes_in_place = bool(
            self.stores.keys() & {"data", "requires_grad"}
            or self.attributes & (facts.RESHAPE_IN_PLACE | facts.RESIZE_IN_PLACE)
        )
        # Then any variable may be set, and any function called, in a way that we do not see.
        self.is_reflective = not _REFLECTION.isdisjoint(self._names) or (
            "sys" in self._names and "modules" in self.attributes
        )

    def is_only_name(self, variable: Variable) -> bool:
        """Nothing else in the file is spelled like it."""
        name = variable[1]
        return self.mentions(variable) == self._sorted(name) and name not in self.attributes

    def _sorted(self, name: str) -> list[ast.Name]:
        return sorted(self._names[name], key=lambda node: (node.lineno, node.col_offset))

    def scope_of(self, node: ast.AST) -> ast.AST:
        return self._scope_of[node]

    def _scope_below(self, parent: ast.AST, node: ast.AST) -> ast.AST:
        """Decorators, defaults and annotations belong to the scope around a definition."""
        if isinstance(node, ast.arg):
            return self.source.parents[parent]
        if isinstance(parent, ast.Lambda):
            return parent if node is parent.body else self._scope_of[parent]
        if isinstance(parent, ast.arg):
            return self._scope_of[self._scope_of[parent]]
        is_body = isinstance(parent, (*FUNCTIONS, ast.ClassDef)) and isinstance(node, ast.stmt)
        return parent if is_body else self._scope_of[parent]

    def variable(self, name: str, at: ast.AST) -> Variable | None:
        """None for a builtin."""
        scope = first = self.scope_of(at)
        while (scope, name) not in self._bindings or (
            scope is not first and isinstance(scope, ast.ClassDef)
        ):
            if scope is self.source.tree:
                return (scope, name) if name in self._shared else None
            scope = self.scope_of(scope)
        return scope, name

    def bindings(self, variable: Variable) -> list[ast.AST]:
        """Empty if we cannot list them."""
        scope, name = variable
        return (
            []
            if name in self._shared or isinstance(scope, ast.ClassDef)
            else self._bindings.get(variable, [])
        )

    def _mentions(self, variable: Variable) -> list[ast.Name]:
        """In source order."""
        names = self._sorted(variable[1])
        return [node for node in names if self.variable(node.id, node) == variable]

    def value_of(self, binding: ast.AST) -> ast.expr | None:
        """What a plain assignment gives the name."""
        parent = self.source.parents[binding]
        if isinstance(parent, ast.Tuple) and isinstance(values := self.value_of(parent), ast.Tuple):
            is_paired = not any(isinstance(e, ast.Starred) for e in (*parent.elts, *values.elts))
            pairs = zip(parent.elts, values.elts, strict=False)
            return next((value for target, value in pairs if target is binding and is_paired), None)
        return parent.value if isinstance(parent, (ast.Assign, ast.AnnAssign)) else None

    def imported(self, node: ast.AST, at: ast.AST | None = None) -> str:
        """The dotted name of something imported or built in. Empty for anything else."""
        if isinstance(node, ast.Attribute):
            owner = self.imported(node.value, at)
            return owner and f"{owner}.{node.attr}"
        if not isinstance(node, ast.Name):
            return ""
        variable = self.variable(node.id, at or node)
        if variable is None:
            return f"builtins.{node.id}" if hasattr(builtins, node.id) else ""
        names = {self._import_of(binding) for binding in self.bindings(variable)}
        return names.pop() if len(names) == 1 else ""

    def _import_of(self, binding: ast.AST) -> str:
        statement = self.source.parents[binding]
        if not isinstance(binding, ast.alias):
            return ""
        if isinstance(statement, ast.ImportFrom):
            return f"{'.' * statement.level}{statement.module}.{binding.name}"
        return binding.name if binding.asname else binding.name.partition(".")[0]

    def spell(self, dotted: str, at: ast.stmt | ast.expr) -> str:
        """The name by which code at a node reaches a module or a builtin."""
        for name in (dotted.rpartition(".")[2], *self._imported):
            variable = self.variable(name, at)
            if self.imported(ast.Name(name), at) == dotted and self._has_run(variable, at):
                return name
        raise CannotRewrite

    def _has_run(self, variable: Variable | None, at: ast.stmt | ast.expr) -> bool:
        """An import under `TYPE_CHECKING`, or further down, may not have."""
        if variable is None:
            return True
        imports = (self.source.statement(binding) for binding in self.bindings(variable))
        return any(self.source.parents[i] is variable[0] and i.lineno < at.lineno for i in imports)

    def named(self, name: str) -> list[ast.Name]:
        return self._names.get(name, [])

    def is_member(self, name: str) -> bool:
        """Whether the body of any class defines it."""
        return any(
            isinstance(scope, ast.ClassDef) and each == name for scope, each in self._bindings
        )

    def is_reflective_at(self, node: ast.AST) -> bool:
        """Code that we cannot read may use the variables of its scope."""
        scope = self.scope_of(node)
        users = (use for name in _REFLECTION for use in self.named(name))
        return any(
            use.id == "globals" if self.scope_of(use) is not scope else self._looks_around(use)
            for use in users
            if scope is self.source.tree or self.scope_of(use) is scope
        )

    def _looks_around(self, use: ast.Name) -> bool:
        return not (use.id == "vars" and getattr(self.source.parents[use], "args", None))

    def unused_name(self, wanted: str, at: ast.AST | None = None) -> str:
        """In the whole file, or in the scope of a node."""
        taken = {*self._names, *(name for _, name in self._bindings)}
        if at and (scope := self.scope_of(at)) is not self.source.tree:
            taken = {getattr(node, "id", None) or _bound_by(node) or "" for node in ast.walk(scope)}
        return next(name for name in _variants(wanted) if name not in taken)


def _variants(name: str) -> Iterator[str]:
    while True:
        yield name
        name += "_"


def _bound_by(node: ast.AST) -> str | None:
    if isinstance(node, ast.Name):
        return None if isinstance(node.ctx, ast.Load) else node.id
    if isinstance(node, ast.alias):
        return node.asname or node.name.partition(".")[0]
    if isinstance(node, ast.arg):
        return node.arg
    name = getattr(node, "name", None) or getattr(node, "rest", None)
    return name if isinstance(name, str) else None
