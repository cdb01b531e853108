from collections.abc import Iterator

from flake8_torchsync.cures import pinning
from flake8_torchsync.model.events import PinDiscarded
from flake8_torchsync.rules.analysis import Analysis
from flake8_torchsync.rules.rule import Cure, Rule, Violation

DOCUMENTATION = """
`pin_memory()` returns a pinned copy and leaves its tensor as it was.

Bad:

```python
batch = torch.rand(4096, 4096)
batch.pin_memory()
```

Good:

```python
batch = torch.rand(4096, 4096)
batch = batch.pin_memory()
```

**Measured cost.** A wasted copy, and the tensor is still pageable; see TSY203.

**When to ignore it.** The object is no tensor, and has a `pin_memory` method of its own that works
in place.
"""


def check(analysis: Analysis) -> Iterator[Violation]:
    for call in analysis.events(PinDiscarded):
        tensor = analysis.quote(call.subject)
        problem = f"`pin_memory()` returns a pinned copy and leaves `{tensor}` unpinned"
        fix = analysis.attempt(pinning.keep_pinned_copy, call.node)
        advice = f"write `{tensor} = {tensor}.pin_memory()`" if fix else "keep the result"
        yield Violation(call.node, problem, "", Cure(advice, fix))


RULE = Rule(
    "TSY206", "pin-discarded", "The result of `pin_memory()` is thrown away.", DOCUMENTATION, check
)
