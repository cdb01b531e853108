"""The advice that fits what a waited-for value is used for."""

from flake8_torchsync.cures import elements, totals
from flake8_torchsync.knowledge import facts
from flake8_torchsync.knowledge.backends import ANY_DRAIN
from flake8_torchsync.knowledge.operations.waits import ASSERT_ASYNC
from flake8_torchsync.model.events import Use, Wait
from flake8_torchsync.model.values import Kind
from flake8_torchsync.rules.analysis import Analysis, Fix
from flake8_torchsync.syntax import nodes

FOR_LOG = "do it every N steps, or after the loop"
FOR_SIZE = "keep that number on the host, or work at a fixed size with a mask"
NAN_LEAKS = "a NaN on the unused side still reaches the gradient"
ALWAYS_TENSOR = "which always gives a tensor and lets a NaN through, also in the gradient"
_WHERE_READ = "wherever that is read, best after the loop"
_BY_USE = {
    Use.CHECK: f"check it every N steps, or use {ASSERT_ASYNC}",
    Use.LOGGED: FOR_LOG,
    Use.NEEDED: "the host needs it, so move more at a time or do it less often",
    Use.SELECT: f"select with `torch.where`, though {NAN_LEAKS}",
    Use.SIZE: FOR_SIZE,
    Use.SKIP: "drop the test, and use `torch.where` or `masked_fill_`, which need none",
    Use.STOP: "test it only every few turns, if extra turns do no harm",
}


def for_elements(analysis: Analysis, wait: Wait) -> str | None:
    if wait.use is not Use.ELEMENT or not wait.about:
        return None
    listed = f"{analysis.operand(wait.about)}.tolist()"
    return f"read them all with one `{listed}` before the loop, unless the loop changes them"


def for_read(analysis: Analysis, wait: Wait) -> str:
    if wait.about and wait.use in (Use.TOTAL, Use.COLLECTED):
        kept = f"{analysis.operand(wait.subject).removesuffix('.detach()')}.detach()"
        cure = _for_total if wait.use is Use.TOTAL else _for_list
        return cure(analysis, wait, kept, analysis.quote(wait.about))
    fallback = wait.advice or "keep the value on the GPU, or read it less often"
    return for_elements(analysis, wait) or _for_branch(analysis, wait) or fallback


def _for_total(analysis: Analysis, wait: Wait, kept: str, total: str) -> str:
    if wait.moves_data:
        return f"keep `{total}` on the GPU, add `{kept}` there, and move it after the loop"
    if wait.what == "`int()`" or (wait.value.dtype in ("bool", "int") and "item" in wait.what):
        return f"use `{kept}.long()` here, and `int({total})` {_WHERE_READ}"
    # Python adds in doubles, and a sum of half floats would soon stop growing.
    wide = f"`{kept}.double()` here"
    if not analysis.backends.have_doubles:
        wide = f"`{kept}.float()` here, which sums in single precision"
    or_int = "" if wait.value.dtype or wait.what == "`float()`" else " (`int` for a count)"
    return f"use {wide}, and `float({total})`{or_int} {_WHERE_READ}"


def _for_list(analysis: Analysis, wait: Wait, kept: str, holder: str) -> str:
    made = wait.subject
    is_reduced = isinstance(made, nodes.Call) and nodes.last_name(made.func) in facts.REDUCTIONS
    if not (is_reduced or isinstance(made, (nodes.Binary, nodes.Comparison))):
        kept += ".clone()"  # or a later change in place would alter what was collected
    if wait.what == "`int()`":
        kept += ".long()"
    elif wait.moves_data:
        return f"collect `{kept}`, and convert them all after the loop, if they fit on the GPU"
    listed = f"torch.stack({holder}).view(-1).tolist()"
    return f"use `{kept}` here, and after the loop `{listed}`, unless the list is empty"


def for_test(analysis: Analysis, wait: Wait) -> str:
    fallback = "decide it from what the host knows, or test it less often"
    if wait.what == "`in`":
        fallback = "read the values once with `.tolist()`, or keep a mask from `torch.isin`"
    return for_elements(analysis, wait) or _for_branch(analysis, wait) or fallback


def _for_branch(analysis: Analysis, wait: Wait) -> str | None:
    if isinstance(test := wait.about, nodes.Comparison):  # only a clamp names its test
        side = "max" if test.operators[0] in (">", ">=") else "min"
        clamp = f"{analysis.operand(test.left)}.clamp({side}={analysis.quote(test.others[0])})"
        return f"use `{clamp}`, {ALWAYS_TENSOR}"
    return _BY_USE.get(wait.use)


def fix_for(analysis: Analysis, wait: Wait) -> Fix | None:
    is_exact = wait.value.dtype in ("bool", "int")
    if wait.use is Use.ELEMENT:
        # The value of a comparison says nothing of what is compared.
        is_plain = not isinstance(wait.subject, nodes.Comparison)
        kind = elements.Element(wait.value.rank == 0, is_exact and is_plain)
        return analysis.fix(elements.read_at_once, wait.subject, wait.about, kind)
    if wait.use is Use.TOTAL:
        # NumPy's numbers have an `item` too, and what a model returns may be Python's.
        is_tensor = wait.value.kind is Kind.TENSOR
        return analysis.fix(totals.keep_on_gpu, wait.node, is_tensor, wait.value.dtype)
    return None


def wait_at(analysis: Analysis, node: nodes.Node, fix: Fix | None) -> Fix | None:
    """A fix that adds a wait, unless the code is captured, compiled or declared free of them."""
    if fix is None or analysis.modes_at(node):
        return None
    return fix._replace(level="unsafe") if analysis.is_in_step(node) else fix


def synchronize(analysis: Analysis, one_gpu: bool = True) -> str:
    """Code that waits for the device in use, and that also runs where there is none."""
    backends = analysis.backends
    if backends.is_cuda_only and not one_gpu:
        return "`if t.is_cuda: torch.cuda.synchronize(t.device)`, for a tensor `t` of that work"
    drains = backends.drains or [ANY_DRAIN]
    words = " and ".join(f"`if torch.{test}: torch.{call}`" for test, call in drains)
    words += "" if backends.drains else " (torch 2.6 or newer)"
    words += "" if one_gpu else ", with the work's device as its argument"
    return words + (", or on XLA its own wait" if backends.may_be_xla else "")


def for_timer(analysis: Analysis, node: nodes.Node, one_gpu: bool) -> str:
    advice = f"before reading the clock, run {synchronize(analysis, one_gpu)}"
    if analysis.is_in_step(node):
        return f"time many steps at once, or let every step wait: {advice}"
    return advice


def not_blocking(analysis: Analysis, move: nodes.Node) -> str:
    """The argument for an upload. On MPS it can corrupt the data."""
    to_cuda = isinstance(move, nodes.Call) and nodes.last_name(move.func) == "cuda"
    is_safe = to_cuda or analysis.backends.keep_source
    return f"non_blocking={'True' if is_safe else 'torch.cuda.is_available()'}"


def stream_words(analysis: Analysis, stream: nodes.Expression | None) -> str:
    return f"`{analysis.quote(stream)}`" if stream else "the main stream"


def stream_code(analysis: Analysis, stream: nodes.Expression | None) -> str:
    if isinstance(stream, nodes.Call) and not nodes.last_name(stream.func).endswith("_stream"):
        return "that_stream"  # to call it again could make another
    return analysis.operand(stream) if stream else "torch.cuda.current_stream()"


def wait_for(
    analysis: Analysis, waiter: nodes.Expression | None, awaited: nodes.Expression | None
) -> str:
    call = f"`{stream_code(analysis, waiter)}.wait_stream({stream_code(analysis, awaited)})`"
    # Inside the block, `current_stream()` would be the waiter itself.
    return f"{call} in between" if awaited else f"{call} before switching to it"
