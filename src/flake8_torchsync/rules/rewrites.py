"""The rewrites that mend a finding, and when each is sure to keep the program's results."""

from collections.abc import Callable

import libcst as cst

from flake8_torchsync.model.events import PinDiscarded, PinLost, Wait
from flake8_torchsync.rules.rule import Rewrite
from flake8_torchsync.syntax.locator import ATOMS

_EXACT_FACTORIES = frozenset({"arange", "empty", "eye", "full", "ones", "zeros"})
# Other bits, or another stream of random numbers, come out on the GPU.
_INEXACT_FACTORIES = frozenset({"linspace", "rand", "randint", "randn", "randperm"})
_IN_PLACE: dict[type, Callable[[], cst.BaseAugOp]] = {
    cst.Add: cst.AddAssign,
    cst.Subtract: cst.SubtractAssign,
    cst.Multiply: cst.MultiplyAssign,
    cst.Divide: cst.DivideAssign,
}
_TIGHT = cst.AssignEqual(cst.SimpleWhitespace(""), cst.SimpleWhitespace(""))


def _is_plain(call: cst.Call, count: int) -> bool:
    return len(call.args) == count and not any(arg.star or arg.keyword for arg in call.args)


def _has_comment(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.Comment) or any(map(_has_comment, node.children))


def _spans_lines(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.Newline) or any(map(_spans_lines, node.children))


def _receiver(node: cst.BaseExpression) -> cst.BaseExpression:
    if node.lpar or (isinstance(node, ATOMS) and not _spans_lines(node)):
        return node
    return node.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])


def reduce_in_torch(wait: Wait) -> Rewrite | None:
    """`any(t)` to `t.any()`, and its relatives."""
    builtin, value, call = wait.what, wait.value, wait.node
    if builtin == "sorted" or not isinstance(call, cst.Call) or not _is_plain(call, 1):
        return None
    if not isinstance(call.func, cst.Name) or _has_comment(call):
        return None

    def build(node: cst.CSTNode) -> cst.CSTNode:
        assert isinstance(node, cst.Call)
        method = cst.Attribute(_receiver(node.args[0].value), cst.Name(builtin))
        result: cst.BaseExpression = cst.Call(method)
        if builtin in ("any", "all"):
            if not wait.only_tested:
                result = cst.Call(cst.Name("bool"), [cst.Arg(result)])
        else:
            result = cst.Call(method, [cst.Arg(cst.Integer("0"))])
            if builtin != "sum":
                result = cst.Attribute(result, cst.Name("values"))
        return result.with_changes(lpar=node.lpar, rpar=node.rpar)

    # `sum` widens small integers, and Python's `max` skips a NaN that torch's returns.
    kept = {"sum": ("float",), "max": ("bool", "int"), "min": ("bool", "int")}
    is_comparison = isinstance(call.args[0].value, cst.Comparison)
    safe = builtin not in kept or value.dtype in kept[builtin] or is_comparison
    return Rewrite(call, build, safe and wait.always)


def build_on_device(wait: Wait) -> Rewrite | None:
    """`torch.zeros(n).to(d)` to `torch.zeros(n, device=d)`, and the same for a literal number."""
    call = wait.node
    if wait.what != "move" or not isinstance(call, cst.Call) or _has_comment(call):
        return None
    if not isinstance(call.func, cst.Attribute):
        return None
    if call.func.attr.value == "tensor":
        return _fill_scalar(call)
    factory = call.func.value
    if not isinstance(factory, cst.Call) or not isinstance(factory.func, cst.Attribute):
        return None
    name = factory.func.attr.value
    options = {arg.keyword.value if arg.keyword else arg.star for arg in factory.args}
    if name not in _EXACT_FACTORIES | _INEXACT_FACTORIES or options - {"", "*", "dtype", "size"}:
        return None
    is_cuda = call.func.attr.value == "cuda" and not call.args
    if not is_cuda and not (call.func.attr.value == "to" and wait.plain_target):
        return None

    def build(node: cst.CSTNode) -> cst.CSTNode:
        assert isinstance(node, cst.Call) and isinstance(node.func, cst.Attribute)
        inner = cst.ensure_type(node.func.value, cst.Call)
        device = node.args[0].value if node.args else cst.SimpleString('"cuda"')
        *others, last = inner.args
        added = last.with_changes(value=device, keyword=cst.Name("device"), equal=_TIGHT, star="")
        comma = others[-1].comma if others else cst.MaybeSentinel.DEFAULT
        last = last.with_changes(comma=comma, whitespace_after_arg=cst.SimpleWhitespace(""))
        return inner.with_changes(args=[*others, last, added], lpar=node.lpar, rpar=node.rpar)

    counts = name != "arange" or (len(factory.args) == 1 or wait.value.dtype == "int")
    return (
        Rewrite(call, build, name in _EXACT_FACTORIES and counts and wait.always)
        if factory.args
        else None
    )


def _fill_scalar(call: cst.Call) -> Rewrite | None:
    number = call.args[0].value
    if isinstance(number, cst.UnaryOperation) and isinstance(number.operator, cst.Minus):
        number = number.expression
    if not isinstance(number, (cst.Integer, cst.Float)) or call.args[0].keyword:
        return None
    if any(
        not arg.keyword or arg.keyword.value not in ("device", "dtype") for arg in call.args[1:]
    ):
        return None

    def build(node: cst.CSTNode) -> cst.CSTNode:
        assert isinstance(node, cst.Call)
        shape = node.args[0].with_changes(value=cst.Tuple([]))
        func = node.func.with_changes(attr=cst.Name("full"))
        return node.with_changes(func=func, args=[shape, *node.args])

    # `full` raises on a number that overflows the dtype, where `tensor` may give infinity.
    has_dtype = any(arg.keyword and arg.keyword.value == "dtype" for arg in call.args)
    return Rewrite(call, build, safe=number.evaluated_value < (128 if has_dtype else 2**62))


def work_in_place(lost: PinLost, statement: cst.CSTNode) -> Rewrite | None:
    """`p = p + 1` to `p += 1`, which also changes every alias of `p`."""
    operation = lost.operation
    if not (isinstance(statement, cst.Assign) and isinstance(operation, cst.BinaryOperation)):
        return None
    if statement.value is not operation or len(statement.targets) != 1:
        return None
    if type(operation.operator) not in _IN_PLACE or _spans_lines(operation):
        return None
    if not statement.targets[0].target.deep_equals(operation.left):
        return None

    def build(node: cst.CSTNode) -> cst.CSTNode:
        assert isinstance(node, cst.Assign) and isinstance(node.value, cst.BinaryOperation)
        operator = _IN_PLACE[type(node.value.operator)]()
        return cst.AugAssign(node.targets[0].target, operator, node.value.right, node.semicolon)

    return Rewrite(statement, build, safe=False)


def keep_pinned_copy(call: PinDiscarded, statement: cst.CSTNode) -> Rewrite | None:
    subject = call.subject
    owner = subject.value if isinstance(subject, cst.Attribute) else subject
    if not isinstance(owner, cst.Name) or not isinstance(statement, cst.Expr):
        return None
    if owner is subject and not call.local:
        return None  # assigning would make a new local variable

    def build(node: cst.CSTNode) -> cst.CSTNode:
        assert isinstance(node, cst.Expr) and isinstance(subject, (cst.Name, cst.Attribute))
        return cst.Assign([cst.AssignTarget(subject)], node.value, node.semicolon)

    return Rewrite(statement, build, safe=call.own)


def synchronize_before(statement: cst.CSTNode, torch_name: str | None) -> Rewrite | None:
    if torch_name is None or not isinstance(statement, cst.BaseSmallStatement):
        return None
    cuda = f"{torch_name}.cuda"
    code = f"if {cuda}.is_available():\n    {cuda}.synchronize()\n"
    return Rewrite(statement, lambda _: cst.parse_statement(code), safe=True, before=True)
