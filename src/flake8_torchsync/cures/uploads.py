"""Tensors that are built on the host, and that can be built on the GPU or sent without a wait."""

import ast
import re

from flake8_torchsync.cures import operands
from flake8_torchsync.cures.pinning import true_on_cuda
from flake8_torchsync.cures.source import (
    CannotRewrite,
    Rewrite,
    index_parts,
    method_call,
    number_in,
    require,
)
from flake8_torchsync.cures.workplace import Workplace
from flake8_torchsync.findings import Edit
from flake8_torchsync.knowledge import facts, operations

_EXACT_FACTORIES = frozenset({"arange", "empty", "eye", "full", "ones", "zeros"})
# Their last bits differ on the GPU. Random factories give other numbers altogether.
_INEXACT_FACTORIES = frozenset({"hann_window", "linspace"})
_FACTORIES = {f"torch.{name}" for name in _EXACT_FACTORIES | _INEXACT_FACTORIES}
_PINNABLE_DRAWS = {f"torch.{name}" for name in facts.RANDOM_FACTORIES - {"normal"}}
_CASTS = ("bfloat16", "bool", "double", "float", "half", "int", "long")
_FROM_DATA = ("torch.as_tensor", "torch.tensor")
_LARGEST_HALF = 65504
_WIDE_DTYPES = {f"torch.{name}" for name in "double float float32 float64 int64 long".split()}


def build_on_device(
    at: Workplace, call: ast.expr, is_number: bool, is_listed: bool, names_device: bool
) -> Rewrite:
    """Inference says whether the tensor is one number, whether it is made of Python's numbers, and
    whether the one argument of `.to()` is a device."""
    if not isinstance(call, ast.Call):
        raise CannotRewrite
    if at.scopes.imported(call.func) in _FROM_DATA or method_call(call, "new_tensor"):
        require(all(keyword.arg in ("device", "dtype") for keyword in call.keywords))
        if is_number:
            return _fill(at, call)
        match call.args:
            case [ast.BinOp(ast.List([x]), ast.Mult(), n)] if not method_call(call, "new_tensor"):
                return _repeat(at, call, x, n)
        return _send_ahead(at, call)
    built = method_call(call, "cuda", "to")
    require(names_device if method_call(call, "to") else not call.args + call.keywords)
    if isinstance(built, ast.Call) and at.scopes.imported(built.func) in _PINNABLE_DRAWS:
        # On the GPU it would draw other numbers.
        pinned = true_on_cuda(at, call, bool(method_call(call, "cuda")))
        edit = at.source.add_keyword(built, "pin_memory", pinned, None)
        return Rewrite([edit, *send_without_waiting(at, call).edits])
    if built and not is_listed:
        return _build_there(at, call, built)
    return send_without_waiting(at, call)


def _build_there(at: Workplace, move: ast.Call, built: ast.expr) -> Rewrite:
    """`torch.zeros(n).to(d)` to `torch.zeros(n, device=d)`, also under further operations."""
    source, factories = at.source, _factories_in(at, built)
    require(factories and all(k.arg in ("dtype", "size") for f in factories for k in f.keywords))
    given = next(iter([*move.args, *(keyword.value for keyword in move.keywords)]), None)
    device = source.argument(given) if given else '"cuda"'
    edits = [source.add_keyword(factory, "device", device, None) for factory in factories]
    edits += _without_method(at, move, built)
    if factories != [built]:
        require(at.backends.have_doubles or not re.search("64|double", ast.unparse(built)))
        return Rewrite(edits)
    factory = factories[0]
    name = at.scopes.imported(factory.func).removeprefix("torch.")
    is_device = not move.args or at.proof.is_device(move.args[0])
    counts = len(factory.args) == 1 or all(type(number_in(arg)) is int for arg in factory.args)
    is_exact = name in _EXACT_FACTORIES and (name != "arange" or (counts and not factory.keywords))
    return Rewrite(edits, is_device and is_exact and not at.scopes.is_open)


def _without_method(at: Workplace, call: ast.Call, receiver: ast.expr) -> list[Edit]:
    """Brackets around the receiver go too, if it is all that a statement assigns or returns."""
    source = at.source
    start, end = source.start(receiver), source.end(receiver)
    if start == source.start(call):
        return [source.edit(end, source.end(call), "")]
    require(source.between(source.start(call), start).strip() == "(")
    if isinstance(at.parent(call), ast.stmt) and call.lineno == call.end_lineno:
        return [source.edit(source.start(call), start, ""), source.edit(end, source.end(call), "")]
    require(source.between(end, source.end(call)).startswith(")"))
    return [source.edit((end[0], end[1] + 1), source.end(call), "")]


def _factories_in(at: Workplace, node: ast.expr) -> list[ast.Call]:
    """All else in the expression must be torch's own operations, and numbers."""
    parts: list[ast.expr]
    if isinstance(node, (ast.BinOp, ast.Compare, ast.List, ast.Tuple, ast.UnaryOp)):
        parts = [each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr)]
    elif isinstance(node, ast.Subscript) and not operands.is_number(at, node):
        require(all(isinstance(part, (ast.Constant, ast.Slice)) for part in index_parts(node)))
        parts = [node.value]
    elif isinstance(node, ast.Call) and not operands.is_number(at, node):
        name, parts = at.scopes.imported(node.func), [*node.args, *(k.value for k in node.keywords)]
        if name in _FACTORIES:
            return [node]
        if not name and isinstance(node.func, ast.Attribute):
            name, parts = f"Tensor.{node.func.attr}", [node.func.value, *parts]
        operation = operations.lookup(name)
        is_random = re.search(r"rand|bernoulli|dropout|multinomial|normal|uniform", name)
        require(operation and operation.result == "tensor" and not operation.factory)
        require(
            not (is_random or getattr(operation, "wait", None) or method_call(node, "to", "type"))
        )
    else:
        require(isinstance(node, ast.Constant) or operands.is_number(at, node))
        parts = []
    return [factory for part in parts for factory in _factories_in(at, part)]


def _repeat(at: Workplace, call: ast.Call, element: ast.expr, count: ast.expr) -> Rewrite:
    """`torch.tensor([i] * n, device=d)` to `torch.full((n,), i, device=d)`."""
    source = at.source
    dtypes = [at.scopes.imported(k.value) for k in call.keywords if k.arg == "dtype"]
    if not operands.is_always_number(at, element) or set(dtypes) - _WIDE_DTYPES:
        return _send_ahead(at, call)
    filled = f"({source.argument(count)},), {source.argument(element)}"
    name = source.replace(call.func, f"{at.scopes.spell('torch', call)}.full")
    return Rewrite([name, source.replace(call.args[0], filled)])


def _fill(at: Workplace, call: ast.Call) -> Rewrite:
    """`torch.tensor(0.5, device=d)` to `torch.full((), 0.5, device=d)`."""
    source, number = at.source, number_in(call.args[0])
    like = method_call(call, "new_tensor")
    dtypes = [at.scopes.imported(k.value) for k in call.keywords if k.arg == "dtype"]
    # `full` raises on a number that overflows the dtype, where `tensor` may give infinity.
    is_wide = dtypes[0] in _WIDE_DTYPES if dtypes else not like
    require(operands.is_always_number(at, call.args[0]) and (is_wide or _is_small(call.args[0])))
    name = f"{source.operand(like)}.new_full" if like else f"{at.scopes.spell('torch', call)}.full"
    opening = source.between(source.end(call.func), source.start(call.args[0]))
    require(opening.strip() == "(")  # no comment, and no brackets around the number
    gap = opening.partition("(")[2] or " "
    edits = [
        source.edit(source.start(call), source.start(call.args[0]), f"{name}{opening}(),{gap}")
    ]
    if number is None or isinstance(number, bool) or like or at.scopes.is_open:
        return Rewrite(edits)
    if dtypes:
        return Rewrite(edits, 0 <= number < 128)
    return Rewrite(edits, abs(number) < (_LARGEST_HALF if type(number) is float else 2**62))


def _is_small(node: ast.expr) -> bool:
    number = number_in(node)
    return number is not None and abs(number) < _LARGEST_HALF


def _send_ahead(at: Workplace, call: ast.Call) -> Rewrite:
    """`torch.tensor(data, device=d)` to `torch.tensor(data).to(d, non_blocking=True)`."""
    source, like = at.source, method_call(call, "new_tensor")
    options = {keyword.arg: keyword for keyword in call.keywords}
    edits: list[Edit] = []
    if like:
        require(isinstance(like, ast.Name) and not options)
        device, target = f"{source.text(like)}.device", None
        edits.append(source.replace(call.func, f"{at.scopes.spell('torch', call)}.tensor"))
        edits.append(source.add_keyword(call, "dtype", f"{source.text(like)}.dtype", None))
    else:
        require("device" in options)
        target = options["device"].value
        device = source.argument(target)
        edits.append(source.remove_keyword(call, options["device"]))
    end = source.end(call)
    return Rewrite([*edits, source.edit(end, end, queued_move(at, call, device, target))])


def queued_move(at: Workplace, node: ast.expr, device: str, given: ast.expr | None = None) -> str:
    return f".to({device}, non_blocking={true_on_cuda(at, node, _keeps_source(at, given))})"


def send_without_waiting(at: Workplace, move: ast.expr) -> Rewrite:
    source, sent = at.source, method_call(move, "cuda", "to", "type")
    if not (isinstance(move, ast.Call) and sent):
        raise CannotRewrite
    # Another caller may use a mere mover to download, which would then race.
    require(method_call(move, "cuda") or not operands.is_parameter(at, sent) or _is_used(at, move))
    named = (keyword.value for keyword in move.keywords if keyword.arg == "device")
    device = next(iter([*move.args, *named]), None)
    is_harmless = not method_call(move, "to") or _keeps_source(at, device)  # only `to` leads to MPS
    edits = [source.add_keyword(move, "non_blocking", true_on_cuda(at, move, is_harmless), 1)]
    batch = method_call(sent, *_CASTS)
    is_plain = all(keyword.arg == "device" for keyword in move.keywords) and len(move.args) < 2
    if batch and is_plain and at.backends.have_doubles and not method_call(move, "type"):
        # On the host, the cast would lose the pin.
        cast, end = source.between(source.end(batch), source.end(sent)), source.end(move)
        if re.fullmatch(r"\.\w+\(\)", cast):
            edits += source.edit(source.end(batch), source.end(sent), ""), Edit(*end, *end, cast)
    return Rewrite(edits)


def _is_used(at: Workplace, move: ast.expr) -> bool:
    """Its function computes with the result, and neither returns nor keeps that itself."""
    statement = at.source.statement(move)
    targets = [part for each in getattr(statement, "targets", ()) for part in ast.walk(each)]
    names = {each.id for each in targets if isinstance(each, ast.Name)}
    if not names or any(isinstance(each, (ast.Attribute, ast.Subscript)) for each in targets):
        return isinstance(at.parent(move), ast.Call) and not method_call(at.parent(move), "append")
    later = (
        node
        for node in ast.walk(at.scopes.scope_of(move))
        if isinstance(node, ast.Name)
        and node.id in names
        and node.lineno > (statement.end_lineno or 0)
    )
    users = [at.parent(node) for node in later]
    computes = any(isinstance(user, ast.Call) and not method_call(user, "append") for user in users)
    return computes and not any(isinstance(user, (ast.Return, ast.Tuple)) for user in users)


def _keeps_source(at: Workplace, device: ast.expr | None) -> bool:
    return at.backends.keep_source or bool(device and at.proof.is_cuda_or_host(device))


def fill_element(at: Workplace, target: ast.expr) -> Rewrite:
    """`t[i] = 1` to `t[i].fill_(1)`, where the indices are numbers, so that `t[i]` is a view."""
    statement, source = at.parent(target), at.source
    if not (isinstance(statement, ast.Assign) and len(statement.targets) == 1):
        raise CannotRewrite
    if not (isinstance(target, ast.Subscript) and operands.is_always_tensor(at, target.value)):
        raise CannotRewrite
    parts = index_parts(target)
    require(all(operands.is_always_number(at, p) for p in parts) and _is_small(statement.value))
    text = f"{source.operand(target)}.fill_({source.argument(statement.value)})"
    return Rewrite([source.replace(statement, text)])
