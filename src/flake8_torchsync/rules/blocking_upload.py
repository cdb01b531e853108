from collections.abc import Iterator

from flake8_torchsync.model.events import Cause
from flake8_torchsync.model.values import Mark
from flake8_torchsync.rewrites import uploads
from flake8_torchsync.rules.analysis import Analysis
from flake8_torchsync.rules.rule import Report, Rule

DOCUMENTATION = """
Without `non_blocking=True`, `.to(device)` and `.cuda()` wait for all queued work, even from pinned
memory. The next batch then cannot be sent while the last one is still being computed.

Bad:

```python
def train(model, dataset):
    for batch in torch.utils.data.DataLoader(dataset):
        model(batch.to("cuda"))
```

Good:

```python
def train(model, dataset):
    for batch in torch.utils.data.DataLoader(dataset, pin_memory=True):
        model(batch.to("cuda", non_blocking=True))
```

**Measured cost.** One wait for each upload, from pinned memory too.

**When to ignore it.** Each step waits for the GPU anyway, and the batches are small.
"""


def check(analysis: Analysis) -> Iterator[Report]:
    for wait, evidence in analysis.waits(Cause.UPLOAD):
        problem = f"uploading `{analysis.quote(wait.subject)}` waits for the GPU"
        advice = "pass `non_blocking=True`"
        if not (wait.value.pinned or wait.value.marks & Mark.TINY):
            advice += ", and pin it first if it has 1 MB or more"
        yield Report(
            wait.node,
            problem,
            evidence,
            advice,
            analysis.fix(uploads.send_without_waiting, wait.node),
        )


RULE = Rule(
    "TSY108",
    "blocking-upload",
    "Hot code makes a blocking upload.",
    DOCUMENTATION,
    check,
    strict=True,
)
