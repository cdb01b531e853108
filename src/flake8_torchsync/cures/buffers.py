"""A module's constants, which become buffers and so move to the GPU along with it.

The move in `forward` stays. It does nothing then, and keeps a module right that was never moved.
"""

import ast
import re

from flake8_torchsync.cures import operands
from flake8_torchsync.cures.source import CannotRewrite, Rewrite, method_call, require
from flake8_torchsync.cures.workplace import Workplace
from flake8_torchsync.knowledge import facts

# A buffer follows a cast of its model, is broadcast by DDP, and is averaged with the others.
_OBSTACLES = (*facts.MODEL_CASTS, "DistributedDataParallel", "jit.script", "buffers(")
_CONSTRUCTORS = ("torch.FloatTensor", "torch.LongTensor", "torch.Tensor", "torch.tensor")


def register(at: Workplace, move: ast.expr, constant: ast.expr | None) -> Rewrite:
    method, sent = at.scopes.scope_of(move), method_call(move, "cuda", "to", "type_as")
    owner = at.source.parents.get(method)
    if not (sent and isinstance(method, ast.FunctionDef) and isinstance(owner, ast.ClassDef)):
        raise CannotRewrite
    setup = next((n for n in owner.body if getattr(n, "name", "") == "__init__"), None)
    if not (isinstance(setup, ast.FunctionDef) and _has_layers(at, setup)):
        raise CannotRewrite
    require(all([p.arg for p in each.args.args[:1]] == ["self"] for each in (method, setup)))
    require(not at.neighbours.spell(*_OBSTACLES) and _is_only_read(at, move))
    require([at.scopes.imported(base) for base in owner.bases] == ["torch.nn.Module"])
    start = next((each for each in setup.body if ".__init__(" in ast.unparse(each)), None)
    if not isinstance(start, ast.Expr):
        raise CannotRewrite
    if isinstance(constant, ast.Attribute):
        require(
            all(start.lineno < getattr(s, "lineno", 0) for s in at.scopes.stores[constant.attr])
        )
        require(not at.scopes.is_member(constant.attr))
        return _for_attribute(at, constant, setup)
    return _for_numbers(at, sent, move, start)


def _has_layers(at: Workplace, setup: ast.FunctionDef) -> bool:
    """So that someone has to move it. A loss, for one, is often left where it is."""
    calls = (at.scopes.imported(n.func) for n in ast.walk(setup) if isinstance(n, ast.Call))
    return any(re.match(r"torch\.nn\.(Conv|Embedding|GRU|Linear|LSTM|Parameter)", c) for c in calls)


def _is_only_read(at: Workplace, move: ast.expr) -> bool:
    """It is no longer a new copy."""
    parent, uses = at.parent(move), [move]
    if isinstance(parent, ast.Assign):
        target = parent.targets[0]
        variable = isinstance(target, ast.Name) and at.scopes.variable(target.id, target)
        if not variable or parent.targets[1:] or len(at.scopes.bindings(variable)) != 1:
            return False
        uses = [mention for mention in at.scopes.mentions(variable) if mention is not target]
    return all(_is_operand(at, use) for use in uses)


def _is_operand(at: Workplace, node: ast.AST) -> bool:
    parent = at.parent(node)
    if isinstance(parent, ast.Subscript) and isinstance(parent.ctx, ast.Load):
        return parent.slice is node or _is_operand(at, parent)
    if isinstance(parent, ast.Attribute):
        return not parent.attr.endswith("_") and _is_operand(at, at.parent(parent))
    if isinstance(parent, ast.Call):
        name = at.scopes.imported(parent.func)
        return name.startswith("torch.") and not name.endswith("_")
    is_added = isinstance(parent, ast.AugAssign) and parent.value is node
    return is_added or isinstance(parent, (ast.BinOp, ast.Compare, ast.UnaryOp))


def _for_attribute(at: Workplace, constant: ast.Attribute, setup: ast.FunctionDef) -> Rewrite:
    """`self.table = torch.ones(3)`, of which no code expects that it is on the host."""
    name, source = constant.attr, at.source
    stores = at.scopes.stores[name]
    require(len(stores) == 1 and at.scopes.scope_of(stores[0]) is setup)
    statement = at.parent(stores[0])
    if not (isinstance(statement, ast.Assign) and len(statement.targets) == 1):
        raise CannotRewrite
    values = [statement.value]
    if isinstance(statement.value, ast.Name):
        values = [value or statement.value for value in operands.values_of(at, statement.value)]
    require(all(_is_plain_tensor(at, value) for value in values))
    require(at.neighbours.is_only_in(source.path, f".{name}"))
    for node in source.parents:
        if isinstance(node, ast.Attribute) and node.attr == name and node not in stores:
            require(_is_moved(at, node))
    start, end = source.start(statement), source.end(statement)
    require(
        source.between(source.end(statement.targets[0]), source.start(statement.value)).strip()
        == "="
    )
    opening = f"self.register_buffer({source.quoted(name)}, "
    return Rewrite(
        [
            source.edit(start, source.start(statement.value), opening),
            source.edit(end, end, ", persistent=False)"),
        ]
    )


def _is_plain_tensor(at: Workplace, value: ast.expr) -> bool:
    calls = (at.scopes.imported(n.func) for n in ast.walk(value) if isinstance(n, ast.Call))
    is_tensor = any(name.startswith("torch.") for name in calls) and not isinstance(
        value, (ast.Dict, ast.DictComp, ast.List, ast.ListComp, ast.Tuple)
    )
    return is_tensor and not operands.needs_gradient(value) and "numpy()" not in ast.unparse(value)


def _is_moved(at: Workplace, node: ast.AST) -> bool:
    parent = at.parent(node)
    if isinstance(parent, ast.Subscript) and parent.value is node:
        return isinstance(parent.ctx, ast.Load) and _is_moved(at, parent)
    call = at.source.parents.get(parent)
    return (
        isinstance(call, ast.Call)
        and method_call(call, "cuda", "to", "type_as") is node
        and _is_only_read(at, call)
    )


def _for_numbers(at: Workplace, sent: ast.expr, move: ast.expr, start: ast.stmt) -> Rewrite:
    """`scale = torch.tensor([1.0, 2.0]).to(x.device)`, whose variable gives the buffer its name."""
    statement, source = at.parent(move), at.source
    names = [node for node in ast.walk(sent) if isinstance(node, ast.Name)]
    calls = [node for node in ast.walk(sent) if isinstance(node, ast.Call)]
    require(all(at.scopes.imported(name) == "torch" for name in names))
    require(all(at.scopes.imported(call.func) in ("", *_CONSTRUCTORS) for call in calls))
    if not isinstance(statement, ast.Assign) or sent.lineno != sent.end_lineno:
        raise CannotRewrite
    name = ast.unparse(statement.targets[0])
    require(
        not at.neighbours.spell(f"self.{name}", f"def {name}(")
        and name not in facts.MODULE_ATTRIBUTES
    )
    require(not at.scopes.is_member(name))
    require(
        not any(
            at.scopes.scope_of(other) is not at.scopes.scope_of(move)
            for other in at.scopes.named(name)
        )
    )
    line = f"self.register_buffer({source.quoted(name)}, {source.text(sent)}, persistent=False)"
    return Rewrite([source.insert_after(start, line), source.replace(sent, f"self.{name}")])
