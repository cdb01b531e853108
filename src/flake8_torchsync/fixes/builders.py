"""How each kind of rewrite is spelled. A builder gets LibCST's node and the edit's text."""

from collections.abc import Callable
from typing import Any

import libcst as cst

_ATOMS = (cst.Name, cst.Attribute, cst.Call, cst.Subscript)
_IN_PLACE: dict[type, Callable[[], cst.BaseAugOp]] = {
    cst.Add: cst.AddAssign,
    cst.Subtract: cst.SubtractAssign,
    cst.Multiply: cst.MultiplyAssign,
    cst.Divide: cst.DivideAssign,
}
_TIGHT = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))


def _spans_lines(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.Newline) or any(map(_spans_lines, node.children))


def _method(call: cst.Call, name: str) -> cst.Attribute:
    """`t.name`, from `builtin(t)`."""
    receiver = call.args[0].value
    if not receiver.lpar and (not isinstance(receiver, _ATOMS) or _spans_lines(receiver)):
        receiver = receiver.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
    return cst.Attribute(receiver, cst.Name(name))


def _in_place_of(old: cst.BaseExpression, new: cst.BaseExpression) -> cst.CSTNode:
    return new.with_changes(lpar=old.lpar, rpar=old.rpar)


def _test(call: cst.Call, builtin: str) -> cst.CSTNode:
    return _in_place_of(call, cst.Call(_method(call, builtin)))


def _test_as_bool(call: cst.Call, builtin: str) -> cst.CSTNode:
    test = cst.Call(_method(call, builtin))
    return _in_place_of(call, cst.Call(cst.Name("bool"), [cst.Arg(test)]))


def _reduce(call: cst.Call, builtin: str) -> cst.CSTNode:
    reduced = cst.Call(_method(call, builtin), [cst.Arg(cst.Integer("0"))])
    values = cst.Attribute(reduced, cst.Name("values"))
    return _in_place_of(call, reduced if builtin == "sum" else values)


def _build_there(move: cst.Call, _: str) -> cst.CSTNode:
    factory = cst.ensure_type(cst.ensure_type(move.func, cst.Attribute).value, cst.Call)
    device = move.args[0].value if move.args else cst.SimpleString('"cuda"')
    *others, last = factory.args
    added = last.with_changes(value=device, keyword=cst.Name("device"), equal=_TIGHT, star="")
    comma = others[-1].comma if others else cst.MaybeSentinel.DEFAULT
    last = last.with_changes(comma=comma, whitespace_after_arg=cst.SimpleWhitespace(""))
    return _in_place_of(move, factory.with_changes(args=[*others, last, added]))


def _fill(call: cst.Call, _: str) -> cst.CSTNode:
    shape = call.args[0].with_changes(value=cst.Tuple([]))
    func = call.func.with_changes(attr=cst.Name("full"))
    return call.with_changes(func=func, args=[shape, *call.args])


def _work_in_place(assign: cst.Assign, _: str) -> cst.CSTNode:
    operation = cst.ensure_type(assign.value, cst.BinaryOperation)
    operator = _IN_PLACE[type(operation.operator)]()
    return cst.AugAssign(assign.targets[0].target, operator, operation.right, assign.semicolon)


def _keep_result(statement: cst.Expr, _: str) -> cst.CSTNode:
    method = cst.ensure_type(cst.ensure_type(statement.value, cst.Call).func, cst.Attribute)
    assert isinstance(method.value, (cst.Name, cst.Attribute))
    return cst.Assign([cst.AssignTarget(method.value)], statement.value, statement.semicolon)


BUILDERS: dict[str, Callable[[Any, str], cst.CSTNode]] = {
    "build there": _build_there,
    "fill": _fill,
    "in place": _work_in_place,
    "keep result": _keep_result,
    "reduce": _reduce,
    "test": _test,
    "test as bool": _test_as_bool,
}
