"""torchvision's operators, transforms and utilities. Most images stay on the host."""

from typing import Any

from flake8_torchsync.knowledge.libraries.advice import Advice
from flake8_torchsync.knowledge.libraries.marks import mark


def nms(boxes: Any) -> Any:
    mark.reads(boxes, Advice.ONE_NMS, strict=True)
    return boxes.long()


batched_nms = nms


def remove_small_boxes(boxes: Any) -> Any:
    mark.reads(boxes, Advice.BOX_MASK, strict=True)
    return boxes.long()


def normalize(tensor: Any, mean: Any = None) -> Any:
    # With a mean on the GPU the old function still waits, but that of `v2` does not.
    if mark.is_on_gpu(tensor) and not mark.is_on_gpu(mean):
        mark.waits(Advice.NORMALIZE)
    return tensor - 0


class Normalize:
    def __call__(self, tensor: Any) -> Any:
        return normalize(tensor)


class Compose:
    def __new__(cls, transforms: Any) -> Any:
        return Normalize() if mark.holds(transforms, Normalize) else mark.unknown()


def make_grid(tensor: Any, *, normalize: Any = False, value_range: Any = None) -> Any:
    finds_range = mark.is_one_of(normalize, True) and mark.is_one_of(value_range, None)
    if mark.is_on_gpu(tensor) and finds_range:
        mark.waits(Advice.VALUE_RANGE)
    return tensor - 0


def save_image(tensor: Any) -> None:
    if mark.is_on_gpu(tensor):
        mark.waits(Advice.SAVE_LATER, strict=True)


to_pil_image = save_image
