"""The functions and classes of the file, and each analysis of a function."""

from typing import TYPE_CHECKING, NamedTuple

import libcst as cst

from flake8_torchsync.model.events import Event, PinLost
from flake8_torchsync.model.regions import Region
from flake8_torchsync.model.steps import Step
from flake8_torchsync.model.values import UNKNOWN, Value, join, join_all

if TYPE_CHECKING:
    from flake8_torchsync.interpreter.core.frame import Frame

# The arguments that tell a function something, by parameter name.
Context = tuple[tuple[str, Value], ...]


MAX_STORES = 64  # to one attribute; more would add time and no knowledge


class Function:
    def __init__(
        self, node: cst.FunctionDef | cst.Lambda, closure: "Frame", owner: "Class | None"
    ) -> None:
        self.node = node
        self.name = node.name.value if isinstance(node, cst.FunctionDef) else "<lambda>"
        self.closure = closure
        self.owner = owner
        self.decorators: frozenset[str] = frozenset()  # the last part of each name
        self.compiled = False
        self.hook = False  # registered to run on each forward or backward pass
        self.collates = False
        self.wrapper: Function | None = None  # what a decorator in this file runs around it
        self.declared: dict[str, Value] | None = None
        self.runs: dict[Context, Run] = {}
        self.run_count = 0
        params = node.params
        self.positional = [*params.posonly_params, *params.params]
        self.parameters = [*self.positional, *params.kwonly_params]

    @property
    def takes_instance(self) -> bool:
        return self.owner is not None and "staticmethod" not in self.decorators


class Call(NamedTuple):
    node: cst.CSTNode
    region: Region
    callee: "Run"


class Run:
    """One analysis of a function under one context, or of the module's own code."""

    def __init__(self, function: Function | None, context: Context = ()) -> None:
        self.function = function
        self.context = context
        self.result = UNKNOWN
        self.is_generator = False
        # Bindings of unknown values, and what a later use showed them to be.
        self.proven: dict[cst.CSTNode, Value] = {}
        self.events: list[tuple[Event, Region]] = []
        self.clear()

    def clear(self) -> None:
        self.region = Region(None)
        self.loops: list[Region] = []
        self.forget_events(0)
        self.calls: list[Call] = []
        self.steps: list[Step] = []
        self.exports_input = False  # it calls `parameter.cpu().numpy()`
        self.allocated: set[cst.CSTNode] = set()
        self.attributes_read: dict[Attribute, Value] = {}

    def forget_events(self, start: int) -> None:
        """Before code is run again. A pin is lost only the first time, so that is kept."""
        self.events[start:] = [e for e in self.events[start:] if isinstance(e[0], PinLost)]


class Attribute:
    """Everything that the file stores in one attribute of one class's instances."""

    def __init__(self) -> None:
        self._stores: dict[cst.CSTNode, dict[Run, Value]] = {}
        self._joined: Value | None = None

    @property
    def is_set(self) -> bool:
        return bool(self._stores)

    def store(self, node: cst.CSTNode, run: Run, value: Value) -> None:
        if len(self._stores) >= MAX_STORES and node not in self._stores:
            return
        adds = self.is_set and node not in self._stores
        self._stores.setdefault(node, {})[run] = value
        self._joined = join(self._joined, value) if adds and self._joined else None

    def retract(self, node: cst.CSTNode, run: Run) -> None:
        if self._stores.get(node, {}).pop(run, None):
            self._joined = None

    def value(self) -> Value:
        if not self._stores:
            return UNKNOWN
        if self._joined is None:
            # What a real call stored outranks a run that had to guess its arguments.
            self._joined = join_all(
                value
                for by_run in self._stores.values()
                for value in [v for run, v in by_run.items() if run.context] or by_run.values()
            )
        return self._joined


class Class:
    def __init__(self, node: cst.ClassDef, closure: "Frame") -> None:
        self.name = node.name.value
        self.closure = closure
        self.lineage: list[Class] = [self]  # itself, then its bases in this file
        self.imported_bases: list[str] = []
        self.members: dict[str, Value] = {}
        self.fields: dict[str, cst.BaseExpression] = {}  # annotations in the class body
        self.attributes: dict[str, Attribute] = {}

    def member(self, name: str, skip: int = 0) -> Value | None:
        for cls in self.lineage[skip:]:
            if name in cls.members:
                return cls.members[name]
        return None

    def method(self, name: str, skip: int = 0) -> Function | None:
        member = self.member(name, skip)
        return member.ref if member and isinstance(member.ref, Function) else None

    def attribute(self, name: str) -> Attribute:
        for cls in self.lineage:
            found = cls.attributes.get(name)
            if found and found.is_set:
                return found
        return self.attributes.setdefault(name, Attribute())

    def derives_from(self, *suffixes: str) -> bool:
        return any(base.endswith(suffixes) for base in self.imported_bases)

    @property
    def is_module(self) -> bool:
        return self.method("forward") is not None or self.derives_from("Module")
