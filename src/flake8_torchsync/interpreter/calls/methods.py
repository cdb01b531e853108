"""Method calls, by the kind of their receiver."""

from flake8_torchsync.interpreter.calls import copies, creation, pinning, transfers
from flake8_torchsync.interpreter.calls.builtins import (
    call_container_method,
    call_text_method,
    mapping_method,
)
from flake8_torchsync.interpreter.calls.callees import (
    call_any,
    call_model,
    call_opaque,
    call_value,
    let_warm,
)
from flake8_torchsync.interpreter.calls.compiling import compile_function
from flake8_torchsync.interpreter.calls.distributions import call_distribution_method
from flake8_torchsync.interpreter.calls.libraries import write_on_host
from flake8_torchsync.interpreter.calls.measuring import call_event_method, record_event
from flake8_torchsync.interpreter.calls.modules import (
    call_module_method,
    follows_module,
    with_submodules,
)
from flake8_torchsync.interpreter.calls.operations import apply_operation
from flake8_torchsync.interpreter.calls.receivers import namesakes, with_overrides
from flake8_torchsync.interpreter.core import regimes
from flake8_torchsync.interpreter.core.arguments import Arguments
from flake8_torchsync.interpreter.core.attributes import attribute_of, name_given, remember, replace
from flake8_torchsync.interpreter.core.effects import formatted, train
from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.interpreter.core.functions import link_call
from flake8_torchsync.interpreter.core.iteration import piece_of
from flake8_torchsync.knowledge import facts, guesses, operations
from flake8_torchsync.knowledge.libraries import signs
from flake8_torchsync.model.events import Halt
from flake8_torchsync.model.regions import Activity, Mode, Regime
from flake8_torchsync.model.steps import Act, Signal
from flake8_torchsync.model.values import (
    ARRAY,
    BOOLEAN,
    CONTAINERS,
    NONE,
    NUMBER,
    RARELY,
    SHAPE,
    SIZE,
    TENSOR,
    TEXT,
    UNKNOWN,
    UNPLACED,
    Argument,
    Device,
    Kind,
    Mark,
    Value,
    data,
    fixed,
    many,
    refine,
)
from flake8_torchsync.syntax import nodes

_TRANSFERS = {
    **dict.fromkeys((*facts.DEVICE_METHODS, "cpu", "to", "type", "type_as"), transfers.convert),
    "copy_": copies.copy_into,
    "numpy": pinning.to_numpy,
    "pin_memory": pinning.pin_memory,
}


def call_method(
    frame: Frame, func: nodes.Attribute, receiver: Argument, arguments: Arguments
) -> Value:
    name, base = func.attr, receiver.value
    kind = base.kind
    if name in facts.STREAM_WORDS:
        frame.region.enclosing_loop().work |= Activity.OVERLAPS
    # A progress bar stands for what it iterates over.
    if kind in (*CONTAINERS, Kind.LOADER) and (callees := namesakes(frame, base, name, arguments)):
        return call_any(frame, callees, arguments)
    if name in guesses.BUILDERS and base.element and base.element.kind is Kind.CLASS:
        return call_value(frame, base.element, Arguments(arguments.node))  # a registry
    if kind in CONTAINERS:
        return call_container_method(frame, name, receiver, arguments)
    if kind is Kind.TEXT:
        return call_text_method(frame, name, base, arguments)
    if kind is Kind.ARRAY:
        return _call_array_method(frame, name, receiver, arguments)
    if kind is Kind.EVENT:
        return call_event_method(frame, name, receiver, arguments)
    if kind is Kind.DISTRIBUTION:
        return call_distribution_method(frame, name, receiver, arguments)
    if kind is Kind.NUMBER or kind is Kind.CLOCK:
        return base if name in ("timestamp", "total_seconds") else NUMBER
    if name in facts.HOOK_REGISTRARS and (hook := frame.function_of(arguments.first)):
        hook.hook = True
    if base.cls:
        result = _call_member(frame, func, receiver, arguments)
    elif kind is Kind.MODULE:
        result = _call_torch_object_method(frame, name, receiver, arguments)
    else:
        result = _call_tensor_method(frame, name, receiver, arguments)
    return _call_unknown_method(frame, name, receiver, arguments) if result is None else result


def _call_member(
    frame: Frame, func: nodes.Attribute, receiver: Argument, arguments: Arguments
) -> Value | None:
    name, base = func.attr, receiver.value
    cls = frame.class_of(base)
    assert cls is not None
    forward = cls.method("forward")
    if name == "apply" and base.kind is Kind.CLASS and forward:
        if not cls.method("setup_context"):
            arguments.positional.insert(0, Argument(UNKNOWN, func))  # autograd's `ctx`
        result = call_model(frame, UNKNOWN.but(kind=Kind.MODULE), arguments, forward)
        if backward := cls.method("backward"):
            link_call(frame, arguments.node, backward, None, None)  # it reads what was saved
        return result
    callee = attribute_of(frame, func, base)
    is_known = callee.kind is not Kind.UNKNOWN or cls.attribute(name).is_set
    if base.kind is Kind.INSTANCE and not cls.attribute(name).is_set:
        if callees := with_overrides(frame, cls, name, callee if is_known else None, arguments):
            return call_any(frame, callees, arguments)
        if frame.is_model:
            return NONE  # a hook that the class does not define
    elif is_known:
        return call_value(frame, callee, arguments)
    if name == "save_for_backward":
        saved = fixed(Kind.TUPLE, [argument.value for argument in arguments.positional])
        remember(
            frame, arguments.node, base, "saved_tensors", UNKNOWN if arguments.unplaced else saved
        )
        return NONE
    attribute = arguments.get("name", 0)
    if name in facts.STATE_REGISTRARS and attribute:
        given = arguments.get(facts.STATE_REGISTRARS[name], 1)
        initial = given.value if given else UNKNOWN
        state = many(Kind.LIST, TENSOR) if initial.kind is Kind.LIST else follows_module(initial)
        remember(frame, arguments.node, base, name_given(attribute), state)
        return NONE
    if base.kind is Kind.INSTANCE and (cls.is_module or name in _TRANSFERS):
        return _call_torch_object_method(frame, name, receiver, arguments)
    if not name.startswith("_") and any(a.value.marks & Mark.TORCH for a in arguments.all()):
        frame.region.enclosing_loop().work |= (
            Activity.RUNS_MODEL
        )  # a model that the base class holds
    return None


def _call_torch_object_method(
    frame: Frame, name: str, receiver: Argument, arguments: Arguments
) -> Value | None:
    base = receiver.value

    if name in ("cpu", "to") or name in facts.DEVICE_METHODS:
        arguments.positional.insert(0, receiver)
        return transfers.convert(frame, name, arguments)
    if name == "forward":
        return call_model(frame, base, arguments)
    if name in ("add_module", "append", "extend", "insert"):
        replace(frame, receiver.node, with_submodules(base, arguments))
        return NONE
    if name == "compile":
        arguments.positional.insert(0, receiver)
        replace(frame, receiver.node, compile_function(frame, name, arguments))
        return NONE
    return call_module_method(name, base)


def _call_array_method(frame: Frame, name: str, receiver: Argument, arguments: Arguments) -> Value:
    if name in ("astype", "copy") and not receiver.value.sites:
        return ARRAY.but(rank=receiver.value.rank)
    if name in facts.MAKES_ARRAY or "size" in arguments.keywords:
        return ARRAY.but(rank=1)  # drawn by a generator of random numbers
    if name in ("reshape", "ravel", "view"):
        return receiver.value
    act = Act.WRITE if name in ("fill", "put", "sort") else Act.READ
    frame.touch(act, arguments.node, receiver.node, receiver.value)
    return NUMBER if name == "item" else ARRAY


def _call_tensor_method(
    frame: Frame, name: str, receiver: Argument, arguments: Arguments
) -> Value | None:
    """A method of a tensor, or of something that this very call shows to be one."""
    base = receiver.value
    if base.kind is Kind.NONE:
        base = UNKNOWN
    if not base.is_data and base.kind is not Kind.UNKNOWN:
        return None
    op = operations.lookup(f"Tensor.{'cuda' if name in facts.DEVICE_METHODS else name}")
    if op is None:
        return None
    if base.kind is not Kind.TENSOR:
        if name == "size":
            return SIZE if arguments.positional else SHAPE
        if name in facts.DTYPES and not base.may_be_tensor:
            return base.but(dtype=facts.dtype_class(facts.DTYPES[name]), origin=None)
        proves = op.tensor_only and name not in facts.MOVING_METHODS | guesses.MATH_METHODS
        if proves or (name == "backward" and not arguments.all()):
            base = frame.prove(receiver.node, base, TENSOR)
        elif name in facts.MOVING_METHODS or (
            name == "type" and transfers.type_named(arguments.first)
        ):
            pass  # modules and batches have these too, and each handler allows for that
        elif _is_used_as_tensor(frame, name, base):
            base = refine(TENSOR, base)
        elif name != "item" or base.marks & Mark.NUMPY:
            return None
    if name == "data_ptr" and base.pinned is False:
        frame.learn(receiver.node, base.but(pinned=None))  # as for `cudaHostRegister`
    arguments.positional.insert(0, Argument(base, receiver.node))
    if name in _TRANSFERS:
        return _TRANSFERS[name](frame, name, arguments)
    if op.name in creation.FROM_DATA:
        return creation.from_data(frame, op.name, arguments)
    if name == "backward":
        if base.device is Device.UNPLACED:  # training is a sign of the GPU
            frame.learn(receiver.node, base.but(device=Device.UNKNOWN))
        train(frame, arguments.node, base.device)
        return NONE
    return apply_operation(frame, op, arguments)


def _is_used_as_tensor(frame: Frame, method: str, value: Value) -> bool:
    if value.may_be_tensor:
        return method not in guesses.COMMON_METHODS
    # Without NumPy, the only arrays that a file knows are tensors.
    knows_others = value.marks & Mark.NUMPY or frame.program.modules.knows_other_arrays(
        frame.scope.path
    )
    is_array_method = method in guesses.ARRAY_METHODS or method in guesses.MATH_METHODS
    return is_array_method and not knows_others and not value.marks & Mark.FOREIGN


def _call_unknown_method(
    frame: Frame, name: str, receiver: Argument, arguments: Arguments
) -> Value:
    base, node = receiver.value, arguments.node
    if name == "backward":
        train(frame, node, arguments.first.device if arguments.first.is_data else Device.UNKNOWN)
        return NONE
    if name == "step":
        frame.region.enclosing_loop().work |= Activity.STEPS
    if name == "step" and not arguments.all():
        frame.steps.append(Signal.UPDATE)  # or a scheduler's
        return UNKNOWN
    if name == "replay" and base.const == "torch.cuda.CUDAGraph":
        frame.launch(node, Device.GPU, heavy=True)
        return NONE
    if name == "record_event":
        return record_event(frame, arguments)
    if name == "readinto":
        write_on_host(frame, node, arguments.positional[:1])
    if name == "capture_begin":
        regimes.begin(frame, Regime(Mode.CAPTURED, node), is_open=True)
    elif name == "capture_end":
        regimes.end_capture(frame)
    if name == "synchronize":
        frame.record(Halt(node))
        frame.steps.append(Signal.SYNCHRONIZE)
        return NONE
    if signs.TOKENIZER_KEYWORD in arguments.keywords:
        return call_value(frame, UNKNOWN, arguments)
    if name in facts.EXPORT_TESTS:
        return BOOLEAN.but(guard=RARELY)
    if name == "format":
        for value, argument in arguments.all():
            formatted(frame, argument, argument, value, "formatting")
        return TEXT
    lists_weights = name in facts.MODULE_TENSORS | facts.MODULE_NAMED_TENSORS
    sets_mode = name in ("eval", "train") and not arguments.all()
    if sets_mode or (lists_weights and base.device is not Device.HOST):
        return call_module_method(name, base.but(origin=None)) or UNKNOWN
    if base.kind in (Kind.UNKNOWN, Kind.DATA):
        entry = mapping_method(name, base if base.kind is Kind.DATA else piece_of(base))
        if entry is not None:
            return entry
        op = operations.lookup(f"Tensor.{name}")
        if op and name not in guesses.COMMON_METHODS:
            frame.doubt(base)
            frame.steps.append(Signal.MAY_WAIT)
            return piece_of(base).but(dtype="bool" if op.dtype == "bool" else None)
    if name in guesses.TEXT_METHODS:
        return Value(Kind.UNKNOWN, Device.HOST)
    if name in guesses.CONTAINER_METHODS:
        return piece_of(base)
    if base.device is Device.HOST and base.marks & Mark.NUMPY and not arguments.all():
        return UNKNOWN  # an object of OpenCV or the like, which knows nothing of torch's queue
    if callees := namesakes(frame, base, name, arguments):
        return call_any(frame, callees, arguments)
    if name == "load_state_dict":
        frame.steps.append(Signal.MAY_WAIT)
        return UNKNOWN
    let_warm(frame, node, receiver)
    owner = {Device.GPU: data(Device.GPU), Device.UNPLACED: UNPLACED}.get(base.device, NONE)
    return call_opaque(frame, name, arguments, owner)
