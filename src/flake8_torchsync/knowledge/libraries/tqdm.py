"""The methods of a progress bar. The bar itself stands for what it iterates over."""

from typing import Any

from flake8_torchsync.knowledge.libraries.advice import Advice
from flake8_torchsync.knowledge.libraries.marks import mark


class _Bar:
    def set_postfix(self, *values: Any, **named: Any) -> None:
        mark.reads((values, named), Advice.POSTFIX_LESS)
