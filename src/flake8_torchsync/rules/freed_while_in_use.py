from collections.abc import Iterator

from flake8_torchsync.cures import waits
from flake8_torchsync.model.hazards import EarlyReuse
from flake8_torchsync.rules import cures
from flake8_torchsync.rules.analysis import Analysis
from flake8_torchsync.rules.rule import Cure, Rule, Violation
from flake8_torchsync.syntax import nodes

DOCUMENTATION = """
A tensor's memory belongs to the stream that allocated it. Once the last reference goes, that stream
may take it for its next tensor at once, even while another stream is still to use the old one.
`record_stream` holds the memory back. So does keeping the tensor alive, or making its own stream
wait for the other before it allocates again. A prefetcher needs one of the three.

Bad:

```python
def train(model, pinned_batches):
    side = torch.cuda.Stream()
    for batch in pinned_batches:
        with torch.cuda.stream(side):
            x = batch.to("cuda", non_blocking=True)
        torch.cuda.current_stream().wait_stream(side)
        model(x)
```

Good:

```python
def train(model, pinned_batches):
    side = torch.cuda.Stream()
    for batch in pinned_batches:
        with torch.cuda.stream(side):
            x = batch.to("cuda", non_blocking=True)
        torch.cuda.current_stream().wait_stream(side)
        x.record_stream(torch.cuda.current_stream())
        model(x)
```

**Measured cost.** With the using stream slowed, the values were wrong in 10 of 10 runs.

**When to ignore it.** Something that the analysis cannot see keeps the tensor alive or waits.
"""


def check(analysis: Analysis) -> Iterator[Violation]:
    for use in analysis.events(EarlyReuse):
        user, owner = (cures.stream_words(analysis, s) for s in (use.stream, use.owner))
        problem = f"`{analysis.quote(use.subject)}` is freed while {user} may still be using it"
        made, reuse = analysis.line(use.made), analysis.line(use.reuse)
        again = "there" if made == reuse else f"on line {reuse}"
        evidence = f"{owner} allocates it on line {made}, and can reuse it {again}"
        if use.record:
            evidence += f", since line {analysis.line(use.record)} names another stream"
        stream = cures.stream_code(analysis, use.stream)
        advice = f"call `{analysis.operand(use.subject)}.record_stream({stream})`"
        if not use.names_tensor:
            advice = f"call `record_stream({stream})` on each GPU tensor that it holds"
        elif isinstance(use.subject, nodes.Call):
            advice = f"give it a name, and call `record_stream({stream})` on that"
        streams, fix = (use.stream, use.owner), None
        if use.names_tensor and all(map(analysis.is_here, streams)):
            fix = analysis.fix(waits.record_stream, use.node, use.subject, *streams)
        yield Violation(use.node, problem, evidence, Cure(advice, fix))


RULE = Rule(
    "TSY402",
    "freed-while-in-use",
    "Memory is freed, and can be reused, while another stream still needs it.",
    DOCUMENTATION,
    check,
)
