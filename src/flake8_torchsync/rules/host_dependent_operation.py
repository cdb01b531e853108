from collections.abc import Iterator

from flake8_torchsync.cures import masks, options
from flake8_torchsync.model.events import Cause, Use
from flake8_torchsync.rules import cures
from flake8_torchsync.rules.analysis import Analysis
from flake8_torchsync.rules.rule import Cure, Rule, Violation

DOCUMENTATION = """
The host allocates each result, so it has to wait when the size depends on the data: mask indexing,
`nonzero`, one-argument `where`, `unique`, `bincount`, `repeat_interleave` without `output_size`.
Others wait to check for errors, like most of `torch.linalg` and the constructors in
`torch.distributions`. `t[mask] = 0.0` does not wait.

By default it is reported where the cure is mechanical: `output_size=`, `num_classes=`, `inv_ex`,
`validate_args=False`, `rsample`, or a mask that only feeds a reduction or an assignment. Strict
mode adds the rest. `set_default_validate_args(False)` anywhere in the project is honoured.

Bad:

```python
class Loss(torch.nn.Module):
    def forward(self, errors: torch.Tensor):
        return errors[errors > 0].sum()
```

Good:

```python
class Loss(torch.nn.Module):
    def forward(self, errors: torch.Tensor):
        return torch.where(errors > 0, errors, 0).sum()
```

**Measured cost.** One wait for `t[mask]` or `nonzero`, two for `bincount`, and four to build a
`Normal` and sample it.

**When to ignore it.** The mask keeps few elements and the work that follows is heavy, or no form
with a fixed shape exists.
"""
_MASKS = ("mask indexing", "mask assignment")


def check(analysis: Analysis) -> Iterator[Violation]:
    for wait, evidence in analysis.waits(Cause.SHAPE):
        is_mask = wait.what in _MASKS
        if is_mask:
            problem = f"{wait.what} waits for the GPU to count `{analysis.quote(wait.subject)}`"
        else:
            problem = f"{wait.what} waits for the GPU to learn the size of its result"
        advice = (
            wait.advice or "work on the full shape with a mask, if the code that follows allows"
        )
        if wait.what == "mask assignment":
            advice = "use `masked_scatter_` for values that are packed, or else `torch.where`"
            advice += f", though {cures.NAN_LEAKS}"
        elif wait.use is Use.MASKED and wait.about:
            whole = analysis.quote(wait.about)
            advice = f"compute it at full shape, and set all of `{whole}` with `torch.where`"
            advice += f", though {cures.NAN_LEAKS}"
        elif wait.use is Use.MASKED:
            mask = analysis.operand(wait.subject) if is_mask else "mask"
            advice = (
                f"keep the full shape with `torch.where({mask}, ...)`, lined up with the indexed "
                "dimensions and filled with what the reduction ignores, and divide a mean by the "
                f"number of elements kept, though {cures.NAN_LEAKS}"
            )
        fix = analysis.fix(masks.copy_at_full_shape, wait.node) if is_mask else None
        topic = "mask" if is_mask else ""
        yield Violation(wait.node, problem, evidence, Cure(advice, fix), topic)
    for wait, evidence in analysis.waits(Cause.CHECK):
        problem = f"{wait.what} waits for the GPU to check values on the host"
        yield Violation(
            wait.node,
            problem,
            evidence,
            Cure(wait.advice, analysis.fix(options.follow_advice, wait.node, wait.advice)),
        )


RULE = Rule(
    "TSY106",
    "host-dependent-operation",
    "Hot code calls an operation that must consult the host.",
    DOCUMENTATION,
    check,
)
