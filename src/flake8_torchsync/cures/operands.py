"""What the text shows of an operand. It is enough for an unsafe fix not to crash, and no proof."""

import ast

from flake8_torchsync.cures.source import LOOPS, method_call, number_in
from flake8_torchsync.cures.workplace import Workplace
from flake8_torchsync.knowledge import guesses, operations


def is_always_tensor(at: Workplace, node: ast.expr) -> bool:
    """Inference has seen a tensor here. On another path it may be a list, a number or None."""
    return not _may_be_other(at, node, set()) or at.proof.tensor(node) is not None


def _may_be_other(at: Workplace, node: ast.AST | None, seen: set[object]) -> bool:
    if node in seen:
        return False
    seen.add(node)
    if isinstance(node, ast.Constant):
        return True
    if isinstance(node, ast.IfExp):
        return any(_may_be_other(at, side, seen) for side in (node.body, node.orelse))
    if isinstance(node, ast.Subscript):
        return _may_be_other(at, node.value, seen)
    if isinstance(node, (ast.BinOp, ast.Compare, ast.UnaryOp)):
        parts = (each for each in ast.iter_child_nodes(node) if isinstance(each, ast.expr))
        return all(_may_be_other(at, part, seen) for part in parts if number_in(part) is None)
    variable = isinstance(node, ast.Name) and at.scopes.variable(node.id, node)
    if not variable:
        return False
    is_shown = any(_needs_tensor(at, each) for each in at.scopes.mentions(variable))
    return any(
        not (is_shown or _is_declared_tensor(at, binding)) or _has_default(at, binding)
        if isinstance(binding, ast.arg)
        else (not is_shown and _is_from_given(at, binding))
        or _may_be_other(at, at.scopes.value_of(binding), seen)
        for binding in at.scopes.bindings(variable)
    )


def _is_from_given(at: Workplace, binding: ast.AST) -> bool:
    """From a module that is passed in. Another caller's may return something else."""
    called = getattr(at.scopes.value_of(binding), "func", None)
    return bool(called and is_parameter(at, called))


def _has_default(at: Workplace, param: ast.arg) -> bool:
    params = at.parent(param)
    assert isinstance(params, ast.arguments)
    last_first = reversed([*params.posonlyargs, *params.args])
    pairs = (
        *zip(last_first, reversed(params.defaults), strict=False),
        *zip(params.kwonlyargs, params.kw_defaults, strict=True),
    )
    return any(each is param and default for each, default in pairs)


def _is_declared_tensor(at: Workplace, param: ast.arg) -> bool:
    if param.annotation:
        return at.scopes.imported(param.annotation) == "torch.Tensor"
    return getattr(at.scopes.scope_of(param), "name", "") in guesses.CHAINED_METHODS


def _needs_tensor(at: Workplace, mention: ast.Name) -> bool:
    parent = at.parent(mention)
    if isinstance(parent, ast.Attribute):
        op = operations.lookup(f"Tensor.{parent.attr}")
        return bool(op and op.tensor_only)
    if isinstance(parent, ast.Call) and parent.args[:1] == [mention]:
        op = operations.lookup(at.scopes.imported(parent.func))
        return bool(op and op.takes_tensor)
    return False


def is_number(at: Workplace, node: ast.expr | None, depth: int = 4) -> bool:
    """Or a setting, which is taken for one. With an array or a host tensor, a GPU's would raise."""
    if isinstance(node, ast.BinOp):
        return is_number(at, node.left, depth) and is_number(at, node.right, depth)
    if isinstance(node, ast.UnaryOp):
        return is_number(at, node.operand, depth)
    if isinstance(node, ast.Call) and at.scopes.imported(node.func).startswith("math."):
        return True
    if isinstance(node, ast.Attribute) or is_always_number(at, node):
        return True
    variable = isinstance(node, ast.Name) and depth and at.scopes.variable(node.id, node)
    bindings = at.scopes.bindings(variable) if variable else []
    return bool(bindings) and all(
        isinstance(each, ast.arg)
        or is_number(at, at.scopes.value_of(each), depth - 1)
        or _binds_number(at, each, depth)
        for each in bindings
    )


def is_always_number(at: Workplace, node: ast.expr | None, depth: int = 4) -> bool:
    """Python's. Inference also takes a parameter for one by its default."""
    if node is None or not depth:
        return False
    if isinstance(node, ast.BinOp):
        return all(is_always_number(at, side, depth - 1) for side in (node.left, node.right))
    if isinstance(node, ast.Name) and (variable := at.scopes.variable(node.id, node)):
        bindings = at.scopes.bindings(variable)
        return bool(bindings) and all(_binds_number(at, each, depth - 1) for each in bindings)
    is_size = isinstance(node, ast.Subscript) and getattr(node.value, "attr", "") == "shape"
    is_size &= not isinstance(getattr(node, "slice", None), ast.Slice)
    is_made = at.calls(node, "float", "int", "len") or method_call(node, "item", "numel")
    is_size |= bool(method_call(node, "size")) and not ast.unparse(node).endswith("()")
    return bool(is_size or is_made) or number_in(node) is not None


def _binds_number(at: Workplace, binding: ast.AST, depth: int) -> bool:
    if isinstance(binding, ast.arg):
        declared = binding.annotation and at.scopes.imported(binding.annotation)
        return declared in ("builtins.float", "builtins.int")
    loop = next(each for each in at.source.above(binding) if not isinstance(each, ast.Tuple))
    if isinstance(loop, (ast.For, ast.comprehension)):
        return getattr(binding, "id", "") in counters(at, loop.target, loop.iter)
    if isinstance(loop, ast.AugAssign):
        return is_always_number(at, loop.value, depth)
    if isinstance(loop, ast.Assign) and isinstance(at.parent(binding), ast.Tuple):
        is_shape = getattr(loop.value, "attr", "") == "shape" or method_call(loop.value, "size")
        if is_shape:
            return True
    return is_always_number(at, at.scopes.value_of(binding), depth)


def counters(at: Workplace, target: ast.expr, iterable: ast.expr) -> set[str]:
    """Those of a loop's variables that count its turns."""
    if at.calls(iterable, "enumerate") and isinstance(target, ast.Tuple):
        target = target.elts[0]
    elif not at.calls(iterable, "range"):
        return set()
    return {target.id} if isinstance(target, ast.Name) else set()


def is_error_caught(at: Workplace, node: ast.AST) -> bool:
    """Then the code may rely on which error it raises. Stopping at Ctrl-C does not."""
    handlers = (h for outer in at.source.above(node) for h in getattr(outer, "handlers", ()))
    return any(getattr(each.type, "id", "") != "KeyboardInterrupt" for each in handlers)


def may_be_caught(at: Workplace, node: ast.AST, *errors: str) -> bool:
    """Also by a caller in any file, which would lose its fallback with the error."""
    if is_error_caught(at, node) or at.source.mentions(rf"\bexcept\b.*({'|'.join(errors)})"):
        return True
    spellings = ("except {}", "except ({}", ".{}", ", {})", ", {},")
    return not at.proof.is_unnamed(*(each.format(e) for each in spellings for e in errors))


def is_parameter(at: Workplace, node: ast.expr) -> bool:
    variable = isinstance(node, ast.Name) and at.scopes.variable(node.id, node)
    return bool(variable and any(isinstance(b, ast.arg) for b in at.scopes.bindings(variable)))


def values_of(at: Workplace, node: ast.expr) -> list[ast.expr | None]:
    """All that this file assigns to a variable, or to any attribute of that name."""
    bindings: list[ast.AST] = []
    if isinstance(node, ast.Attribute):
        bindings = at.scopes.stores.get(node.attr, [])
    elif isinstance(node, ast.Name) and (variable := at.scopes.variable(node.id, node)):
        bindings = at.scopes.bindings(variable)
    return [at.scopes.value_of(binding) for binding in bindings] or [None]


def may_change(at: Workplace, tensor: ast.expr) -> bool:
    """In place, later on. A new tensor cannot, nor can a variable that is only read."""
    if isinstance(tensor, (ast.BinOp, ast.Compare, ast.UnaryOp)):
        return False
    if isinstance(tensor, ast.Call):
        operation = operations.lookup(f"Tensor.{getattr(tensor.func, 'attr', '')}")
        viewed = operation and operation.memory != "copy" and getattr(tensor.func, "value", None)
        return bool(viewed and may_change(at, viewed))
    if isinstance(tensor, ast.Subscript) or getattr(tensor, "attr", "") == "data":
        return may_change(at, getattr(tensor, "value", tensor))
    variable = isinstance(tensor, ast.Name) and at.scopes.variable(tensor.id, tensor)
    if not variable or variable[0] is not at.scopes.scope_of(tensor):
        return True
    around = [each for each in at.source.above(tensor) if isinstance(each, LOOPS)]
    bindings = at.scopes.bindings(variable)
    # What outlasts a turn may be a parameter of a model, or the output of a CUDA graph.
    is_new = not around or any(around[0] in at.source.above(each) for each in bindings)
    is_alias = any(isinstance(at.scopes.value_of(b), (ast.Attribute, ast.Name)) for b in bindings)
    return is_alias or not is_new or any(_is_written(at, m) for m in at.scopes.mentions(variable))


def _is_written(at: Workplace, node: ast.AST) -> bool:
    parent = at.parent(node)
    if isinstance(parent, ast.AugAssign):
        return parent.target is node
    if isinstance(parent, ast.Assign):
        return parent.value is node  # then it has another name
    if isinstance(parent, (ast.Attribute, ast.Subscript)) and parent.value is node:
        name = getattr(parent, "attr", "data")
        is_part = name == "data" and (isinstance(parent.ctx, ast.Store) or _is_written(at, parent))
        return is_part or name.endswith("_")
    called = getattr(at.parent(parent) if isinstance(parent, ast.keyword) else parent, "func", None)
    name = ast.unparse(called) if called else ""
    return getattr(parent, "arg", "") == "out" or name.endswith("_") or "reduce" in name


def may_be_scripted(at: Workplace, node: ast.expr) -> bool:
    """In TorchScript a variable keeps its type."""
    function = at.scopes.scope_of(node)
    if any("script" in ast.unparse(each) for each in getattr(function, "decorator_list", ())):
        return True
    return getattr(function, "name", "") == "forward" and not at.proof.is_never_scripted(node)


def needs_gradient(value: ast.expr) -> bool:
    """It makes a leaf, which an optimizer may hold."""
    return any(word in ast.unparse(value) for word in ("Parameter", "requires_grad"))


def is_always_stream(at: Workplace, node: ast.expr) -> bool:
    """`torch.cuda.stream` also takes None, which code passes where there is no GPU."""
    return at.proof.is_stream(node) or all(v and at.proof.is_stream(v) for v in values_of(at, node))
