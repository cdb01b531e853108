"""The edits: each read keeps its tensor, and each consumer reads the number."""

import ast
import contextlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from flake8_torchsync.cures import operands
from flake8_torchsync.cures.deferring.displays import Display, display_of, throttled
from flake8_torchsync.cures.deferring.flow import Passage, ReadFlow
from flake8_torchsync.cures.deferring.formats import serves_as_float
from flake8_torchsync.cures.deferring.holders import is_load
from flake8_torchsync.cures.deferring.turns import loops_around, rare_branch
from flake8_torchsync.cures.source import (
    COMPREHENSIONS,
    LOOPS,
    CannotRewrite,
    Rewrite,
    method_call,
    number_in,
    plain_arguments,
    require,
)
from flake8_torchsync.cures.workplace import Workplace
from flake8_torchsync.findings import Edit
from flake8_torchsync.knowledge import facts, guesses

_COMPLEX = r"complex|cfloat|cdouble|fft|\dj\b"
_STAND_INS = ("torch.FloatTensor", "torch.Tensor", "torch.tensor", "torch.zeros")
_FLOAT, _INT = "float", "int"


class Inferred(NamedTuple):
    """What inference says of the value that is read."""

    is_tensor: bool
    dtype: str | None
    is_scalar: bool


class _Read(NamedTuple):
    tensor: ast.expr
    kind: str  # of the number; empty if it is not known
    inferred: Inferred


def move_forward(
    at: Workplace,
    waits: Sequence[ast.expr],
    inferred: Sequence[Inferred],
    step_loops: Sequence[ast.AST | None],
) -> Rewrite:
    """For waits that have to go together."""
    flow, reads = ReadFlow(step_loops), dict[ast.expr, _Read]()
    displays = defaultdict[tuple[Workplace, Display], list[Edit]](list)
    for wait, known in zip(waits, inferred, strict=True):
        require(not rare_branch(at, wait, next(iter(loops_around(at, wait)), at.source.tree)))
        if display := display_of(at, wait):
            displays[at, display] = []
            continue
        if method_call(wait, "cpu"):  # which is what waits in `t.cpu().item()`
            outer = at.source.parents[at.parent(wait)]
            wait = (
                outer
                if isinstance(outer, ast.Call) and method_call(outer, "item", "numpy")
                else wait
            )
        reads[wait] = _read_by(at, wait, known)
        flow.follow(at, wait)
    flow.check_operands()
    editor = _Editor(flow, reads)
    editor.check_kinds()
    edits = [editor.kept_on_gpu(at, node) for node in reads]
    for there, node, display in flow.consumers:
        inner = editor.converted(there, node) if node in flow.values else []
        if display:
            displays[there, display] += inner
        else:
            edits += there.here(inner)
    for region in flow.regions:
        edits += region.holder.at.here(editor.settled(region))
    for (there, display), inner in displays.items():
        edits += there.here(throttled(there, display, inner))
    return Rewrite(edits, moves_read=True)


def _read_by(at: Workplace, read: ast.expr, inferred: Inferred) -> _Read:
    tensor = method_call(read, "item", "numpy")
    kind = {"float": _FLOAT, "int": _INT, "bool": _INT}.get(inferred.dtype or "", "")
    if tensor is None:
        require(at.calls(read, "float") or (at.calls(read, "int") and inferred.dtype == "int"))
        (tensor,), kind = plain_arguments(read, 1), _INT if at.calls(read, "int") else _FLOAT
        require(operands.is_always_tensor(at, tensor))
    tensor = method_call(tensor, "cpu") or tensor
    tensor = method_call(tensor, "detach") or tensor
    is_loss = _has_gradient(at, tensor)
    require(is_loss or (inferred.is_tensor and not method_call(read, "numpy")))  # one number
    require(is_loss or kind == _INT or not at.source.mentions(_COMPLEX))
    require(not _varies(at, tensor))
    words = guesses.words_of(getattr(tensor, "id", "") or getattr(tensor, "attr", ""))
    return _Read(tensor, kind or (_FLOAT if is_loss or "loss" in words else ""), inferred)


def _varies(at: Workplace, tensor: ast.expr) -> bool:
    """A stand-in for it on some turns may have another shape, or be on the host."""
    values = [value for value in operands.values_of(at, tensor) if value]
    sides = (
        side for v in values for side in ((v.body, v.orelse) if isinstance(v, ast.IfExp) else [v])
    )
    is_made = [at.scopes.imported(getattr(side, "func", side)) in _STAND_INS for side in sides]
    return any(is_made) and not all(is_made)


def _has_gradient(at: Workplace, tensor: ast.expr) -> bool:
    """So it is a tensor of floats. It may go through a scaler or an accelerator."""
    variable = isinstance(tensor, ast.Name) and at.scopes.variable(tensor.id, tensor)
    users = map(at.parent, at.scopes.mentions(variable) if variable else ())
    return any(
        getattr(user, "attr", "") == "backward" or method_call(user, "backward", "scale")
        for user in users
    )


class _Editor:
    def __init__(self, flow: ReadFlow, reads: dict[ast.expr, _Read]) -> None:
        self._flow, self._reads = flow, reads
        several = (value for group in flow.mixed if group[1:] for value in group)
        needs = (*flow.need_scalars, *several)
        self._scalars = {part for node in needs for part in flow.behind(node, set())}
        floats = (node for node in (*flow.followed, *flow.values) if self._kind(node) == _FLOAT)
        self._in_floats = {part for n in (*floats, *flow.metered) for part in flow.behind(n, set())}

    def _kind(self, node: ast.expr) -> str:
        """Python's arithmetic makes a float of whatever meets one."""
        kinds = set(map(self._own_kind, self._flow.behind(node, set()))) - {None}
        return _FLOAT if _FLOAT in kinds else _INT if kinds == {_INT} else ""

    def _own_kind(self, node: ast.expr) -> str | None:
        if node in self._reads:
            return self._reads[node].kind
        if node in self._flow.quotients or isinstance(getattr(node, "op", None), ast.Div):
            return _FLOAT
        if node in self._flow.values or isinstance(node, (ast.BinOp, ast.UnaryOp)):
            return None
        is_size = (
            method_call(node, "numel", "size")
            or getattr(getattr(node, "func", 0), "id", 0) == "len"
        )
        return {float: _FLOAT, int: _INT}.get(type(number_in(node)), _INT if is_size else "")

    def check_kinds(self) -> None:
        require(all(self._kind(node) == _FLOAT for node in self._flow.need_floats))
        for group in self._flow.mixed:  # in place, integers cannot take up a float
            tensors = [
                v for v in group if not self._reads.keys().isdisjoint(self._flow.behind(v, set()))
            ]
            kinds = set(map(self._kind, tensors))
            require(not group[1:] or kinds == {_FLOAT} or set(map(self._kind, group)) == {_INT})

    def kept_on_gpu(self, at: Workplace, node: ast.expr) -> Edit:
        tensor, kind, inferred = self._reads[node]
        text = at.source.operand(tensor)
        is_bare = node in self._flow.kept or node in self._flow.listed
        require(not (is_bare and inferred.dtype == "bool"))  # True would become 1
        if inferred.dtype in ("bool", "int"):
            # Python's ratio of two counts is a double, where torch's would be a float32.
            wide = ".double()" if at.backends.have_doubles else ".float()"
            is_long = method_call(tensor, "argmax", "argmin", "sum")
            text += wide if node in self._in_floats else "" if is_long else ".long()"
        else:
            text += ".detach()"
            # A sum of half floats would soon stop growing.
            if at.neighbours.spell(*facts.HALF_PRECISION) and node not in self._flow.listed:
                require(kind or node not in self._scalars)
                text += ".float()"
        text += ".squeeze()" * (node in self._scalars and not inferred.is_scalar)
        # A loss may be a view of a far larger tensor, which a list would keep alive.
        is_shared = node in self._flow.kept and operands.may_change(at, tensor)
        is_listed = node in self._flow.listed and not method_call(
            tensor, "argmax", *facts.REDUCTIONS
        )
        return at.source.replace(node, text + ".clone()" * (is_shared or is_listed))

    def _converter(self, at: Workplace, uses: Sequence[ast.expr], kind: str) -> str:
        for use in uses if not kind else ():
            require(serves_as_float(at.source, use))
            if isinstance(at.parent(use), ast.AugAssign):
                break  # from here on it is a float in any case
        require(not any(isinstance(at.parent(use), ast.Attribute) for use in uses))  # NumPy's
        return at.scopes.spell(f"builtins.{kind or _FLOAT}", uses[0])

    def converted(self, at: Workplace, node: ast.expr) -> list[Edit]:
        if at.calls(at.parent(node), "float", "int"):
            return []
        start, end = at.source.start(node), at.source.end(node)
        name = self._converter(at, [node], self._kind(node))
        return [at.source.edit(start, start, f"{name}("), Edit(*end, *end, ")")]

    def settled(self, region: Passage) -> Iterator[Edit]:
        """Converts each use in a region, or else the holder before them all."""
        holder, mentions, branch = region
        at, text = holder.at, holder.text
        uses = [each for each in mentions if not holder.reset_by(each)]
        is_global = not branch and holder.scope is at.source.tree and holder.start
        if not (uses or is_global):
            return
        is_few = bool(branch) or (len(uses) == 1 and not is_global and self._runs_once(region))
        if is_few and all(is_load(each) and not holder.is_whole(each) for each in uses):
            with contextlib.suppress(CannotRewrite):  # an f-string may show its own text
                yield from [edit for use in uses for edit in self.converted(at, use)]
                return
        if holder.is_list:
            lines = [
                f"if {text}:",
                f"\t{text} = {at.scopes.spell('torch', holder.inside[0])}.stack({text}).tolist()",
            ]
        else:
            kind = self._kind(holder.inside[0])
            name = self._converter(
                at, [u for u in uses if not holder.is_whole(u)] or holder.inside[:1], kind
            )
            require(kind or not any(map(holder.is_whole, uses)))
            lines = [f"{text} = {name}({text})"]
        if branch:
            is_reset = (
                holder.reset_by(mentions[-1]) and at.source.statement(mentions[-1]) in branch.body
            )
            require(is_reset or (not holder.is_list and self._kind(holder.inside[0]) == _FLOAT))
            first = next(
                s for s in (mentions[0], *at.source.above(mentions[0])) if s in branch.body
            )
            assert isinstance(first, ast.stmt)
            yield at.source.insert_before(first, *lines)
        elif holder.loop and not holder.is_read_after_errors(uses):
            yield at.source.insert_after(holder.loop, *lines)
        else:
            raise CannotRewrite

    def _runs_once(self, region: Passage) -> bool:
        """For each run of the holder's loop."""
        source, loop = region.holder.at.source, region.holder.loop
        outer = set(source.above(loop)) if loop else set()
        repeats = (*LOOPS, *COMPREHENSIONS)
        return all(
            each in outer
            for m in region.mentions
            for each in source.above(m)
            if isinstance(each, repeats)
        )
