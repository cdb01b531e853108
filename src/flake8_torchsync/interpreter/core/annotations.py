"""What a type annotation says about a value."""

import libcst as cst

from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.knowledge import facts
from flake8_torchsync.model.values import (
    ARRAY,
    BOOLEAN,
    DTYPE,
    GPU_DEVICE,
    MODULE,
    NONE,
    NUMBER,
    SHAPE,
    TENSOR,
    TEXT,
    UNKNOWN,
    Device,
    Kind,
    Mark,
    Value,
    fixed,
    join_all,
    many,
    tensor,
)

_PLAIN = {
    "builtins.bool": BOOLEAN,
    "builtins.float": NUMBER,
    "builtins.int": NUMBER,
    "builtins.str": TEXT,
    "numpy.ndarray": ARRAY,
    "numpy.typing.NDArray": ARRAY,
    "torch.Size": SHAPE,
    "torch.Tensor": TENSOR,
    "torch.device": GPU_DEVICE,
    "torch.dtype": DTYPE,
    "torch.nn.Module": MODULE,
    "torch.nn.Parameter": TENSOR,
    **dict.fromkeys(facts.LOADERS, Value(Kind.LOADER, Device.UNKNOWN)),
    **dict.fromkeys(facts.SCALERS, Value(Kind.SCALER)),
    **{
        f"torch.{name}": tensor(Device.UNKNOWN, facts.dtype_class(exact))
        for name, exact in facts.TENSOR_TYPES.items()
        # `FloatTensor` is widely written for any tensor at all.
        if name != "FloatTensor"
    },
    "torch.FloatTensor": TENSOR,
}
_CONTAINERS = {
    **dict.fromkeys(("iterable", "iterator", "list", "sequence"), Kind.LIST),
    **dict.fromkeys(("defaultdict", "dict", "mapping", "ordereddict"), Kind.DICT),
    "tuple": Kind.TUPLE,
}
_MAX_QUOTED_LENGTH = 300


def annotated(frame: Frame, node: cst.BaseExpression) -> Value:
    if isinstance(node, cst.SimpleString):
        quoted = parse_quoted(node.raw_value)
        return annotated(frame, quoted) if quoted else UNKNOWN
    if isinstance(node, cst.BinaryOperation):
        return _union([annotated(frame, node.left), annotated(frame, node.right)])
    if isinstance(node, cst.Subscript):
        return _generic(frame, node)
    if isinstance(node, cst.Name) and node.value == "None":
        return NONE
    named = resolve(frame, node)
    if named.kind is Kind.CLASS:
        return Value(Kind.INSTANCE, Device.UNKNOWN, ref=named.ref)
    if named.kind is not Kind.NAME:
        return UNKNOWN
    name = str(named.ref)
    container = _CONTAINERS.get(name.rpartition(".")[2].lower())
    return many(container, UNKNOWN) if container else _PLAIN.get(name, UNKNOWN)


def resolve(frame: Frame, node: cst.BaseExpression) -> Value:
    """Look a dotted name up without running anything."""
    if isinstance(node, cst.Name):
        return frame.lookup(node.value)
    if isinstance(node, cst.Attribute):
        base = resolve(frame, node.value)
        if base.kind is Kind.NAME:
            return Value(Kind.NAME, ref=f"{base.ref}.{node.attr.value}")
    return UNKNOWN


def parse_quoted(text: str) -> cst.BaseExpression | None:
    if len(text) > _MAX_QUOTED_LENGTH:
        return None
    try:
        return cst.parse_expression(text.strip())
    except (cst.ParserSyntaxError, cst.CSTValidationError):
        return None


def _generic(frame: Frame, node: cst.Subscript) -> Value:
    name = str(resolve(frame, node.value).ref)
    last = name.rpartition(".")[2]
    parts = [part.slice.value for part in node.slice if isinstance(part.slice, cst.Index)]
    if not parts:
        return UNKNOWN
    if last in ("Annotated", "ClassVar", "Final", "Optional"):
        return annotated(frame, parts[0])
    if last == "Union":
        return _union([annotated(frame, part) for part in parts])
    if name.startswith("jaxtyping."):
        return annotated(frame, parts[0])._replace(dtype=facts.JAXTYPING.get(last))
    kind = _CONTAINERS.get(last.lower())
    if kind is None:
        return annotated(frame, node.value)
    if kind is Kind.TUPLE and not isinstance(parts[-1], cst.Ellipsis):
        # `tuple[Tensor]` is often written for a tuple of any length.
        items = [annotated(frame, part) for part in parts]
        return fixed(kind, items) if len(items) > 1 else many(kind, items[0])
    return many(kind, annotated(frame, parts[-1 if kind is Kind.DICT else 0]))


def _union(members: list[Value]) -> Value:
    joined = join_all(members)
    # A member that we do not know may be an array or an image.
    return joined.marked(Mark.NUMPY) if UNKNOWN in members and joined.marks else joined
