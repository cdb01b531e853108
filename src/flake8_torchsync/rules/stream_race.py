from collections.abc import Iterator

from flake8_torchsync.cures import waits
from flake8_torchsync.model.hazards import Flaw, Race, UnfinishedCollective
from flake8_torchsync.rules import cures
from flake8_torchsync.rules.analysis import Analysis
from flake8_torchsync.rules.rule import Cure, Rule, Violation

DOCUMENTATION = """
Work on two streams runs in any order, unless one stream waits for the other. If one of them writes
a tensor that the other uses, the values are wrong now and then, with no error. `a.wait_stream(b)`
makes `a` wait for what is on `b` by then. `record_stream` orders nothing, an event that is not yet
recorded holds nothing up, and `.item()` or `.cpu()` waits for the current stream alone.

A collective with `async_op=True` runs on a stream of its own until its `wait()`.
[Streams](streams.md) says what the analysis follows.

Bad:

```python
x, side = torch.zeros(1024, device="cuda"), torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    x.add_(1)
total = x.sum()
```

Good:

```python
x, side = torch.zeros(1024, device="cuda"), torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    x.add_(1)
torch.cuda.current_stream().wait_stream(side)
total = x.sum()
```

**Measured cost.** With the first stream slowed, the values were wrong in 10 of 10 runs.

**When to ignore it.** The two streams touch different parts of the tensor, or something that the
analysis cannot see orders them.
"""
_FLAWS = {
    Flaw.REVERSED: "makes only the other stream wait",
    Flaw.EARLY: "comes too early",
    Flaw.OTHER_STREAM: "is for another stream",
    Flaw.UNRECORDED: "is for an event that is not yet recorded",
    Flaw.MEMORY_ONLY: "only delays the reuse of memory",
}


def check(analysis: Analysis) -> Iterator[Violation]:
    for race in analysis.events(Race):
        here, there = (cures.stream_words(analysis, s) for s in (race.stream, race.other_stream))
        problem = (
            f"`{analysis.quote(race.subject)}` is {'written' if race.writes else 'read'} on {here} "
            f"while {there} may still be {'writing' if race.other_writes else 'reading'} it"
        )
        evidence = f"on line {analysis.line(race.other)}"
        if race.wait and race.flaw:
            evidence += f", and the call on line {analysis.line(race.wait)} {_FLAWS[race.flaw]}"
        cure = cures.wait_for(analysis, race.stream, race.other_stream)
        streams, fix = (race.stream, race.other_stream), None
        if all(map(analysis.is_here, streams)):
            fix = analysis.fix(waits.wait_stream, race.node, race.other, *streams)
        yield Violation(race.node, problem, evidence, Cure(f"call {cure}", fix), "race")
    for use in analysis.events(UnfinishedCollective):
        problem = f"`{analysis.quote(use.subject)}` is used while a collective may be at work on it"
        evidence = f"it starts on line {analysis.line(use.collective)}"
        yield Violation(
            use.node, problem, evidence, Cure("call `wait()` on its handle first"), topic="race"
        )


RULE = Rule(
    "TSY401",
    "stream-race",
    "A tensor is used on one stream while another may still be writing or reading it.",
    DOCUMENTATION,
    check,
)
