from collections.abc import Iterator

from flake8_torchsync.model.events import Wait
from flake8_torchsync.model.regions import Mode
from flake8_torchsync.rules.analysis import Analysis
from flake8_torchsync.rules.breaches import breaches
from flake8_torchsync.rules.rule import Rule, Violation

DOCUMENTATION = """
`torch.compile(fullgraph=True)` and `torch.export` trace the code without its data, and raise where
Python needs the data to choose a path: a tensor as a condition, `any`, `all` or `sorted` over one,
or a test of a number that was read from one. `assert`, masks, and `.item()` by itself do compile.

Calls are followed into any file. Left out are branches that are [rare](heat.md), and code behind
`is_compiling()`, `is_exporting()` or a flag that is named for them. As for TSY501, strict mode adds
the branches that an option may keep out.

Bad:

```python
@torch.compile(fullgraph=True)
def rescale(x: torch.Tensor):
    if x.max() > 1:
        x = x / 2
    return x
```

Good:

```python
@torch.compile(fullgraph=True)
def rescale(x: torch.Tensor):
    return torch.where(x.max() > 1, x / 2, x)
```

**Measured cost.** The first call raises `Unsupported` or `UserError`.

**When to ignore it.** The branch is never reached with the options that you compile with, or
`torch._check` has settled the test.
"""


def check(analysis: Analysis) -> Iterator[Violation]:
    for wait, report, origin in breaches(analysis, Mode.ONE_GRAPH):
        assert isinstance(wait, Wait)
        subject = analysis.quote(wait.subject)
        yield report._replace(
            problem=f"Python branches on the value of `{subject}`, which one graph cannot hold",
            evidence=f"line {origin} asks for one graph",
            cure=report.cure.or_else("use `torch.where` or `torch.cond`, or test it outside"),
        )


RULE = Rule(
    "TSY502",
    "branch-in-one-graph",
    "Python branches on a tensor under `fullgraph=True` or `torch.export`.",
    DOCUMENTATION,
    check,
    overrules=True,
)
