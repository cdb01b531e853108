"""TensorBoard's writer, from torch or from tensorboardX."""

from typing import Any

from flake8_torchsync.knowledge.libraries.advice import Advice
from flake8_torchsync.knowledge.libraries.marks import mark


class SummaryWriter:
    def add_scalar(self, *values: Any, **named: Any) -> None:
        mark.reads((values, named), Advice.EVERY_N_STEPS)

    def add_scalars(self, *values: Any, **named: Any) -> None:
        self.add_scalar(*values, **named)

    def add_histogram(self, *values: Any, **named: Any) -> None:
        self.add_scalar(*values, **named)

    add_audio = add_embedding = add_pr_curve = add_histogram
    add_image = add_image_with_boxes = add_images = add_histogram
