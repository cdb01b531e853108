from collections.abc import Iterator

from flake8_torchsync.cures import buffers, indices, uploads
from flake8_torchsync.knowledge.backends import Feature
from flake8_torchsync.model.events import Cause, Use, Wait
from flake8_torchsync.model.values import Kind, Mark
from flake8_torchsync.rules import cures
from flake8_torchsync.rules.analysis import Analysis, Fix
from flake8_torchsync.rules.rule import Cure, Rule, Violation
from flake8_torchsync.syntax import nodes

DOCUMENTATION = """
A plain upload waits for all queued work, however small it is. `torch.tensor(0.5, device=d)`,
`torch.zeros(n).to(d)`, `t[[0, 1]]` and `t[indices] = 0.0` each make one. So does a module that
keeps a table in a plain attribute or a global, or writes out a constant in its `forward`. Its cure
is `register_buffer`, and the module must then be moved after it is built.

Bad:

```python
class Shift(torch.nn.Module):
    def forward(self, x):
        return x + torch.arange(8).to(x.device)
```

Good:

```python
class Shift(torch.nn.Module):
    def forward(self, x):
        return x + torch.arange(8, device=x.device)
```

**Measured cost.** One wait for each upload, even of a single number.

**When to ignore it.** Random numbers must come from the host's generator, to be the same on every
device.
"""
_OVERFLOW = "which raises if the number overflows"


def check(analysis: Analysis) -> Iterator[Violation]:
    for wait, evidence in analysis.waits(Cause.BUILT):
        built = analysis.quote(wait.subject)
        problem = f"`{built}` is built on the host, and its upload waits for the GPU"
        if wait.use is Use.CONSTANT and wait.about:
            problem = f"`{built}` never changes, but is uploaded each time, which waits for the GPU"
            # What is converted first is no tensor, and keeps its name for other uses.
            name = nodes.last_name(wait.about).lower() if _is_moved_as_it_is(wait) else "name"
            buffer = f"register_buffer({name!r}, ..., persistent=False)"
            advice = (
                f"keep it on the GPU with `{buffer}`, unless its dtype must not follow the model's"
            )
        elif wait.what.startswith("index"):
            problem = f"the index `{built}` is uploaded each time, which waits for the GPU"
            advice = "use an index tensor that stays on the GPU, or a slice, which gives a view"
            counts = isinstance(wait.subject, nodes.Call) and nodes.last_name(wait.subject.func)
            if wait.what == "index of rows" and counts in ("arange", "range"):
                advice = "set one element of each row with `.scatter_(1, columns[:, None], value)`"
        elif wait.what.startswith("store"):
            problem = f"storing `{built}` here uploads it, which waits for the GPU"
            advice = "store a tensor that is on the GPU, or for one 1-D index use `index_fill_`"
            if wait.what == "store one":
                advice = f"call `.fill_({built})` on the element, {_OVERFLOW}"
        elif wait.value.marks & Mark.RANDOM:
            advice = "create it there with `device=`, which draws other random numbers"
        elif not wait.value.marks & Mark.FROM_NUMBERS:
            advice = "create it there with `device=`"
        elif wait.value.rank == 0:
            advice = f"use `torch.full((), value, device=...)` with the same `dtype`, {_OVERFLOW}"
        else:
            send = f".to(device, {cures.not_blocking(analysis, wait.node)})"
            advice = f"build it once if it never changes, or send it from the host with `{send}`"
        yield Violation(wait.node, problem, evidence, Cure(advice, _fix(analysis, wait)))


def _is_moved_as_it_is(wait: Wait) -> bool:
    calls = (node for node in nodes.walk(wait.node) if isinstance(node, nodes.Call))
    is_converted = any(arg.value is wait.about for call in calls for arg in call.args)
    return bool(wait.about and nodes.last_name(wait.about)) and not is_converted


def _fix(analysis: Analysis, wait: Wait) -> Fix | None:
    if wait.what == "store one":
        return analysis.fix(uploads.fill_element, wait.node)
    if wait.what.startswith("index"):
        return _fix_index(analysis, wait)
    if wait.what != "move":
        return None
    if wait.use is Use.CONSTANT and (fix := analysis.fix(buffers.register, wait.node, wait.about)):
        return fix
    is_number, is_listed = wait.value.rank == 0, bool(wait.value.marks & Mark.FROM_NUMBERS)
    return analysis.fix(uploads.build_on_device, wait.node, is_number, is_listed, wait.plain_target)


def _fix_index(analysis: Analysis, wait: Wait) -> Fix | None:
    if not isinstance(wait.subject, nodes.Name):
        return analysis.fix(indices.write_in_place, wait.node)
    if wait.value.kind not in (Kind.ARRAY, Kind.TENSOR) or not wait.value.needs_no_pinning:
        return None
    uploaded = [each.node for each, _ in analysis.all_waits if each.what.startswith("index")]
    return analysis.fix(indices.upload_once, wait.node, uploaded, wait.value.kind is Kind.TENSOR)


RULE = Rule(
    "TSY107",
    "built-on-host",
    "Hot code builds a tensor on the host and uploads it each time.",
    DOCUMENTATION,
    check,
    needs=Feature.QUEUED_COPIES,
)
