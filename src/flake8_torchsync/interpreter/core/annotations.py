"""What a type annotation says about a value."""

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
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Expression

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


def annotated(frame: Frame, node: Expression) -> Value:
    if isinstance(node, nodes.Quoted):
        return annotated(frame, node.value)
    if isinstance(node, nodes.Binary):
        return _union([annotated(frame, node.left), annotated(frame, node.right)])
    if isinstance(node, nodes.Subscript):
        return _generic(frame, node)
    if nodes.dotted(node) == "None":
        return NONE
    found = resolve(frame, node)
    if found.kind is Kind.CLASS:
        return Value(Kind.INSTANCE, Device.UNKNOWN, cls=found.cls)
    if found.name is None:
        return UNKNOWN
    container = _CONTAINERS.get(found.name.rpartition(".")[2].lower())
    return many(container, UNKNOWN) if container else _PLAIN.get(found.name, UNKNOWN)


def resolve(frame: Frame, node: Expression) -> Value:
    """Look a dotted name up without running anything."""
    if isinstance(node, nodes.Name):
        return _first(frame.lookup(node.value))
    if isinstance(node, nodes.Attribute):
        base = resolve(frame, node.value)
        if base.name:
            return _first(frame.program.modules.member(base, node.attr))
    return UNKNOWN


def _first(value: Value) -> Value:
    """Of imports that stand in for each other, any one will do."""
    return value.targets[0] if value.targets else value


def _generic(frame: Frame, node: nodes.Subscript) -> Value:
    name = resolve(frame, node.value).name or ""
    last = name.rpartition(".")[2]
    parts = [part for part in node.parts if not isinstance(part, nodes.Slice)]
    if not parts:
        return UNKNOWN
    if last in ("Annotated", "ClassVar", "Final", "Optional"):
        return annotated(frame, parts[0])
    if last == "Union":
        return _union([annotated(frame, part) for part in parts])
    if name.startswith("jaxtyping."):
        return annotated(frame, parts[0]).but(dtype=facts.JAXTYPING.get(last))
    kind = _CONTAINERS.get(last.lower())
    if kind is None:
        return annotated(frame, node.value)
    if kind is Kind.TUPLE and not isinstance(parts[-1], nodes.Dots):
        # `tuple[Tensor]` is often written for a tuple of any length.
        items = [annotated(frame, part) for part in parts]
        return fixed(kind, items) if len(items) > 1 else many(kind, items[0])
    return many(kind, annotated(frame, parts[-1 if kind is Kind.DICT else 0]))


def _union(members: list[Value]) -> Value:
    joined = join_all(members)
    # A member that we do not know may be an array or an image.
    return joined.marked(Mark.NUMPY) if UNKNOWN in members and joined.marks else joined
