"""On which turns of a loop a statement runs, and a test that picks some of them."""

import ast
from collections.abc import Iterator
from itertools import pairwise

from flake8_torchsync.cures.source import LOOPS, CannotRewrite, is_within, number_in, require
from flake8_torchsync.cures.workplace import Workplace
from flake8_torchsync.findings import Edit
from flake8_torchsync.knowledge import facts, guesses

PERIOD = 10


def loops_around(at: Workplace, node: ast.AST) -> list[ast.stmt]:
    """Innermost first, within its function."""
    loops = (each for each in at.source.above(node) if isinstance(each, LOOPS))
    return [loop for loop in loops if at.scopes.scope_of(loop) is at.scopes.scope_of(node)]


def rare_branch(at: Workplace, node: ast.expr, loop: ast.AST) -> ast.If | None:
    """The outermost one in the loop that holds the node, and is taken every so many turns."""
    way = [node, *at.source.above(node)]
    way = way[: way.index(loop)]
    branches = (
        outer
        for inner, outer in reversed(list(pairwise(way)))
        if isinstance(outer, ast.If) and inner in outer.body and _is_periodic(at, outer.test)
    )
    return next(branches, None)


def _is_periodic(at: Workplace, test: ast.expr | None) -> bool:
    match test:
        case ast.BoolOp(_, parts):  # what `or` adds is the last turn, or a verbose mode
            return any(_is_periodic(at, part) for part in parts)
        case ast.Compare(ast.BinOp(op=ast.Mod()), [ast.Eq()]):
            return True
        case ast.UnaryOp(ast.Not(), ast.BinOp(op=ast.Mod())):
            return True
        case ast.Name():
            value = latest_value(at, test)
            return not isinstance(value, ast.Name) and _is_periodic(at, value)
    return False


def runs_on_each(at: Workplace, statement: ast.stmt, loop: ast.For) -> bool:
    """Or on none. So the last time that it runs is on the last turn."""
    for node in ast.walk(loop):
        is_jump = isinstance(node, (ast.Break, ast.Continue)) and loops_around(at, node)[0] is loop
        if is_jump or isinstance(node, ast.Return):
            return False
    changing = _assigned_in(loop)
    way = list(at.source.above(statement))
    for outer in way[: way.index(loop)]:
        if not isinstance(outer, (ast.If, ast.With)):
            return False
        parts = ast.walk(outer.test) if isinstance(outer, ast.If) else ()
        if any(ast.unparse(part) in changing for part in parts):
            return False
    return not any(is_within(statement, each) for each in loop.orelse)


def _assigned_in(node: ast.AST) -> list[str]:
    stores = (each for each in ast.walk(node) if isinstance(getattr(each, "ctx", 0), ast.Store))
    return list(map(ast.unparse, stores))


def latest_value(at: Workplace, node: ast.expr) -> ast.expr | None:
    """What the last assignment above gives a variable, or what a `with` does."""
    variable = isinstance(node, ast.Name) and at.scopes.variable(node.id, node)
    bindings = at.scopes.bindings(variable) if variable else []
    above = [each for each in bindings if getattr(each, "lineno", 0) < node.lineno]
    last = max(above, key=lambda each: getattr(each, "lineno", 0), default=None)
    if last and isinstance(item := at.parent(last), ast.withitem):
        return item.context_expr
    return at.scopes.value_of(last) if last else None


def is_bar(at: Workplace, value: ast.expr | None) -> bool:
    return isinstance(value, ast.Call) and at.scopes.imported(value.func).startswith("tqdm.")


def now_and_then(at: Workplace, loop: ast.For, from_first: bool) -> tuple[str, list[Edit]]:
    """A test for every tenth turn and the last, and the edits that give the loop a counter."""
    layers = list(_layers(at, loop.iter))
    counting = [each for each in layers if at.calls(each, "enumerate") or _is_range(at, each)]
    source, edits = at.source, []
    if not counting:
        counter, start = at.scopes.unused_name("step", loop), 0
        target = source.text(loop.target)
        target = (
            f"({target})" if isinstance(loop.target, ast.Tuple) and target[-1] != ")" else target
        )
        edits = [
            source.replace(loop.target, f"{counter}, {target}"),
            source.replace(loop.iter, f"enumerate({source.argument(loop.iter)})"),
        ]
        require(at.scopes.spell("builtins.enumerate", loop) == "enumerate")
    else:
        counter, start = _counter(at, loop, counting[0])
    require(not (from_first and start))
    if counting and _is_range(at, counting[0]):
        last = _last_of_range(at, loop, counting[0])
    else:
        last = _length(at, loop, layers) + ("" if start else " - 1")
        if last.endswith(".total - 1"):  # which is None if there is no length
            return f"{counter} % {PERIOD} == 0 or {counter} + 1 == {last[:-4]}", edits
    return f"{counter} % {PERIOD} == 0 or {counter} == {last}", edits


def _layers(at: Workplace, node: ast.expr | None) -> Iterator[ast.expr]:
    """From what a loop iterates inwards, as long as the number of turns stays the same."""
    while node:
        yield node
        if isinstance(node, ast.Call) and not _is_range(at, node):
            wraps = at.calls(node, "enumerate") or is_bar(at, node)
            node = node.args[0] if wraps and node.args else None
        else:
            node = latest_value(at, node)


def _is_range(at: Workplace, node: ast.expr) -> bool:
    called = at.scopes.imported(node.func) if isinstance(node, ast.Call) else ""
    return at.calls(node, "range") or (is_bar(at, node) and called.endswith(".trange"))


def _counter(at: Workplace, loop: ast.For, counting: ast.expr) -> tuple[str, int]:
    assert isinstance(counting, ast.Call)
    counter, starts = loop.target, counting.args[:-1]
    if not _is_range(at, counting):
        counter = counter.elts[0] if isinstance(counter, ast.Tuple) else loop.iter
        starts = [*counting.args[1:], *(keyword.value for keyword in counting.keywords)]
        require(all(number_in(start) in (0, 1) for start in starts))
    require(isinstance(counter, ast.Name) and counter is not loop.iter and len(starts) < 2)
    require(_assigned_in(loop).count(ast.unparse(counter)) == 1 and ast.unparse(counter) != "_")
    return ast.unparse(counter), int(any(number_in(start) != 0 for start in starts))


def _last_of_range(at: Workplace, loop: ast.For, counting: ast.expr) -> str:
    assert isinstance(counting, ast.Call)
    end = counting.args[-1]
    for part in ast.walk(end):
        require(ast.unparse(part) not in _assigned_in(loop))
        require(not isinstance(part, ast.Call) or at.calls(part, "int", "len"))
    match end:
        case ast.Constant(int(number)):
            return str(number - 1)
        case ast.BinOp(left, ast.Add(), ast.Constant(1)):
            return ast.unparse(left)
        case ast.BinOp(op=ast.Add() | ast.FloorDiv() | ast.Mult() | ast.Sub()):
            return f"{ast.unparse(end)} - 1"
    return f"{at.source.operand(end)} - 1"


def _length(at: Workplace, loop: ast.For, layers: list[ast.expr]) -> str:
    """Not every iterable has one, so the code must show that this one does."""
    names = [ast.unparse(n) for n in layers if isinstance(n, (ast.Attribute, ast.Name))]
    names = [name for name in names if name not in _assigned_in(loop)]
    known = (node for node in ast.walk(at.scopes.scope_of(loop)) if at.calls(node, "len"))
    if asked := [text for text in map(ast.unparse, known) if text[4:-1] in names]:
        return asked[0]
    is_loader = any(name.lower().endswith(guesses.LOADER_ENDING) for name in names)
    require(is_loader and not at.neighbours.spell(*facts.STREAMED_DATA))
    for name, value in pairwise(layers):
        is_own = isinstance(value, ast.Call) and is_bar(at, value) and isinstance(name, ast.Name)
        if is_own and "total" not in ast.unparse(value) and "enumerate" not in ast.unparse(value):
            return f"{ast.unparse(name)}.total"
    if not isinstance(made := layers[-1], ast.Call) or "DataLoader" not in ast.unparse(made.func):
        raise CannotRewrite
    return f"len({names[-1]})"
