"""The variables of one scope, with an undo log so that a branch costs only what it changes."""

from collections.abc import Sequence

from flake8_torchsync.model.regions import Key
from flake8_torchsync.model.values import Value, join_all

# The value of each key that a stretch of code changed. None: forgotten.
Changes = dict[Key, Value | None]


class Bindings:
    __slots__ = ("_paths", "_trail", "values")

    def __init__(self) -> None:
        self.values: dict[Key, Value] = {}
        self._trail: list[tuple[Key, Value | None]] = []
        self._paths: dict[str, set[Key]] = {}

    def assign(self, key: Key, value: Value) -> None:
        """Rebind. What was known of `x.a` does not hold for a new `x`."""
        if key in self._paths:
            self.forget_paths(key)
        self.update(key, value)

    def update(self, key: Key, value: Value | None) -> None:
        """Learn more about the same object."""
        self._trail.append((key, self.values.get(key)))
        self._put(key, value)

    def forget_paths(self, name: Key) -> None:
        if isinstance(name, str):
            for path in self._paths.pop(name, ()):
                self.update(path, None)

    def mark(self) -> int:
        return len(self._trail)

    def changes(self, mark: int) -> Changes:
        return {key: self.values.get(key) for key, _ in self._trail[mark:]}

    def undo(self, mark: int) -> None:
        while len(self._trail) > mark:
            self._put(*self._trail.pop())

    def merge(self, paths: Sequence[Changes]) -> None:
        """Continue after alternatives that have all been undone."""
        seen: dict[Key, list[Value | None]] = {}
        for changes in paths:
            for key, value in changes.items():
                seen.setdefault(key, []).append(value)
        for key, values in seen.items():
            if len(values) < len(paths):
                values.append(self.values.get(key))
            known = [value for value in values if value is not None]
            # A variable that one path leaves unbound is not read on that path. An attribute is.
            keep = known and (isinstance(key, str) or len(known) == len(values))
            self.update(key, join_all(known) if keep else None)

    def _put(self, key: Key, value: Value | None) -> None:
        if value is None:
            self.values.pop(key, None)
            return
        self.values[key] = value
        if not isinstance(key, str):
            self._paths.setdefault(key[0], set()).add(key)


class Scope:
    """The variables of a module, a class body or one run of a function."""

    __slots__ = ("names", "parent", "path")

    def __init__(self, path: str, parent: "Scope | None" = None) -> None:
        self.path = path  # of the file that the code is in
        self.parent = parent
        self.names = Bindings()

    def inner(self) -> "Scope":
        return Scope(self.path, self)
