"""Control flow other than loops."""

from collections.abc import Callable, Sequence
from functools import partial

import libcst as cst

from flake8_torchsync.interpreter.core import caches
from flake8_torchsync.interpreter.core.conditions import Alternative, branch, truth
from flake8_torchsync.interpreter.core.effects import give_out
from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.interpreter.core.functions import call_function
from flake8_torchsync.interpreter.statements.assignments import assign
from flake8_torchsync.knowledge import facts
from flake8_torchsync.model import roles
from flake8_torchsync.model.regions import Outcome, Pace, Region
from flake8_torchsync.model.steps import Elapsed, Enter, Finally, Meter, ReadClock, Signal
from flake8_torchsync.model.symbols import Class, Run
from flake8_torchsync.model.values import NONE, UNKNOWN, Kind, Value

_MAX_EXITS = 32  # of one loop; each costs as much as the code before it
# `torch.where` cannot stand in for a branch that ends like this.
_ADVICE: dict[type, str] = {
    cst.Raise: "use `torch._assert_async`, or check it less often",
    cst.Break: "test it only every few turns",
    cst.Continue: "mask the work instead of skipping it, or read all such flags at once",
}
_RARE = Outcome(Pace.RARE)


def execute_line(frame: Frame, node: cst.SimpleStatementLine) -> None:
    frame.execute(node.body)


def execute_expression(frame: Frame, node: cst.Expr) -> None:
    frame.discarded = node.value
    frame.evaluate(node.value)


def _leave(frame: Frame, signal: Signal) -> None:
    frame.steps.append(signal)
    frame.reachable = False


def execute_return(frame: Frame, node: cst.Return) -> None:
    value = frame.evaluate(node.value) if node.value else NONE
    if node.value:
        give_out(frame, node.value, value)
    if frame.region.pace is not Pace.NO_GPU:
        frame.results.append(value)
    _leave(frame, Signal.RETURN)


def execute_raise(frame: Frame, node: cst.Raise) -> None:
    if node.exc:
        _evaluate_rarely(frame, node.exc)
    _leave(frame, Signal.RAISE)


def _evaluate_rarely(frame: Frame, node: cst.BaseExpression) -> None:
    outer, steps = frame.region, frame.steps
    frame.region, frame.steps = Region(outer, Pace.RARE), []
    frame.evaluate(node)
    frame.region, frame.steps = outer, steps


def execute_end_turn(frame: Frame, node: cst.CSTNode) -> None:
    if frame.open_loops:
        mark, exits = frame.open_loops[-1]
        if len(exits) < _MAX_EXITS:
            exits.append(frame.names.changes(mark))
    _leave(frame, Signal.END_TURN)


def execute_share(frame: Frame, node: cst.Global | cst.Nonlocal) -> None:
    frame.shared.update(item.name.value for item in node.names)


def execute_assert(frame: Frame, node: cst.Assert) -> None:
    outer, function = frame.region, frame.run.function
    if function and roles.is_test(function):
        frame.region = Region(outer, Pace.RARE)
    guard = truth(frame, node.test, "`assert`")
    frame.region = outer
    if node.msg:
        _evaluate_rarely(frame, node.msg)
    for key, value in guard.true.narrowed:
        frame.names.update(key, value)


def execute_if(frame: Frame, node: cst.If) -> None:
    tested: list[str] = []
    frame.attributes_tested = tested
    guard = truth(frame, node.test, "`if`", _ADVICE.get(type(_last_of(node.body.body)), ""))
    frame.attributes_tested = []
    orelse = node.orelse
    otherwise = [orelse] if isinstance(orelse, cst.If) else orelse.body.body if orelse else []
    if_true, if_false = caches.tested_by(node.test, tested, bool(frame.open_loops))
    if caches.is_lazy_set_up(node):
        guard = guard._replace(true=guard.true._replace(pace=max(guard.true.pace, Pace.RARE)))
    taken = _block(frame, guard.true, node.body.body, if_true)
    only = branch(frame, [taken, _block(frame, guard.false, otherwise, if_false)])
    if only and (only.pace or only.tested):
        frame.region = only


def _block(
    frame: Frame, outcome: Outcome, body: Sequence[cst.CSTNode], tested: tuple[str, ...] = ()
) -> Alternative:
    if body and outcome.pace < Pace.RARE:
        outcome = outcome._replace(pace=max(outcome.pace, _pace_of(frame, body)))
    return Alternative(outcome, partial(frame.execute, body), tested)


def _last_of(body: Sequence[cst.CSTNode]) -> cst.CSTNode:
    last = body[-1]
    return last.body[-1] if isinstance(last, cst.SimpleStatementLine) else last


def _pace_of(frame: Frame, body: Sequence[cst.CSTNode]) -> Pace:
    """A branch that fails, warns or leaves its loop is not the usual one."""
    last = _last_of(body)
    if isinstance(last, cst.Raise) or (isinstance(last, cst.Assert) and _is_false(last.test)):
        return Pace.RARE
    if isinstance(last, cst.Break) or (isinstance(last, cst.Return) and frame.open_loops):
        return Pace.LAST_TURN
    if isinstance(last, cst.Expr) and isinstance(last.value, cst.Call):
        callee = last.value.func
        name = callee.attr if isinstance(callee, cst.Attribute) else callee
        if isinstance(name, cst.Name) and name.value in facts.EXITS | facts.WARNINGS:
            return Pace.RARE
        fails = any(_is_false(arg.value) for arg in last.value.args[:1])
        if fails and isinstance(name, cst.Name) and name.value == "_assert":
            return Pace.RARE
    return Pace.USUAL


def _is_false(node: cst.BaseExpression) -> bool:
    return isinstance(node, cst.Name) and node.value == "False"


def execute_try(frame: Frame, node: cst.Try | cst.TryStar) -> None:
    def handle(handler: cst.ExceptHandler | cst.ExceptStarHandler) -> None:
        if handler.name:
            assign(frame, handler.name.name, UNKNOWN)
        frame.execute(handler.body.body)

    since = len(frame.steps)
    body = [*node.body.body, *(node.orelse.body.body if node.orelse else ())]
    if node.handlers:
        handlers = [Alternative(_RARE, partial(handle, handler)) for handler in node.handlers]
        only = branch(frame, [Alternative(Outcome(), partial(frame.execute, body)), *handlers])
        if only and only.pace and not node.finalbody:
            frame.region = only  # the body returns, so what follows is recovery
    else:
        frame.execute(body)
    if node.finalbody:
        _with_cleanup(frame, since, partial(frame.execute, node.finalbody.body.body))


def _with_cleanup(frame: Frame, since: int, cleanup: Callable[[], None]) -> None:
    """Run clean-up code for the steps from `since` on, even if they always return."""
    steps, reachable = frame.steps, frame.reachable
    frame.steps, frame.reachable = [], True
    cleanup()
    steps[since:] = [Finally(steps[since:], frame.steps)]
    frame.steps, frame.reachable = steps, reachable and frame.reachable


def execute_match(frame: Frame, node: cst.Match) -> None:
    def run(case: cst.MatchCase) -> None:
        _bind_captures(frame, case.pattern)
        if case.guard:
            truth(frame, case.guard, "`if`")
        frame.execute(case.body.body)

    frame.evaluate(node.subject)
    cases = [Alternative(Outcome(), partial(run, case)) for case in node.cases]
    last = node.cases[-1]
    if last.guard or not isinstance(last.pattern, cst.MatchAs) or last.pattern.pattern:
        cases.append(Alternative(Outcome()))  # no case may match
    branch(frame, cases)


def _bind_captures(frame: Frame, pattern: cst.CSTNode) -> None:
    name = getattr(pattern, "name", None) or getattr(pattern, "rest", None)
    if isinstance(name, cst.Name):
        assign(frame, name, UNKNOWN)
    for child in pattern.children:
        _bind_captures(frame, child)


def execute_with(frame: Frame, node: cst.With, index: int = 0) -> None:
    if index == len(node.items):
        frame.execute(node.body.body)
        return
    item = node.items[index]
    manager = frame.evaluate(item.item)
    entered = _call_hook(frame, item.item, manager, "__enter__")
    if isinstance(manager.ref, Run):
        entered = manager.ref.result.element or UNKNOWN
    if item.asname:
        assign(frame, item.asname.name, entered)

    steps, default_device = frame.steps, frame.program.default_device
    if isinstance(manager.ref, Run):
        frame.steps = []
        steps.append(Enter(item.item, manager.ref, frame.steps))
    elif manager.kind is Kind.PROFILER:
        steps.append(ReadClock(item.item))
    elif manager.kind is Kind.DEVICE:
        frame.program.default_device = manager.device
    since = len(steps)
    execute_with(frame, node, index + 1)
    frame.steps = steps
    if manager.kind is Kind.DEVICE:
        frame.program.default_device = default_device
    if manager.kind is Kind.PROFILER or manager.kind is Kind.INSTANCE:
        _with_cleanup(frame, since, partial(_exit, frame, item, manager))


def _exit(frame: Frame, item: cst.WithItem, manager: Value) -> None:
    if manager.kind is Kind.PROFILER:
        region = Elapsed(item.item, Meter.PROFILER, frozenset({item.item}), frozenset({item}))
        frame.steps += [ReadClock(item), region, Signal.SYNCHRONIZE]
    _call_hook(frame, item.item, manager, "__exit__")


def _call_hook(frame: Frame, node: cst.BaseExpression, manager: Value, name: str) -> Value:
    method = manager.ref.method(name) if isinstance(manager.ref, Class) else None
    return call_function(frame, node, method, None, manager) if method else UNKNOWN
