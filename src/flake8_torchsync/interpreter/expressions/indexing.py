"""Reading and storing through `[]`."""

from typing import NamedTuple

from flake8_torchsync.interpreter.core.attributes import replace
from flake8_torchsync.interpreter.core.effects import BUFFERS, as_number, new_on_host, read_on_host
from flake8_torchsync.interpreter.core.frame import Frame, key_of
from flake8_torchsync.interpreter.core.functions import call_function
from flake8_torchsync.interpreter.core.iteration import element_of, look_up, piece_of
from flake8_torchsync.interpreter.core.settings import note_stored_state, note_variable
from flake8_torchsync.model import roles
from flake8_torchsync.model.events import Cause
from flake8_torchsync.model.steps import Act
from flake8_torchsync.model.values import (
    ARRAY,
    CONTAINERS,
    SEQUENCES,
    TENSOR,
    UNKNOWN,
    Argument,
    Device,
    Kind,
    Mark,
    Value,
    data,
    fixed,
    innermost,
    join,
    many,
    refine,
    tensor,
)
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Expression

_PYTHON_INDEXED = (*SEQUENCES, Kind.TEXT, Kind.MODULE, Kind.ARRAY)


class Index(NamedTuple):
    """The parts of a subscript, sorted by how torch treats them."""

    plain: list[Argument]  # every part that is not a slice
    masks: list[Argument]
    scalars: list[Argument]  # 0-dim tensors, which torch reads as numbers
    tensors: list[Argument]  # other tensors that may be on the GPU
    on_host: list[Argument]  # lists, arrays and host tensors
    slices: int
    covers: int  # Mark.PART or Mark.PREFIX, unless it takes everything


def _evaluate_index(frame: Frame, node: nodes.Subscript) -> Index:
    index = Index([], [], [], [], [], 0, 0)
    slices = covers = 0
    for part in node.parts:
        if isinstance(part, nodes.Slice):
            slices += 1
            for bound in (part.lower, part.upper, part.step):
                if bound is not None:
                    as_number(frame, bound, frame.evaluate(bound), "a slice bound")
            covers |= Mark.PART if part.lower else Mark.PREFIX if part.upper else 0
            if part.step or (slices > 1 and (part.lower or part.upper)):
                covers |= Mark.GAPS | Mark.PART
        else:
            argument = Argument(frame.evaluate(part), part)
            _sort_part(index, argument, alone=len(node.parts) == 1)
            covers |= 0 if argument.value.kind in (Kind.NONE, Kind.OTHER) else Mark.PART
            covers |= Mark.GAPS if slices and argument.value.kind is Kind.NUMBER else 0
    return index._replace(slices=slices, covers=covers)


def _sort_part(index: Index, argument: Argument, alone: bool) -> None:
    value = argument.value
    if value.kind is Kind.TUPLE and alone:
        # A lone tuple is one index for each dimension.
        for item in value.items or [value.element or UNKNOWN] * 2:
            _sort_part(index, Argument(item, argument.node), alone=False)
        return
    index.plain.append(argument)
    if value.kind in SEQUENCES:
        if innermost(value).kind is Kind.NUMBER:
            index.on_host.append(argument)
    elif value.kind is Kind.ARRAY:
        if value.rank:
            index.on_host.append(argument)
    elif value.may_be_tensor:
        if value.device is Device.HOST:
            if value.kind is Kind.TENSOR and value.rank != 0:
                index.on_host.append(argument)
        elif value.dtype == "bool":
            index.masks.append(argument)
        elif value.kind is Kind.TENSOR:
            (index.scalars if value.rank == 0 else index.tensors).append(argument)


def evaluate_subscript(frame: Frame, node: nodes.Subscript) -> Value:
    base = frame.evaluate(node.value)
    if base.kind is Kind.NAME:
        base = UNKNOWN
    index = _evaluate_index(frame, node)
    key = key_of(node)
    if key in frame.names.values:
        return frame.names.values[key]
    first = index.plain[0].value if index.plain else UNKNOWN
    cls = frame.class_of(base) if base.kind is Kind.INSTANCE else None
    if cls and (method := cls.method("__getitem__")) and not roles.prepares_data(method):
        return call_function(frame, node, method, None, base)
    if base.kind is Kind.DICT:
        return look_up(base, first)
    if base.kind in _PYTHON_INDEXED:
        for part in (*index.scalars, *index.tensors):
            as_number(frame, part.node, part.value, "an index")
        return _in_ring(_python_item(base, index, first), first)
    if base.kind is Kind.TENSOR and first.kind is Kind.TEXT:
        return data(base.device)  # a TensorDict, which has a tensor's methods
    if any(mask.value.is_data for mask in index.masks):
        base = frame.prove(node.value, base, TENSOR)
    if base.kind is Kind.TENSOR or (base.kind is Kind.DATA and _is_array_index(index)):
        return _in_ring(_tensor_item(frame, node, refine(TENSOR, base), index), first)
    if base.kind is Kind.DATA:
        return base
    if base.may_be_tensor and _is_array_index(index):
        return _tensor_item(frame, node, refine(TENSOR, base), index)
    for part in index.scalars:
        as_number(frame, part.node, part.value, "an index")
    for part in index.plain:
        if part.value.dtype == "bool":
            frame.doubt(part.value)
    return piece_of(base).but(dtype=base.dtype)


def _in_ring(item: Value, position: Value) -> Value:
    return item.marked(Mark.RING) if item.sites and position.marks & Mark.RING else item


def _is_array_index(index: Index) -> bool:
    """No list, tuple or dict takes it."""
    if any(part.value.kind is Kind.TEXT for part in index.plain):
        return False
    return (
        bool(index.masks or index.on_host or index.tensors) or index.slices + len(index.plain) > 1
    )


def _python_item(base: Value, index: Index, first: Value) -> Value:
    if base.kind is Kind.ARRAY:
        if base.sites and not index.on_host:
            return base.marked(index.covers)
        if index.plain and not index.on_host:
            return ARRAY
        return ARRAY.but(rank=base.rank).marked(base.marks & Mark.SPACED * (index.slices == 1))
    if index.slices:
        if base.kind not in SEQUENCES:
            return base.but(const=None)
        element = base.element
        if element and element.kind is Kind.NUMBER:
            element = element.but(sites=frozenset())  # some durations are left out
        return many(base.kind, element).marked(base.marks)
    position = first.const
    if base.items and type(position) is int and -len(base.items) <= position < len(base.items):
        return base.items[position]
    return element_of(base)


def _consult_host(
    frame: Frame, node: nodes.Subscript, base: Value, index: Index, what: str = "index"
) -> None:
    """The waits that reading and storing share."""
    for part in index.scalars:
        as_number(frame, part.node, part.value, "an index")
    if base.device is Device.HOST:
        batches = [p for p in index.plain if p.value.kind is Kind.DATA]
        for part in (*index.tensors, *index.masks, *batches):
            if part.value.device is Device.GPU:
                what = "an index into a host tensor"
                frame.wait(Cause.NUMBER, part.node, part.node, part.value, what, curable=True)
        return
    for part in index.on_host:
        # An unknown tensor that is indexed by host memory may well be on the host itself.
        is_listed = part.value.kind in SEQUENCES or part.value.built_in
        in_step = frame.run.function and roles.runs_every_step(frame.run.function)
        sure = is_listed or base.device is Device.GPU or in_step
        if sure and part.value.dtype != "bool":
            frame.wait(Cause.BUILT, part.node, part.node, part.value, what)


def _tensor_item(frame: Frame, node: nodes.Subscript, base: Value, index: Index) -> Value:
    _consult_host(frame, node, base, index)
    copies = bool(index.masks or index.tensors or index.on_host)
    if base.device is not Device.HOST:
        for mask in index.masks[:1]:
            frame.wait(Cause.SHAPE, node, mask.node, mask.value, "mask indexing")
        if copies:
            frame.launch(node, base.device)
    unknown = [p.value for p in index.plain if p.value.kind in (Kind.UNKNOWN, Kind.DATA, Kind.LIST)]
    for value in unknown:
        frame.doubt(value)
    rank = None
    if base.rank is not None and not (copies or unknown):
        kinds = [part.value.kind for part in index.plain]
        dropped = len(kinds) - kinds.count(Kind.NONE) - kinds.count(Kind.OTHER)
        rank = max(base.rank - dropped + kinds.count(Kind.NONE), 0)
    elif base.rank == 1 and len(index.plain) == 1:
        rank = 1 if index.masks else index.plain[0].value.rank
    result = tensor(base.device, base.dtype, rank)
    if base.device is not Device.HOST:
        by_turn = any(part.value.marks & Mark.COUNTER for part in index.plain)
        kept = base.marks & (Mark.ROW | Mark.OFFLOADED | Mark.KEPT * (not copies))
        return result.marked(kept | Mark.ROW * by_turn)
    if copies:
        read_on_host(frame, node, node.value, base)
        return new_on_host(node, result, [base])
    marks = base.marks | index.covers
    return base.but(rank=rank, marks=marks, pinned=base.pinned and (not unknown or None))


def store_item(frame: Frame, node: nodes.Subscript, value: Value, source: Expression) -> None:
    base = frame.evaluate(node.value)
    index = _evaluate_index(frame, node)
    first = index.plain[0].value if index.plain else UNKNOWN
    key = key_of(node)
    if base.name == "os.environ":
        note_variable(frame, node, first.const, value)
    note_stored_state(frame, node, base, first.const, value)
    if base.kind in CONTAINERS:
        if base.kind is not Kind.DICT:
            for part in (*index.scalars, *index.tensors):
                as_number(frame, part.node, part.value, "an index")
        replace(
            frame, node.value, _with_item(base, first, element_of(value) if index.slices else value)
        )
    elif base.kind is Kind.DATA and not _is_array_index(index):
        if key is None and value.is_data:
            frame.learn(node.value, base.but(device=value.device, pinned=None))
    elif base.kind in BUFFERS and base.device is Device.HOST:
        _store_on_host(frame, node, base, index, Argument(value, source))
    elif base.is_data or index.masks or (base.may_be_tensor and _is_array_index(index)):
        _store_on_device(frame, node, refine(TENSOR, base), index, Argument(value, source))
    if key is not None:
        frame.names.update(key, value)


def _with_item(container: Value, key: Value, item: Value) -> Value:
    keys = container.const
    if isinstance(keys, tuple) and container.items is not None and key.const is not None:
        entries = {**dict(zip(keys, container.items, strict=True)), key.const: item}
        return fixed(Kind.DICT, list(entries.values()), tuple(entries))
    return many(container.kind, join(container.element, item) if container.element else item)


def _store_on_host(
    frame: Frame, node: nodes.Subscript, base: Value, index: Index, stored: Argument
) -> None:
    _consult_host(frame, node, base, index)
    value = stored.value
    if value.is_data and (
        value.device is Device.GPU or (value.is_device_tensor and value.rank == 0)
    ):
        frame.wait(Cause.READ, node, stored.node, value, "storing into a host buffer")
    read_on_host(frame, stored.node, stored.node, value)
    frame.touch(Act.WRITE, node, node.value, base.marked(index.covers))
    if base.built_in is not None:
        frame.learn(node.value, base.but(built_in=None, guard=None))  # now it holds data


def _store_on_device(
    frame: Frame, node: nodes.Subscript, base: Value, index: Index, stored: Argument
) -> None:
    value = stored.value
    in_each_row = len(node.parts) == 2 and [p.node for p in index.on_host] == [node.parts[0]]
    is_one_hot = in_each_row and not (index.slices or value.is_data)
    _consult_host(frame, node, base, index, "index of rows" if is_one_hot else "index")
    # A mask is filled through indices, not through another mask.
    integers = [p for p in index.tensors if p.value.dtype == "int" or base.dtype == "bool"]
    if index.masks:
        # One mask and one number become a `masked_fill_`, which does not wait.
        if value.is_device_data or len(index.masks) > 1 or index.tensors:
            mask = index.masks[0]
            frame.wait(Cause.SHAPE, node, mask.node, mask.value, "mask assignment")
    elif value.kind is Kind.NUMBER and not index.on_host:
        numbers = [part for part in index.plain if part.value.kind is Kind.NUMBER]
        if integers:
            frame.wait(Cause.BUILT, node, stored.node, value, "store")
        elif not index.slices and len(numbers) == len(index.plain) == base.rank:
            frame.wait(Cause.BUILT, node, stored.node, value, "store one")
    elif (
        value.is_data
        and value.device is Device.HOST
        and value.rank != 0
        and base.device is Device.GPU
    ):
        frame.wait(Cause.UPLOAD, node, stored.node, value, "copy")
    frame.launch(node, base.device)
