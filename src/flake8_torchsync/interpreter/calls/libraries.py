"""Calls to imported names."""

from flake8_torchsync.interpreter.calls import (
    compiling,
    creation,
    devices,
    loaders,
    measuring,
    modules,
    transfers,
)
from flake8_torchsync.interpreter.calls.builtins import BUILTINS, Handler, make_range, to_number
from flake8_torchsync.interpreter.calls.distributions import new_distribution
from flake8_torchsync.interpreter.calls.marks import MARKS
from flake8_torchsync.interpreter.calls.operations import apply_operation
from flake8_torchsync.interpreter.core import guards, regimes, settings
from flake8_torchsync.interpreter.core.arguments import Arguments
from flake8_torchsync.interpreter.core.effects import (
    device_of,
    new_on_host,
    read_on_host,
    spaced_mark,
)
from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.interpreter.core.functions import call_function, construct
from flake8_torchsync.knowledge import facts, libraries, operations
from flake8_torchsync.knowledge.libraries import signs
from flake8_torchsync.model.regions import Activity
from flake8_torchsync.model.steps import Act, Signal
from flake8_torchsync.model.values import (
    ARRAY,
    BOOLEAN,
    DTYPE,
    MODULE,
    NONE,
    ON_GPU,
    OTHER,
    RARELY,
    TENSOR,
    UNKNOWN,
    Argument,
    Device,
    Kind,
    Mark,
    Value,
    innermost,
    many,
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
        frame.region.enclosing_loop().work |= Activity.OVERLAPS
        has_leeway = not regimes.LEEWAY.isdisjoint(arguments.keywords) or arguments.open_keywords
        return UNKNOWN if has_leeway and name in regimes.GUARDS else UNKNOWN.but(const=name)
    if last in facts.EXPORT_TESTS:
        return BOOLEAN.but(guard=RARELY)
    if name.startswith("torch."):
        return _call_torch(frame, name, last, arguments)
    if package == "math":
        return to_number(frame, name, arguments)
    if package in facts.ARRAY_LIBRARIES:
        out = arguments.get("dst", 0) if name == "numpy.copyto" else arguments.get("out")
        for value, node in arguments.all():
            read_on_host(frame, arguments.node, node, value)
        write_on_host(frame, arguments.node, [out] if out else [])
        if package != "numpy":
            return Value(Kind.UNKNOWN, Device.HOST, Mark.NUMPY)
        operands = [argument.value for argument in arguments.positional]
        array = ARRAY.marked(
            Mark.SPACED * (last in facts.SPACED_ARRAYS)
            | spaced_mark(operands) * (last in facts.SAME_SIZE_ARRAYS)
        )
        if last in facts.MAKES_ARRAY or "size" in arguments.keywords:
            return array.but(rank=1)  # at least: it is no scalar
        return array
    if package == "random" or name in facts.HOST_READERS:
        return Value(Kind.UNKNOWN, Device.HOST)
    if name.startswith(signs.MODEL_MAKERS):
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
        return modules.new_wrapper(arguments)
    if name.startswith("torch.nn.") and last[0].isupper():
        return modules.new_module(frame, name, arguments)
    if last in facts.STREAM_WORDS or last in facts.MEASURING_WORDS:
        frame.region.enclosing_loop().work |= (
            Activity.OVERLAPS if last in facts.STREAM_WORDS else Activity.TIMES
        )
    if name in facts.STREAM_TYPES:
        return UNKNOWN.but(const=name)
    if name.startswith("torch.distributions.") and last[0].isupper():
        return UNKNOWN if last.endswith("Transform") else new_distribution(frame, last, arguments)
    if name.startswith(("torch.distributed.", "torch.ops.", "torch.utils.checkpoint.")):
        return None
    if name.startswith("torch.autograd.grad"):
        return many(Kind.TUPLE, tensor(device_of(a.value for a in arguments.all()), "float"))
    return None if last == "synchronize" else UNKNOWN


def _default_dict(frame: Frame, name: str, arguments: Arguments) -> Value:
    factory, nothing = arguments.first, Arguments(arguments.node)
    if cls := frame.class_of(factory):
        return many(Kind.DICT, construct(frame, cls, nothing))
    function = frame.function_of(factory)
    return many(Kind.DICT, call_function(frame, arguments.node, function)) if function else UNKNOWN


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
    if location is None or location.value.kind not in (Kind.TEXT, Kind.DEVICE):
        return UNKNOWN
    return Value(Kind.UNKNOWN, location.value.device)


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
    **dict.fromkeys(facts.ANOMALY_BLOCKS | facts.ANOMALY_SWITCHES, settings.detect_anomalies),
    **dict.fromkeys(facts.SETS_ENVIRONMENT, settings.set_environment),
    **dict.fromkeys(facts.DATA_READERS, lambda *_: UNKNOWN.marked(Mark.HOST_NAMED)),
    **dict.fromkeys(facts.AVERAGES, measuring.average),
    **dict.fromkeys(facts.CLOCKS, measuring.read_clock),
    **dict.fromkeys(facts.EXPORTERS, compiling.export),
    **dict.fromkeys(facts.GRAPHERS, compiling.make_graphed),
    **dict.fromkeys(facts.GPU_AVAILABLE, lambda *_: BOOLEAN.but(const=True, guard=ON_GPU)),
    **dict.fromkeys(facts.GPU_DEVICES, devices.current_device),
    **dict.fromkeys(facts.OTHERS_AVAILABLE, lambda *_: BOOLEAN),
    **dict.fromkeys(facts.XLA_LAUNCHES, devices.launch_on_xla),
    **dict.fromkeys(facts.EVENTS, measuring.new_event),
    **dict.fromkeys(facts.LOADERS, loaders.new_loader),
    **dict.fromkeys(facts.MAKES_DTYPE, lambda *_: DTYPE),
    **dict.fromkeys(facts.PASS_THROUGH, _pass_through),
    **dict.fromkeys(facts.PROFILERS, measuring.profiler),
    **dict.fromkeys(facts.RANGES, make_range),
    **dict.fromkeys(facts.SYNCHRONIZERS, devices.synchronize),
    **dict.fromkeys(creation.FROM_DATA, creation.from_data),
    "collections.OrderedDict": BUILTINS["dict"],
    "collections.defaultdict": _default_dict,
    "copy.deepcopy": _copy,
    "torch._shape_as_tensor": lambda *_: tensor(Device.HOST, "int", 1),
    "torch.compile": compiling.compile_function,
    "torch.device": devices.new_device,
    "torch.is_tensor": _is_tensor,
    "torch.load": _load,
    **dict.fromkeys(facts.SAVERS, _save),
    "collections.deque": BUILTINS["list"],
    "torch.cuda.CUDAGraph": lambda frame, name, arguments: OTHER.but(const=name),
    "torch.nn.Buffer": modules.new_parameter,
    "torch.nn.Parameter": modules.new_parameter,
    "torch.nn.parameter.Parameter": modules.new_parameter,
    "torch.set_default_device": devices.set_default_device,
    "torch.set_default_tensor_type": devices.set_default_device,
    "torch.utils.data.TensorDataset": loaders.tensor_dataset,
    **dict.fromkeys(facts.DATASET_VIEWS, loaders.view_of_datasets),
}
