"""Collectives over tensors only queue work. Those over Python objects wait for it."""

from typing import Any

from flake8_torchsync.knowledge.libraries.marks import mark


def all_reduce(*values: Any, **named: Any) -> Any:
    mark.queues(values, named)


all_gather = all_gather_into_tensor = broadcast = reduce_scatter_tensor = all_reduce


def barrier() -> None:
    mark.idles()


def all_gather_object() -> None:
    mark.waits("send a tensor instead, or exchange the objects once after the loop")


broadcast_object_list = gather_object = all_gather_object
