from collections.abc import Iterator

from flake8_torchsync.cures import waits
from flake8_torchsync.model.hazards import EarlyStart
from flake8_torchsync.model.regions import Mode
from flake8_torchsync.rules import cures
from flake8_torchsync.rules.analysis import Analysis
from flake8_torchsync.rules.rule import Cure, Rule, Violation

DOCUMENTATION = """
The first wait inside the timed region also waits for the earlier work, which is then counted. A
`synchronize()` just after the clock is read is too late.

Bad:

```python
x = torch.rand(8192, 8192, device="cuda")
y = x @ x
start = time.perf_counter()
row = y[0].cpu()
print(time.perf_counter() - start)
```

Good:

```python
x = torch.rand(8192, 8192, device="cuda")
y = x @ x
torch.cuda.synchronize()
start = time.perf_counter()
row = y[0].cpu()
print(time.perf_counter() - start)
```

**Measured cost.** With that product pending, a 4 kB download is timed at 21.4 ms instead of 0.02
ms.

**When to ignore it.** You mean to measure how long the host waits.
"""


def check(analysis: Analysis) -> Iterator[Violation]:
    for start in analysis.events(EarlyStart):
        if analysis.modes_at(start.node) & Mode.CAPTURED:
            continue
        problem = "this timer also counts earlier GPU work"
        evidence = "the `synchronize()` comes after it"
        fix = analysis.fix(waits.synchronize_before, start.node, start.work, start.one_gpu)
        if start.work:
            evidence = f"the work on line {analysis.line(start.work)} is still pending"
        advice = cures.for_timer(analysis, start.node, start.one_gpu)
        yield Violation(
            start.node, problem, evidence, Cure(advice, cures.wait_at(analysis, start.node, fix))
        )


RULE = Rule(
    "TSY302",
    "timer-started-early",
    "A timer is started while earlier GPU work is pending.",
    DOCUMENTATION,
    check,
)
