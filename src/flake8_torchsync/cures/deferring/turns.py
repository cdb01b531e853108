"""On which turns of a loop a statement runs, and a test that picks some of them."""

import ast
from collections.abc import Iterator
from itertools import pairwise

from flake8_torchsync.cures import operands
from flake8_torchsync.cures.source import LOOPS, is_within, number_in, require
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
        case ast.Compare(_, [ast.Eq()], [end]):  # the last turn
            return any(at.calls(node, "len") for node in ast.walk(end))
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
    """What the last assignment or `with` above gives a variable, if that is sure to have run."""
    variable = isinstance(node, ast.Name) and at.scopes.variable(node.id, node)
    bindings = at.scopes.bindings(variable) if variable else []
    above = [each for each in bindings if getattr(each, "lineno", 0) < node.lineno]
    last = max(above, key=lambda each: getattr(each, "lineno", 0), default=None)
    if last is None or not _runs_with(at, at.source.statement(last), node):
        return None
    if isinstance(item := at.parent(last), ast.withitem):
        return item.context_expr
    return at.scopes.value_of(last)


def _runs_with(at: Workplace, node: ast.AST, other: ast.AST) -> bool:
    """No test stands before the node that does not stand before the other too."""
    way = [other, *at.source.above(other)]
    for inner, outer in pairwise([node, *at.source.above(node)]):
        if isinstance(outer, (ast.If, ast.Try)) and isinstance(inner, ast.stmt):
            is_beside = not set(way).isdisjoint(at.source.block_of(inner))
            if not (is_beside or _is_periodic(at, getattr(outer, "test", None))):
                return False
        elif isinstance(outer, (ast.BoolOp, ast.ExceptHandler, ast.IfExp)) and outer not in way:
            return _is_periodic(at, outer) if isinstance(outer, ast.BoolOp) else False
    return True


def is_bar(at: Workplace, value: ast.expr | None) -> bool:
    return isinstance(value, ast.Call) and at.scopes.imported(value.func).startswith("tqdm.")


def now_and_then(
    at: Workplace, loop: ast.For, statement: ast.stmt, from_first: bool
) -> tuple[str, list[Edit]]:
    """A test for every tenth turn and the last, and the edits that give the loop a counter."""
    layers = list(_layers(at, loop.iter))
    counting = [each for each in layers if at.calls(each, "enumerate") or _is_range(at, each)]
    source, edits = at.source, []
    if not counting:
        counter, start = at.scopes.unused_name("step", loop), 0
        target = source.text(loop.target)
        parts = getattr(loop.target, "elts", None)
        if parts and (
            source.start(parts[0]) == source.start(loop.target) or target[-1] not in ")]"
        ):
            target = f"({target})"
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
        last = _length(at, loop, layers, statement)
        if last.endswith(".total"):  # which is None if there is no length after all
            done = counter + " + 1" * (not start)
            return f"{counter} % {PERIOD} == 0 or {done} >= ({last} or 0)", edits
        last += " - 1" * (not start)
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


def _length(at: Workplace, loop: ast.For, layers: list[ast.expr], statement: ast.stmt) -> str:
    """Not every iterable has one, so the code must show that this one does."""
    named = [each for each in layers if isinstance(each, (ast.Attribute, ast.Name))]
    named = [each for each in named if _stays(at, each, each, loop)]
    for node in ast.walk(at.scopes.scope_of(loop)):
        if isinstance(node, ast.Call) and at.calls(node, "len") and _runs_with(at, node, statement):
            same = (each for each in named if ast.unparse(node) == f"len({ast.unparse(each)})")
            if any(_stays(at, each, node, loop) for each in same):
                return ast.unparse(node)
    is_loader = any(ast.unparse(each).lower().endswith(guesses.LOADER_ENDING) for each in named)
    require(is_loader and not at.neighbours.spell(*facts.STREAMED_DATA))
    made = layers[-1]
    if isinstance(made, ast.Call) and "DataLoader" not in ast.unparse(made.func):
        _, maker = at.neighbours.definition(at.scopes, made.func) or (None, made)
        require("DataLoader" in ast.unparse(maker) and "yield" not in ast.unparse(maker))
    elif not isinstance(made, ast.Call):  # it comes from outside, unless a branch has replaced it
        values = filter(None, operands.values_of(at, made))
        require(all(is_bar(at, value) or "oader(" in ast.unparse(value) for value in values))
    for name, value in pairwise(layers):
        is_own = isinstance(value, ast.Call) and is_bar(at, value) and name in named
        if is_own and "total" not in ast.unparse(value) and "enumerate" not in ast.unparse(value):
            return f"{ast.unparse(name)}.total"
    require(isinstance(made, ast.Call))
    return f"len({ast.unparse(named[-1])})"


def _stays(at: Workplace, name: ast.expr, since: ast.expr, loop: ast.For) -> bool:
    """It is not assigned between a place and the loop, nor within that."""
    first, last = min(since.lineno, loop.lineno), max(since.lineno, loop.end_lineno or 0)
    nodes = ast.walk(at.scopes.scope_of(loop))
    stores = (n for n in nodes if isinstance(getattr(n, "ctx", None), ast.Store))
    return not any(
        first < getattr(each, "lineno", 0) <= last and ast.unparse(each) == ast.unparse(name)
        for each in stores
    )
