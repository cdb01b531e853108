"""Cures that are an argument or another function's name, read from the advice that names them."""

import ast
import re

from flake8_torchsync.cures.operands import may_be_caught
from flake8_torchsync.cures.source import CannotRewrite, Rewrite, require
from flake8_torchsync.cures.workplace import Workplace

_OPTION = re.compile(r"pass `(\w+)=([^`,]+)`")
_QUIET_TWIN = re.compile(r"use `(torch\.linalg\.(?:inv|cholesky|solve)_ex)\(\.\.\.\)\[0\]`")
# `validate_args` is the second parameter of these distributions, and at least the third of others.
_ONE_PARAMETER = frozenset("Chi2 Dirichlet Exponential HalfCauchy HalfNormal Poisson".split())


def follow_advice(at: Workplace, call: ast.expr, advice: str) -> Rewrite:
    if not isinstance(call, ast.Call):
        raise CannotRewrite
    if twin := _QUIET_TWIN.match(advice):
        require(not may_be_caught(at, call, "LinAlgError", "RuntimeError"))
        return _call_twin(at, call, twin[1])
    option = _OPTION.match(advice)
    if option is None:
        raise CannotRewrite
    require(not may_be_caught(at, call, "ValueError"))
    name = at.scopes.imported(call.func).rpartition(".")[2]
    position = 2 if name and name not in _ONE_PARAMETER else 1
    return Rewrite([at.source.add_keyword(call, option[1], option[2], position)])


def _call_twin(at: Workplace, call: ast.Call, twin: str) -> Rewrite:
    """It does not raise for a singular matrix, and returns a code beside the result."""
    source, name = at.source, at.scopes.imported(call.func)
    require(name in (twin.removesuffix("_ex"), "torch.inverse") and not call.keywords)
    spelled = at.scopes.spell("torch", call) + twin.removeprefix("torch")
    end = source.end(call)
    return Rewrite([source.replace(call.func, spelled), source.edit(end, end, "[0]")])
