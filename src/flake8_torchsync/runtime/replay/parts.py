"""Sorts the host's time in profiled steps into parts, each of which has one cure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Literal

from flake8_torchsync.knowledge import remedies
from flake8_torchsync.runtime.replay.outcome import (
    Caller,
    OptimizerFacts,
    Outcome,
    Stack,
    users_line,
)
from flake8_torchsync.runtime.replay.timeline import HostCall, Step

Kind = Literal["loader", "model", "optimizer", "launches", "host", "planning", "pause", "break"]

# A line that takes longer than this, for each launch and each run, does more than launch.
_A_LAUNCH, _A_RUN = 100e-6, 40e-6
# Within a model, it must do so for this long in each step, or a CUDA graph is its cure too.
_WITHIN_MODEL = 0.5e-3
# So long before one of its kernels, a library has chosen it for a new shape.
_PLANNING = 300e-6
# The share of the host's time that a CUDA graph leaves, and that a fused optimizer does.
_GRAPHED, _FUSED = 0.15, 0.4
# What `next` takes when a pinned batch is ready.
_HANDOVER = 0.2e-3


@dataclass
class Part:
    """Counts and times are for one step."""

    kind: Kind
    at: Caller
    seconds: dict[int, float] = field(default_factory=lambda: defaultdict(float))  # by stack
    kernels: dict[int, float] = field(default_factory=lambda: defaultdict(float))  # by stack
    gpu_seconds: dict[str, float] = field(default_factory=lambda: defaultdict(float))  # by name
    runs: float = 0.0
    varies: bool = False  # its kernels or their grids differ between steps
    waits: set[int | None] = field(default_factory=set)  # the sites in it
    feeds: set[int] = field(default_factory=set)  # the uploads that follow it at once

    @property
    def key(self) -> tuple[object, ...]:
        """Equal in all processes."""
        is_single = self.kind in ("loader", "model", "planning")
        return (self.kind,) if is_single else (self.kind, *self.at[:2])


def has(stack: Stack, role: str) -> bool:
    return any(each.role == role for each in stack)


def modules_of(stack: Stack) -> list[Caller]:
    return [each for each in stack if each.function.endswith(".forward")]


def with_loader_at(outcome: Outcome, seconds: float) -> list[Step]:
    """The profile, with this time in the loader. In it, the workers had got ahead."""
    inside = {number for number, stack in enumerate(outcome.stacks) if has(stack, "loader")}

    def adjusted(step: Step) -> Step:
        total = sum(call.seconds for call in step if call.stack in inside)
        return [
            call._replace(seconds=call.seconds * seconds / total, arrives=False)
            if total and call.stack in inside
            else call
            for call in step
        ]

    return [adjusted(step) for step in outcome.profile]


def sort(steps: Sequence[Step], outcome: Outcome) -> list[list[Part | None]]:
    """The part of each call of each step. There is none outside the user's code."""
    parts: dict[object, Part] = {}
    by_stack = {
        number: parts.setdefault(part.key, part) for number, part in _by_stack(steps, outcome)
    }
    if model := parts.get(("model",)):
        launched = (
            [(w.name, w.blocks) for c in step if by_stack.get(c.stack) is model for w in c.work]
            for step in steps
        )
        model.varies = len(set(map(tuple, launched))) > 1

    def part_of(call: HostCall) -> Part | None:
        part, stack = by_stack.get(call.stack), outcome.stacks[call.stack]
        if part and part.varies and _is_planning(call, stack):
            return parts.setdefault(("planning",), Part("planning", part.at))
        return part

    sorted_steps = [list(map(part_of, step)) for step in steps]
    for step, found in zip(steps, sorted_steps, strict=True):
        before: Stack = ()
        making: list[Part] = []
        for call, part in zip(step, found, strict=True):
            stack = outcome.stacks[call.stack]
            if part:
                returns = before[: len(stack)] == stack
                _add(part, call, stack[-1].role == "user" and not returns, 1 / len(steps))
            making += [part] if part and part.kind == "host" else []
            if call.work:
                for each in making if "HtoD" in call.work[0].name else ():
                    each.feeds.update([] if call.site is None else [call.site])
                making = []
            before = stack
    for part in filter(None, (model, parts.get(("planning",)))):
        part.at = _caller_of_model(part, outcome.stacks) or part.at
    return sorted_steps


def _by_stack(steps: Sequence[Step], outcome: Outcome) -> Iterator[tuple[int, Part]]:
    calls = [call for step in steps for call in step]
    stacks = {call.stack: outcome.stacks[call.stack] for call in calls}
    lines = {number: line for number, stack in stacks.items() if (line := users_line(stack))}
    kinds = {number: _kind(stacks[number], outcome) for number in lines}
    groups = {number: (kinds[number], *line[:2]) for number, line in lines.items()}
    launching = {call.stack for call in calls if call.work and call.stack in groups}
    # What torch does around its launches is part of them, however long it takes.
    torchs = {each for each in launching if stacks[each][-1].function.startswith("torch.")}
    excess: dict[object, float] = defaultdict(float)
    for call in (call for call in calls if call.stack in groups and call.stack not in torchs):
        allowed = _A_LAUNCH * bool(call.work) + _A_RUN * call.arrives
        excess[groups[call.stack]] += (call.seconds - allowed) / len(steps)
    with_kernels = {groups[each] for each in launching}

    for number, kind in kinds.items():
        group, at = groups[number], lines[number]
        if kind in ("model", "launches") and number not in torchs:
            is_slow = excess[group] > (_WITHIN_MODEL if kind == "model" else 0.0)
            is_work = is_slow or (kind == "launches" and group not in with_kernels)
            kind = "host" if is_work else kind
        elif kind == "break":
            at = _nearest_break(at, outcome) or at
        yield number, Part(kind, at)


def _is_planning(call: HostCall, stack: Stack) -> bool:
    names = (stack[-1].function, *(work.name for work in call.work))
    return call.seconds > _PLANNING and any(map(remedies.PLANNED.search, names))


def _kind(stack: Stack, outcome: Outcome) -> Kind:
    if has(stack, "loader"):
        return "loader"
    if ".backward(" in stack[-1].source or stack[-1].function.startswith("torch.autograd."):
        return "model"
    if has(stack, "compiled") and stack[-1].role == "user" and _nearest_break(stack[-1], outcome):
        return "break"
    # Lightning runs the whole step in the optimizer's closure.
    for each in reversed(stack):
        if each.role in ("backward", "compiled") or modules_of((each,)):
            return "model"
        if each.role == "optimizer":
            below = stack[stack.index(each) + 1 :]
            is_own = not below or below[0].function.endswith(".step") or below[0].role == "user"
            is_closure = any("closure" in caller.function.lower() for caller in below)
            return "optimizer" if is_own and not is_closure else "launches"
    return "launches"


def _nearest_break(line: Caller, outcome: Outcome) -> Caller | None:
    breaks = [each.at for each in outcome.compilations if not each.recompiles]
    return min(
        breaks, key=lambda at: (at.file != line.file, abs(at.line - line.line)), default=None
    )


def _add(part: Part, call: HostCall, is_run: bool, weight: float) -> None:
    part.seconds[call.stack] += call.seconds * weight
    part.runs += is_run * weight
    for work in call.work:
        part.kernels[call.stack] += weight
        part.gpu_seconds[work.name] += work.seconds * weight
    if call.waits_for is not None or call.site is not None:
        part.waits.add(call.site)


def _caller_of_model(model: Part, stacks: Sequence[Stack]) -> Caller | None:
    seconds: dict[Caller, float] = defaultdict(float)
    for number, spent in model.seconds.items():
        stack = stacks[number]
        inside = (
            i for i, each in enumerate(stack) if each.role == "compiled" or modules_of((each,))
        )
        if line := users_line(stack[: next(inside, 0)]):
            seconds[line] += spent
    return max(seconds, key=seconds.__getitem__, default=None)


def optimizers_of(part: Part, outcome: Outcome) -> list[OptimizerFacts]:
    return [outcome.optimizers[each] for each in part.seconds if each in outcome.optimizers]


def left_when_cured(part: Part, outcome: Outcome) -> float:
    """The share of a part's time that its cure leaves."""
    if part.kind == "loader":
        return min(1.0, _HANDOVER / (sum(part.seconds.values()) or _HANDOVER))
    if part.kind == "optimizer":
        optimizers = optimizers_of(part, outcome)
        return 1.0 if optimizers and all(each.fused for each in optimizers) else _FUSED
    return _GRAPHED if part.kind in ("model", "launches") else 0.0


def with_masks(step: Step) -> Step:
    """Gives the launches that go with a mask to its wait, all but one for each run of the line."""
    tied: Step = []
    for _, grouped in groupby(step, lambda call: call.stack):
        stay = list(grouped)
        site = next((call.site for call in stay if call.site is not None), None)
        names = [call.work[0].name if call.work else "" for call in stay]
        if site is not None and any(map(remedies.LISTING_A_MASK.search, names)):
            going = [i for i, name in enumerate(names) if remedies.UNDER_A_MASK.search(name)][:-1]
            for index in going + [i for i, call in enumerate(stay) if call.site == site]:
                work = tuple(each._replace(cured_seconds=0.0) for each in stay[index].work)
                stay[index] = stay[index]._replace(
                    site=site, part=site, cured_seconds=0.0, work=work
                )
        tied += stay
    return tied


def compacted(step: Iterable[HostCall]) -> Step:
    """With fewer calls, for a faster replay."""
    calls: Step = []
    for call in step:
        last = calls[-1] if calls else None
        if last and last.part == call.part and not (last.work or last.cost or last.waits_for):
            seconds, cured = last.seconds + call.seconds, last.cured_seconds + call.cured_seconds
            calls[-1] = call._replace(seconds=seconds, cured_seconds=cured)
        else:
            calls.append(call)
    return calls
