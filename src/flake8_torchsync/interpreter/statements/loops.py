"""Loops and comprehensions."""

from collections.abc import Callable

import libcst as cst

from flake8_torchsync.interpreter.core.conditions import truth
from flake8_torchsync.interpreter.core.effects import read_on_host
from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.interpreter.core.functions import is_informative
from flake8_torchsync.interpreter.core.iteration import taken_in_loop
from flake8_torchsync.interpreter.statements.assignments import assign
from flake8_torchsync.knowledge import facts
from flake8_torchsync.model.bindings import Changes
from flake8_torchsync.model.regions import Key, Over, Region
from flake8_torchsync.model.steps import Enter, Repeat
from flake8_torchsync.model.symbols import Run
from flake8_torchsync.model.values import (
    COUNTER,
    OTHER,
    Device,
    Kind,
    Mark,
    Value,
    innermost,
    join,
    many,
)

# The outermost loop of a nest is run at most this often; those inside it once each time.
MAX_PASSES = 3
# A loop over this few written-out items is a way to repeat code, not a hot loop.
MAX_UNROLLED = 4


def execute_for(frame: Frame, node: cst.For) -> None:
    iterable = _iterable(frame, node.iter)

    def turn() -> None:
        _start_turn(frame, node.target, node.iter, iterable)
        frame.execute(node.body.body)

    before = len(frame.steps)
    _loop(frame, node, turn, repeats=not _is_short(node.iter, iterable))
    if isinstance(iterable.ref, Run):
        body = [
            step for loop in frame.steps[before:] if isinstance(loop, Repeat) for step in loop.body
        ]
        frame.steps[before:] = [Enter(node.iter, iterable.ref, body)]
    if node.orelse:
        frame.execute(node.orelse.body.body)
        frame.reachable = True  # a `break` skips the `else`


def execute_while(frame: Frame, node: cst.While) -> None:
    def turn() -> None:
        truth(frame, node.test, "`while`")
        frame.execute(node.body.body)

    _loop(frame, node, turn)
    if node.orelse:
        frame.execute(node.orelse.body.body)
        frame.reachable = True


def _iterable(frame: Frame, node: cst.BaseExpression) -> Value:
    value = frame.evaluate(node)
    if value.kind is Kind.ARRAY:
        read_on_host(frame, node, node, value)
    return value


def _is_short(node: cst.BaseExpression, iterable: Value) -> bool:
    written_out = isinstance(node, (cst.List, cst.Tuple))
    return written_out and iterable.items is not None and len(iterable.items) <= MAX_UNROLLED


def _runs_over(source: cst.BaseExpression, iterable: Value) -> Over:
    method = source.func if isinstance(source, cst.Call) else None
    is_view = isinstance(method, cst.Attribute) and method.attr.value in facts.MAPPING_VIEWS
    if is_view or iterable.kind is Kind.DICT:
        return Over.PARTS
    counts = iterable.element is COUNTER and not iterable.marks & Mark.SIZE
    return Over.STEPS if counts or iterable.kind in (Kind.TENSOR, Kind.LOADER) else Over.INPUTS


def _start_turn(
    frame: Frame, target: cst.BaseExpression, source: cst.BaseExpression, iterable: Value
) -> None:
    frame.region.over = _runs_over(source, iterable)
    element = taken_in_loop(iterable)
    batches = [item for item in element.items or [element] if item.kind is Kind.DATA]
    if iterable.kind is Kind.LOADER or any(batch.origin for batch in batches):
        frame.region.feeds = True
    targets = [e.value for e in target.elements] if isinstance(target, cst.Tuple) else [target]
    frame.loop_variables.update(name.value for name in targets if isinstance(name, cst.Name))
    assign(frame, target, element)


def _loop(frame: Frame, node: cst.CSTNode, turn: Callable[[], None], repeats: bool = True) -> None:
    """Run a loop, taking it to turn at least once."""
    run, names, outer, steps = frame.run, frame.names, frame.region, frame.steps
    outermost = not frame.open_loops
    sizes = len(run.events), len(run.calls), len(run.loops), len(frame.results), len(frame.yields)
    mark = names.mark()
    for passes_left in reversed(range(MAX_PASSES if outermost else 1)):
        if outermost:
            frame.loops_unsettled = False
        for key, carried in frame.loop_heads.get(node, {}).items():
            if carried is not None:
                names.update(key, join(names.values.get(key, carried), carried))
        head = names.mark()
        frame.region, frame.steps = Region(outer, loop=node if repeats else None), []
        if repeats:
            run.loops.append(frame.region)
        exits: list[Changes] = []
        frame.open_loops.append((head, exits))
        turn()
        frame.open_loops.pop()
        if frame.reachable:
            exits.append(names.changes(head))
        frame.reachable = True
        names.undo(head)
        before = {key: names.values.get(key) for changes in exits for key in changes}
        names.merge(exits)
        _carry_back(frame, node, before)
        if not (passes_left and frame.loops_unsettled):
            break
        names.undo(mark)
        run.forget_events(sizes[0])
        del run.calls[sizes[1] :], run.loops[sizes[2] :]
        del frame.results[sizes[3] :], frame.yields[sizes[4] :]
    if frame.steps:
        steps.append(Repeat(frame.steps))
    frame.region, frame.steps = outer, steps


def _carry_back(frame: Frame, node: cst.CSTNode, before: dict[Key, Value | None]) -> None:
    """Keep what one turn leaves for the next, and note whether that is news."""
    for key, old in before.items():
        new = frame.names.values.get(key)
        if old is None or new is None or new is old:
            continue
        if new.kind is Kind.TENSOR and new.sites != old.sites:
            new = new._replace(sites=frozenset())  # last turn's buffer is not this turn's
        joined = join(old, new)
        if _essence(joined) != _essence(old) and (is_informative(joined) or is_informative(old)):
            frame.loop_heads.setdefault(node, {})[key] = joined
            frame.loops_unsettled = True


def _essence(value: Value) -> tuple[object, ...]:
    inner = innermost(value)
    kind = Kind.TENSOR if inner.kind is Kind.DATA else inner.kind
    is_mask = inner.dtype == "bool"
    on_host = inner.device is Device.HOST
    return kind, on_host, inner.pinned, inner.sites, is_mask, inner.rank == 0


def evaluate_comprehension(
    frame: Frame, node: cst.ListComp | cst.SetComp | cst.GeneratorExp
) -> Value:
    element = _comprehend(frame, node, node.for_in, lambda: frame.evaluate(node.elt))
    return OTHER if isinstance(node, cst.SetComp) else many(Kind.LIST, element)


def evaluate_dict_comprehension(frame: Frame, node: cst.DictComp) -> Value:
    def entry() -> Value:
        frame.evaluate(node.key)
        return frame.evaluate(node.value)

    return many(Kind.DICT, _comprehend(frame, node, node.for_in, entry))


def _comprehend(
    frame: Frame, node: cst.CSTNode, clause: cst.CompFor | None, element: Callable[[], Value]
) -> Value:
    if clause is None:
        return element()
    iterable = _iterable(frame, clause.iter)
    outer, steps, mark = frame.region, frame.steps, frame.names.mark()
    repeats = not _is_short(clause.iter, iterable)
    frame.region, frame.steps = Region(outer, loop=node if repeats else None), []
    if repeats:
        frame.run.loops.append(frame.region)
    _start_turn(frame, clause.target, clause.iter, iterable)
    for test in clause.ifs:
        outcome = truth(frame, test.test, "a comprehension's `if`").true
        frame.region = Region(frame.region, outcome.pace)
        for key, value in outcome.narrowed:
            frame.names.update(key, value)
    result = _comprehend(frame, node, clause.inner_for_in, element)
    frame.names.undo(mark)
    if frame.steps:
        steps.append(Repeat(frame.steps))
    frame.region, frame.steps = outer, steps
    return result
