"""TensorBoard's writer, from torch or from tensorboardX."""

from typing import Any

from flake8_torchsync.knowledge.libraries.marks import mark


class SummaryWriter:
    def add_scalar(self, *values: Any, **named: Any) -> None:
        mark.reads((values, named), "write it every N steps")

    def add_scalars(self, *values: Any, **named: Any) -> None:
        self.add_scalar(*values, **named)

    def add_histogram(self, *values: Any, **named: Any) -> None:
        self.add_scalar(*values, **named)

    add_embedding = add_image = add_images = add_histogram
