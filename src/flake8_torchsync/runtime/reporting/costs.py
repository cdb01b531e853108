"""Says what each part of the host's time is, and what to do about it."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from flake8_torchsync.knowledge import remedies
from flake8_torchsync.runtime.records import Sync
from flake8_torchsync.runtime.replay import parts
from flake8_torchsync.runtime.replay.forecast import Forecast
from flake8_torchsync.runtime.replay.outcome import Caller, Compilation, Outcome, Stack, users_line
from flake8_torchsync.runtime.replay.parts import Part
from flake8_torchsync.runtime.reporting.report import Cause, Cost
from flake8_torchsync.runtime.wording import UNANNOUNCED, duration, place
from flake8_torchsync.terminal import counted

_LISTED = 3
# A line that runs this often in a step is in a loop of its own.
_REPEATED = 4
# Of a part's time or kernels, or of the GPU's time. Less is not worth a mention.
_NOTABLE = 0.1

Words = tuple[str, list[str], str]  # what, details, cure


def cost_of(part: Part, forecast: Forecast, waits: Sequence[Sync]) -> Cost:
    seconds = sum(part.seconds.values()) * (1 if part.kind == "pause" else forecast.scale)
    at, outcome = part.at, forecast.outcome
    cause: Cause = "launches"
    if part.kind == "loader":
        cause, seconds = "loader", sum(forecast.pace.in_loader.values())
        what, details, cure = _loader(part, forecast)
        if forecast.supply:
            at = users_line(outcome.stacks[forecast.supply.loader.stack]) or at
    elif part.kind == "model":
        what, details, cure = _model(part, forecast, waits)
    elif part.kind == "optimizer":
        what, details, cure = _optimizer(part, outcome)
    elif part.kind == "launches":
        what, details, cure = _launches(part, outcome)
    elif part.kind == "planning":
        cause = "host"
        what, details, cure = "planning for new shapes", [], remedies.FIXED_SHAPES
    elif part.kind == "break":
        cause = "compilation"
        what, details, cure = _break(next(c for c in outcome.compilations if c.at == at))
    else:
        cause = "host"
        what, details, cure = _host(part, outcome)
    return Cost(at.file, at.line, at.source, cause, what, seconds, details, cure)


def _loader(part: Part, forecast: Forecast) -> Words:
    outcome, pace, supply = forecast.outcome, forecast.pace, forecast.supply
    if supply is None:
        return "the loader", [], remedies.LIGHTER_BATCHES
    loader = supply.loader
    state = [counted(loader.workers, "worker"), "pinned" if loader.pinned else "not pinned"]
    details = [", ".join([*state, counted(supply.free_cores, "free core")])]
    if supply.work:
        details[0] += f"; making a step's batches takes {duration(supply.work)}"
    if not loader.workers and (inner := _most(part.seconds, outcome.stacks, _inside_loader)):
        details.append(f"most of it in {', '.join(name for name, _ in inner)}")
    for number, seconds in pace.in_loader.items():
        line = users_line(outcome.stacks[outcome.loaders[number].stack])
        if line and outcome.loaders[number] != loader:
            details.append(f"{duration(seconds)} of it in the loader at {place(line)}")
    restarts = pace.restarts > _NOTABLE * sum(pace.in_loader.values())
    if restarts:
        details.append(
            f"starting the workers for each epoch costs {duration(pace.restarts)} a step"
        )
    options = [f"`num_workers={supply.wanted}`"] * (supply.wanted > loader.workers)
    options += ["`pin_memory=True`"] * (not loader.pinned)
    is_first = supply.wanted and not loader.workers
    options += ["`persistent_workers=True`"] * bool(
        not loader.persistent and (restarts or is_first)
    )
    cures = [f"give the `DataLoader` {', '.join(options)}"] if options else []
    if supply.is_short or not cures:
        cures.append(remedies.LIGHTER_BATCHES)
    return "the loader", details, "; to gain more, ".join(cures)


def _inside_loader(stack: Stack) -> str | None:
    below = stack[next(i for i, each in enumerate(stack) if each.role == "loader") + 1 :]
    line = users_line(below)
    return place(line) if line else below[-1].function if below else None


def _model(part: Part, forecast: Forecast, waits: Sequence[Sync]) -> Words:
    stacks = forecast.outcome.stacks
    details = [
        f"{title}: {', '.join(f'{name} ({count:,.0f})' for name, count in most)}"
        for title, name_of in (("most by line", _line_of), ("most by module", _module_of))
        if (most := _most(part.kernels, stacks, name_of, least=0.0))
    ]
    lines = dict.fromkeys(place(wait) for site, wait in enumerate(waits) if site in part.waits)
    blockers = [f"the waits at {_some(list(lines))}"] if lines else []
    blockers += [UNANNOUNCED] * (None in part.waits)
    blockers += ["shapes or branches that differ between steps"] * part.varies
    if blockers:
        details.append(f"a CUDA graph is blocked by {', and by '.join(blockers)}")
    is_compiled = any(parts.has(stacks[each], "compiled") for each in part.kernels)
    cure = remedies.GRAPH_COMPILED if is_compiled else remedies.GRAPH
    return f"the model launches {_kernels(part)}", details, cure


def _line_of(stack: Stack) -> str | None:
    return (line := users_line(stack)) and place(line)


def _module_of(stack: Stack) -> str | None:
    """The innermost one that is more than one of torch's layers."""
    names = [each.function for each in parts.modules_of(stack)]
    own = [name for name in names if not name.startswith("torch.")] or names
    return own[-1].split(".")[-2] if own and not parts.has(stack, "backward") else None


def _optimizer(part: Part, outcome: Outcome) -> Words:
    facts = next(iter(parts.optimizers_of(part, outcome)), None)
    if facts and facts.fused is False:
        cure = remedies.FUSE
    elif facts and facts.foreach is False and not facts.fused:
        cure = remedies.FOREACH
    else:
        cure = remedies.CAPTURE_OPTIMIZER if facts and facts.foreach else remedies.OWN_OPTIMIZER
    return f"{facts.name if facts else 'the optimizer'} launches {_kernels(part)}", [], cure


def _launches(part: Part, outcome: Outcome) -> Words:
    inside = _most(part.kernels, outcome.stacks, _library_of)
    details = [f"most of them in {', '.join(name for name, _ in inside)}"] if inside else []
    if part.runs >= _REPEATED and not inside:
        return f"{part.runs:,.0f} runs launch {_kernels(part)}", [], remedies.BATCH
    return f"it launches {_kernels(part)}", details, remedies.JOIN_GRAPH


def _kernels(part: Part) -> str:
    count = sum(part.kernels.values())
    mean = sum(part.gpu_seconds.values()) / (count or 1)
    return f"{counted(round(count), 'kernel')} of {duration(mean)} on average"


def _library_of(stack: Stack) -> str | None:
    name = stack[-1].function
    return None if stack[-1].role == "user" or "<locals>" in name else name


def _host(part: Part, outcome: Outcome) -> Words:
    inside = [name for name, _ in _most(part.seconds, outcome.stacks, _library_of)]
    details = [f"most of it in {', '.join(inside)}"] if inside else []
    what, cure = remedies.for_host_work(inside, part.at.source)
    return f"{what}, now and then" if part.kind == "pause" else what, details, cure


def _break(compilation: Compilation) -> Words:
    return "a graph break", [compilation.reason], remedies.for_break(compilation.reason)


def outside_the_split(outcome: Outcome, listed: Sequence[Cost]) -> Iterator[Cost]:
    """Recompiles, whose steps are not timed, and the graph breaks that no time was charged to."""
    known = {(cost.file, cost.line) for cost in listed if cost.cause == "compilation"}
    for each in outcome.compilations:
        if each.recompiles:
            what = f"{counted(each.recompiles, 'recompile')}, {duration(each.seconds)} in all"
            words = what, [each.reason], remedies.for_recompile(each.reason)
        elif each.at[:2] not in known:
            words = _break(each)
            known.add(each.at[:2])
        else:
            continue
        at: Caller = each.at
        yield Cost(at.file, at.line, at.source, "compilation", words[0], 0.0, *words[1:])


def on_gpu(forecast: Forecast) -> Iterator[str]:
    """What stands out in the GPU's own time."""
    least = _NOTABLE * forecast.pace.mean
    own = forecast.own_parts.values()
    kernels = (pair for part in own for pair in part.gpu_seconds.items())
    exact = sum(seconds for name, seconds in kernels if re.search(remedies.FLOAT32_PRODUCT, name))
    if exact >= least:
        yield f"float32 matrix products without TF32 take {duration(exact)}; {remedies.TF32}"
    for part in (each for each in own if each.kind == "optimizer"):
        facts = next(iter(parts.optimizers_of(part, forecast.outcome)), None)
        seconds = sum(part.gpu_seconds.values())
        if facts and facts.fused is False and seconds >= least:
            yield f"the unfused {facts.name} takes {duration(seconds)}; {remedies.FUSE}"


def _most(
    amounts: Mapping[int, float],
    stacks: Sequence[Stack],
    name_of: Callable[[Stack], str | None],
    least: float = _NOTABLE,
) -> list[tuple[str, float]]:
    totals: dict[str, float] = defaultdict(float)
    for number, amount in amounts.items():
        if name := name_of(stacks[number]):
            totals[name] += amount
    notable = (pair for pair in totals.items() if pair[1] > least * sum(amounts.values()))
    return sorted(notable, key=lambda pair: -pair[1])[:_LISTED]


def _some(names: Sequence[str]) -> str:
    more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
    return ", ".join(names[:_LISTED]) + more
