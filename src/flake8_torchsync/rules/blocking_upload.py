from collections.abc import Iterator

from flake8_torchsync.cures import pinning, uploads
from flake8_torchsync.knowledge.backends import Feature
from flake8_torchsync.model.events import Cause, Use, Wait
from flake8_torchsync.model.values import Device, Kind, Mark
from flake8_torchsync.rules import cures
from flake8_torchsync.rules.analysis import Analysis, Fix
from flake8_torchsync.rules.rule import Cure, Rule, Violation
from flake8_torchsync.syntax import nodes

DOCUMENTATION = """
Without `non_blocking=True`, `.to(device)` and `.cuda()` wait for all queued work, even from pinned
memory. The next batch then cannot be sent while the last one is still being computed.

By default it is reported in a model's code, for a tensor that may be large: an array from NumPy, or
what the module keeps on the host and changes. A table that never changes is a TSY107. Strict mode
adds the rest, such as each batch, whose cure is `non_blocking=True` and a loader with
`pin_memory=True`.

Bad:

```python
import numpy


class Noise(torch.nn.Module):
    def forward(self, x):
        return x + torch.from_numpy(numpy.random.rand(*x.shape)).to(x.device)
```

Good:

```python
class Noise(torch.nn.Module):
    def forward(self, x):
        return x + torch.rand_like(x)
```

**Measured cost.** One wait for each upload, from pinned memory too.

**When to ignore it.** Each step waits for the GPU anyway, and the batches are small. On
Apple's GPUs, `non_blocking=True` is [reported to corrupt data](backends.md).
"""


def check(analysis: Analysis) -> Iterator[Violation]:
    for wait, evidence in analysis.waits(Cause.UPLOAD):
        problem = f"uploading `{analysis.quote(wait.subject)}` waits for the GPU"
        method = nodes.last_name(wait.node.func) if isinstance(wait.node, nodes.Call) else ""
        advice, fix = _advice(analysis, wait, method), _fix(analysis, wait, method)
        yield Violation(wait.node, problem, evidence, Cure(advice, fix))


def _advice(analysis: Analysis, wait: Wait, method: str) -> str:
    value, option = wait.value, cures.not_blocking(analysis, wait.node)
    is_pageable = wait.is_large and not value.pinned
    if is_pageable and wait.use is Use.STATE and wait.about:
        buffer = f"register_buffer({nodes.last_name(wait.about)!r}, ..., persistent=False)"
        return f"keep `{analysis.quote(wait.about)}` on the GPU, as a module does with `{buffer}`"
    if is_pageable and analysis.is_in_model(wait.node):
        return "compute it on the GPU, or once for each shape if it depends on nothing else"
    advice = f"pass `{option}`"
    if not method:
        advice = f"copy it there with `.copy_(..., {option})`"
    elif method not in ("copy_", "cuda", "to", "type"):
        advice = f"make it on the host, and send it with `.to(device, {option})`"
    if _may_be_own_class(analysis, wait, method):
        advice += f", once the project's own `{method}` takes that"
    if value.device is not Device.HOST and method != "cuda":
        advice += ", unless this can also move data to the host"
    if value.marks & Mark.STAGING:
        return f"{advice}, and wait for the copy before you write to its source again"
    if value.pinned or (value.needs_no_pinning and not _loader_of(wait)):
        return advice
    if _loader_of(wait):
        return advice + (", and give the loader `pin_memory=True`" if value.pinned is False else "")
    return f"{advice}, and from 1 MB up pin it first where there is a GPU"


def _loader_of(wait: Wait) -> nodes.Node | None:
    return None if wait.use is Use.STATE else wait.about


def _may_be_own_class(analysis: Analysis, wait: Wait, method: str) -> bool:
    return wait.value.kind is not Kind.TENSOR and method in analysis.blocking_moves


def _fix(analysis: Analysis, wait: Wait, method: str) -> Fix | None:
    """Only for what is a tensor, is on the host, and then goes without a wait."""
    value, loader = wait.value, _loader_of(wait)
    is_batch = (loader or value.marks & Mark.BATCH) and not value.marks & Mark.MAY_BE_OBJECT
    if not (value.kind is Kind.TENSOR or is_batch) or _may_be_own_class(analysis, wait, method):
        return None
    if (value.device is not Device.HOST and method != "cuda") or value.marks & Mark.STAGING:
        return None
    fix = analysis.fix(uploads.send_without_waiting, wait.node)
    if fix is None:
        return None
    # One helper may be given the batches of several loaders.
    for other in (each for each, _ in analysis.all_waits if each.node is wait.node):
        loader, value = _loader_of(other), other.value
        if loader and value.pinned is False:
            fix = fix and fix.along_with(analysis.fix(pinning.pin_batches, loader))
        elif not (loader or value.pinned or value.needs_no_pinning):
            return None
    return fix


RULE = Rule(
    "TSY108",
    "blocking-upload",
    "Hot code makes a blocking upload.",
    DOCUMENTATION,
    check,
    needs=Feature.QUEUED_COPIES,
)
