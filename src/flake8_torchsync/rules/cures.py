"""The cure that fits what a waited-for value is used for."""

from flake8_torchsync.cures import elements
from flake8_torchsync.cures.deferring import reads
from flake8_torchsync.knowledge import facts
from flake8_torchsync.knowledge.backends import ANY_DRAIN, XLA_DRAIN
from flake8_torchsync.knowledge.operations.waits import ASSERT_ASYNC, NUMBER_CURES
from flake8_torchsync.model.events import FROM_LIST, Cause, Use, Wait
from flake8_torchsync.model.values import Kind
from flake8_torchsync.rules.analysis import Analysis, Fix
from flake8_torchsync.rules.rule import Cure
from flake8_torchsync.syntax import nodes

NAN_LEAKS = "a NaN on the unused side still reaches the gradient"
ALWAYS_TENSOR = "which always gives a tensor and lets a NaN through, also in the gradient"
_WHERE_READ = "wherever that is read, best after the loop"
_FOR_LOG = "do it every N steps, or after the loop"
_FOR_SIZE = "keep that number on the host, or work at a fixed size with a mask"
# `{kept}` is the tensor without its graph, `{copy}` one that stays as it is, and `{about}` what
# else the cure has to name.
_BY_USE = {
    Use.CHECK: f"check it every N steps, or use {ASSERT_ASYNC}",
    Use.COMPUTED: "drop both moves, and compute on the GPU, which draws other random numbers",
    Use.FACTOR: "divide by `{kept}` itself, with `clamp` in place of any `max` or `min`",
    Use.LISTED: "`torch.stack` the tensors, and read them all with one `.tolist()`",
    Use.LOGGED: _FOR_LOG,
    Use.METERED: "let `{about}` add up `{kept}.float()` on the GPU, and read its total only "
    "to show it, every N steps",
    Use.NEEDED: "the host needs it, so move more at a time or do it less often",
    Use.PRESENCE: "if this asks whether it is set, write `{about} is not None`; if it is a flag, "
    "test a Python copy",
    Use.REPORTED: "keep `{copy}` here, and let the code that shows or checks it read it only "
    "every N steps",
    Use.ROW: "a loop takes it from a larger tensor, so work it out for all turns at once, and "
    "read that with one `.tolist()` before the loop",
    Use.SELECT: f"select with `torch.where`, though {NAN_LEAKS}",
    Use.SHORTCUT: "drop the test and always take the general path, with a mask or a `clamp` to "
    "keep it right in this case",
    Use.SIZE: _FOR_SIZE,
    Use.SKIP: "drop the test, and use `torch.where` or `masked_fill_`, which need none",
    Use.STATE: "test a Python copy of `{about}`, which you set along with it and after loading",
    Use.STOP: "test it only every few turns, if extra turns do no harm",
    Use.UNCHANGED: "read it once before the loop, unless the loop changes it in place",
}
# Where the use is not known, by the construct that waits.
_HINTS: dict[str, str] = {
    **NUMBER_CURES,
    "`in`": "read the values once with `.tolist()`, or keep a mask from `torch.isin`",
    "a slice bound": "keep the bounds on the host, or use a mask",
    "an index": "read all indices once with `.tolist()`, or index a tensor with a 1-D one, which "
    "copies and keeps that dimension",
}
_READS = (Cause.READ, Cause.FORMAT)
_LOCAL = (Cause.CHECK, Cause.LIBRARY, Cause.WALK)  # these may have fixes of their own
_LAST_RESORTS = {
    Cause.CONDITION: "decide it from what the host knows, or test it less often",
    Cause.FORMAT: _FOR_LOG,
    Cause.NUMBER: _FOR_SIZE,
    Cause.READ: "go on with `{kept}`, which stays on the GPU, and read it after the loop",
}


def for_wait(analysis: Analysis, wait: Wait) -> Cure:
    """For a tensor that is read, tested, formatted or taken as a number."""
    cure = _by_use(analysis, wait)
    return cure if cure.fix else cure._replace(fix=_moved_forward(analysis, wait))


def _moved_forward(analysis: Analysis, wait: Wait) -> Fix | None:
    """Along with the reads beside it, or the first of those would only wait in its place."""
    if not analysis.with_fixes or wait.cause not in _READS:
        return None
    lull = analysis.lull_of(wait.node)
    beside = [(w, seen) for w, seen in analysis.all_waits if str(seen.lull) == lull]
    moved = {w.node: w.value for w, _ in beside if w.cause in _READS} | {wait.node: wait.value}
    if any(not (w.cause in _READS or w.is_upload or w.cause in _LOCAL) for w, _ in beside):
        return None
    order = sorted(moved, key=lambda node: node.id)
    # NumPy's numbers have an `item` too, and what a model returns may be Python's.
    values = map(moved.__getitem__, order)
    inferred = [reads.Inferred(v.kind is Kind.TENSOR, v.dtype, v.rank == 0) for v in values]
    loops = [analysis.loop_of(seen) for _, seen in beside]
    return analysis.fix(reads.move_forward, order, inferred, loops)


def _by_use(analysis: Analysis, wait: Wait) -> Cure:
    use, about = wait.use, wait.about
    kept = f"{analysis.operand(wait.subject).removesuffix('.detach()')}.detach()"
    name = analysis.quote(about) if about else ""
    if wait.what == FROM_LIST:
        return Cure(
            f"use `torch.stack({analysis.quote(wait.subject)}).detach()`, which stays on the GPU"
        )
    if use is Use.ELEMENT and about:
        return _for_elements(analysis, wait, analysis.operand(about))
    if use is Use.TOTAL:
        return Cure(_for_total(analysis, wait, kept, name))
    if use in (Use.COLLECTED, Use.STASHED):
        return Cure(_for_list(analysis, wait, kept, name))
    if use is Use.CLAMP and isinstance(about, nodes.Comparison):
        side = "max" if about.operators[0] in (">", ">=") else "min"
        clamp = f"{analysis.operand(about.left)}.clamp({side}={analysis.quote(about.others[0])})"
        return Cure(f"use `{clamp}`, {ALWAYS_TENSOR}")
    if use is Use.REPORTED and wait.moves_data:
        return Cure(
            "work out on the GPU what is shown or added up, and read only that, every N steps"
        )
    words = _BY_USE.get(use) or wait.advice or _HINTS.get(wait.what) or _LAST_RESORTS[wait.cause]
    return Cure(
        words.format(kept=kept, copy=_unshared(wait, kept), about=name), is_shared=use is Use.STATE
    )


def _for_elements(analysis: Analysis, wait: Wait, whole: str) -> Cure:
    words = (
        f"read them all with one `{whole}.tolist()` before the loop, unless the loop changes them"
    )
    if any(isinstance(n, nodes.Subscript) and n.parts[1:] for n in nodes.walk(wait.subject)):
        words = f"read the part of `{whole}` that it needs with one `.tolist()` before the loop"
    # The value of a comparison says nothing of what is compared.
    is_plain = not isinstance(wait.subject, nodes.Comparison)
    kind = elements.Element(wait.value.rank == 0, is_plain and wait.value.dtype in ("bool", "int"))
    tested = wait.subject.left if isinstance(wait.subject, nodes.Comparison) else wait.subject
    if wait.cause is Cause.FORMAT or isinstance(tested, (nodes.Attribute, nodes.Binary)):
        return Cure(words, is_shared=True)  # Python writes and rounds numbers in its own way
    return Cure(words, analysis.fix(elements.read_at_once, wait.subject, wait.about, kind), True)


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


def _unshared(wait: Wait, kept: str) -> str:
    """Or a later change in place would alter what was kept."""
    made = wait.subject
    is_reduced = isinstance(made, nodes.Call) and nodes.last_name(made.func) in facts.REDUCTIONS
    is_new = is_reduced or isinstance(made, (nodes.Binary, nodes.Comparison))
    return kept if is_new else f"{kept}.clone()"


def _for_list(analysis: Analysis, wait: Wait, kept: str, holder: str) -> str:
    kept = _unshared(wait, kept)
    if wait.what == "`int()`":
        kept += ".long()"
    elif wait.moves_data:
        return f"collect `{kept}`, and convert them all after the loop, if they fit on the GPU"
    listed = f"torch.stack({holder}).view(-1).tolist()"
    when = ", or better only when it is shown" if analysis.is_nested(wait.node) else ""
    return f"use `{kept}` here, and after the loop `{listed}`, unless the list is empty{when}"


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
    words += "" if one_gpu else ", with the work's device as its argument unless that is the CPU"
    return words + (f", or on XLA `{XLA_DRAIN}`" if backends.may_be_xla else "")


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
