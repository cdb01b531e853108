from collections.abc import Iterator

from flake8_torchsync.model.events import Cause
from flake8_torchsync.rules import cures
from flake8_torchsync.rules.analysis import Analysis
from flake8_torchsync.rules.rule import Rule, Violation

DOCUMENTATION = """
Python needs the value to pick a branch, so the CPU stops until the GPU has run everything queued.
This covers `if`, `while`, `assert`, `not`, `and`, `or`, conditional expressions, comprehension
filters, chained comparisons and `in`. Unlike other waits, it is also reported at a script's top
level and in a lone function. It is never reported for host tensors.

Bad:

```python
def rescale(x: torch.Tensor):
    if x.max() > 1:
        x = x / 2
    return x
```

Good:

```python
def rescale(x: torch.Tensor):
    return torch.where(x.max() > 1, x / 2, x)
```

**Measured cost.** One wait for each test. `s in [1, 2]` can wait twice, and `t.numel()` or `t is
None` never does.

**When to ignore it.** The branch has to be taken in Python, as when a search stops, or it skips
far more work than the wait costs. Testing every few steps is often enough.
"""


def check(analysis: Analysis) -> Iterator[Violation]:
    for wait, evidence in analysis.waits(Cause.CONDITION):
        problem = f"{wait.what} waits for the GPU to test `{analysis.quote(wait.subject)}`"
        yield Violation(wait.node, problem, evidence, cures.for_wait(analysis, wait))


RULE = Rule(
    "TSY102", "tensor-condition", "A GPU tensor is used as a condition.", DOCUMENTATION, check
)
