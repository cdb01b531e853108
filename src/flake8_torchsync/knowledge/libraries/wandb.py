"""Weights & Biases."""

from typing import Any

from flake8_torchsync.knowledge.libraries.marks import mark


def log(data: Any) -> None:
    mark.reads(data, "log every N steps; `commit=False` reads it too")


class Run:
    def log(self, data: Any) -> None:
        log(data)


def init() -> Run:
    return Run()
