"""Progress bars and lines that are drawn over. To draw them on fewer turns loses nothing."""

import ast
from collections.abc import Sequence
from typing import NamedTuple

from flake8_torchsync.cures.deferring import turns
from flake8_torchsync.cures.source import LOOPS, CannotRewrite, is_within, method_call, require
from flake8_torchsync.cures.workplace import Workplace
from flake8_torchsync.findings import Edit
from flake8_torchsync.knowledge import facts

_WRITES = ("sys.stderr.write", "sys.stdout.write")


class Display(NamedTuple):
    statements: tuple[ast.stmt, ...]  # with those before it that only prepare its text
    # Given to a function of the project's, which may keep time and so is still called on each turn.
    message: ast.expr | None = None


def display_of(at: Workplace, node: ast.expr) -> Display | None:
    """The one that the node is worked out for."""
    statement = at.source.statement(node)
    if message := _message_in(at, statement, node):
        return Display((statement,), message)
    block = at.source.block_of(statement)
    run: list[ast.stmt] = []
    for each in reversed(block):
        if _draws(at, each) or (run and _prepares(at, each, run)):
            run.insert(0, each)
        elif statement in run:
            break
        else:
            run = []
    return Display(tuple(run)) if statement in run else None


def _draws(at: Workplace, statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(ast.Call() as call):
            given = [*call.args, *(keyword.value for keyword in call.keywords)]
            draws = method_call(call, *facts.BAR_METHODS) or _redraws_line(at, call)
            return bool(draws) and all(_is_pure(at, each) for each in given)
        case ast.Assign([ast.Attribute(bar, attribute)], value) if attribute in facts.BAR_TEXTS:
            return turns.is_bar(at, turns.latest_value(at, bar)) and _is_pure(at, value)
    return False


def _redraws_line(at: Workplace, call: ast.Call) -> bool:
    ends = [keyword.value for keyword in call.keywords if keyword.arg == "end"]
    is_print = at.calls(call, "print") and ends and all(k.arg != "file" for k in call.keywords)
    text = _text_in(call)
    is_write = is_print or at.scopes.imported(call.func) in _WRITES
    goes_on = "\n" not in text and "linesep" not in ast.unparse(call)
    return bool(is_write) and "\r" in text and goes_on and all(map(_is_text, ends))


def _writes(at: Workplace, node: ast.AST) -> bool:
    is_write = at.scopes.imported(getattr(node, "func", node)) in _WRITES
    return is_write or at.calls(node, "print") or bool(method_call(node, "info", "warning"))


def _is_text(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _text_in(node: ast.AST) -> str:
    return "".join(str(getattr(each, "value", "")) for each in ast.walk(node) if _is_text(each))


def _prepares(at: Workplace, statement: ast.stmt, run: Sequence[ast.stmt]) -> bool:
    match statement:
        case ast.Assign([ast.Name(name) as target], value) if _is_pure(at, value):
            variable = at.scopes.variable(name, target)
            uses = (
                [use for use in at.scopes.mentions(variable) if use is not target]
                if variable
                else []
            )
            return bool(uses) and all(any(is_within(use, each) for each in run) for use in uses)
    return False


def _is_pure(at: Workplace, node: ast.expr) -> bool:
    """So that it may be left out on some turns."""
    for each in ast.walk(node):
        if isinstance(each, (ast.Await, ast.NamedExpr, ast.Yield, ast.YieldFrom)):
            return False
        if isinstance(each, ast.Call) and not method_call(each, *facts.PURE_METHODS):
            name = at.scopes.imported(each.func)
            if not (name in facts.PURE_FUNCTIONS or name.startswith("math.")):
                return False
    return True


def _message_in(at: Workplace, statement: ast.stmt, node: ast.expr) -> ast.expr | None:
    if not (isinstance(statement, ast.Expr) and isinstance(call := statement.value, ast.Call)):
        return None
    given = [*call.args, *(keyword.value for keyword in call.keywords)]
    message = next((each for each in given if is_within(node, each)), None)
    if message is None or not (_text_in(message) and _is_pure(at, message)):
        return None
    scopes, function = at.neighbours.definition(at.scopes, call.func) or (at.scopes, None)
    if not isinstance(function, ast.FunctionDef):
        return None
    return message if _only_redraws(at.in_file(scopes), function) else None


def _only_redraws(at: Workplace, function: ast.FunctionDef) -> bool:
    """Neither it nor what it calls can keep the text, as a logger, a file or a `print` would."""
    calls = [each for each in ast.walk(function) if isinstance(each, ast.Call)]
    for branch in (each for each in ast.walk(function) if isinstance(each, ast.If)):
        if "\n" in _text_in(branch) and "%" in ast.unparse(branch.test):
            return False  # it leaves a line standing now and then
    return any(_redraws_line(at, call) for call in calls) and _keeps_nothing(at, function, set())


def _keeps_nothing(at: Workplace, function: ast.FunctionDef, seen: set[ast.AST]) -> bool:
    seen.add(function)
    for call in (each for each in ast.walk(function) if isinstance(each, ast.Call)):
        name, listed = at.scopes.imported(call.func), method_call(call, "append")
        variable = isinstance(listed, ast.Name) and at.scopes.variable(listed.id, listed)
        is_local = variable and variable[0] is function
        is_output = name.startswith(("sys.stderr.", "sys.stdout.")) or _redraws_line(at, call)
        is_pure = name in facts.PURE_FUNCTIONS or method_call(call, *facts.PURE_METHODS)
        if is_local or is_output or is_pure:
            continue
        scopes, called = at.neighbours.definition(at.scopes, call.func) or (at.scopes, None)
        if not isinstance(called, ast.FunctionDef):
            return False
        if called not in seen and not _keeps_nothing(at.in_file(scopes), called, seen):
            return False
    return True


def throttled(at: Workplace, display: Display, inner: Sequence[Edit]) -> list[Edit]:
    """It is drawn on some turns and on the last. `inner` are the edits within it."""
    source, first, last = at.source, display.statements[0], display.statements[-1]
    loop = next((each for each in source.above(first) if isinstance(each, LOOPS)), None)
    if not isinstance(loop, ast.For) or at.scopes.scope_of(loop) is not at.scopes.scope_of(first):
        raise CannotRewrite
    require(turns.runs_on_each(at, first, loop))
    drawn = {node for each in display.statements for node in ast.walk(each)}
    if display.message or any(isinstance(n, ast.Call) and _redraws_line(at, n) for n in drawn):
        # Other output would go on in that line, or leave it standing with old numbers.
        require(not any(_writes(at, node) for node in set(ast.walk(loop)) - drawn))
    test, counting = turns.now_and_then(at, loop, first, from_first=bool(display.message))
    if display.message is None:
        return [*counting, *source.put_under(f"if {test}:", first, last), *inner]
    name = at.scopes.unused_name("message")
    text = source.on_one_line(first, inner)
    head, _, tail = text.partition(message := source.on_one_line(display.message, inner))
    return [
        *counting,
        source.insert_before(first, f"if {test}:", f"\t{name} = {message}"),
        source.replace(first, head + name + tail),
    ]
