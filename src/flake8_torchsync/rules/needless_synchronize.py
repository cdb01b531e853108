from collections.abc import Iterator

from flake8_torchsync.model.events import Cause
from flake8_torchsync.rules.analysis import Analysis
from flake8_torchsync.rules.rule import Cure, Rule, Violation

DOCUMENTATION = """
`synchronize()`, `empty_cache()` and `barrier()` drain the GPU's queue. Work on one stream is
ordered without them, and so are collectives. They are reported on every step of a step loop, but
`synchronize()` and `barrier()` not if the step also has a clock, a stream or a copy to wait for.

Bad:

```python
def train(model, batches):
    for batch in batches:
        torch.mean(model(batch)).backward()
        torch.cuda.empty_cache()
```

Good:

```python
def train(model, batches):
    for batch in batches:
        torch.mean(model(batch)).backward()
    torch.cuda.empty_cache()
```

**Measured cost.** One wait for each call. `torch.cuda.set_sync_debug_mode` sees none of them.

**When to ignore it.** Another process needs the memory, or other ranks need a file that this one
writes.
"""
_ADVICE = {
    "barrier": "remove it unless the ranks share files, since collectives keep them in step",
    "empty_cache": "remove it, since the next step reuses the cached memory",
    "synchronize": "remove it, since no timer, copy or stream in the step needs it",
}


def check(analysis: Analysis) -> Iterator[Violation]:
    for wait, evidence in analysis.waits(Cause.IDLE):
        problem = f"`{analysis.quote(wait.node)}` waits for the GPU on every step"
        yield Violation(wait.node, problem, evidence, Cure(_ADVICE[wait.what]))


RULE = Rule(
    "TSY110",
    "needless-synchronize",
    "Every step drains the GPU's queue for no purpose.",
    DOCUMENTATION,
    check,
)
