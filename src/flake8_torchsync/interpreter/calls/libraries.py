"""Calls to imported names."""

from flake8_torchsync.interpreter.calls import creation, loaders, measuring, transfers
from flake8_torchsync.interpreter.calls.builtins import BUILTINS, Handler, make_range, to_number
from flake8_torchsync.interpreter.calls.distributions import new_distribution
from flake8_torchsync.interpreter.calls.marks import MARKS
from flake8_torchsync.interpreter.calls.operations import apply_operation
from flake8_torchsync.interpreter.core import guards, regimes
from flake8_torchsync.interpreter.core.arguments import Arguments
from flake8_torchsync.interpreter.core.effects import (
    device_of,
    new_on_host,
    read_on_host,
    tensors_in,
)
from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.interpreter.core.functions import call_function, construct
from flake8_torchsync.knowledge import facts, libraries, operations
from flake8_torchsync.model.events import Cause, Traits, Wait
from flake8_torchsync.model.regions import Mode, Regime, Work
from flake8_torchsync.model.steps import Act, Signal
from flake8_torchsync.model.values import (
    ARRAY,
    BOOLEAN,
    DTYPE,
    GPU_DEVICE,
    MODULE,
    NONE,
    ON_GPU,
    OTHER,
    RARELY,
    TENSOR,
    TEXT,
    UNKNOWN,
    Argument,
    Device,
    Kind,
    Mark,
    Value,
    fixed,
    innermost,
    join_all,
    many,
    named,
    refine,
    tensor,
)
from flake8_torchsync.syntax import nodes


def call_library(frame: Frame, name: str, arguments: Arguments) -> Value | None:
    """The result of calling a dotted name, or None if we know nothing of it."""
    package, _, rest = name.partition(".")
    last = name.rpartition(".")[2]
    handler = _HANDLERS.get(name)
    if handler:
        return handler(frame, name, arguments)
    if name.startswith(libraries.MARKS):
        return MARKS[last](frame, last, arguments)
    if package == "builtins":
        handler = BUILTINS.get(rest)
        return handler(frame, rest, arguments) if handler else UNKNOWN
    if name in facts.CAPTURES or name in regimes.GUARDS:
        frame.region.enclosing_loop().work |= Work.OVERLAPS
        has_leeway = not regimes.LEEWAY.isdisjoint(arguments.keywords) or arguments.open_keywords
        return UNKNOWN if has_leeway and name in regimes.GUARDS else UNKNOWN.but(const=name)
    if last in facts.EXPORT_TESTS:
        return BOOLEAN.but(guard=RARELY)
    if package == "torch" and rest:
        return _call_torch(frame, name, last, arguments)
    if package == "math":
        return to_number(frame, name, arguments)
    if package in facts.ARRAY_LIBRARIES:
        out = arguments.get("dst", 0) if name == "numpy.copyto" else arguments.get("out")
        for value, node in arguments.all():
            read_on_host(frame, arguments.node, node, value)
        write_on_host(frame, arguments.node, [out] if out else [])
        if package == "numpy" and (last in facts.MAKES_ARRAY or "size" in arguments.keywords):
            return ARRAY.but(rank=1)  # at least: it is no scalar
        return ARRAY if package == "numpy" else Value(Kind.UNKNOWN, Device.HOST, Mark.NUMPY)
    if package == "random":
        return Value(Kind.UNKNOWN, Device.HOST)
    if name.startswith("torchvision.models.") or name == "timm.create_model":
        return MODULE
    return None


def write_on_host(frame: Frame, node: nodes.Call, targets: list[Argument]) -> None:
    for value, subject in targets:
        frame.touch(Act.WRITE, node, subject, value)


def _call_torch(frame: Frame, name: str, last: str, arguments: Arguments) -> Value | None:
    op = operations.lookup(name) or operations.lookup(name.removeprefix("torch."))
    if op:
        return apply_operation(frame, op, arguments)
    if transfers.legacy_type(name):
        return creation.from_data(frame, name, arguments)
    if last in facts.PARALLEL_WRAPPERS:
        return MODULE.but(device=Device.GPU)
    if name.startswith("torch.nn.") and last[0].isupper():
        given = arguments.keywords.get("device")
        device = transfers.device_argument(frame, given) if given else Device.UNKNOWN
        returns_tensor = name not in facts.MODULE_CONTAINERS and not last.startswith(
            facts.RECURRENT
        )
        rank = 0 if last.endswith("Loss") and "reduction" not in arguments.keywords else None
        module = Value(Kind.MODULE, device, rank=rank, const=returns_tensor)
        is_container = name in facts.MODULE_CONTAINERS
        return with_submodules(module, arguments) if is_container else module
    if last in facts.STREAM_WORDS or last in facts.MEASURING_WORDS:
        frame.region.enclosing_loop().work |= (
            Work.OVERLAPS if last in facts.STREAM_WORDS else Work.TIMES
        )
    if name in facts.STREAM_TYPES:
        return UNKNOWN.but(const=name)
    if name.startswith("torch.distributions.") and last[0].isupper():
        return UNKNOWN if last.endswith("Transform") else new_distribution(frame, last, arguments)
    if name.split(".")[1] in facts.OTHER_BACKENDS or name.startswith("torch.backends.mps."):
        return BOOLEAN.but(guard=guards.OTHER_BACKEND) if last == "is_available" else OTHER
    if name.startswith(("torch.distributed.", "torch.ops.", "torch.utils.checkpoint.")):
        return None
    if name.startswith("torch.autograd.grad"):
        return many(Kind.TUPLE, tensor(device_of(a.value for a in arguments.all()), "float"))
    return None if last == "synchronize" else UNKNOWN


def with_submodules(container: Value, arguments: Arguments) -> Value:
    """A `ModuleList` or its like, which knows the project's modules among those it is given."""
    given = (value for argument in arguments.all() for value in tensors_in(argument.value))
    members = [container.element] if container.element else []
    members += [one for value in given for one in value.targets or [value] if one.cls]
    held = join_all(members)
    return container.but(element=held) if held.cls or held.targets else container


def _synchronize(frame: Frame, name: str, arguments: Arguments) -> Value:
    node, what = arguments.node, name.rpartition(".")[2]
    frame.record(Wait(node, Cause.IDLE, node, Traits.of(UNKNOWN), what))
    frame.steps.append(Signal.SYNCHRONIZE if name.endswith("synchronize") else Signal.MAY_WAIT)
    return NONE


def _device(frame: Frame, name: str, arguments: Arguments) -> Value:
    given = arguments.get("type", 0)
    if given is None:
        return GPU_DEVICE
    device = transfers.device_named(frame, given)
    return Value(Kind.DEVICE, device, given.value.marks & Mark.HOST_NAMED, const=given.value.const)


def _set_default_device(frame: Frame, name: str, arguments: Arguments) -> Value:
    if name.endswith("tensor_type"):
        legacy = transfers.legacy_type(arguments.first.name or arguments.first.const)
        device = legacy.device if legacy else Device.UNKNOWN
    else:
        device = (
            Device.HOST
            if arguments.first.kind is Kind.NONE
            else _device(frame, name, arguments).device
        )
    # Under a condition it may not happen.
    program = frame.program
    program.default_device = max(program.default_device, device) if frame.region.parent else device
    return NONE


def compile_function(frame: Frame, name: str, arguments: Arguments) -> Value:
    model = arguments.get("model", 0)
    if model is None:  # it returns a decorator
        return Value(Kind.PARTIAL, element=named(name), given=arguments.after_callee())
    value = model.value
    mode = Mode.ONE_GRAPH if arguments.flag("fullgraph") else Mode.COMPILED
    if arguments.flag("disable") is False:
        regimes.put_in(frame, value, Regime(mode, arguments.node))
    if function := frame.function_of(value):
        function.compiled = True
    elif value.kind is not Kind.INSTANCE and value.kind is not Kind.MODULE:
        value = MODULE.but(device=max(value.device, Device.UNKNOWN))
    value = value.but(sites=frozenset({arguments.node}))
    frame.touch(Act.COMPILE, arguments.node, model.node, value)
    return value


def _export(frame: Frame, name: str, arguments: Arguments) -> Value:
    if model := arguments.get("mod", 0):
        regimes.put_in(frame, model.value, Regime(Mode.ONE_GRAPH, arguments.node))
    return UNKNOWN


def _make_graphed(frame: Frame, name: str, arguments: Arguments) -> Value:
    given = arguments.get("callables", 0)
    for value in tensors_in(given.value) if given else ():
        regimes.put_in(frame, value, Regime(Mode.CAPTURED, arguments.node))
    return given.value if given else UNKNOWN


def _default_dict(frame: Frame, name: str, arguments: Arguments) -> Value:
    factory, nothing = arguments.first, Arguments(arguments.node)
    if cls := frame.class_of(factory):
        return many(Kind.DICT, construct(frame, cls, nothing))
    function = frame.function_of(factory)
    return many(Kind.DICT, call_function(frame, arguments.node, function)) if function else UNKNOWN


def _parameter(frame: Frame, name: str, arguments: Arguments) -> Value:
    value = refine(TENSOR, arguments.first)
    if value.kind is not Kind.TENSOR:
        return TENSOR
    return value if value.pinned else follows_module(value)


def follows_module(value: Value) -> Value:
    """Parameters and buffers go wherever `model.to()` sends them."""
    return tensor(max(value.device, Device.UNKNOWN), value.dtype, value.rank)


def _is_tensor(frame: Frame, name: str, arguments: Arguments) -> Value:
    if not arguments.positional:
        return BOOLEAN
    value, node = arguments.positional[0]
    return BOOLEAN.but(guard=guards.instance_test(node, value, [TENSOR]))


def _copy(frame: Frame, name: str, arguments: Arguments) -> Value:
    value = arguments.first
    if value.kind is Kind.TENSOR and value.device is Device.HOST:
        read_on_host(frame, arguments.node, arguments.positional[0].node, value)
        return new_on_host(arguments.node, tensor(Device.HOST, value.dtype, value.rank), [value])
    return UNKNOWN if innermost(value).sites else value.but(origin=None)


def _save(frame: Frame, name: str, arguments: Arguments) -> Value:
    saved = arguments.get("obj", 0)
    if saved:
        read_on_host(frame, arguments.node, saved.node, saved.value)
    if not saved or innermost(saved.value).device is not Device.HOST:
        frame.steps.append(Signal.MAY_WAIT)
    return NONE


def _load(frame: Frame, name: str, arguments: Arguments) -> Value:
    location = arguments.get("map_location", 1)
    on_host = (
        location
        and location.value.kind in (Kind.TEXT, Kind.DEVICE)
        and location.value.device is Device.HOST
    )
    return Value(Kind.UNKNOWN, Device.HOST if on_host else Device.UNKNOWN)


def _pass_through(frame: Frame, name: str, arguments: Arguments) -> Value:
    first = arguments.get("iterable", 0)
    if first is None:
        return UNKNOWN
    if name == "torch.autograd.Variable":
        return frame.prove(first.node, first.value, TENSOR)
    if first.value.kind is Kind.UNKNOWN:
        return first.value.but(origin=None)
    return (
        many(Kind.LIST, first.value.element)
        if first.value.items and first.value.kind is not Kind.DICT
        else first.value
    )


_HANDLERS: dict[str, Handler] = {
    **dict.fromkeys(facts.AVERAGES, measuring.average),
    **dict.fromkeys(facts.CLOCKS, measuring.read_clock),
    **dict.fromkeys(facts.EXPORTERS, _export),
    **dict.fromkeys(facts.GRAPHERS, _make_graphed),
    **dict.fromkeys(facts.GPU_AVAILABLE, lambda *_: BOOLEAN.but(const=True, guard=ON_GPU)),
    **dict.fromkeys(facts.GPU_DEVICES, lambda *_: GPU_DEVICE),
    **dict.fromkeys(facts.LOADERS, loaders.new_loader),
    **dict.fromkeys(facts.MAKES_DTYPE, lambda *_: DTYPE),
    **dict.fromkeys(facts.PASS_THROUGH, _pass_through),
    **dict.fromkeys(facts.PROFILERS, measuring.profiler),
    **dict.fromkeys(facts.RANGES, make_range),
    **dict.fromkeys(facts.SYNCHRONIZERS, _synchronize),
    **dict.fromkeys(creation.FROM_DATA, creation.from_data),
    "collections.OrderedDict": BUILTINS["dict"],
    "collections.defaultdict": _default_dict,
    "copy.deepcopy": _copy,
    "torch.Event": measuring.new_event,
    "torch._shape_as_tensor": lambda *_: tensor(Device.HOST, "int", 1),
    "torch.compile": compile_function,
    "torch.cuda.Event": measuring.new_event,
    "torch.device": _device,
    "torch.is_tensor": _is_tensor,
    "torch.load": _load,
    **dict.fromkeys(facts.SAVERS, _save),
    "collections.deque": BUILTINS["list"],
    "torch.cuda.CUDAGraph": lambda frame, name, arguments: OTHER.but(const=name),
    "torch.nn.Buffer": _parameter,
    "torch.nn.Parameter": _parameter,
    "torch.nn.parameter.Parameter": _parameter,
    "torch.set_default_device": _set_default_device,
    "torch.set_default_tensor_type": _set_default_device,
    "torch.utils.data.TensorDataset": loaders.tensor_dataset,
    **dict.fromkeys(facts.DATASET_VIEWS, loaders.view_of_datasets),
}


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
