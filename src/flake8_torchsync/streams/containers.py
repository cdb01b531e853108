"""Lists, mappings and iterators, and the builtins that work on them."""

from collections.abc import Callable, Iterator
from itertools import chain, count, islice

from flake8_torchsync.streams.functions import call_routine
from flake8_torchsync.streams.machine import Machine, as_tensor
from flake8_torchsync.streams.objects import (
    MISSING,
    Bound,
    CallArguments,
    Cursor,
    Inert,
    Instance,
    Item,
    Items,
    Layer,
    Listing,
    Mapping,
    Operand,
    Routine,
    Unknown,
)

MAX_ITEMS = 16


def _unknowns() -> Iterator[object]:
    return (Unknown() for _ in count())


def cursor_of(machine: Machine, operand: Operand) -> Cursor:
    value, node = operand
    if isinstance(value, Instance) and isinstance(start := value.cls.member("__iter__"), Routine):
        value = call_routine(machine, start, CallArguments(node, [operand]))
    if isinstance(value, Instance) and isinstance(step := value.cls.member("__next__"), Routine):
        given = CallArguments(node, [Operand(value, node)])
        return Cursor((call_routine(machine, step, given) for _ in count()), False, value)
    if isinstance(value, Cursor):
        return value
    if isinstance(value, Layer):
        value = value.slots.get("layers")
    if isinstance(value, Mapping):
        value = Listing([key for key, _ in value.entries()], value.is_open)
    if isinstance(value, Listing):
        known, is_open = value.items
        return Cursor(chain(known, _unknowns() if is_open else ()), False, value)
    if tensor := as_tensor(value):
        return Cursor((tensor.piece(index) for index in count()), False, tensor)

    return Cursor(_unknowns(), False, value)


def items_of(machine: Machine, operand: Operand) -> Items:
    if isinstance(operand.value, Listing):
        return operand.value.items
    cursor = cursor_of(machine, operand)
    known = tuple(islice(cursor.rest, MAX_ITEMS + 1))
    return Items(known[:MAX_ITEMS], cursor.runs_code or len(known) > MAX_ITEMS)


def item_of(container: object, key: object) -> object:
    if isinstance(container, Layer):
        container = container.slots.get("layers")
    if isinstance(container, Listing):
        known, is_open = container.items
        if isinstance(key, slice):
            from_start = all(
                bound is None or bound >= 0 for bound in (key.start, key.stop, key.step)
            )
            return Listing(known[key] if from_start or not is_open else (), is_open)
        if isinstance(key, int) and (0 if is_open else -len(known)) <= key < len(known):
            return known[key]
    if isinstance(container, (Mapping, Unknown)) and not isinstance(key, slice):
        return container.slots.setdefault(Item(key), Unknown())
    return Unknown()


def store_item(machine: Machine, container: object, key: object, value: object) -> None:
    heap = machine.heap
    if isinstance(container, Listing):
        known, is_open = container.items
        if isinstance(key, int) and 0 <= key < len(known) and value is not MISSING:
            heap.store(container, "items", Items((*known[:key], value, *known[key + 1 :]), is_open))
        else:
            _forget(machine, container, value)
    elif isinstance(container, Mapping) and not isinstance(key, slice):
        heap.store(container, Item(key), value)
        container.is_open |= isinstance(key, Unknown)
    else:
        heap.give_away([value])
        if isinstance(container, Unknown) and not isinstance(key, slice):
            heap.store(container, Item(key), value)


def _forget(machine: Machine, listing: Listing, *values: object) -> None:
    machine.heap.give_away([listing.items, *values])
    machine.heap.store(listing, "items", Items((), True))


def call_list_method(machine: Machine, name: str, listing: Listing, given: CallArguments) -> object:
    (known, is_open), heap = listing.items, machine.heap
    first = given.value("", 0)
    if name in ("append", "extend") and given.positional:
        added = Items((first,)) if name == "append" else items_of(machine, given.positional[0])
        if is_open or heap.in_last_turn or len(known) >= MAX_ITEMS:
            heap.give_away([added])
            added = Items((), True)
        heap.store(listing, "items", Items(known + added.known, added.is_open))
    elif name == "clear":
        heap.store(listing, "items", Items(()))
    elif known and (name == "popleft" or (name == "pop" and first == 0)):
        heap.store(listing, "items", Items(known[1:], is_open))
        return known[0]
    elif known and name == "pop" and first is None and not is_open:
        heap.store(listing, "items", Items(known[:-1]))
        return known[-1]
    elif name not in ("copy", "count", "index"):
        _forget(machine, listing, *(operand.value for operand in given.all()))
    return Listing(known, is_open) if name == "copy" else Unknown()


def call_mapping_method(
    machine: Machine, name: str, mapping: Mapping, given: CallArguments
) -> object:
    entries, key = mapping.entries(), given.value("", 0)
    if name == "items":
        return Listing([Listing(entry) for entry in entries], mapping.is_open)
    if name in ("keys", "values"):
        return Listing([entry[name == "values"] for entry in entries], mapping.is_open)
    found = mapping.slots.get(Item(key), Unknown())
    if name == "pop":
        machine.heap.store(mapping, Item(key), MISSING)
    elif name != "get":
        machine.heap.give_away([mapping, *(operand.value for operand in given.all())])
        for each, _ in entries:
            machine.heap.store(mapping, Item(each), MISSING)
        mapping.is_open = True
    return found


def _range(machine: Machine, given: CallArguments) -> object:
    bounds = [operand.value for operand in given.positional]
    numbers = [bound for bound in bounds if isinstance(bound, int)]
    if 0 < len(numbers) == len(bounds) <= 3 and all(numbers[2:]):
        whole = range(*numbers)
        return Listing(whole[:MAX_ITEMS], is_open=bool(whole[MAX_ITEMS:]))
    start = bounds[0] if len(bounds) == 2 else 0 if len(bounds) == 1 else None
    return Listing(range(start, start + MAX_ITEMS) if isinstance(start, int) else (), is_open=True)


def _zip(machine: Machine, given: CallArguments) -> object:
    cursors = [cursor_of(machine, operand) for operand in given.positional]
    rows = map(Listing, zip(*(cursor.rest for cursor in cursors), strict=False))
    runs_code = any(cursor.runs_code for cursor in cursors)
    return Cursor(rows, runs_code, *cursors) if cursors and not given.is_open else Unknown()


def _enumerate(machine: Machine, given: CallArguments) -> object:
    start = given.value("start", 1) or 0
    indices = Cursor(count(start) if isinstance(start, int) else _unknowns(), False)
    return _zip(
        machine, CallArguments(given.node, [Operand(indices, given.node), *given.positional[:1]])
    )


def _list(machine: Machine, given: CallArguments) -> object:
    if not given.positional:
        return Listing(())
    return Listing(*items_of(machine, given.positional[0]))


def _reversed(machine: Machine, given: CallArguments) -> object:
    known, is_open = items_of(machine, given.positional[0])
    return Listing(() if is_open else known[::-1], is_open)


def _length(machine: Machine, given: CallArguments) -> object:
    value = given.value("", 0)
    return len(value.items.known) if isinstance(value, Listing) and not value.items[1] else Inert()


def _partial(machine: Machine, given: CallArguments) -> object:
    return Bound(given.value("", 0), given._replace(positional=given.positional[1:]))


def _with_argument(
    handler: Callable[[Machine, CallArguments], object],
) -> Callable[[Machine, CallArguments], object]:
    return lambda machine, given: handler(machine, given) if given.positional else Unknown()


_iter = _with_argument(lambda machine, given: cursor_of(machine, given.positional[0]))
FUNCTIONS: dict[str, Callable[[Machine, CallArguments], object]] = {
    **dict.fromkeys(("builtins.list", "builtins.tuple"), _list),
    **dict.fromkeys(("builtins.iter", "tqdm.auto.tqdm", "tqdm.tqdm"), _iter),
    "builtins.enumerate": _with_argument(_enumerate),
    "builtins.len": _length,
    "builtins.next": _with_argument(
        lambda machine, given: next(cursor_of(machine, given.positional[0]).rest, Unknown())
    ),
    "builtins.range": _range,
    "builtins.reversed": _with_argument(_reversed),
    "builtins.zip": _zip,
    "collections.deque": lambda m, given: Unknown() if given.get("maxlen", 1) else _list(m, given),
    "contextlib.nullcontext": lambda machine, given: None,
    "functools.partial": _partial,
}
