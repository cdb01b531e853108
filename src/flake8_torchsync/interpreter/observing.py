"""Inference that also keeps what it saw at each name of one file, for people to look at."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.interpreter.imports import Sources
from flake8_torchsync.interpreter.program import Program
from flake8_torchsync.model.symbols import Context, Function, Inference, Run
from flake8_torchsync.model.values import Value, refine
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.flow import bound_by, variables_in
from flake8_torchsync.syntax.nodes import Node

Handler = Callable[[Frame, Any], Any]


class Observation(NamedTuple):
    inference: Inference
    values: dict[int, dict[Run, Value]]  # by the id of a node: the last that it had in each run

    def value(self, node: Node, run: Run) -> Value | None:
        value = self.values.get(node.id, {}).get(run)
        if value and value.origin in run.proven:
            return refine(run.proven[value.origin], value)
        return value


def observe(path: str, watched: str, sources: Sources) -> Observation:
    """Interpret `path`, and watch the code of a file that it may call into."""
    observer = _Observer(path, watched, sources)
    return Observation(observer.infer(), dict(observer.values))


class _Observer(Program):
    def __init__(self, path: str, watched: str, sources: Sources) -> None:
        super().__init__(path, sources)
        self.values = defaultdict[int, dict[Run, Value]](dict)
        self._watched = watched
        # The statement that each block begins with, and what its head has bound by then.
        self._bound_before: dict[Node, list[Node]] = {}
        self.handlers = {
            kind: partial(
                self._execute_one if issubclass(kind, nodes.Statement) else self._evaluate, h
            )
            for kind, h in self.handlers.items()
        }

    def _borrow(self, function: Function, context: Context) -> Run | None:
        """Nobody has watched a run that files share."""
        run = super()._borrow(function, context)
        reached = run.reach(set()) if run else []
        return (
            None if any(r.function and r.function.path == self._watched for r in reached) else run
        )

    def _evaluate(self, handler: Handler, frame: Frame, node: Node) -> Value:
        value: Value = handler(frame, node)
        if frame.scope.path == self._watched:
            self.values[node.id][frame.run] = value
        return value

    def _execute_one(self, handler: Handler, frame: Frame, node: Node) -> None:
        if frame.scope.path != self._watched:
            handler(frame, node)
            return
        self._note(frame, self._bound_before.get(node, []))
        bound = list(_targets(node))
        body = getattr(node, "body", None)
        for first in [s for s in body or () if type(s) in self.handlers][:1]:
            self._bound_before[first] = bound
        handler(frame, node)
        if body is None:
            self._note(frame, bound)
        if isinstance(node, (nodes.Assign, nodes.AnnAssign)) and node.value:
            stored = self.values[node.value.id].get(frame.run)
            for target, _ in bound_by(node):
                if stored and isinstance(target, nodes.Attribute):
                    self.values[target.id][frame.run] = stored

    def _note(self, frame: Frame, targets: list[Node]) -> None:
        for target in targets:
            name = target.name if isinstance(target, nodes.Param) else nodes.dotted(target)
            if value := frame.names.values.get(name):
                self.values[target.id][frame.run] = value


def _targets(statement: Node) -> Iterator[Node]:
    if isinstance(statement, nodes.FunctionDef):
        yield from statement.params
    for target, _ in bound_by(statement):
        yield from variables_in(target)
