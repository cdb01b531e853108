"""What comes out of a value that is iterated or unpacked."""

from collections.abc import Iterable

from flake8_torchsync.model.values import (
    ARRAY,
    MODULE,
    SEQUENCES,
    TEXT,
    UNKNOWN,
    Device,
    Kind,
    Mark,
    Value,
    fixed,
)

_PROVENANCE = Mark.TORCH | Mark.NUMPY | Mark.ITEM | Mark.HOST_NAMED | Mark.COUNTS_STEPS


def element_of(value: Value) -> Value:
    kind = value.kind
    if kind in SEQUENCES:
        element = value.element or UNKNOWN
        from_generator = value.run is not None
        return element.marked(Mark.PART) if element.sites and not from_generator else element
    if kind is Kind.TENSOR:
        rank = value.rank - 1 if value.rank else None
        return value.but(rank=rank, marks=value.marks | Mark.PART, built_in=None, guard=None)
    if kind is Kind.DATA:
        return value
    if kind is Kind.LOADER:
        if value.device is Device.UNKNOWN:
            return Value(Kind.DATA, Device.UNKNOWN, Mark.TORCH | Mark.ITEM)
        marks = Mark.TORCH | Mark.BATCH | value.marks & (Mark.UNPINNABLE | Mark.MAY_BE_OBJECT)
        return Value(Kind.DATA, value.device, marks, pinned=value.pinned, origin=value.origin)
    if kind is Kind.MODULE:
        return (value.element or MODULE).but(device=value.device)
    if kind is Kind.ARRAY:
        return ARRAY
    if kind is Kind.TEXT:
        return TEXT
    if kind is Kind.DICT:
        return UNKNOWN
    return piece_of(value)


def piece_of(value: Value) -> Value:
    """An item or attribute of something unknown. Its provenance is all that we know."""
    if value.kind is not Kind.UNKNOWN and value.kind is not Kind.DATA:
        return UNKNOWN
    return Value(Kind.UNKNOWN, value.device, value.marks & _PROVENANCE)


def taken_in_loop(iterable: Value) -> Value:
    """The loop variable. Items of an unknown iterable may be batches from a loader."""
    element = element_of(iterable)
    if element.kind is Kind.UNKNOWN and not (
        element.may_be_tensor or element.marks & Mark.COUNTS_STEPS
    ):
        return element.marked(Mark.ITEM)
    return element.marked(Mark.ROW) if iterable.is_device_data else element


def look_up(mapping: Value, key: Value) -> Value:
    if mapping.items and isinstance(mapping.const, tuple) and key.const in mapping.const:
        return mapping.items[mapping.const.index(key.const)]
    element = mapping.element or UNKNOWN
    return element.marked(Mark.PART) if element.sites else element


def entries_of(mapping: Value) -> list[tuple[object, Value]]:
    """A key is None where it is not known."""
    if isinstance(mapping.const, tuple) and mapping.items is not None:
        return list(zip(mapping.const, mapping.items, strict=True))
    return [(None, mapping if mapping.kind is Kind.DATA else mapping.element or UNKNOWN)]


def dict_of(entries: Iterable[tuple[object, Value]]) -> Value:
    pairs = list(entries)
    if any(key is None for key, _ in pairs):
        return fixed(Kind.DICT, [item for _, item in pairs])
    merged = dict(pairs)
    return fixed(Kind.DICT, list(merged.values()), tuple(merged))
