"""Calls on streams, events and GPUs, and collectives."""

from collections.abc import Callable

from flake8_torchsync.knowledge import facts
from flake8_torchsync.streams.machine import Machine, as_tensor, place_of, tensors_in
from flake8_torchsync.streams.objects import (
    HOST,
    CallArguments,
    Graph,
    Handle,
    HeapDevice,
    HeapEvent,
    ImportedName,
    Inert,
    Listing,
    Moment,
    Operand,
    Stream,
    Switch,
    Unknown,
)
from flake8_torchsync.syntax.nodes import Node


def place_named(machine: Machine, device: object) -> int | None:
    if isinstance(device, str):
        backend, _, index = device.partition(":")
        if backend != "cuda":
            return HOST if backend == "cpu" else None
        return machine.order.gpu(int(index) if index.isdecimal() else None)
    if isinstance(device, HeapDevice):
        return machine.order.gpu() if device.place is None else device.place
    if tensor := as_tensor(device):
        return tensor.memory.place
    return machine.order.gpu(device) if type(device) is int and device >= 0 else None


def new_device(machine: Machine, given: CallArguments) -> object:
    kind, index = given.value("type", 0), given.value("index", 1)
    if kind == "cuda" and index is None:
        return HeapDevice(None)  # whichever is current when it is used
    place = place_named(machine, index if kind == "cuda" else kind)
    return Inert() if place is None else HeapDevice(place)


def _gpu_given(machine: Machine, given: CallArguments) -> int | None:
    """The GPU that a call names, or None for the current one."""
    device = given.value("device", 0)
    place = place_named(machine, device)
    if device is not None and place in (None, HOST):
        machine.order.tells_gpus_apart = False
        return None
    return place


def _named(stream: Operand) -> object:
    if isinstance(stream.value, Stream) and not stream.value.is_default:
        is_query = getattr(getattr(stream.node, "func", None), "attr", "") == "current_stream"
        stream.value.spelled = stream.value.spelled if is_query else stream.node
    return stream.value


def _stream_given(machine: Machine, given: CallArguments) -> Stream | None:
    stream = given.get("stream", 0)
    if stream is None or stream.value is None:
        return None if given.is_open else machine.order.current_stream()
    value = _named(stream)
    return value if isinstance(value, Stream) else None


def _switch(machine: Machine, given: CallArguments) -> object:
    stream = given.get("stream", 0)
    return Inert() if stream is None or stream.value is None else Switch(stream=_named(stream))


def _set_stream(machine: Machine, given: CallArguments) -> None:
    if (stream := given.get("stream", 0)) and stream.value is not None:
        machine.order.set_stream(_named(stream))


def enter(machine: Machine, manager: Operand) -> Callable[[], None]:
    """Enter a stream or a switch, and return the way out. Anything else hides the stream."""
    order, target = machine.order, _named(manager)
    if isinstance(target, Graph):
        return _capture(machine, target)
    gpu, outer = order.gpu(), order.current_stream()
    if isinstance(target, Switch) and "gpu" in target.slots:
        order.set_gpu(target.slots["gpu"])
        return lambda: order.set_gpu(gpu)
    stream = target.slots["stream"] if isinstance(target, Switch) else target
    displaced = order.current_stream(stream.gpu if isinstance(stream, Stream) else None)
    order.set_stream(stream)

    def leave() -> None:
        if not isinstance(target, (Stream, Switch)):
            order.drain()
        order.set_stream(displaced)
        order.set_stream(outer)
        order.set_gpu(gpu)

    return leave


def _capture(machine: Machine, graph: Graph) -> Callable[[], None]:
    """It begins with a `synchronize`, and runs nothing."""
    machine.order.drain()
    machine.capturing = graph

    def leave() -> None:
        machine.capturing = None
        machine.heap.give_away(tensor for tensor, _ in (*graph.reads, *graph.writes))

    return leave


def replay(machine: Machine, graph: Graph, given: CallArguments) -> None:
    reads, writes = (
        list({id(t.memory): (t, n) for t, n in uses}.values())
        for uses in (graph.reads, graph.writes)
    )
    place = place_of([use for use in (*writes, *reads) if use[0].memory.place != HOST])
    machine.run(given.node, place, reads, writes)


def _graph_given(machine: Machine, given: CallArguments) -> object:
    graph = given.value("cuda_graph", 0)
    return graph if isinstance(graph, Graph) else Graph()


FUNCTIONS: dict[str, Callable[[Machine, CallArguments], object]] = {
    "Event": lambda machine, given: HeapEvent(),
    "Stream": lambda machine, given: Stream(machine.order.gpu(_gpu_given(machine, given))),
    "StreamContext": _switch,
    "current_stream": lambda m, given: m.order.current_stream(_gpu_given(m, given)) or Unknown(),
    "default_stream": lambda m, given: m.order.default_stream(_gpu_given(m, given)),
    "set_stream": _set_stream,
    "stream": _switch,
}
# Any object may have methods of these names, so they count only in torch's own modules.
TORCH_FUNCTIONS: dict[str, Callable[[Machine, CallArguments], object]] = {
    **FUNCTIONS,
    **dict.fromkeys(
        ("current_accelerator", "current_device", "current_device_index"),
        lambda machine, given: HeapDevice(machine.order.gpu()),
    ),
    **dict.fromkeys(
        ("device", "device_index", "device_of"),
        lambda machine, given: Switch(gpu=machine.order.gpu(_gpu_given(machine, given))),
    ),
    **dict.fromkeys(
        ("set_device", "set_device_index"),
        lambda machine, given: machine.order.set_gpu(machine.order.gpu(_gpu_given(machine, given))),
    ),
    "CUDAGraph": lambda machine, given: Graph(),
    "graph": _graph_given,
    "is_available": lambda machine, given: True,
    "_sleep": lambda machine, given: Inert(work=machine.run(given.node, machine.order.gpu(), ())),
    "synchronize": lambda m, given: m.order.wait_for_gpu(given.node, _gpu_given(m, given)),
}


def call_stream_method(
    machine: Machine, name: str, receiver: Operand, given: CallArguments
) -> object:
    stream, order, node = _named(receiver), machine.order, given.node
    assert isinstance(stream, Stream)
    if name == "wait_stream" and (other := _stream_given(machine, given)):
        order.wait(node, stream, order.moment(node, other))
    elif name == "wait_event" and isinstance(event := given.value("event", 0), HeapEvent):
        order.wait(node, stream, event.recorded)
    elif name == "record_event":
        event = given.value("event", 0) or HeapEvent()
        if isinstance(event, HeapEvent):
            _record(machine, node, event, stream)
        return event
    elif name in ("query", "synchronize"):
        order.wait_for_stream(node, stream)
    else:
        order.drain()
    return Inert()


def call_event_method(
    machine: Machine, name: str, event: HeapEvent, given: CallArguments
) -> object:
    order, node = machine.order, given.node
    if name == "record":
        _record(machine, node, event, _stream_given(machine, given))
    elif name == "wait":
        is_handle = isinstance(event, Handle)
        stream = order.current_stream() if is_handle else _stream_given(machine, given)
        if stream is None:
            order.drain()
        order.wait(
            node, None if isinstance(event, Handle) and event.on_host else stream, event.recorded
        )
    elif name in ("query", "synchronize"):
        order.wait(node, None, event.recorded)
    elif name == "elapsed_time":
        end = given.value("end_event", 0)
        if event.recorded and isinstance(end, HeapEvent) and end.recorded:
            machine.timers.measure(event.recorded, end.recorded)
    else:
        order.drain()
    return Unknown()


def _record(machine: Machine, node: Node, event: HeapEvent, stream: Stream | None) -> None:
    order, earlier = machine.order, event.recorded
    moment = order.moment(node, stream)
    if stream is None:
        moment = Moment(node, moment.time, {}, moment.time, order.default_stream(None))
    elif earlier and any(frame.branches for frame in machine.heap.frames):
        # The earlier record stands if this branch is not taken.
        later = {s: t for s, t in earlier.clock.items() if t > moment.clock.get(s, 0)}
        moment.clock.update(later)
    event.recorded = moment


def call_collective(machine: Machine, name: str, given: CallArguments) -> object:
    """All collectives share one stream, which waits for the current one first."""
    order, node = machine.order, given.node
    outputs = (given.get(keyword, 0) for keyword in facts.COLLECTIVE_OUTPUTS)
    output = None if name in facts.SENDS else next(filter(None, outputs), None)
    for operand in given.positional[:1]:
        as_tensor(operand.value, presume=True)
    writes = list(tensors_in(output)) if output else []
    reads = [use for operand in given.all() if operand is not output for use in tensors_in(operand)]
    place = place_of([*writes, *reads])
    current = order.current_stream(None if place == HOST else place)
    if current is None:
        order.drain()
        return Unknown()
    if name not in facts.ALWAYS_ASYNC and given.value("async_op") is not True:
        order.follow(None if place == HOST else current, order.moment(node, order.collectives))
        machine.run(node, place, reads, writes)
        return Unknown()
    order.follow(order.collectives, order.moment(node, current))
    order.collectives.spelled = current.spelled
    machine.run(node, place, reads, writes, order.collectives)
    handle = Handle()
    handle.recorded, handle.on_host = order.moment(node, order.collectives), place == HOST
    return handle


def call_batch(machine: Machine, given: CallArguments) -> object:
    """`batch_isend_irecv`, whose operations are each the arguments of a `P2POp`."""
    batch = given.value("p2p_op_list", 0)
    handles = []
    for operation in batch.items.known if isinstance(batch, Listing) else ():
        op, tensor = operation.items.known if isinstance(operation, Listing) else (None, None)
        if isinstance(op, ImportedName):
            one = CallArguments(given.node, [Operand(tensor, given.all()[0].node)])
            handles.append(call_collective(machine, op.dotted.rpartition(".")[2], one))
    # They are fused, so each handle stands for all.
    return Listing(handles[-1:], is_open=True)
