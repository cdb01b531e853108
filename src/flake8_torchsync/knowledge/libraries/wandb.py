"""Weights & Biases."""

from typing import Any

from flake8_torchsync.knowledge.libraries.advice import Advice
from flake8_torchsync.knowledge.libraries.marks import mark


def log(data: Any) -> None:
    mark.reads(data, Advice.EVERY_N_STEPS)


class Run:
    def log(self, data: Any) -> None:
        log(data)


def init() -> Run:
    return Run()
