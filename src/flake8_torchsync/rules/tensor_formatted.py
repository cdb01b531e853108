from collections.abc import Iterator

from flake8_torchsync.model.events import Cause
from flake8_torchsync.rules import cures
from flake8_torchsync.rules.analysis import Analysis
from flake8_torchsync.rules.rule import Rule, Violation

DOCUMENTATION = """
`print`, f-strings, `%`, `str.format` and `str` need the values. An f-string passed to a logger is
built even when that level is off; `log.debug("%s", t)` is not.

Bad:

```python
def train(model, batches):
    for step, batch in enumerate(batches):
        loss = torch.mean(model(batch))
        print(f"{step}: {loss:.3f}")
```

Good:

```python
def train(model, batches):
    for step, batch in enumerate(batches):
        loss = torch.mean(model(batch))
        if step % 100 == 0:
            print(f"{step}: {loss:.3f}")
```

**Measured cost.** One wait for `f"{loss}"`, 8 for `repr(loss)`, and 38 for `str` of a 16-element
tensor.

**When to ignore it.** You are debugging.
"""


def check(analysis: Analysis) -> Iterator[Violation]:
    for wait, evidence in analysis.waits(Cause.FORMAT):
        problem = f"{wait.what} `{analysis.quote(wait.subject)}` waits for the GPU"
        yield Violation(wait.node, problem, evidence, cures.for_wait(analysis, wait))


RULE = Rule(
    "TSY105", "tensor-formatted", "Hot code prints or formats a GPU tensor.", DOCUMENTATION, check
)
