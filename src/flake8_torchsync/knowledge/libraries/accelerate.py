"""Hugging Face Accelerate."""

import logging
from typing import Any

from flake8_torchsync.knowledge.libraries.marks import mark

get_logger = logging.getLogger


class Accelerator:
    def prepare(self, *objects: Any) -> Any:
        return mark.on_gpu(objects)

    def unwrap_model(self, model: Any) -> Any:
        return model

    def backward(self, loss: Any) -> None:
        mark.trains()

    def gather(self, tensor: Any) -> Any:
        mark.queues(tensor)
        return mark.on_gpu(tensor)

    gather_for_metrics = reduce = gather

    def clip_grad_norm_(self) -> Any:
        return mark.on_gpu()

    def pad_across_processes(self, tensor: Any) -> Any:
        mark.waits("pad to a fixed length instead", strict=True)
        return mark.on_gpu(tensor)

    def log(self, values: Any) -> None:
        mark.reads(values, "log every N steps")

    def wait_for_everyone(self) -> None:
        mark.idles()


def gather_object(value: Any) -> None:
    mark.waits("gather a tensor with `accelerator.gather`", strict=True)
