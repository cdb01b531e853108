"""torchvision's operators, transforms and utilities. Most images stay on the host."""

from typing import Any

from flake8_torchsync.knowledge.libraries.marks import mark


def nms(boxes: Any) -> Any:
    mark.reads(boxes, "call it once for a whole batch", strict=True)
    return boxes.long()


batched_nms = remove_small_boxes = nms


def normalize(tensor: Any) -> Any:
    if mark.is_on_gpu(tensor):
        mark.waits("keep the mean and the deviation on the GPU, and write `(x - mean) / std`")
    return tensor - 0


class Normalize:
    def __call__(self, tensor: Any) -> Any:
        return normalize(tensor)


class Compose:
    def __new__(cls, transforms: Any) -> Any:
        return Normalize() if mark.holds(transforms, Normalize) else mark.unknown()


def make_grid(tensor: Any, *, normalize: Any = False) -> Any:
    if mark.is_on_gpu(tensor) and mark.is_one_of(normalize, True):
        mark.waits("make it every N steps, or scale the images yourself")
    return tensor - 0


def save_image(tensor: Any) -> None:
    if mark.is_on_gpu(tensor):
        mark.waits("keep the images on the GPU, and save them after the loop", strict=True)


to_pil_image = save_image
