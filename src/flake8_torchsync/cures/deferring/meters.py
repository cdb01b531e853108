"""What a class of the project's does with a number, and whether a tensor would do as well."""

import ast

from flake8_torchsync.cures.deferring.formats import spec_of
from flake8_torchsync.cures.deferring.holders import is_load
from flake8_torchsync.cures.scopes import Scopes
from flake8_torchsync.cures.source import method_call, number_in, require

ARITHMETIC = (ast.Add, ast.Div, ast.Mult, ast.Sub)


class MeterClass:
    """Raises CannotRewrite unless the method only does arithmetic and keeps the results."""

    def __init__(self, scopes: Scopes, cls: ast.ClassDef, call: ast.Call, given: ast.expr) -> None:
        self._scopes, self._source = scopes, scopes.source
        require(all(ast.unparse(base) == "object" for base in cls.bases) and not cls.decorator_list)
        self._methods = {node.name: node for node in cls.body if isinstance(node, ast.FunctionDef)}
        self.fed: dict[str, list[ast.expr]] = {}  # attributes and readers, with their values
        self.readers: set[str] = set()  # methods that return such a value
        self.unfit: set[str] = set()  # methods that need a number
        self.formats = False  # a method puts the values into text
        method = self._methods.get(getattr(call.func, "attr", ""))
        require(method and not method.decorator_list)
        assert method
        names = [each.arg for each in method.args.args[1 : len(call.args) + 1]]
        passed = dict(zip(call.args, names, strict=False)) | {k.value: k.arg for k in call.keywords}
        variable = method, passed.get(given) or ""
        require(len(scopes.bindings(variable)) == 1)
        for use in scopes.mentions(variable):
            self._follow(use, method.name)
        self._spread_unfitness()
        require(method.name not in {*self.unfit, *self.readers})
        require(not any(name.startswith("__") for name in self.unfit))
        for name, values in self.fed.items():
            # It would change in place what another name holds.
            is_bare = [not isinstance(v, ast.BinOp) and self._is_assigned(v) for v in values]
            is_updated = any(
                isinstance(self._source.parents[s], ast.AugAssign) for s in scopes.stores[name]
            )
            require(not (is_updated and any(is_bare)))

    def is_quotient(self, name: str) -> bool:
        return all(isinstance(getattr(value, "op", 0), ast.Div) for value in self.fed[name])

    def _is_assigned(self, value: ast.expr) -> bool:
        return not isinstance(self._source.statement(value), ast.AugAssign)

    def _follow(self, node: ast.expr, method: str) -> None:
        parent = self._source.parents[node]
        match parent:
            case ast.BinOp(op=op) if isinstance(op, ARITHMETIC):
                self._follow(parent, method)
            case ast.IfExp(test, body, other) if node is not test and None in map(
                number_in, (body, other)
            ):
                self._keep(node, self._source.parents[parent], method)
            case _ if spec_of(self._source, node) is not None:
                self.formats = True
            case ast.Call() if self._scopes.imported(parent.func) == "builtins.float":
                pass
            case _:
                self._keep(node, parent, method)

    def _keep(self, value: ast.expr, statement: ast.AST, method: str) -> None:
        targets = getattr(statement, "targets", None) or [getattr(statement, "target", None)]
        is_addition = isinstance(getattr(statement, "op", ast.Add()), (ast.Add, ast.Sub))
        if isinstance(statement, ast.Return):
            self.readers.add(method)
            self._feed(method, value)
        elif (
            isinstance(statement, (ast.Assign, ast.AugAssign))
            and is_addition
            and all(map(_is_own, targets))
        ):
            for target in targets:
                self._feed(getattr(target, "attr", ""), value)
        else:
            self.unfit.add(method)

    def _feed(self, name: str, value: ast.expr) -> None:
        is_new = name not in self.fed
        self.fed.setdefault(name, []).append(value)
        for method in self._methods.values() if is_new else ():
            for node in ast.walk(method):
                if (
                    isinstance(node, ast.Attribute)
                    and is_load(node)
                    and _is_own(node)
                    and node.attr == name
                ):
                    self._follow(self.value_at(node, self._source.parents[node]), method.name)

    def _spread_unfitness(self) -> None:
        """To a method that hands the whole object on, and to one that calls an unfit one."""
        for _ in self._methods:
            for name, method in self._methods.items():
                for node in (n for n in ast.walk(method) if getattr(n, "id", "") == "self"):
                    user = self._source.parents[node]
                    asked = getattr(user, "attr", None)
                    above = self._source.parents.get(self._source.parents[user])
                    if asked == "__dict__" and method_call(above, "format"):
                        self.formats = True
                    elif asked in ("__dict__", *self.unfit) or not (
                        asked or isinstance(user, ast.Return)
                    ):
                        self.unfit.add(name)

    def value_at(self, attribute: ast.Attribute, parent: ast.AST) -> ast.expr:
        """The attribute, or the call of it."""
        return parent if isinstance(parent, ast.Call) and parent.func is attribute else attribute


def _is_own(node: ast.AST | None) -> bool:
    return isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == "self"
