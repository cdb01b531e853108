"""What an operation does with its arguments: which it reads as numbers, which must be tensors."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from flake8_torchsync.knowledge.operations.model import Operation, Parameter

from . import catalog, facts
from .samples import REFUSALS, Call, Sample

NUMBER_TYPES = {"int", "float", "number", "List[int]", "List[float]", "List[number]"}


class _ReadCounter(TorchDispatchMode):
    count = 0

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.count += torch.Tag.data_dependent_output in func.tags
        return func(*args, **(kwargs or {}))


def host_reads(call: Call) -> int:
    """How often the call asks the dispatcher for a tensor's value as a Python number."""
    torch.default_generator.manual_seed(0)  # rejection sampling reads once for each draw
    with _ReadCounter() as counter:
        call()
    return counter.count


def numbers(name: str, samples: list[Sample]) -> list[Parameter]:
    """From the schemas of a builtin; by trial for a function written in Python."""
    arguments = _arguments(name)
    found = {each.name: each for each in facts.TENSOR_OVERLOADS_THAT_READ.get(name, ())}
    # A name or position where some overload takes a tensor proves nothing.
    tensors = [each for each in arguments if "Tensor" in each.type]
    taken = {each.position for each in (*tensors, *found.values())}
    for argument in arguments:
        parameter = Parameter(argument.name, argument.position)
        if argument.name in found or any(argument.name == each.name for each in tensors):
            continue
        if argument.type in NUMBER_TYPES or (not argument.type and any(reads(parameter, samples))):
            # The old `add(input, alpha, other)` has no schema and a tensor in the third place.
            by_keyword = argument.position in taken or (
                argument[:2] == ("alpha", 2) and bool(tensors)
            )
            found[argument.name] = Parameter(argument.name) if by_keyword else parameter
            taken.add(argument.position)
    return list(found.values())


def _arguments(name: str) -> list[catalog.Argument]:
    return [argument for signature in catalog.signatures(name) for argument in signature]


def candidates(operation: Operation, sample: Sample) -> dict[Parameter, bool]:
    """Where a test can put a tensor into this sample, and whether the table says it is read."""
    positions = {each.position for each in operation.numbers}
    keywords = {each.name for each in operation.numbers}
    count = len(sample.build().args)
    found = {
        Parameter(f"argument {at}", at): at in positions
        or (operation.sizes_from is not None and at >= operation.sizes_from)
        for at in range(count)
    }
    return found | {
        Parameter(each.name): each.name in keywords
        for each in _arguments(operation.name)
        if each.position is None or each.position >= count
    }


def reads(parameter: Parameter, samples: list[Sample]) -> Iterator[bool]:
    """For each sample that accepts a tensor for this parameter, whether the host reads it."""
    for sample in samples:
        if accepts_tensor(sample, parameter):
            yield host_reads(with_tensor_for(sample, parameter)) > host_reads(sample.build())


def accepts_tensor(sample: Sample, parameter: Parameter) -> bool:
    try:
        with_tensor_for(sample, parameter)()
    except REFUSALS:
        return False
    return True


def with_tensor_for(sample: Sample, parameter: Parameter) -> Call:
    """The sample with 0-dim tensors in place of this parameter's numbers, given or default."""

    def as_tensor(value: Any) -> Any:
        if isinstance(value, list | tuple) and value:
            return type(value)(map(as_tensor, value))
        if type(value) not in (int, float):
            raise TypeError(f"{value!r} is not a number")
        return torch.tensor(value, device=sample.inputs.device)

    name, args, kwargs = sample.build()
    at = parameter.position
    if at is not None and at < len(args):
        return Call(name, (*args[:at], as_tensor(args[at]), *args[at + 1 :]), kwargs)
    default = next((each.default for each in _arguments(name) if each.name == parameter.name), None)
    value = as_tensor(kwargs.get(parameter.name, default))
    return Call(name, args, kwargs | {parameter.name: value})


def sizes_from(name: str) -> int | None:
    """A builtin whose one positional parameter is a list of integers takes them singly too."""
    first = int(catalog.is_method(name))
    forms = [
        [each.type for each in signature if each.position is not None][first:]
        for signature in catalog.signatures(name)
    ]
    if ["List[int]"] in forms and all(len(form) <= 1 for form in forms):
        return first
    return facts.SIZES_FROM.get(name)


def dim(name: str) -> Parameter | None:
    """For a loss, `reduction` plays that part: the result is 0-dim unless it is given."""
    found = (each for each in _arguments(name) if each.name in ("dim", "reduction"))
    return next((Parameter(each.name, each.position) for each in found), None)


def takes_tensor(samples: list[Sample]) -> bool:
    """Whether every sample starts with a tensor and fails with anything else there."""
    for sample in samples:
        name, args, _ = sample.build()
        if catalog.is_method(name) or not args or not torch.is_tensor(args[0]):
            return False
        dense = args[0].detach().to_dense().resolve_conj().resolve_neg()
        for other in (1, 1.0, True, dense.tolist(), np.asarray(dense), [dense]):
            _, args, kwargs = sample.build()
            try:
                Call(name, (other, *args[1:]), kwargs)()
            except Exception:  # whatever a function written in Python stumbles over
                continue
            return False
    return bool(samples)
