"""Collectives over tensors only queue work. Those over Python objects wait for it."""

from typing import Any

from flake8_torchsync.knowledge.libraries.advice import Advice
from flake8_torchsync.knowledge.libraries.marks import mark


def all_reduce(*values: Any, **named: Any) -> Any:
    mark.queues(values, named)


all_gather = all_gather_into_tensor = broadcast = reduce_scatter_tensor = all_reduce
all_to_all = all_to_all_single = gather = reduce = reduce_scatter = scatter = all_reduce


def barrier() -> None:
    mark.idles()


def all_gather_object() -> None:
    mark.waits(Advice.SEND_TENSORS)


broadcast_object_list = gather_object = scatter_object_list = all_gather_object
