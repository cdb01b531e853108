"""Tensors that are built on the host, and that can be built on the GPU or sent without a wait."""

import ast

from flake8_torchsync.cures import operands, pinning
from flake8_torchsync.cures.source import CannotRewrite, Rewrite, method_call, number_in, require
from flake8_torchsync.cures.workplace import Workplace
from flake8_torchsync.findings import Edit

_EXACT_FACTORIES = frozenset({"arange", "empty", "eye", "full", "ones", "zeros"})
# Their last bits differ on the GPU. Random factories give other numbers altogether.
_INEXACT_FACTORIES = frozenset({"hann_window", "linspace"})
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
        return _fill(at, call) if is_number else _send_ahead(at, call)
    factory = method_call(call, "cuda", "to")
    require(names_device if method_call(call, "to") else not call.args + call.keywords)
    name = at.scopes.imported(factory.func) if isinstance(factory, ast.Call) else ""
    if name.removeprefix("torch.") not in _EXACT_FACTORIES | _INEXACT_FACTORIES:
        require(is_listed)  # or it may be large, and block all the same
        return send_without_waiting(at, call)
    assert isinstance(factory, ast.Call)
    return _build_there(at, call, factory, name.removeprefix("torch."))


def _build_there(at: Workplace, move: ast.Call, factory: ast.Call, name: str) -> Rewrite:
    """`torch.zeros(n).to(d)` to `torch.zeros(n, device=d)`."""
    source = at.source
    require(all(keyword.arg in ("dtype", "size") for keyword in factory.keywords))
    require(source.start(factory) == source.start(move))  # no brackets of its own
    given = next(iter([*move.args, *(keyword.value for keyword in move.keywords)]), None)
    edits = [
        source.add_keyword(factory, "device", source.argument(given) if given else '"cuda"', None),
        source.edit(source.end(factory), source.end(move), ""),
    ]
    is_device = not move.args or at.proof.is_device(move.args[0])
    counts = len(factory.args) == 1 or all(type(number_in(arg)) is int for arg in factory.args)
    is_exact = name in _EXACT_FACTORIES and (name != "arange" or (counts and not factory.keywords))
    return Rewrite(edits, is_device and is_exact and not at.scopes.is_open)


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
    require(_keeps_source(at, target))
    end = source.end(call)
    return Rewrite([*edits, source.edit(end, end, f".to({device}, non_blocking=True)")])


def send_without_waiting(at: Workplace, move: ast.expr, loader: ast.expr | None = None) -> Rewrite:
    """`loader` has to pin its batches for that."""
    sent = method_call(move, "cuda", "to")
    if not (isinstance(move, ast.Call) and sent):
        raise CannotRewrite
    if method_call(move, "to"):
        # Another caller may use the same helper to download, which would then race.
        require(not operands.is_parameter(at, sent))
        named = (keyword.value for keyword in move.keywords if keyword.arg == "device")
        require(_keeps_source(at, next(iter([*move.args, *named]), None)))
    edits = [at.source.add_keyword(move, "non_blocking", "True", 1)]
    return Rewrite([*edits, *pinning.pin_batches(at, loader).edits] if loader else edits)


def _keeps_source(at: Workplace, device: ast.expr | None) -> bool:
    return at.backends.keep_source or bool(device and at.proof.is_cuda_or_host(device))


def fill_element(at: Workplace, target: ast.expr) -> Rewrite:
    """`t[i] = 1` to `t[i].fill_(1)`, where the indices are numbers, so that `t[i]` is a view."""
    statement, source = at.parent(target), at.source
    if not (isinstance(statement, ast.Assign) and len(statement.targets) == 1):
        raise CannotRewrite
    if not (isinstance(target, ast.Subscript) and operands.is_always_tensor(at, target.value)):
        raise CannotRewrite
    parts = target.slice.elts if isinstance(target.slice, ast.Tuple) else [target.slice]
    require(all(operands.is_always_number(at, p) for p in parts) and _is_small(statement.value))
    text = f"{source.operand(target)}.fill_({source.argument(statement.value)})"
    return Rewrite([source.replace(statement, text)])
