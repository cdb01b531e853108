"""Python's builtins, and the methods of its containers and strings."""

from collections.abc import Callable

from flake8_torchsync.interpreter.core import caches, guards
from flake8_torchsync.interpreter.core.annotations import annotated
from flake8_torchsync.interpreter.core.arguments import Arguments
from flake8_torchsync.interpreter.core.attributes import member_of, name_given, remember, replace
from flake8_torchsync.interpreter.core.effects import (
    add_up,
    as_number,
    formatted,
    read_on_host,
    value_taken,
)
from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.interpreter.core.functions import call_function
from flake8_torchsync.interpreter.core.iteration import element_of, look_up, piece_of, taken_in_loop
from flake8_torchsync.model.events import Cause, Traits, Use, Wait
from flake8_torchsync.model.regions import Activity, Rarity
from flake8_torchsync.model.steps import Advance, Enter, Signal
from flake8_torchsync.model.symbols import ANY_NAME
from flake8_torchsync.model.values import (
    BOOLEAN,
    CONTAINERS,
    COUNTER,
    NONE,
    NUMBER,
    OTHER,
    RARELY,
    SEQUENCES,
    SIZE,
    TEXT,
    UNKNOWN,
    Argument,
    Consequence,
    Device,
    Guard,
    Kind,
    Mark,
    Value,
    fixed,
    join,
    join_all,
    many,
    tensor,
)
from flake8_torchsync.syntax import nodes

Handler = Callable[[Frame, str, Arguments], Value]


def _reduce(frame: Frame, name: str, arguments: Arguments) -> Value:
    """`any`, `all`, `sum`, `max`, `min` and `sorted`."""
    node, positional = arguments.node, arguments.positional
    if not positional:
        return UNKNOWN
    value, subject = positional[0]
    several = name in ("max", "min") and len(positional) > 1
    if several:
        tensors = [argument for argument in positional if argument.value.is_device_tensor]
        element, subject = (
            tensors[0] if tensors else (join_all(a.value for a in positional), subject)
        )
        for argument in positional:
            frame.doubt(argument.value)
    else:
        element = element_of(value)
        _use_up(frame, node, value)
        frame.doubt(value)
        read_on_host(frame, node, subject, value)
    if value.kind is Kind.TENSOR and not several:
        if value.rank == 0:
            return UNKNOWN  # to walk it would raise, so this path is never taken
        # A key, a start or an order has no twin among the tensor's methods.
        use = Use.ELEMENT if len(arguments.all()) > 1 else Use.OTHER
        frame.record(Wait(node, Cause.WALK, subject, Traits.of(value), name, use=use))
        if name == "sum":
            frame.launch(node, value.device)
        elif value.device is not Device.HOST:
            frame.steps.append(Signal.WAIT)
    elif element.is_device_tensor and name != "sum" and "key" not in arguments.keywords:
        frame.wait(Cause.COMPARE, node, subject, element if several else value, name)
        element = element.but(rank=0)
    if name in ("any", "all"):
        return BOOLEAN.but(guard=element.guard)
    if name == "sorted":
        return many(Kind.LIST, element)
    if element.kind is Kind.NUMBER:
        if name == "sum":
            add_up(frame, element)
        return NUMBER.marked(element.marks)
    if element.is_data:
        result = tensor(element.device, None if name == "sum" else element.dtype, element.rank)
        return result.marked(element.marks & Mark.ROW if several else 0)
    return piece_of(element)


def _use_up(frame: Frame, node: nodes.Call, iterable: Value) -> None:
    """A generator runs only now."""
    if iterable.run is not None:
        frame.steps.append(Enter(node, iterable.run, []))


def to_number(frame: Frame, name: str, arguments: Arguments) -> Value:
    """`float`, `int`, `bool`, `complex` and all of `math`."""
    for value, node in arguments.positional:
        if value.is_device_tensor or (value.is_device_data and name != "bool"):
            frame.wait(Cause.READ, arguments.node, node, value, f"`{name}()`")
        elif name == "float" and _is_kept_by_object(frame, node) and value.const is None:
            frame.steps.append(Signal.MAY_WAIT)  # a meter may have been given tensors
        frame.doubt(value)
        read_on_host(frame, arguments.node, node, value)
        value_taken(frame, arguments.node, node, value)
    first = arguments.first
    read = first.origin if first.kind is Kind.NUMBER else None
    if first.is_device_data:
        read = arguments.node
    if name in ("math.isnan", "math.isinf", "math.isfinite"):
        return BOOLEAN.but(
            guard=RARELY.negated() if name == "math.isfinite" else RARELY, origin=read
        )
    if first.kind is Kind.CLOCK or (first.kind is Kind.NUMBER and name == "bool"):
        return first
    return Value(Kind.NUMBER, marks=first.marks if first.kind is Kind.NUMBER else 0, origin=read)


def _is_kept_by_object(frame: Frame, node: nodes.Expression) -> bool:
    owner = node.value if isinstance(node, nodes.Attribute) else None
    return isinstance(owner, nodes.Name) and frame.lookup(owner.value).kind is Kind.INSTANCE


def _same_number(frame: Frame, name: str, arguments: Arguments) -> Value:
    """`abs` and `round`."""
    value = arguments.first
    return value.but(const=None, built_in=None, guard=None, pinned=None, origin=None)


def make_range(frame: Frame, name: str, arguments: Arguments) -> Value:
    for value, node in arguments.positional:
        as_number(frame, node, value, "a bound of `range`")
    of_length = any(argument.value.marks & Mark.SIZE for argument in arguments.positional)
    return many(Kind.LIST, COUNTER).marked(Mark.SIZE if of_length else 0)


def _show(frame: Frame, name: str, arguments: Arguments) -> Value:
    """`print`, `str`, `repr` and `format`."""
    for value, node in (*arguments.positional, *arguments.unplaced):
        formatted(frame, node, node, value, "printing" if name == "print" else "formatting")
    if name == "print":
        return NONE
    return TEXT.but(device=arguments.first.device) if arguments.first.kind is Kind.DEVICE else TEXT


def _collect(frame: Frame, name: str, arguments: Arguments) -> Value:
    kind = Kind.TUPLE if name == "tuple" else Kind.LIST
    value = arguments.first
    if not arguments.positional:
        return fixed(kind, [])
    _use_up(frame, arguments.node, value)
    return (
        value.but(kind=kind, run=None) if value.kind in SEQUENCES else many(kind, element_of(value))
    )


def _dict(frame: Frame, name: str, arguments: Arguments) -> Value:
    if arguments.positional or arguments.unplaced:
        return many(Kind.DICT, UNKNOWN)
    items = [argument.value for argument in arguments.keywords.values()]
    return fixed(Kind.DICT, items, tuple(arguments.keywords))


def _zip(frame: Frame, name: str, arguments: Arguments) -> Value:
    if arguments.unplaced:
        return many(Kind.LIST, many(Kind.TUPLE, UNKNOWN))
    items = [taken_in_loop(argument.value) for argument in arguments.positional]
    return many(
        Kind.LIST, fixed(Kind.TUPLE, [COUNTER, *items[:1]] if name == "enumerate" else items)
    )


def _isinstance(frame: Frame, name: str, arguments: Arguments) -> Value:
    if len(arguments.positional) != 2:
        return BOOLEAN
    (value, node), (_, classes) = arguments.positional
    listed = classes.elements if isinstance(classes, nodes.Tuple) else [classes]
    guard = guards.instance_test(node, value, [annotated(frame, cls) for cls in listed])
    return BOOLEAN.but(guard=guard)


def _getattr(frame: Frame, name: str, arguments: Arguments) -> Value:
    base, attribute, default = arguments.first, arguments.get("", 1), arguments.get("", 2)
    if attribute is None:
        return UNKNOWN
    wanted, cls = name_given(attribute), frame.class_of(base)
    frame.attributes_tested.append(wanted)
    if name == "hasattr":
        if wanted == "item" and not base.may_be_tensor:
            # This is how code accepts NumPy scalars as well.
            return BOOLEAN.but(guard=Guard(Consequence(Rarity.FALLBACK)))
        return BOOLEAN
    if cls is None:
        return piece_of(base)
    found = member_of(frame, arguments.node, base, wanted)
    never_set = not (cls.attribute(wanted).is_set or cls.member(wanted) or cls.imported_bases)
    is_missing = never_set and not (wanted.endswith(ANY_NAME) or cls.pattern_for(wanted))
    return default.value if default and is_missing else found


def _setattr(frame: Frame, name: str, arguments: Arguments) -> Value:
    if len(arguments.positional) == 3:
        base, attribute, stored = arguments.positional
        remember(frame, arguments.node, base.value, name_given(attribute), stored.value)
    return NONE


def _map(frame: Frame, name: str, arguments: Arguments) -> Value:
    function = arguments.first
    each = Arguments(arguments.node)
    each.positional = [
        Argument(element_of(value), node) for value, node in arguments.positional[1:]
    ]
    if function.name in ("builtins.bool", "builtins.float", "builtins.int"):
        return many(Kind.LIST, to_number(frame, function.name.partition(".")[2], each))
    own = frame.function_of(function)
    if own is None:
        return UNKNOWN
    result = call_function(frame, arguments.node, own, each, function.element)
    return many(Kind.LIST, result)


def _next(frame: Frame, name: str, arguments: Arguments) -> Value:
    if arguments.first.run is not None:
        frame.steps.append(Advance(arguments.node, arguments.first.run))
    elif arguments.first.kind is Kind.LOADER:
        frame.region.enclosing_loop().work |= (
            Activity.FEEDS if frame.region.enclosing_loop().loop else 0
        )
    return taken_in_loop(arguments.first)


def _divmod(frame: Frame, name: str, arguments: Arguments) -> Value:
    if len(arguments.positional) != 2:
        return UNKNOWN
    guard = guards.remainder(*(argument.value for argument in arguments.positional))
    return fixed(Kind.TUPLE, [NUMBER, Value(Kind.NUMBER, marks=Mark.RING, guard=guard)])


def _returns(value: Value) -> Handler:
    return lambda frame, name, arguments: value


BUILTINS: dict[str, Handler] = {
    **dict.fromkeys(("all", "any", "max", "min", "sorted", "sum"), _reduce),
    **dict.fromkeys(("bool", "complex", "float", "int"), to_number),
    **dict.fromkeys(("abs", "round"), _same_number),
    **dict.fromkeys(("format", "print", "repr", "str"), _show),
    **dict.fromkeys(("list", "tuple"), _collect),
    **dict.fromkeys(("enumerate", "zip"), _zip),
    **dict.fromkeys(("getattr", "hasattr"), _getattr),
    **dict.fromkeys(("frozenset", "open", "set", "slice", "type"), _returns(OTHER)),
    "callable": _returns(BOOLEAN),
    "dict": _dict,
    "isinstance": _isinstance,
    "len": _returns(SIZE),
    "map": _map,
    "divmod": _divmod,
    "next": _next,
    "setattr": _setattr,
    "staticmethod": lambda frame, name, arguments: (
        arguments.first if arguments.first.name else UNKNOWN
    ),
}


def call_container_method(
    frame: Frame, name: str, receiver: Argument, arguments: Arguments
) -> Value:
    value, first = receiver.value, arguments.first
    if name in ("append", "appendleft", "extend", "insert") and arguments.positional:
        added = element_of(first) if name == "extend" else arguments.positional[-1].value
        if added.kind is Kind.NUMBER and not frame.region.loop:
            added = added.but(sites=frozenset())  # only some durations are kept
        replace(frame, receiver.node, many(value.kind, join(value.element or NONE, added)))
        return NONE
    if name in ("index", "count", "remove") and first.is_device_tensor:
        frame.wait(
            Cause.CONDITION, arguments.node, arguments.positional[0].node, first, f"`.{name}()`"
        )
    if name in ("index", "count"):
        return NUMBER
    if name == "clear":
        caches.note_reset(frame.region, receiver.node)
    if name == "copy":
        return value
    if value.kind is not Kind.DICT:
        return element_of(value) if name in ("pop", "popleft") else UNKNOWN
    if name in ("update", "setdefault"):
        given = [argument.value for argument in arguments.all()][name == "setdefault" :]
        elements = [v.element or UNKNOWN if v.kind in CONTAINERS else v for v in given]
        replace(frame, receiver.node, many(Kind.DICT, join_all([value.element or NONE, *elements])))
        return UNKNOWN
    return mapping_method(name, look_up(value, first)) or UNKNOWN


def mapping_method(name: str, element: Value) -> Value | None:
    if name == "items":
        return many(Kind.LIST, fixed(Kind.TUPLE, [Value(Kind.UNKNOWN, Device.HOST), element]))
    if name == "values":
        return many(Kind.LIST, element)
    return element if name in ("get", "pop") else None


def call_text_method(frame: Frame, name: str, receiver: Value, arguments: Arguments) -> Value:
    if name == "format":
        for value, node in arguments.all():
            formatted(frame, node, node, value, "formatting")
        return receiver.but(const=None)
    return (
        TEXT if name in ("join", "lower", "replace", "strip") else Value(Kind.UNKNOWN, Device.HOST)
    )
