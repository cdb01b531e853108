"""The advice that fits what a waited-for value is used for."""

from flake8_torchsync.model.events import Use, Wait
from flake8_torchsync.rewrites import elements, reductions, totals
from flake8_torchsync.rules.analysis import Analysis, Fix
from flake8_torchsync.syntax import nodes

FOR_LOG = "do it every N steps, or after the loop"
FOR_SIZE = "keep that number on the host, or work at a fixed size with a mask"
_BY_USE = {
    Use.CHECK: "use `torch._assert_async`, or check it every N steps",
    Use.LOGGED: FOR_LOG,
    Use.NEEDED: "the host needs it, so move more at a time or do it less often",
    Use.SELECT: "select with `torch.where`",
    Use.SIZE: FOR_SIZE,
    Use.SKIP: "drop the test, and use `torch.where` or `masked_fill_`, which need none",
    Use.STOP: "test it only every few turns",
}


def for_elements(analysis: Analysis, wait: Wait) -> str | None:
    if wait.use is Use.ELEMENT and wait.about:
        return f"read them all with one `{analysis.operand(wait.about)}.tolist()` before the loop"
    return None


def for_read(analysis: Analysis, wait: Wait) -> str:
    if wait.about and wait.use in (Use.TOTAL, Use.COLLECTED):
        kept = f"{analysis.operand(wait.subject).removesuffix('.detach()')}.detach()"
        holder = analysis.quote(wait.about)
        if wait.use is Use.TOTAL:
            return f"add `{kept}` to `{holder}`, and read that after the loop"
        if wait.moves_data:
            return f"append `{kept}`, and move them all after the loop, if they fit on the GPU"
        return f"append `{kept}`, and read `torch.stack({holder})` after the loop"
    fallback = wait.advice or "keep the value on the GPU, or read it less often"
    return for_elements(analysis, wait) or _for_branch(analysis, wait) or fallback


def for_test(analysis: Analysis, wait: Wait) -> str:
    fallback = "decide it from what the host knows, or test it less often"
    if wait.what == "`in`":
        fallback = "use `torch.isin`, or read the values once with `.tolist()`"
    return for_elements(analysis, wait) or _for_branch(analysis, wait) or fallback


def _for_branch(analysis: Analysis, wait: Wait) -> str | None:
    if wait.use is Use.CLAMP and isinstance(test := wait.about, nodes.Comparison):
        side = "max" if test.operators[0] in (">", ">=") else "min"
        return f"use `{analysis.operand(test.left)}.clamp({side}={analysis.quote(test.others[0])})`"
    return _BY_USE.get(wait.use)


def fix_for(analysis: Analysis, wait: Wait) -> Fix | None:
    is_exact = wait.value.dtype in ("bool", "int")
    if wait.use is Use.ELEMENT:
        # The value of a comparison says nothing of what is compared.
        is_plain = not isinstance(wait.subject, nodes.Comparison)
        kind = elements.Element(wait.value.rank == 0, is_exact and is_plain)
        return analysis.fix(elements.read_at_once, wait.subject, wait.about, kind)
    if wait.use is Use.TOTAL:
        return analysis.fix(totals.keep_on_gpu, wait.node, is_exact)
    return analysis.fix(reductions.clamp, wait.about) if wait.use is Use.CLAMP else None


def wait_at(analysis: Analysis, node: nodes.Node, fix: Fix | None) -> Fix | None:
    """A fix that adds a wait, unless the code is captured, compiled or declared free of them."""
    return None if analysis.modes_at(node) else fix


def synchronize(one_gpu: bool) -> str:
    return (
        "`torch.cuda.synchronize()`" if one_gpu else "`torch.cuda.synchronize(device)` for its GPU"
    )


def stream_words(analysis: Analysis, stream: nodes.Expression | None) -> str:
    return f"`{analysis.quote(stream)}`" if stream else "the main stream"


def stream_code(analysis: Analysis, stream: nodes.Expression | None) -> str:
    return analysis.operand(stream) if stream else "torch.cuda.current_stream()"


def wait_for(
    analysis: Analysis, waiter: nodes.Expression | None, awaited: nodes.Expression | None
) -> str:
    call = f"`{stream_code(analysis, waiter)}.wait_stream({stream_code(analysis, awaited)})`"
    # Inside the block, `current_stream()` would be the waiter itself.
    return f"{call} before switching to it" if waiter and not awaited else f"{call} in between"
