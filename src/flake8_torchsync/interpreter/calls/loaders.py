"""Datasets and `DataLoader`: where batches are, what they hold, and if they can be pinned."""

from flake8_torchsync.interpreter.core.arguments import Arguments
from flake8_torchsync.interpreter.core.effects import tensors_in
from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.interpreter.core.functions import link
from flake8_torchsync.model.values import NONE, UNKNOWN, Argument, Device, Kind, Mark, Value

_PLAIN = (Kind.TENSOR, Kind.ARRAY, Kind.NUMBER, Kind.TEXT, Kind.NONE)


def new_loader(frame: Frame, name: str, arguments: Arguments) -> Value:
    dataset, collate = arguments.get("dataset", 0), arguments.keywords.get("collate_fn")
    device = dataset.value.device if dataset and dataset.value.is_data else Device.HOST
    pinned = arguments.switch("pin_memory", 7)
    batch = _collated(frame, collate) if collate else NONE
    marks = 0 if all(part.kind in _PLAIN for part in tensors_in(batch)) else Mark.MAY_BE_OBJECT
    cls = frame.class_of(batch)
    if cls and not (cls.method("pin_memory") or cls.imported_bases):
        pinned, marks = False, marks | Mark.UNPINNABLE
    elif pinned is False:
        # Pinning would be needless, or would raise.
        parts = (*tensors_in(batch), *_samples(frame, dataset.value if dataset else NONE))
        if any(p.pinned or p.device is Device.GPU or p.marks & Mark.REPEATS for p in parts):
            pinned = None
    return Value(Kind.LOADER, device, marks, pinned=pinned, origin=arguments.node)


def tensor_dataset(frame: Frame, name: str, arguments: Arguments) -> Value:
    on_gpu = any(argument.value.device is Device.GPU for argument in arguments.all())
    return Value(Kind.DATA, Device.GPU if on_gpu else Device.HOST)


def view_of_datasets(frame: Frame, name: str, arguments: Arguments) -> Value:
    """What is split off or joined stays on the GPU."""
    parts = (part for dataset in tensors_in(arguments.first) for part in _samples(frame, dataset))
    on_gpu = any(part.device is Device.GPU for part in parts)
    return Value(Kind.DATA, Device.GPU) if on_gpu else UNKNOWN


def _collated(frame: Frame, collate: Argument) -> Value:
    collator = frame.class_of(collate.value)
    function = collator.method("__call__") if collator else frame.function_of(collate.value)
    if function is None:
        return NONE if collate.value.kind is Kind.NONE else UNKNOWN
    function.collates = True
    return link(frame, collate.node, function).result


def _samples(frame: Frame, dataset: Value) -> list[Value]:
    """The parts of what it hands out."""
    cls = frame.class_of(dataset)
    method = cls and (cls.method("__getitem__") or cls.method("__iter__"))
    if method:
        with frame.program.sketch():
            dataset = frame.program.run_of(method, (), frame.run).result
    return list(tensors_in(dataset))
