"""A record's arguments are formatted only if its level is on, which `debug` is taken not to be."""

from typing import Any

from flake8_torchsync.knowledge.libraries.advice import Advice
from flake8_torchsync.knowledge.libraries.marks import mark


def info(*values: Any) -> None:
    mark.reads(values, Advice.LOG_LESS)


def debug(*values: Any) -> None:
    pass


critical = error = exception = warning = info


class Logger:
    def info(self, *values: Any) -> None:
        info(*values)

    def debug(self, *values: Any) -> None:
        pass

    critical = error = exception = warning = info


def getLogger() -> Logger:
    return Logger()
