"""Cures that are an argument or another function's name, read from the advice that names them."""

import ast
import re

from flake8_torchsync.rewrites.source import CannotRewrite, Rewrite, method_call, require
from flake8_torchsync.rewrites.workplace import Workplace

_OPTIONS = re.compile(r"(pass|create the metric with) `((?:\w+=[^`,]+(?:, )?)+)`")
_QUIET_TWIN = re.compile(r"use `(torch\.linalg\.(?:inv|cholesky|solve)_ex)`")
_MAX_POSITIONAL = 2  # with more, the option may be among them


def follow_advice(at: Workplace, call: ast.expr, advice: str) -> Rewrite:
    if not isinstance(call, ast.Call):
        raise CannotRewrite
    above = at.source.above(call)
    require(not any(getattr(each, "handlers", ()) for each in above))  # it may rely on the error
    if twin := _QUIET_TWIN.fullmatch(advice):
        return _call_twin(at, call, twin[1])
    found = _OPTIONS.search(advice)
    if found is None:
        raise CannotRewrite
    target = call if found[1] == "pass" else _constructor_of(at, call)
    options = (option.partition("=") for option in found[2].split(", "))
    return Rewrite([at.source.add_keyword(target, k, v, _MAX_POSITIONAL) for k, _, v in options])


def _call_twin(at: Workplace, call: ast.Call, twin: str) -> Rewrite:
    """It does not raise for a singular matrix, and returns a code beside the result."""
    source, name = at.source, at.scopes.imported(call.func)
    require(name in (twin.removesuffix("_ex"), "torch.inverse") and not call.keywords)
    spelled = at.scopes.spell("torch", call) + twin.removeprefix("torch")
    end = source.end(call)
    return Rewrite([source.replace(call.func, spelled), source.edit(end, end, "[0]")])


def _constructor_of(at: Workplace, call: ast.Call) -> ast.Call:
    """The one call in the file whose result is assigned to what is called here."""
    spelled = ast.unparse(method_call(call, "update") or call.func)
    values = [
        node.value
        for node in at.source.parents
        if isinstance(node, ast.Assign) and spelled in map(ast.unparse, node.targets)
    ]
    require(len(values) == 1)
    made = method_call(values[0], "cuda", "to") or values[0]
    if not isinstance(made, ast.Call):
        raise CannotRewrite
    name = at.scopes.imported(made.func)
    require(name.startswith("torchmetrics.") and not name.endswith("Collection"))
    return made
