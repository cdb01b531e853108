"""Hugging Face Accelerate."""

import logging
from typing import Any

from flake8_torchsync.knowledge.libraries.advice import Advice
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

    reduce = gather

    def gather_for_metrics(self, input_data: Any, use_gather_object: Any = False) -> Any:
        if mark.is_one_of(use_gather_object, True):
            gather_object(input_data)
            return mark.unknown()
        return self.gather(input_data)

    def clip_grad_norm_(self) -> Any:
        return mark.on_gpu()

    def pad_across_processes(self, tensor: Any) -> Any:
        mark.waits(Advice.FIXED_LENGTH, strict=True)
        return mark.on_gpu(tensor)

    def log(self, values: Any) -> None:
        mark.reads(values, Advice.EVERY_N_STEPS)

    def wait_for_everyone(self) -> None:
        mark.idles()


def gather_object(value: Any) -> None:
    mark.waits(Advice.SEND_TENSORS, strict=True)
