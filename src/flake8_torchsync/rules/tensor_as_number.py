from collections.abc import Iterator

from flake8_torchsync.model.events import Cause
from flake8_torchsync.rules import cures
from flake8_torchsync.rules.analysis import Analysis
from flake8_torchsync.rules.rule import Rule, Violation

DOCUMENTATION = """
A `range` bound, a slice bound, a 0-dim index, a size argument and a repeat count are read to the
host, each with a wait of its own, though nothing in the code looks like a read.

Bad:

```python
def pieces(x: torch.Tensor, ends: torch.Tensor):
    return [x[:end] for end in ends]
```

Good:

```python
def pieces(x: torch.Tensor, ends: torch.Tensor):
    return [x[:end] for end in ends.tolist()]
```

**Measured cost.** One wait for each number. A 1-D index tensor costs none.

**When to ignore it.** The size of the result really depends on the data, and a mask over a fixed
size would cost more than the wait.
"""


def check(analysis: Analysis) -> Iterator[Violation]:
    for wait, evidence in analysis.waits(Cause.NUMBER):
        problem = f"`{analysis.quote(wait.subject)}` is read from the GPU to serve as {wait.what}"
        yield Violation(wait.node, problem, evidence, cures.for_wait(analysis, wait), wait.what)


RULE = Rule(
    "TSY104",
    "tensor-as-number",
    "Hot code uses a GPU tensor where a Python number is wanted.",
    DOCUMENTATION,
    check,
)
