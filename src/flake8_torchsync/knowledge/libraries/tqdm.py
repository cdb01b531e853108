"""The methods of a progress bar. The bar itself stands for what it iterates over."""

from typing import Any

from flake8_torchsync.knowledge.libraries.cures import Cure
from flake8_torchsync.knowledge.libraries.marks import mark


class _Bar:
    def set_postfix(self, *values: Any, **named: Any) -> None:
        mark.reads((values, named), Cure.POSTFIX_LESS)
