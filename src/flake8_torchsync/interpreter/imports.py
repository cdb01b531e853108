"""Reaches into the project's other files.

Importing runs nothing. A global is worked out when it is first needed, from the top-level
statements that bind or change it, so a file depends only on the definitions that it uses.
"""

from collections.abc import Callable, Hashable, Sequence
from typing import Protocol, TypeVar

from flake8_torchsync.interpreter.core.frame import Frame, Program
from flake8_torchsync.knowledge import facts, libraries, operations
from flake8_torchsync.model.bindings import Scope
from flake8_torchsync.model.summaries import Global
from flake8_torchsync.model.symbols import Run
from flake8_torchsync.model.values import Device, Kind, Value, named
from flake8_torchsync.syntax.nodes import AnnAssign, Assign, Statement

T = TypeVar("T")


class Sources(Protocol):
    """What the analysis of a file may ask of the project. A module is a path without a suffix."""

    def statements(self, path: str) -> Sequence[Statement]: ...

    def shared(self, key: Hashable, work: "Callable[[Sources], T]") -> T:
        """The result of work that depends on nothing but the project, done once for many files."""

    def definition(self, path: str, name: str) -> Sequence[Statement]:
        """The top-level statements that bind or change a global."""

    def find(self, importer: str, name: str) -> str | None: ...

    def submodule(self, module: str, name: str) -> str | None: ...

    def file_of(self, module: str) -> str | None: ...

    def origin(self, path: str, name: str) -> str | None:
        """The file that defines a global of `path`, which may have it from a star import."""

    def subclasses_with(self, path: str, base: str, method: str) -> Sequence[Global]: ...

    def classes_with(self, path: str, method: str) -> Sequence[Global]: ...

    def registered(self, path: str, name: str) -> Sequence[Global]: ...

    def mentions(self, name: str) -> bool: ...

    def stars(self, path: str) -> Sequence[str]: ...

    def packages(self, path: str) -> Sequence[str]:
        """The first part of each name that a file imports."""

    def spells_torch(self, path: str) -> bool: ...


class Importer:
    def __init__(self, program: Program, sources: Sources) -> None:
        self._program = program
        self._sources = sources
        self._scopes: dict[str, Scope] = {}
        self._globals: dict[tuple[str, str], Value | None] = {}

    def scope_of(self, path: str) -> Scope:
        return self._scopes.get(path) or self._scopes.setdefault(path, Scope(path))

    def find(self, importer: str, name: str, whole: bool = True) -> Value:
        module = self._sources.find(importer, name)
        if not whole:
            name, *inner = name.split(".")
            module = module and module.rsplit("/", len(inner))[0]
        return Value(Kind.NAME, name=name, module=module)

    def member(self, module: Value, name: str) -> Value:
        dotted = f"{module.name}.{name}"
        if module.module is None:
            model = libraries.model_for(dotted)
            found = self.global_of(model, name) if model else None
            return found if found and (found.function or found.cls) else named(dotted)
        path = self._sources.file_of(module.module)
        found = self._value_of(path, name) if path else None
        if found and (found.kind not in (Kind.UNKNOWN, Kind.NONE) or found.marks or found.targets):
            return found
        return Value(Kind.NAME, name=dotted, module=self._sources.submodule(module.module, name))

    def global_of(self, path: str, name: str) -> Value | None:
        key = path, name
        if key not in self._globals:
            self._globals[key] = None  # what an import cycle sees
            self._globals[key] = self._work_out(path, name)
        return self._globals[key]

    def subclasses_with(self, base: str, method: str) -> list[Value]:
        return self._values_of(self._sources.subclasses_with(self._program.path, base, method))

    def classes_with(self, path: str, method: str) -> list[Value]:
        return self._values_of(self._sources.classes_with(path, method))

    def registered(self, path: str, name: str) -> list[Value]:
        return self._values_of(self._sources.registered(path, name))

    def mentions(self, name: str) -> bool:
        return self._sources.mentions(name)

    def switches_off(self, method: str) -> bool:
        return self._sources.mentions(f"{method}(False)")

    def knows_other_arrays(self, path: str) -> bool:
        others = not facts.ARRAY_LIBRARIES.isdisjoint(self._sources.packages(path))
        return others or not self._sources.spells_torch(path)

    def _value_of(self, path: str, name: str) -> Value | None:
        return self.scope_of(path).names.values.get(name) or self.global_of(path, name)

    def _values_of(self, names: Sequence[Global]) -> list[Value]:
        return [value for path, name in names if (value := self._value_of(path, name))]

    def _work_out(self, path: str, name: str) -> Value | None:
        origin = self._sources.origin(path, name)
        if origin is None:
            starred = (f"{module}.{name}" for module in self._sources.stars(path))
            return next((named(op) for op in starred if operations.lookup(op)), None)
        if origin != path:
            return self._value_of(origin, name)
        program, scope = self._program, self.scope_of(path)
        statements = self._sources.definition(path, name)
        if type(statements[-1]) in (Assign, AnnAssign) and (
            plain := program.plain_global(path, name)
        ):
            return plain
        # What these statements do besides is reported when their own file is analysed.
        frame = Frame(program, Run(None), scope.inner())
        frame.closure, frame.wanted = scope, name
        default_device, program.default_device = program.default_device, Device.HOST
        with program.sketch():
            frame.execute(statements)
        program.default_device = default_device
        return frame.names.values.get(name)
