"""Follows numbers that stay tensors to wherever a number is needed."""

import ast
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import NamedTuple

from flake8_torchsync.cures import operands
from flake8_torchsync.cures.deferring import turns
from flake8_torchsync.cures.deferring.displays import Display, display_of
from flake8_torchsync.cures.deferring.holders import Holder, is_load, own_mentions
from flake8_torchsync.cures.deferring.meters import ARITHMETIC, MeterClass
from flake8_torchsync.cures.source import CannotRewrite, is_within, method_call, require
from flake8_torchsync.cures.workplace import Workplace


class NumberUse(NamedTuple):
    """A use that needs the number, and seldom runs."""

    at: Workplace
    node: ast.expr
    display: Display | None = None  # which has to be made rare


class Passage(NamedTuple):
    """A holder's mentions in a rare branch, or after its loop."""

    holder: Holder
    mentions: list[ast.expr]
    branch: ast.If | None


class ReadFlow:
    """Its methods raise CannotRewrite where each turn needs the number."""

    def __init__(self, step_loops: Collection[ast.AST | None]) -> None:
        self.followed: set[ast.expr] = set()  # all that gives a tensor from now on
        self.consumers: list[NumberUse] = []
        self.regions: list[Passage] = []
        # For each use of a holder, a meter or a function: the values that it may give.
        self.values: dict[ast.expr, list[ast.expr]] = {}
        self.quotients: set[ast.expr] = set()  # a meter's, which are floats
        self.kept: set[ast.expr] = set()  # they outlive their statement as they are
        self.metered: list[ast.expr] = []
        self.listed: set[ast.expr] = set()
        self.need_floats: list[ast.expr] = []
        self.need_scalars: list[ast.expr] = []  # a tensor of shape (1,) would not do
        self.mixed: list[list[ast.expr]] = []  # each group is added up in place
        self._others_listed: list[ast.expr] = []
        self._step_loops = step_loops
        self._operands: list[tuple[Workplace, ast.expr]] = []
        self._holders: dict[tuple[ast.AST, str], list[Holder]] = defaultdict(list)

    def follow(self, at: Workplace, node: ast.expr) -> None:
        """The node gives a tensor from now on."""
        if node in self.followed:
            return
        self.followed.add(node)
        require(not operands.may_be_scripted(at, node))
        match parent := at.parent(node):
            case ast.BinOp(left, op, right) if isinstance(op, (*ARITHMETIC, ast.Pow)):
                # A tensor divides by zero without raising.
                require(not (isinstance(op, ast.Div) and operands.is_error_caught(at, parent)))
                self.need_floats += [left] * isinstance(op, ast.Pow)
                self._operands.append((at, right if node is left else left))
                self.follow(at, parent)
            case ast.UnaryOp(ast.USub()):
                self.follow(at, parent)
            case ast.Assign([target]) | ast.AugAssign(target, ast.Add() | ast.Sub()):
                self.kept |= {node} if isinstance(parent, ast.Assign) else set()
                self._hold(at, target)
            case ast.Call(ast.Attribute(ast.Name() as name, "append"), [_], []):
                self._collect(at, name, node)
            case ast.List([_]) if isinstance(added := at.parent(parent), ast.AugAssign):
                self._collect(at, added.target, node)
            case ast.Call(ast.Attribute(ast.Name() as name)) if node in parent.args:
                self._feed_meter(at, name, parent, node)
            case ast.Return():
                self._return(at, node, None)
            case ast.Tuple(parts) if isinstance(at.parent(parent), ast.Return):
                self._return(at, node, parts.index(node))
            case _:
                raise CannotRewrite

    def check_operands(self) -> None:
        """Once all is followed: what a tensor meets must be another, or a number."""
        require(self.listed.issuperset(self._others_listed))
        for at, other in self._operands:
            require(other in self.followed or operands.is_number(at, other))

    def behind(self, node: ast.expr, seen: set[ast.expr]) -> Iterator[ast.expr]:
        """All that a value is worked out from."""
        seen.add(node)
        yield node
        parts = ast.iter_child_nodes(node) if isinstance(node, (ast.BinOp, ast.UnaryOp)) else ()
        for part in (*parts, *self.values.get(node, ())):
            if isinstance(part, ast.expr) and part not in seen:
                yield from self.behind(part, seen)

    def _loop_of(self, at: Workplace, node: ast.expr) -> ast.stmt | None:
        loops = turns.loops_around(at, node)
        steps = [loop for loop in loops if loop in self._step_loops]
        return steps[-1] if steps else next(iter(loops), None)

    def _use(self, at: Workplace, node: ast.expr, loop: ast.stmt | None) -> None:
        """A value that can be converted where it stands."""
        is_outside = loop and not is_within(node, loop)
        if is_outside or turns.rare_branch(at, node, loop or at.scopes.scope_of(node)):
            self.consumers.append(NumberUse(at, node))
        elif display := display_of(at, node):
            self.consumers.append(NumberUse(at, node, display))
        else:
            self.follow(at, node)

    def _holder(self, at: Workplace, place: ast.expr, is_list: bool) -> Holder | None:
        """None if it is known already. One name may serve several loops in turn."""
        known = self._holders[at.scopes.scope_of(place), ast.unparse(place)]
        if any(place in holder.inside for holder in known):
            return None
        known.append(Holder(at, place, self._loop_of(at, place), is_list))
        return known[-1]

    def _each_turn(self, holder: Holder, feed: ast.expr) -> list[ast.expr]:
        """Its mentions that run on each turn. The others make up its regions."""
        rare = defaultdict[ast.If | None, list[ast.expr]](list)
        for mention in holder.inside:
            branch = turns.rare_branch(holder.at, mention, holder.loop or holder.scope)
            rare[None if branch and is_within(feed, branch) else branch].append(mention)
        each_turn = rare.pop(None)
        rare[None] = holder.later()
        self.regions += (Passage(holder, mentions, branch) for branch, mentions in rare.items())
        return each_turn

    def _hold(self, at: Workplace, place: ast.expr) -> None:
        if not (holder := self._holder(at, place, is_list=False)):
            return
        each_turn = self._each_turn(holder, place)
        require(not any(map(holder.is_whole, each_turn)))
        stores = [each for each in each_turn if not is_load(each)]
        values = [self._stored(at, store) for store in stores]
        starts = (holder.start, *map(holder.reset_by, holder.inside))
        for mention in (*holder.inside, *holder.later()):
            self.values[mention] = [*values, *filter(None, starts)]
        self.values[place] = [*values, *filter(None, [holder.start])]
        loads = list(filter(is_load, each_turn))
        for load in loads:
            self._use(at, load, holder.loop)
        updates = [p for p in map(at.parent, stores) if isinstance(p, ast.AugAssign)]
        if updates:
            # It changes in place, so no other name may have the same tensor.
            require(self.kept.isdisjoint(loads))
            assigned = (each for each in values if at.source.parents.get(each) not in updates)
            require(all(isinstance(value, (ast.BinOp, ast.Constant)) for value in assigned))
            self.mixed.append(values)
            if not all(isinstance(update.op, (ast.Add, ast.Sub)) for update in updates):
                self.need_floats.append(place)

    def _stored(self, at: Workplace, store: ast.expr) -> ast.expr:
        parent = at.parent(store)
        if store in self.values and isinstance(parent, ast.Tuple):  # a part of what was returned
            returned = ast.Name("", ast.Load())
            self.values[returned] = self.values[store]
            return returned
        is_update = isinstance(parent, ast.AugAssign) and isinstance(parent.op, ARITHMETIC)
        value = getattr(parent, "value", None) if is_update else at.scopes.value_of(store)
        if value is None:
            raise CannotRewrite
        self._operands.append((at, value))
        return value

    def _collect(self, at: Workplace, name: ast.expr, value: ast.expr) -> None:
        self.listed.add(value)
        self.need_scalars.append(value)
        if not (holder := self._holder(at, name, is_list=True)):
            return
        for mention in self._each_turn(holder, name):
            call = at.source.parents[at.parent(mention)]
            if mention is not name and isinstance(call, ast.Call) and method_call(call, "append"):
                self._others_listed += call.args
            else:
                require(mention is name or at.calls(at.parent(mention), "len"))

    def _feed_meter(self, at: Workplace, name: ast.Name, call: ast.Call, value: ast.expr) -> None:
        mentions, loop = own_mentions(at, name), self._loop_of(at, name)
        made = [at.scopes.value_of(each) for each in mentions if not is_load(each)]
        classes = {
            isinstance(m, ast.Call) and at.neighbours.definition(at.scopes, m.func) for m in made
        }
        found = classes.pop()
        if classes or not (found and isinstance(found[1], ast.ClassDef) and loop):
            raise CannotRewrite
        meter = MeterClass(found[0], found[1], call, value)
        require(isinstance(at.parent(call), ast.Expr))
        self.kept.add(value)
        self.metered.append(value)
        self.need_scalars += [value] * meter.formats
        for mention in filter(is_load, mentions):
            parent = at.parent(mention)
            if not isinstance(parent, ast.Attribute):
                self._show_meter(at, mention, meter, loop)
                self.need_scalars.append(value)
            elif parent.attr in meter.fed and is_load(parent):
                use = meter.value_at(parent, at.parent(parent))
                self.values.setdefault(use, []).append(value)
                self.quotients |= {use} if meter.is_quotient(parent.attr) else set()
                self._use(at, use, loop)
                require(use not in self.kept or use in self.quotients)
            elif mention is not name and parent.attr == getattr(call.func, "attr", ""):
                self.need_floats.append(value)
                self.need_scalars.append(value)
            else:
                require(parent.attr not in meter.unfit and not parent.attr.startswith("__"))
                require(
                    parent.attr not in meter.fed or not isinstance(at.parent(parent), ast.AugAssign)
                )

    def _show_meter(
        self, at: Workplace, mention: ast.expr, meter: MeterClass, loop: ast.stmt
    ) -> None:
        """As a whole it may only be turned into text, here or by a class that shows several."""
        user = at.parent(mention)
        user = at.parent(user) if isinstance(user, (ast.keyword, ast.List)) else user
        shown = [mention]
        is_text = isinstance(user, ast.FormattedValue) or at.calls(user, "print", "str")
        if template := method_call(user, "format"):
            require(not any(word in ast.unparse(template) for word in ("!", *meter.unfit)))
        elif not is_text:
            found = isinstance(user, ast.Call) and at.neighbours.definition(at.scopes, user.func)
            assigned = getattr(at.parent(user), "targets", [user])
            if not (found and isinstance(found[1], ast.ClassDef) and len(assigned) == 1):
                raise CannotRewrite
            asked = {getattr(node, "attr", getattr(node, "id", "")) for node in ast.walk(found[1])}
            require(asked.isdisjoint({*meter.fed, *meter.unfit, "__dict__", "getattr", "vars"}))
            shown = list(filter(is_load, own_mentions(at, assigned[0])))
            require(all(isinstance(at.parent(each), ast.Attribute) for each in shown))
        for each in shown:
            if is_within(each, loop) and not turns.rare_branch(at, each, loop):
                display = display_of(at, each)
                require(display)
                self.consumers.append(NumberUse(at, ast.Constant(None), display))

    def _return(self, at: Workplace, value: ast.expr, position: int | None) -> None:
        function = at.scopes.scope_of(value)
        if not isinstance(function, ast.FunctionDef) or turns.loops_around(at, value):
            raise CannotRewrite
        require(all("no_grad" in ast.unparse(each) for each in function.decorator_list))
        require(function.returns is None)  # which would no longer be true
        own = [node for node in ast.walk(function) if at.scopes.scope_of(node) is function]
        returns = [node for node in own if isinstance(node, (ast.Return, ast.Yield, ast.YieldFrom))]
        require(returns == [at.source.statement(value)])
        self.kept.add(value)
        size = len(getattr(at.parent(value), "elts", ()))
        uses = list(at.neighbours.uses(at.scopes, function))
        is_local = all(scopes is at.scopes for scopes, _ in uses)
        require(uses and (not is_local or at.proof.is_unnamed(function.name)))
        for scopes, name in uses:
            there = at if scopes is at.scopes else at.in_file(scopes)
            call = there.parent(name)
            if not (isinstance(call, ast.Call) and call.func is name):
                raise CannotRewrite
            if isinstance(there.parent(call), ast.Expr):
                continue
            loop = self._loop_of(there, call)
            if position is None:
                self.values[call] = [value]
                if loop:
                    self._use(there, call, loop)
                else:
                    self.consumers.append(NumberUse(there, call))
                continue
            match there.parent(call):
                case ast.Assign([ast.Tuple(targets)]) if len(targets) == size:
                    self.values[targets[position]] = [value]
                    self._hold(there, targets[position])
                case _:
                    raise CannotRewrite
