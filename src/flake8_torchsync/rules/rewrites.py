"""Which rewrite mends a finding, and when it is sure to keep the program's results."""

from flake8_torchsync.model.events import PinDiscarded, PinLost, Wait
from flake8_torchsync.rules.analysis import Analysis
from flake8_torchsync.rules.rule import Rewrite
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Node

_EXACT_FACTORIES = frozenset({"arange", "empty", "eye", "full", "ones", "zeros"})
# Other bits, or another stream of random numbers, come out on the GPU.
_INEXACT_FACTORIES = frozenset({"linspace", "rand", "randint", "randn", "randperm"})


def _is_plain(call: nodes.Call, count: int) -> bool:
    return len(call.args) == count and not any(arg.star or arg.keyword for arg in call.args)


def _may_hold_comment(analysis: Analysis, node: Node) -> bool:
    return any("#" in line for line in analysis.locator.lines(node)[:-1])


def reduce_in_torch(analysis: Analysis, wait: Wait) -> Rewrite | None:
    """`any(t)` to `t.any()`, and its relatives."""
    builtin, value, call = wait.what, wait.value, wait.node
    if builtin == "sorted" or not isinstance(call, nodes.Call) or not _is_plain(call, 1):
        return None
    if not isinstance(call.func, nodes.Name) or _may_hold_comment(analysis, call):
        return None
    # `sum` widens small integers, and Python's `max` skips a NaN that torch's returns.
    kept = {"sum": ("float",), "max": ("bool", "int"), "min": ("bool", "int")}
    is_comparison = isinstance(call.args[0].value, nodes.Comparison)
    safe = builtin not in kept or value.dtype in kept[builtin] or is_comparison
    kind = "reduce" if builtin in kept else "test" if wait.only_tested else "test as bool"
    return Rewrite(kind, call, safe and analysis.always(wait), builtin)


def build_on_device(analysis: Analysis, wait: Wait) -> Rewrite | None:
    """`torch.zeros(n).to(d)` to `torch.zeros(n, device=d)`, and the same for a literal number."""
    call = wait.node
    if wait.what != "move" or not isinstance(call, nodes.Call) or _may_hold_comment(analysis, call):
        return None
    if not isinstance(call.func, nodes.Attribute):
        return None
    if call.func.attr == "tensor":
        return _fill_scalar(call)
    factory = call.func.value
    if not isinstance(factory, nodes.Call) or not isinstance(factory.func, nodes.Attribute):
        return None
    name = factory.func.attr
    options = {arg.keyword or arg.star for arg in factory.args}
    if name not in _EXACT_FACTORIES | _INEXACT_FACTORIES or options - {"", "*", "dtype", "size"}:
        return None
    is_cuda = call.func.attr == "cuda" and not call.args
    if not factory.args or not (is_cuda or (call.func.attr == "to" and wait.plain_target)):
        return None
    counts = name != "arange" or (len(factory.args) == 1 or wait.value.dtype == "int")
    return Rewrite(
        "build there", call, name in _EXACT_FACTORIES and counts and analysis.always(wait)
    )


def _fill_scalar(call: nodes.Call) -> Rewrite | None:
    number = call.args[0].value
    if isinstance(number, nodes.Unary) and number.operator == "-":
        number = number.operand
    if not isinstance(number, nodes.Number) or number.value is None or call.args[0].keyword:
        return None
    if any(arg.keyword not in ("device", "dtype") for arg in call.args[1:]):
        return None
    # `full` raises on a number that overflows the dtype, where `tensor` may give infinity.
    has_dtype = any(arg.keyword == "dtype" for arg in call.args)
    return Rewrite("fill", call, safe=number.value < (128 if has_dtype else 2**62))


def work_in_place(analysis: Analysis, lost: PinLost) -> Rewrite | None:
    """`p = p + 1` to `p += 1`, which also changes every alias of `p`."""
    operation, statement = lost.node, analysis.statement(lost.node)
    if not (isinstance(statement, nodes.Assign) and isinstance(operation, nodes.Binary)):
        return None
    if statement.value is not operation or len(statement.targets) != 1:
        return None
    if operation.operator not in ("+", "-", "*", "/") or len(analysis.locator.lines(statement)) > 1:
        return None
    if not nodes.alike(statement.targets[0], operation.left):
        return None
    left, right = analysis.quote(operation.left), analysis.quote(operation.right)
    return Rewrite("in place", statement, False, f"{left} {operation.operator}= {right}")


def keep_pinned_copy(analysis: Analysis, call: PinDiscarded) -> Rewrite | None:
    subject, statement = call.subject, analysis.statement(call.node)
    owner = subject.value if isinstance(subject, nodes.Attribute) else subject
    if not isinstance(owner, nodes.Name) or not isinstance(statement, nodes.Expr):
        return None
    if owner is subject and not call.local:
        return None  # assigning would make a new local variable
    return Rewrite("keep result", statement, safe=call.own)


def synchronize_before(analysis: Analysis, clock: Node, work: Node | None) -> Rewrite | None:
    statement, torch = analysis.statement(clock), analysis.locator.imported_as("torch")
    if torch is None or isinstance(statement, nodes.COMPOUND):
        return None
    if work and analysis.statement(work) is statement:
        return None
    code = f"if {torch}.cuda.is_available():\n    {torch}.cuda.synchronize()\n"
    return Rewrite("insert", statement, True, code)
