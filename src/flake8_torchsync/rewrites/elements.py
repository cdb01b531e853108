"""Reads of a tensor's elements, one at a time, that become one `.tolist()`."""

import ast

from flake8_torchsync.rewrites.source import (
    COMPREHENSIONS,
    CannotRewrite,
    Rewrite,
    is_within,
    method_call,
    require,
)
from flake8_torchsync.rewrites.workplace import Workplace


def read_at_once(at: Workplace, element: ast.expr, whole: ast.expr, is_scalar: bool) -> Rewrite:
    """`is_scalar`: inference takes the element to have no dimensions, not even of size 1."""
    if isinstance(element, ast.Compare):
        element = element.left
    if isinstance(element, ast.Name):
        return _loop_over_list(at, element, whole, is_scalar)
    require(isinstance(element, ast.Subscript) and element.value is whole)
    assert isinstance(element, ast.Subscript)
    return _index_a_list(at, element, is_scalar)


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


def _item_call(at: Workplace, node: ast.expr) -> ast.Call | None:
    call = at.source.parents.get(at.parent(node))
    return call if isinstance(call, ast.Call) and method_call(call, "item") is node else None


def _serves_as_number(at: Workplace, node: ast.expr, is_scalar: bool) -> bool:
    parent = at.parent(node)
    if isinstance(parent, (ast.BinOp, ast.BoolOp, ast.Compare, ast.UnaryOp)):
        return _serves_as_number(at, parent, is_scalar)
    if isinstance(parent, ast.Tuple):
        node, parent = parent, at.parent(parent)
    is_index = isinstance(parent, ast.Subscript) and parent.slice is node
    is_tested = getattr(parent, "test", None) is node or node in getattr(parent, "ifs", ())
    is_converted = at.calls(parent, "bool", "float", "int", "range")
    return is_tested or is_converted or isinstance(parent, ast.Slice) or (is_index and is_scalar)


def _is_changed(at: Workplace, tensor: ast.expr, loop: ast.AST) -> bool:
    """In a way that the loop's text shows."""
    spelled, roots = ast.unparse(tensor), _names_in(tensor)
    for node in ast.walk(loop):
        changed = isinstance(getattr(node, "ctx", None), (ast.Store, ast.Del))
        if isinstance(node, ast.Attribute) and node.attr.endswith("_"):
            changed = True
        if changed and isinstance(node, ast.expr):
            text = ast.unparse(node)
            if text in roots or f"{text}.".startswith((f"{spelled}.", f"{spelled}[")):
                return True
    return False


def _loop_over_list(at: Workplace, element: ast.Name, whole: ast.expr, is_scalar: bool) -> Rewrite:
    """`for x in t: x.item()` to `for x in t.tolist(): x`."""
    source = at.source
    loops = [loop for loop in _loops_around(at, element) if element.id in _names_in(loop[1])]
    require(loops and is_within(whole, loops[0][2]))
    loop, target, iterable = loops[0]
    require(isinstance(whole, (ast.Call, ast.Subscript)) or not _is_changed(at, whole, loop))
    listed = f"{source.operand(whole)}{'' if is_scalar else '.flatten()'}.tolist()"
    tensor = at.proof.tensor(whole)
    if isinstance(loop, ast.ListComp) and iterable is whole and len(loop.generators) == 1:
        is_copy = _item_call(at, element) is loop.elt and not loop.generators[0].ifs
        if is_copy and target.__class__ is ast.Name:
            return Rewrite([source.replace(loop, listed)], bool(tensor and tensor.rank == 1))
    edits = [source.replace(whole, listed)]
    for node in ast.walk(loop):
        if isinstance(node, ast.Name) and node.id == element.id and not is_within(node, target):
            require(isinstance(node.ctx, ast.Load) and not is_within(node, iterable))
            if call := _item_call(at, node):
                edits.append(source.replace(call, node.id))
            else:
                require(_serves_as_number(at, node, is_scalar))
    return Rewrite(edits)


def _index_a_list(at: Workplace, element: ast.Subscript, is_scalar: bool) -> Rewrite:
    """`t[i].item()` to `t_values[i]`, with `t_values = t.tolist()` before the loop."""
    source, whole = at.source, element.value
    parts = element.slice.elts if isinstance(element.slice, ast.Tuple) else [element.slice]
    loops = [
        loop for loop in _loops_around(at, element) if _names_in(loop[1]) & _names_in(element.slice)
    ]
    counters = {name for loop in loops for name in _counters(at, loop[1], loop[2])}
    require(loops and _names_in(element.slice) <= counters)
    require(
        all(
            isinstance(part, (ast.Name, ast.BinOp)) or type(getattr(part, "value", None)) is int
            for part in parts
        )
    )
    statement = source.statement(loops[-1][0])
    require(not _is_changed(at, whole, statement) and not isinstance(statement, ast.While))
    inner: ast.AST = element
    for outer in source.above(element):
        # A test may be what makes it safe to touch the tensor.
        if (
            isinstance(outer, (ast.If, ast.IfExp, ast.Try))
            and getattr(outer, "test", None) is not inner
        ):
            raise CannotRewrite
        if outer is statement:
            break
        inner = outer
    call = _item_call(at, element)
    require(call or _serves_as_number(at, element, is_scalar))
    name = at.scopes.unused_name(f"{ast.unparse(whole).rpartition('.')[2]}_values")
    flat = "" if is_scalar or len(parts) > 1 else ".flatten()"
    item = name + "".join(f"[{source.text(part)}]" for part in parts)
    hoisted = f"{name} = {source.operand(whole)}{flat}.tolist()"
    return Rewrite(
        [source.insert_before(statement, hoisted), source.replace(call or element, item)]
    )


def _counters(at: Workplace, target: ast.expr, iterable: ast.expr) -> set[str]:
    if at.calls(iterable, "enumerate") and isinstance(target, ast.Tuple):
        return _names_in(target.elts[0])
    return _names_in(target) if at.calls(iterable, "range") else set()
