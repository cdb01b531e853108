from collections.abc import Iterator

from flake8_torchsync.model.hazards import MissedWork
from flake8_torchsync.rules import cures
from flake8_torchsync.rules.analysis import Analysis
from flake8_torchsync.rules.rule import Cure, Rule, Violation

DOCUMENTATION = """
An event is recorded on one stream, the current one unless it is given another.
`stream.synchronize()` waits for one stream, and `torch.cuda.synchronize()` for one GPU. Work
elsewhere is left out of the time. A timer that covers some work is not reported for other work that
overlaps it on the same GPU, such as a prefetch.

Bad:

```python
side = torch.cuda.Stream()
start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
start.record()
with torch.cuda.stream(side):
    x = torch.rand(8192, 8192, device="cuda").square()
end.record()
torch.cuda.synchronize()
print(start.elapsed_time(end))
```

Good:

```python
side = torch.cuda.Stream()
start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
start.record(side)
with torch.cuda.stream(side):
    x = torch.rand(8192, 8192, device="cuda").square()
end.record(side)
torch.cuda.synchronize()
print(start.elapsed_time(end))
```

**Measured cost.** The time is that of the launch, however long the work takes.

**When to ignore it.** You mean to measure that the work does not hold up this stream.
"""


def check(analysis: Analysis) -> Iterator[Violation]:
    for miss in analysis.events(MissedWork):
        stream = cures.stream_code(analysis, miss.stream)
        place = cures.stream_words(analysis, miss.stream) if miss.gpu is None else f"GPU {miss.gpu}"
        if miss.gpu is not None and miss.stream is None:
            stream = f"torch.cuda.current_stream({miss.gpu})"
        evidence = f"the work on line {analysis.line(miss.work)} is on {place}"
        if miss.wait is None:
            advice = f"record both events there, with `.record({stream})`"
        else:
            evidence += f", which line {analysis.line(miss.wait)} does not wait for"
            call = f"torch.cuda.synchronize({miss.gpu})"
            advice = f"call `{f'{stream}.synchronize()' if miss.gpu is None else call}` first"
        yield Violation(
            miss.node, "this timer misses the work that it encloses", evidence, Cure(advice)
        )


RULE = Rule(
    "TSY403",
    "timer-on-other-stream",
    "A timer's events or `synchronize` are on another stream or GPU than the work.",
    DOCUMENTATION,
    check,
)
