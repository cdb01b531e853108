"""Reads of a tensor's elements, one at a time, that become one `.tolist()`."""

import ast
import re
from itertools import takewhile
from typing import NamedTuple

from flake8_torchsync.cures import operands
from flake8_torchsync.cures.source import (
    COMPREHENSIONS,
    CannotRewrite,
    Rewrite,
    is_within,
    number_in,
    require,
)
from flake8_torchsync.cures.workplace import Workplace
from flake8_torchsync.knowledge import operations

_READERS = ("builtins.", "math.", "torch.")
_KEEPERS = ("append", "extend", "format", "get", "remove", "setdefault")
_WRITTEN_OUT = (ast.Constant, ast.Dict, ast.DictComp, ast.List, ast.ListComp)


class Element(NamedTuple):
    """What inference takes it to be."""

    is_scalar: bool  # it has no dimensions, not even of size 1
    is_exact: bool  # it is no float, which would compare differently as a double


def read_at_once(at: Workplace, element: ast.expr, whole: ast.expr, kind: Element) -> Rewrite:
    # TorchScript's `tolist` needs an annotation.
    require(operands.is_always_tensor(at, whole) and at.proof.is_never_scripted(whole))
    if isinstance(element, ast.Compare):
        element = element.left
    if isinstance(element, ast.Name):
        return _loop_over_list(at, element, whole, kind)
    if not (isinstance(element, ast.Subscript) and element.value is whole):
        raise CannotRewrite
    return _index_a_list(at, element, kind)


def _loops_around(
    at: Workplace, node: ast.AST
) -> list[tuple[ast.stmt | ast.expr, ast.expr, ast.expr]]:
    """Each with its target and its iterable, innermost first."""
    scope = at.scopes.scope_of(node)
    loops: list[tuple[ast.stmt | ast.expr, ast.expr, ast.expr]] = []
    for outer in at.source.above(node):
        if outer is scope:
            break
        if isinstance(outer, ast.For):
            loops.append((outer, outer.target, outer.iter))
        elif isinstance(outer, COMPREHENSIONS):
            loops += [(outer, clause.target, clause.iter) for clause in reversed(outer.generators)]
    return loops


def _names_in(node: ast.AST) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name)}


def _serves_as_number(at: Workplace, node: ast.expr, kind: Element) -> bool:
    parent = at.parent(node)
    if isinstance(parent, (ast.BinOp, ast.Compare)) and not kind.is_exact:
        others = (each for each in ast.iter_child_nodes(parent) if isinstance(each, ast.expr))
        if not all(each is node or type(number_in(each)) is int for each in others):
            return False
    if isinstance(parent, (ast.BinOp, ast.BoolOp, ast.Compare, ast.UnaryOp)):
        is_inverted = isinstance(getattr(parent, "op", None), ast.Invert)  # `~True` is -2
        return not is_inverted and _serves_as_number(at, parent, kind)
    if isinstance(parent, ast.Tuple):
        node, parent = parent, at.parent(parent)
    is_index = isinstance(parent, ast.Subscript) and parent.slice is node
    is_tested = getattr(parent, "test", None) is node or node in getattr(parent, "ifs", ())
    is_converted = at.calls(parent, "bool", "float", "int", "range")
    return (
        is_tested or is_converted or isinstance(parent, ast.Slice) or (is_index and kind.is_scalar)
    )


def _is_changed(at: Workplace, tensor: ast.expr, loop: ast.AST) -> bool:
    """In a way that the loop's text shows, or through another name for its memory."""
    spelled, roots = ast.unparse(tensor), _names_in(tensor)
    values = operands.values_of(at, tensor) if isinstance(tensor, ast.Name) else [None]
    is_own = all(v and at.proof.is_fresh(v) and not operands.needs_gradient(v) for v in values)
    is_shared = not is_own or _has_alias(at, tensor)
    if is_shared and any(_may_write(at, node) for node in ast.walk(loop)):
        return True
    for node in ast.walk(loop):
        changed = isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del))
        if isinstance(node, ast.Attribute) and node.attr.endswith("_"):
            changed = True
        if isinstance(node, ast.Call) and (_is_in_place(node) or not _is_reader(at, node)):
            # A method of its owner, or a function that is given it, may write to it.
            owner = node.func.value if isinstance(node.func, ast.Attribute) else None
            given = {ast.unparse(arg) for arg in (*node.args, *(k.value for k in node.keywords))}
            if given & {spelled, *roots} or (
                owner and spelled.startswith(f"{ast.unparse(owner)}.")
            ):
                return True
        if changed:
            text = ast.unparse(node)
            if text in roots or f"{text}.".startswith((f"{spelled}.", f"{spelled}[")):
                return True
    return False


def _has_alias(at: Workplace, tensor: ast.expr) -> bool:
    """As after `rest = tensor[1:]`."""
    variable = at.scopes.variable(ast.unparse(tensor), tensor)
    statements = map(at.source.statement, at.scopes.mentions(variable) if variable else ())
    values = (each.value for each in statements if isinstance(each, ast.Assign))
    begins = re.compile(rf"{ast.unparse(tensor)}\b").match
    return any(begins(ast.unparse(value)) and not at.proof.is_fresh(value) for value in values)


def _is_reader(at: Workplace, call: ast.Call) -> bool:
    return at.scopes.imported(call.func).startswith(_READERS)


def _is_in_place(call: ast.Call) -> bool:
    return ast.unparse(call.func).endswith("_") or any(k.arg == "out" for k in call.keywords)


def _may_write(at: Workplace, node: ast.AST) -> bool:
    """To any tensor."""
    if isinstance(node, ast.Call):
        name = getattr(node.func, "attr", "")
        is_known = _is_reader(at, node) or name in _KEEPERS or operations.lookup(f"Tensor.{name}")
        return _is_in_place(node) or not is_known
    target: ast.expr | None = node.target if isinstance(node, ast.AugAssign) else None
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        target = node.value
    if target is None:
        return False
    starts = [value for value in operands.values_of(at, target) if value]
    return not starts or not all(isinstance(value, _WRITTEN_OUT) for value in starts)


def _loop_over_list(at: Workplace, element: ast.Name, whole: ast.expr, kind: Element) -> Rewrite:
    """`for x in t: x.item()` to `for x in t.tolist(): x`."""
    source = at.source
    loops = [loop for loop in _loops_around(at, element) if element.id in _names_in(loop[1])]
    require(loops and is_within(whole, loops[0][2]))
    loop, target, iterable = loops[0]
    require(isinstance(target, ast.Name) or iterable is not whole)  # a number cannot be unpacked
    require(at.proof.is_fresh(whole) or not _is_changed(at, whole, loop))
    listed = f"{source.operand(whole)}{'' if kind.is_scalar else '.flatten()'}.tolist()"
    tensor = at.proof.tensor(whole)
    if isinstance(loop, ast.ListComp) and iterable is whole and len(loop.generators) == 1:
        is_copy = source.item_call(element) is loop.elt and not loop.generators[0].ifs
        if is_copy:
            is_safe = bool(tensor and tensor.rank == 1)
            return Rewrite([source.replace(loop, listed)], is_safe)
    if isinstance(loop, ast.For) and (variable := at.scopes.variable(element.id, element)):
        later = [m for m in at.scopes.mentions(variable) if m.lineno > (loop.end_lineno or 0)]
        require(not later or not isinstance(later[0].ctx, ast.Load))
    edits = [source.replace(whole, listed)]
    for node in ast.walk(loop):
        if isinstance(node, ast.Name) and node.id == element.id and not is_within(node, target):
            require(not is_within(node, iterable))
            if call := source.item_call(node):
                edits.append(source.replace(call, node.id))
            else:
                require(_serves_as_number(at, node, kind))
    return Rewrite(edits)


def _index_a_list(at: Workplace, element: ast.Subscript, kind: Element) -> Rewrite:
    """`t[i].item()` to `t_values[i]`, with `t_values = t.tolist()` before the loop."""
    source, whole = at.source, element.value
    parts = element.slice.elts if isinstance(element.slice, ast.Tuple) else [element.slice]
    loops = [
        loop for loop in _loops_around(at, element) if _names_in(loop[1]) & _names_in(element.slice)
    ]
    counters = {name for loop in loops for name in operands.counters(at, loop[1], loop[2])}
    require(_names_in(element.slice) <= counters)
    require(
        all(
            isinstance(part, (ast.Name, ast.BinOp)) or type(getattr(part, "value", None)) is int
            for part in parts
        )
    )
    statement = source.statement(loops[-1][0])
    require(not _is_changed(at, whole, statement) and not isinstance(statement, ast.While))
    require(kind.is_scalar or len(parts) == 1)
    # A test may be what makes it safe to touch the tensor.
    for node in ast.walk(statement):
        require(not isinstance(node, ast.Try))
        is_compared = isinstance(node, ast.Compare) and ast.dump(node.left) == ast.dump(whole)
        require(not is_compared)
    for outer in takewhile(lambda each: each is not statement, source.above(element)):
        if isinstance(outer, (ast.If, ast.IfExp)):
            require(is_within(element, outer.test))
    call = source.item_call(element)
    require(call or _serves_as_number(at, element, kind))
    name = at.scopes.unused_name(f"{ast.unparse(whole).rpartition('.')[2]}_values")
    flat = "" if kind.is_scalar else ".flatten()"
    item = name + "".join(f"[{source.text(part)}]" for part in parts)
    hoisted = f"{name} = {source.operand(whole)}{flat}.tolist()"
    return Rewrite(
        [source.insert_before(statement, hoisted), source.replace(call or element, item)]
    )
