from collections.abc import Iterator

from flake8_torchsync.cures import pinning
from flake8_torchsync.knowledge.backends import Feature
from flake8_torchsync.model.events import AsyncCopy, SlowCopy
from flake8_torchsync.model.values import Mark
from flake8_torchsync.rules.analysis import Analysis
from flake8_torchsync.rules.rule import Cure, Rule, Violation

DOCUMENTATION = """
The driver has to stage pageable memory through a buffer of its own. That is slower, and from a few
megabytes up the host waits as well. Batches from a `DataLoader` without `pin_memory=True` count. So
do batches of a class without a `pin_memory` method, which a loader leaves as they are, and pinned
views with gaps such as `p[:, :n]`. A source that the code shows to be under 1 MB is not reported,
nor is a scalar, a vector or matrix of integers, or what is made of Python's numbers or of NumPy's
`linspace` and `arange`. A plain `copy_` counts too if it may run on each step and comes from a
buffer that an object keeps, as for offloading.

Bad:

```python
def train(model, dataset):
    for batch in torch.utils.data.DataLoader(dataset):
        model(batch.to("cuda", non_blocking=True))
```

Good:

```python
def train(model, dataset):
    for batch in torch.utils.data.DataLoader(dataset, pin_memory=True):
        model(batch.to("cuda", non_blocking=True))
```

**Measured cost.** The host does not stall at 1 MB and does from 4 MB. 96 MB take 12.8 ms, against
1.8 ms from pinned memory.

**When to ignore it.** The source is small, or pinned memory is scarce.
"""


def check(analysis: Analysis) -> Iterator[Violation]:
    loaders = set()
    for copy in analysis.events(AsyncCopy):
        host = copy.host
        if not copy.upload or host.pinned is not False or host.needs_no_pinning:
            continue
        source = analysis.quote(copy.subject)
        problem = f"`{source}` is not pinned, so this `non_blocking` upload blocks if it is large"
        if copy.loader in loaders:
            continue  # one change to the loader mends them all
        if copy.loader:
            loaders.add(copy.loader)
            evidence = f"it comes from the DataLoader on line {analysis.line(copy.loader)}"
            advice = "give the loader `pin_memory=True`"
            fix = analysis.fix(pinning.pin_batches, copy.loader)
            if host.marks & Mark.UNPINNABLE:
                fix = None
                advice = "give the batch's class a `pin_memory` method, or no loader can pin it"
            yield Violation(copy.node, problem, evidence, Cure(advice, fix))
        elif host.marks & Mark.GAPS:
            problem = f"`{source}` has gaps, so this `non_blocking` upload blocks if it is large"
            yield Violation(
                copy.node, problem, "", Cure("upload contiguous pieces of pinned memory")
            )
        else:
            advice = "from 1 MB up, `.pin_memory()` it first `if torch.cuda.is_available()`"
            yield Violation(copy.node, problem, "", Cure(advice))
    yield from slow_copies(analysis, upload=True)


def slow_copies(analysis: Analysis, upload: bool) -> Iterator[Violation]:
    for copy in analysis.events(SlowCopy):
        if copy.upload == upload:
            buffer = analysis.quote(copy.subject)
            problem = f"`{buffer}` is kept but never pinned, so each copy is several times slower"
            advice = (
                "where it is made, `.pin_memory()` it `if torch.cuda.is_available()`, and if the "
                "copy also casts, go through a pinned buffer of the GPU tensor's dtype"
            )
            yield Violation(copy.node, problem, "", Cure(advice))


RULE = Rule(
    "TSY203",
    "upload-from-pageable",
    "A `non_blocking` upload starts from unpinned memory.",
    DOCUMENTATION,
    check,
    needs=Feature.PINNING,
)
