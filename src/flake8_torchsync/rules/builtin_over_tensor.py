from collections.abc import Iterator

from flake8_torchsync.cures import reductions
from flake8_torchsync.model.events import Cause, Use
from flake8_torchsync.model.values import Device, Kind
from flake8_torchsync.rules.analysis import Analysis
from flake8_torchsync.rules.cures import ALWAYS_TENSOR, for_wait
from flake8_torchsync.rules.rule import Cure, Rule, Violation

DOCUMENTATION = """
`any`, `all`, `sum`, `max`, `min` and `sorted` take a tensor apart and work on one element at a
time, which is slow on any device. On the GPU all but `sum` also wait for each element. Walking is
reported anywhere. Comparing GPU scalars, as in `max(t, 0)`, is reported wherever TSY102 is.

Bad:

```python
def finished(done: torch.Tensor):
    return any(done)
```

Good:

```python
def finished(done: torch.Tensor):
    return done.any()
```

**Measured cost.** Over 1,000 elements, `any` takes 9.5 ms against 0.029 ms for `.any()`, `sum` 8.9
ms against 0.018 ms, and `max` 17.8 ms against 0.017 ms.

**When to ignore it.** The tensor has only a few elements and lives on the host.
"""
_METHODS = {
    "all": "use `{}.all()`, inside `bool()` where a tensor will not do",
    "any": "use `{}.any()`, inside `bool()` where a tensor will not do",
    "max": "use `{}.max(0).values`",
    "min": "use `{}.min(0).values`",
    "sorted": "use `{}.sort(0).values`, which gives one tensor for the list",
    "sum": "use `{}.sum(0)`",
}


def check(analysis: Analysis) -> Iterator[Violation]:
    for wait, evidence in analysis.waits(Cause.WALK):
        builtin, tensor = wait.what, analysis.quote(wait.subject)
        if wait.value.device is Device.HOST:
            problem = f"{builtin}() walks `{tensor}` in Python, one element at a time"
        elif builtin == "sum":
            problem = f"sum() adds `{tensor}` up with one operation for each element"
        elif wait.value.device is Device.GPU:
            problem = f"{builtin}() reads `{tensor}` from the GPU one element at a time"
        else:
            problem = f"{builtin}() reads `{tensor}` one element at a time"
        advice = _METHODS[builtin].format(analysis.operand(wait.subject))
        if wait.use is Use.ELEMENT and builtin == "sum":
            advice += ", and add the start to that"
        elif wait.use is Use.ELEMENT:
            advice = f"give it `{analysis.operand(wait.subject)}.tolist()`, for Python's numbers"
        fix = analysis.fix(reductions.reduce_in_torch, wait.node, builtin)
        yield Violation(wait.node, problem, evidence, Cure(advice, fix))
    for wait, evidence in analysis.waits(Cause.COMPARE):
        builtin = wait.what
        if wait.value.kind is Kind.TENSOR:
            problem = f"{builtin}() waits for the GPU to compare `{analysis.quote(wait.subject)}`"
            advice = f"use `torch.{builtin}imum`, or for a number `.clamp()`, {ALWAYS_TENSOR}"
        else:
            problem = f"{builtin}() waits for the GPU once for each tensor that it is given"
            advice = _METHODS[builtin].format("torch.stack(...)")
        fix = None
        if wait.use is Use.ROW:
            advice = for_wait(analysis, wait).words
        elif wait.value.dtype == "int":
            fix = analysis.fix(reductions.bound_in_torch, wait.node, wait.subject, builtin)
        yield Violation(wait.node, problem, evidence, Cure(advice, fix))


RULE = Rule(
    "TSY101",
    "builtin-over-tensor",
    "A Python builtin walks a tensor, or compares GPU scalars.",
    DOCUMENTATION,
    check,
    merges=False,
)
