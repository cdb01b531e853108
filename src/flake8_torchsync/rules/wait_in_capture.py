from collections.abc import Iterator

from flake8_torchsync.model.events import Cause, Wait
from flake8_torchsync.model.regions import Mode
from flake8_torchsync.model.values import Mark
from flake8_torchsync.rules.analysis import Analysis
from flake8_torchsync.rules.breaches import breaches
from flake8_torchsync.rules.rule import Cure, Rule, Violation
from flake8_torchsync.syntax import nodes

DOCUMENTATION = """
Under `torch.cuda.graph`, between `capture_begin` and `capture_end`, and in what is given to
`make_graphed_callables`, nothing runs: kernels are only recorded. So there is no value to wait
for, and each wait raises, as does each copy of unpinned memory.

Calls are followed into any file. Left out are branches that are [rare](heat.md), caches that the
warm-up fills, and code behind `is_current_stream_capturing()` or a flag that is named for capture.
Strict mode adds the waits that an option may keep out: those behind two tests, a comparison with a
string or an `is None`, or in one of several functions that a call may reach. Behind more than
that, a wait keeps its TSY1 code.

Bad:

```python
x, graph = torch.rand(8, device="cuda"), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    y = x * torch.tensor(2.0, device="cuda")
```

Good:

```python
x, graph = torch.rand(8, device="cuda"), torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    y = x * torch.full((), 2.0, device="cuda")
```

**Measured cost.** The capture raises `RuntimeError` or `AcceleratorError`.

**When to ignore it.** The branch is never taken with the options that you capture with.
"""


def check(analysis: Analysis) -> Iterator[Violation]:
    for event, report, origin in breaches(analysis, Mode.CAPTURED):
        cure = report.cure.or_else("keep the value on the GPU, or do this outside the capture")
        if isinstance(event, Wait) and _needs_pinning(event):
            advice = "put it on the GPU before the capture"
            if isinstance(event.node, nodes.Call) and nodes.last_name(event.node.func) == "tensor":
                advice += ", or make a single number with `torch.full`"
            cure = Cure(advice)
        evidence = f"the capture is on line {origin}"
        problem = f"{report.problem}, which crashes a CUDA graph's capture"
        yield report._replace(problem=problem, evidence=evidence, cure=cure)


def _needs_pinning(wait: Wait) -> bool:
    """Elsewhere `non_blocking=True` would be enough."""
    is_listed = wait.cause is Cause.BUILT and wait.value.marks & Mark.FROM_NUMBERS
    return bool(is_listed and wait.value.rank) or (
        wait.cause is Cause.UPLOAD and not wait.value.pinned
    )


RULE = Rule(
    "TSY501",
    "wait-in-capture",
    "A wait, or a copy of unpinned memory, is reached from a CUDA graph's capture.",
    DOCUMENTATION,
    check,
    overrules=True,
)
