"""A variable, or an entry of a dict, in which a loop leaves a tensor where a number was."""

import ast
from itertools import takewhile

from flake8_torchsync.cures.deferring.turns import loops_around
from flake8_torchsync.cures.source import CannotRewrite, is_within, method_call, number_in, require
from flake8_torchsync.cures.workplace import Workplace


class Holder:
    def __init__(
        self, at: Workplace, place: ast.expr, loop: ast.stmt | None, is_list: bool
    ) -> None:
        """Without a loop, its whole function runs on each turn of a caller's."""
        root = place.value if isinstance(place, ast.Subscript) else place
        self.at, self.text, self.is_list = at, at.source.text(place), is_list
        self._key = getattr(getattr(place, "slice", None), "value", None)
        require(root is place or (isinstance(self._key, str) and not is_list))
        self.mentions = [m for m in map(self._widened, own_mentions(at, root)) if m]
        self.scope = at.scopes.scope_of(place)
        inside = [each for each in self.mentions if loop is None or is_within(each, loop)]
        # The read can wait until a loop that uses it comes round again.
        around = loops_around(at, loop) if loop else []
        self.loop = [loop, *(each for each in around if inside == self._within(each))][-1]
        self.inside = inside
        self.start = self._start()

    def _widened(self, name: ast.Name) -> ast.expr | None:
        """A dict stands for all its entries, unless it is asked for one."""
        match self.at.parent(name):
            case ast.Subscript(_, ast.Constant(key)) as entry if self._key is not None:
                return entry if key == self._key else None
        return name

    def _within(self, outer: ast.stmt) -> list[ast.expr]:
        return [mention for mention in self.mentions if is_within(mention, outer)]

    def is_whole(self, mention: ast.expr) -> bool:
        """It is the list or the dict, and no number."""
        return self.is_list or (self._key is not None and isinstance(mention, ast.Name))

    def reset_by(self, mention: ast.expr) -> ast.expr | None:
        """The number or the empty list that is written out for it here."""
        parent = self.at.parent(mention)
        if self.is_list and method_call(self.at.parent(parent), "clear") is mention:
            return mention
        value = None if is_load(mention) else self.at.scopes.value_of(mention)
        if self.is_list:
            return value if value and ast.unparse(value) in ("[]", "list()") else None
        if self.is_whole(mention):
            pairs = (
                zip(value.keys, value.values, strict=True) if isinstance(value, ast.Dict) else ()
            )
            value = next((v for k, v in pairs if getattr(k, "value", None) == self._key), None)
        return value if number_in(value) is not None else None

    def _start(self) -> ast.expr | None:
        """None if each turn assigns it before it uses it."""
        first = self.at.source.statement(self.inside[0])
        is_read = any(is_load(each) for each in self._within(first))
        if isinstance(first, ast.Assign) and not is_read and self._key is None:
            require(not self.is_list)
            return None
        earlier = self.mentions[: self.mentions.index(self.inside[0])]
        stores = [each for each in earlier if not is_load(each)]
        if not (self.loop and stores and (start := self.reset_by(stores[-1]))):
            raise CannotRewrite
        is_fresh = loops_around(self.at, stores[-1]) == loops_around(self.at, self.loop)
        if self.is_list or self._key is not None:
            require(is_fresh and stores[-1] is earlier[-1])  # it has no other name
        outside = (m for m in self.mentions if m not in self.inside and not is_load(m))
        require(is_fresh or all(map(self.reset_by, outside)))
        return start

    def later(self) -> list[ast.expr]:
        """Its mentions after the loop, until it is sure to be assigned anew."""
        if self.loop is None:
            return []
        around, first = loops_around(self.at, self.loop), self.mentions.index(self.inside[0])
        after = self.mentions[first + len(self.inside) :]
        again = [m for m in self.mentions[:first] if around and is_within(m, around[-1])]
        ended = list(takewhile(self._may_be_old, after))
        repeats = len(ended) == len(after) or not (
            around and is_within(after[len(ended)], around[0])
        )
        return ended + (list(takewhile(self._may_be_old, again)) if repeats else [])

    def _may_be_old(self, mention: ast.expr) -> bool:
        statement = self.at.source.statement(mention)
        assert self.loop
        blocks = map(self.at.source.block_of, (self.loop, *loops_around(self.at, self.loop)))
        is_assigned = isinstance(statement, ast.Assign) and not any(
            map(is_load, self._within(statement))
        )
        return not (is_assigned and any(statement in block for block in blocks))

    def is_read_after_errors(self, uses: list[ast.expr]) -> bool:
        """An exception would skip a read after the loop."""
        for outer in self.at.source.above(self.loop) if self.loop else ():
            made = (
                getattr(item.context_expr, "func", outer) for item in getattr(outer, "items", ())
            )
            if hasattr(outer, "finalbody") or "contextlib.suppress" in map(
                self.at.scopes.imported, made
            ):
                body = getattr(outer, "body", ())
                if not all(any(is_within(use, part) for part in body) for use in uses):
                    return True
        return False


def own_mentions(at: Workplace, name: ast.expr) -> list[ast.Name]:
    """Of a variable that only its own scope can see, and that no caller has given a value."""
    variable = isinstance(name, ast.Name) and at.scopes.variable(name.id, name)
    if not variable or at.scopes.is_reflective_at(name):
        raise CannotRewrite
    bindings, mentions = at.scopes.bindings(variable), at.scopes.mentions(variable)
    require(bindings and all(isinstance(each, ast.Name) for each in bindings))
    require(all(at.scopes.scope_of(mention) is variable[0] for mention in mentions))
    return mentions


def is_load(mention: ast.expr) -> bool:
    return isinstance(getattr(mention, "ctx", None), ast.Load)
