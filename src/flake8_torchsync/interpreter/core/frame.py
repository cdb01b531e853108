"""The interpreter's state inside one scope, and its dispatch on node type."""

import builtins
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import libcst as cst

from flake8_torchsync.knowledge import operations
from flake8_torchsync.model.bindings import Bindings, Changes
from flake8_torchsync.model.events import Cause, Event, Wait
from flake8_torchsync.model.regions import Key, Region
from flake8_torchsync.model.steps import Act, Launch, Signal, Step, Touch
from flake8_torchsync.model.symbols import Class, Run
from flake8_torchsync.model.values import UNKNOWN, Device, Kind, Value, refine

if TYPE_CHECKING:
    from flake8_torchsync.interpreter.program import Program

Handlers = dict[type, Callable[["Frame", Any], Any]]

_BUILTINS = {name: Value(Kind.NAME, ref=f"builtins.{name}") for name in dir(builtins)}


def key_of(node: cst.CSTNode) -> Key | None:
    """The name under which facts about this expression are kept, if it is simple enough."""
    if type(node) is cst.Name:
        return node.value
    if type(node) is cst.Attribute and type(node.value) is cst.Name:
        return node.value.value, node.attr.value
    if type(node) is cst.Subscript and type(node.value) is cst.Name and len(node.slice) == 1:
        index = node.slice[0].slice
        if type(index) is cst.Index and type(index.value) is cst.SimpleString:
            return node.value.value, repr(index.value.raw_value)
    return None


class Frame:
    def __init__(self, program: "Program", run: Run, parent: "Frame | None") -> None:
        self.program = program
        self.run = run
        self.parent = parent
        self.names = Bindings()
        self.shared: set[str] = set()  # declared global or nonlocal
        self.assigned_names: set[str] = set()
        self.parameters: set[str] = set()
        self.loop_variables: set[str] = set()
        self.defining: Class | None = None  # set while a class body runs
        self.region = run.region
        self.steps: list[Step] = run.steps
        self.reachable = True
        self.results: list[Value] = []
        self.yields: list[Value] = []
        # For each open loop: its mark in `names`, and the changes at each `break` or `continue`.
        self.open_loops: list[tuple[int, list[Changes]]] = []
        self.loop_heads: dict[cst.CSTNode, Changes] = {}
        self.loops_unsettled = False
        self.last_stores: dict[Key | None, tuple[cst.CSTNode, Region]] = {}
        self.attributes_tested: list[str] = []
        self.discarded: cst.CSTNode | None = None  # the expression whose value is thrown away
        self.tested: cst.CSTNode | None = None  # the expression whose truth is being taken
        # An unknown value stood where a tensor would matter, so learning its kind is worth a rerun.
        self.doubtful = False

    def evaluate(self, node: cst.BaseExpression) -> Value:
        handler = self.program.handlers.get(type(node))
        return handler(self, node) if handler else UNKNOWN

    def execute(self, statements: Sequence[cst.CSTNode]) -> None:
        for statement in statements:
            if not self.reachable:
                return
            handler = self.program.handlers.get(type(statement))
            if handler:
                handler(self, statement)

    def lookup(self, name: str) -> Value:
        frame: Frame | None = self
        while frame is not None:
            value = frame.names.values.get(name)
            if value is not None:
                return value
            frame = frame.parent
        for module in self.program.star_imports:
            if operations.lookup(f"{module}.{name}"):
                return Value(Kind.NAME, ref=f"{module}.{name}")
        return _BUILTINS.get(name, UNKNOWN)

    def bind(self, name: str, value: Value, node: cst.CSTNode) -> None:
        if value.kind is Kind.UNKNOWN or value.kind is Kind.DATA:
            if node in self.run.proven:
                value = refine(self.run.proven[node], value)
            elif value.kind is Kind.UNKNOWN:
                value = value._replace(origin=node)
        self.names.assign(name, value)
        self.assigned_names.add(name)
        if name in self.shared:
            outer = self.parent
            while outer and outer.parent and name not in outer.names.values:
                outer = outer.parent
            if outer:
                outer.names.assign(name, value)

    def learn(self, node: cst.CSTNode, value: Value) -> None:
        """Replace what is known of the object that `node` names."""
        key = key_of(node)
        if key is not None:
            self.names.update(key, value)

    def prove(self, node: cst.CSTNode, value: Value, proof: Value) -> Value:
        """A use shows what an unknown value is, from its binding onwards."""
        if value.kind is not Kind.UNKNOWN and value.kind is not Kind.DATA:
            return value
        if value.kind is Kind.UNKNOWN and value.origin is not None and type(node) is cst.Name:
            self.run.proven.setdefault(value.origin, proof)
        value = refine(proof, value)
        self.learn(node, value)
        return value

    def doubt(self, value: Value) -> None:
        if value.kind is Kind.UNKNOWN:
            self.doubtful = True

    def record(self, event: Event) -> None:
        self.run.events.append((event, self.region))

    def wait(
        self,
        cause: Cause,
        node: cst.CSTNode,
        subject: cst.BaseExpression,
        value: Value,
        what: str,
        advice: str = "",
    ) -> None:
        self.record(Wait(cause, node, subject, value, what, advice))
        self.steps.append(Signal.WAIT)

    def launch(self, node: cst.CSTNode, device: Device, heavy: bool = False) -> None:
        if device is Device.HOST:
            return
        certain = device is Device.GPU
        last = self.steps[-1] if self.steps else None
        if not (isinstance(last, Launch) and last.heavy >= heavy and last.certain >= certain):
            self.steps.append(Launch(node, heavy, certain))

    def touch(self, act: Act, node: cst.CSTNode, subject: cst.BaseExpression, value: Value) -> None:
        if value.sites:
            self.steps.append(Touch(act, node, subject, value))
