from collections.abc import Iterator

from flake8_torchsync.cures import libraries
from flake8_torchsync.model.events import Cause
from flake8_torchsync.rules.analysis import Analysis
from flake8_torchsync.rules.rule import Cure, Rule, Violation
from flake8_torchsync.syntax import nodes

DOCUMENTATION = """
Loggers, progress bars, metrics and trainers read tensors where the code shows no read:
`add_scalar`, `wandb.log`, `set_postfix`, `logger.info("%s", t)`, Lightning's
`self.log(prog_bar=True)`, `MeanMetric.update`, `GradScaler.get_scale()`. The message names the
argument or setting that cures it, and what else that changes. [Libraries](libraries.md) lists them
all, with those that only strict mode reports.

Bad:

```python
def train(model, batches):
    writer = torch.utils.tensorboard.SummaryWriter()
    for step, batch in enumerate(batches):
        writer.add_scalar("loss", torch.mean(model(batch)), step)
```

Good:

```python
def train(model, batches):
    writer = torch.utils.tensorboard.SummaryWriter()
    for step, batch in enumerate(batches):
        loss = torch.mean(model(batch))
        if step % 100 == 0:
            writer.add_scalar("loss", loss, step)
```

**Measured cost.** One wait for `add_scalar`, two for `MeanMetric.update`, and eight for
`set_postfix`.

**When to ignore it.** You need the value of every step, or the logger's level is off.
"""


def check(analysis: Analysis) -> Iterator[Violation]:
    for wait, evidence in analysis.waits(Cause.LIBRARY):
        call = wait.node
        name = analysis.quote(call.func if isinstance(call, nodes.Call) else call)
        problem = f"`{name}` makes the host wait for the GPU"
        if wait.subject is not call:
            problem = f"`{name}` waits for the GPU to read `{analysis.quote(wait.subject)}`"
        yield Violation(
            call,
            problem,
            evidence,
            Cure(wait.advice, analysis.fix(libraries.apply_cure, call, wait.advice)),
        )


RULE = Rule(
    "TSY109",
    "waiting-library-call",
    "Hot code makes a library call that waits.",
    DOCUMENTATION,
    check,
)
