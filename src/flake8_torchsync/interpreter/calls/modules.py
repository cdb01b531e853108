"""torch's own modules, their parameters, and the wrappers that spread one over GPUs."""

from flake8_torchsync.interpreter.calls import transfers
from flake8_torchsync.interpreter.core.arguments import Arguments
from flake8_torchsync.interpreter.core.effects import (
    tensors_in,
)
from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.knowledge import facts
from flake8_torchsync.model.steps import Signal
from flake8_torchsync.model.values import (
    MODULE,
    PARALLEL,
    TENSOR,
    TEXT,
    Device,
    Kind,
    Value,
    fixed,
    join_all,
    many,
    refine,
    tensor,
)


def new_module(frame: Frame, name: str, arguments: Arguments) -> Value:
    last = name.rpartition(".")[2]
    given = arguments.keywords.get("device")
    device = (
        transfers.device_argument(frame, given)
        if given
        else max(frame.program.default_device, Device.UNKNOWN)
    )
    if device is Device.GPU:
        frame.steps.append(Signal.PLACE)
    returns_tensor = name not in facts.MODULE_CONTAINERS and not last.startswith(facts.RECURRENT)
    rank = 0 if last.endswith("Loss") and "reduction" not in arguments.keywords else None
    module = Value(Kind.MODULE, device, rank=rank, const=returns_tensor)
    is_container = name in facts.MODULE_CONTAINERS
    return with_submodules(module, arguments) if is_container else module


def new_wrapper(arguments: Arguments) -> Value:
    given = arguments.get("module", 0)
    inner = given and (given.value.wrapped or given.value)
    if not (inner and (inner.cls or inner.targets)):
        return MODULE.but(device=Device.GPU)
    return Value(Kind.MODULE, Device.GPU, element=inner, name=PARALLEL)


def with_submodules(container: Value, arguments: Arguments) -> Value:
    """A `ModuleList` or its like, which knows the project's modules among those it is given."""
    given = (value for argument in arguments.all() for value in tensors_in(argument.value))
    members = [container.element] if container.element else []
    for one in (one for value in given for one in value.targets or [value]):
        if one.cls:
            members.append(one)
        elif one.kind in (Kind.INSTANCE, Kind.UNKNOWN):
            members.append(MODULE)  # or the known ones would speak for it
    held = join_all(members)
    return container.but(element=held) if members else container


def new_parameter(frame: Frame, name: str, arguments: Arguments) -> Value:
    value = refine(TENSOR, arguments.first)
    if value.kind is not Kind.TENSOR:
        return TENSOR
    return value if value.pinned else follows_module(value)


def follows_module(value: Value) -> Value:
    """Parameters and buffers go wherever `model.to()` sends them."""
    return tensor(max(value.device, Device.UNKNOWN), value.dtype, value.rank)


def call_module_method(name: str, module: Value) -> Value | None:
    """The methods that every `nn.Module` has."""
    weight = tensor(max(module.device, Device.UNKNOWN))
    if name in facts.MODULE_SELF:
        return module
    if name in facts.MODULE_TENSORS:
        return many(Kind.LIST, weight)
    if name in facts.MODULE_NAMED_TENSORS:
        return many(Kind.LIST, fixed(Kind.TUPLE, [TEXT, weight]))
    return many(Kind.DICT, weight) if name == "state_dict" else None
