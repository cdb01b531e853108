from collections.abc import Iterator

from flake8_torchsync.model.events import UntimedEvent
from flake8_torchsync.model.hazards import UnfinishedEvent
from flake8_torchsync.rules.analysis import Analysis
from flake8_torchsync.rules.rule import Cure, Rule, Violation

DOCUMENTATION = """
It raises unless both events are done and were made with `enable_timing=True`. With little work
queued the GPU may happen to be done, so the error comes and goes.

Bad:

```python
def measure(model, x):
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    model(x)
    end.record()
    return start.elapsed_time(end)
```

Good:

```python
def measure(model, x):
    start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    model(x)
    end.record()
    end.synchronize()
    return start.elapsed_time(end)
```

**Measured cost.** A `RuntimeError` if the end event is not done, and a `ValueError` without
`enable_timing`.

**When to ignore it.** Something that the analysis cannot see waits for the event.
"""


def check(analysis: Analysis) -> Iterator[Violation]:
    for untimed in analysis.events(UntimedEvent):
        problem = (
            f"`elapsed_time` raises, because `{analysis.quote(untimed.subject)}` keeps no time"
        )
        yield Violation(
            untimed.node, problem, "", Cure("create both events with `enable_timing=True`")
        )
    for early in analysis.events(UnfinishedEvent):
        event = analysis.quote(early.subject)
        problem = f"`elapsed_time` raises if the GPU has not reached `{event}` yet"
        evidence = f"it is recorded on line {analysis.line(early.record)}"
        yield Violation(early.node, problem, evidence, Cure(f"call `{event}.synchronize()` first"))


RULE = Rule(
    "TSY303",
    "event-not-ready",
    "`Event.elapsed_time` is called too early, or on events that keep no time.",
    DOCUMENTATION,
    check,
)
