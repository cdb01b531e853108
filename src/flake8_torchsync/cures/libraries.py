"""The cures for libraries' waits that are one argument, where nothing shows that it does harm."""

import ast
import re
from collections.abc import Callable

from flake8_torchsync.cures.operands import may_be_caught
from flake8_torchsync.cures.source import CannotRewrite, Rewrite, method_call, require
from flake8_torchsync.cures.workplace import Workplace
from flake8_torchsync.knowledge import guesses
from flake8_torchsync.knowledge.libraries.advice import Advice

_LOGS = ("log", "log_dict")
_READS_THE_BAR = ("get_metrics", "progress_bar_dict", "progress_bar_metrics")
_TASK = re.compile("binary|multiclass|multilabel", re.IGNORECASE)


def apply_cure(at: Workplace, call: ast.expr, advice: str) -> Rewrite:
    rewrite = _REWRITES.get(Advice(advice))
    if rewrite is None or not isinstance(call, ast.Call):
        raise CannotRewrite
    return rewrite(at, call)


def _leave_the_bar(at: Workplace, call: ast.Call) -> Rewrite:
    """`False` is written out, since another file's `log` may have another default, or none."""
    logger = _keyword(call, "logger")
    require(logger is None or ast.unparse(logger) == "True")  # or else it would show nowhere
    require(_keyword(call, "prog_bar"))
    require(
        at.scopes.attributes.isdisjoint(_READS_THE_BAR) and at.proof.is_unnamed(*_READS_THE_BAR)
    )
    methods = (n for n in at.source.parents if isinstance(n, ast.FunctionDef))
    require(not any(method.name in _LOGS for method in methods))  # the file's own override
    # Lightning raises if one hook logs a name twice with different options.
    for other in at.source.parents:
        if isinstance(other, ast.Call) and other is not call and _may_use_the_bar(other):
            hooks = _hook_around(at, call), _hook_around(at, other)
            require((all(hooks) and hooks[0] != hooks[1]) or _names_differ(call, other))
    return Rewrite([at.source.add_keyword(call, "prog_bar", "False", None)])


def _may_use_the_bar(call: ast.Call) -> bool:
    if not method_call(call, *_LOGS):
        return False
    return len(call.args) > 2 or any(k.arg in ("prog_bar", None) for k in call.keywords)


def _hook_around(at: Workplace, call: ast.Call) -> str:
    name: str = getattr(at.scopes.scope_of(call), "name", "")
    return name if name in guesses.STEP_FUNCTIONS or name.startswith("on_") else ""


def _names_differ(first: ast.Call, second: ast.Call) -> bool:
    (start, end), (other_start, other_end) = _ends_of_name(first), _ends_of_name(second)
    starts_alike = start.startswith(other_start) or other_start.startswith(start)
    return not (starts_alike and (end.endswith(other_end) or other_end.endswith(end)))


def _ends_of_name(call: ast.Call) -> tuple[str, str]:
    """As much of the logged name's start and end as is written out."""
    name = call.args[0] if call.args else _keyword(call, "name")
    parts = name.values if isinstance(name, ast.JoinedStr) and name.values else [name]
    texts = [str(part.value) if isinstance(part, ast.Constant) else "" for part in parts]
    return texts[0], texts[-1]


def _skip_validation(at: Workplace, call: ast.Call) -> Rewrite:
    require(not may_be_caught(at, call, "RuntimeError"))
    is_function = at.scopes.imported(call.func).startswith("torchmetrics.")
    target = call if is_function else _constructor_of(at, call)
    name = at.scopes.imported(target.func)
    require(not name.endswith("Collection") and _TASK.search(name + ast.unparse(target)))
    return _add(at, target, "validate_args", "False", 3 if is_function else 2)


def _constructor_of(at: Workplace, call: ast.Call) -> ast.Call:
    """The one call of TorchMetrics that makes the variable or attribute which is called here."""
    metric = method_call(call, "update") or call.func
    if isinstance(metric, ast.Name):
        variable = at.scopes.variable(metric.id, metric)
        bindings = at.scopes.bindings(variable) if variable else []
    else:
        owner = next((n for n in at.source.above(call) if isinstance(n, ast.ClassDef)), None)
        bindings = [
            node
            for node in (ast.walk(owner) if owner else ())
            if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if ast.unparse(node) == ast.unparse(metric)
        ]
    require(len(bindings) == 1)
    value = at.scopes.value_of(bindings[0])
    require(len(getattr(at.parent(bindings[0]), "targets", ())) < 2)  # it has no other name
    made = method_call(value, "cuda", "to") or value
    if not isinstance(made, ast.Call):
        raise CannotRewrite
    require(at.scopes.imported(made.func).startswith("torchmetrics."))
    return made


def _drop_nan_filter(at: Workplace, call: ast.Call) -> Rewrite:
    require(at.scopes.imported(call.func).startswith("transformers."))
    return _add(at, call, "logging_nan_inf_filter", "False", 1)


def _add(at: Workplace, call: ast.Call, name: str, value: str, position: int) -> Rewrite:
    require(not _keyword(call, name))  # what is written out was chosen
    return Rewrite([at.source.add_keyword(call, name, value, position)])


def _keyword(call: ast.Call, name: str) -> ast.expr | None:
    return next((keyword.value for keyword in call.keywords if keyword.arg == name), None)


_REWRITES: dict[Advice, Callable[[Workplace, ast.Call], Rewrite]] = {
    Advice.NO_BAR: _leave_the_bar,
    Advice.NO_NAN_FILTER: _drop_nan_filter,
    Advice.NO_VALIDATION: _skip_validation,
}
