"""The flake8 plugin. It is imported for every run, so it imports little."""

import argparse
import ast
import sys
from collections.abc import Iterator
from typing import Any, ClassVar

from flake8.options.manager import OptionManager  # type: ignore[import-untyped]
from flake8.style_guide import Decision, DecisionEngine  # type: ignore[import-untyped]

from flake8_torchsync.config import ConfigError, Loader, Settings, absolute
from flake8_torchsync.engine import check, uses_torch
from flake8_torchsync.findings import CODES, Finding


class Plugin:
    selected = True
    loader: Loader | None = None  # None under --isolated
    overrides: ClassVar[dict[str, Any]] = {}  # the settings that flake8 was given

    def __init__(self, tree: ast.Module, lines: list[str], filename: str) -> None:
        self.tree = tree
        self.lines = lines
        self.filename = filename

    @staticmethod
    def add_options(manager: OptionManager) -> None:
        manager.add_option(
            "--torchsync-strict",
            action="store_true",
            default=None,
            parse_from_config=True,
            help="Also report waits that are often hard to avoid.",
        )
        for heat, effect in (("hot", "run on every step"), ("cold", "run rarely")):
            manager.add_option(
                f"--torchsync-{heat}",
                metavar="PATTERNS",
                comma_separated_list=True,
                parse_from_config=True,
                help=f"Comma-separated name patterns of functions that {effect}.",
            )

    @classmethod
    def parse_options(cls, options: argparse.Namespace) -> None:
        cls.overrides = {}
        for name in Settings._fields:
            value = getattr(options, f"torchsync_{name}")
            if value is not None:
                cls.overrides[name] = tuple(value) if isinstance(value, list) else value
        # flake8 consumes --isolated in an earlier pass, and leaves `options.isolated` false.
        cls.loader = None if "--isolated" in sys.argv else Loader()
        # flake8 runs a plugin even when none of its codes is selected.
        decisions = DecisionEngine(options)
        cls.selected = any(decisions.decision_for(code) is Decision.Selected for code in CODES)

    def run(self) -> Iterator[tuple[int, int, str, type]]:
        for finding in self._findings() if self.selected else ():
            yield finding.line, finding.column, f"{finding.code} {finding.message}", type(self)

    def _findings(self) -> list[Finding]:
        source = "".join(self.lines)
        settings = Settings()
        if self.loader and uses_torch(source):
            try:
                settings = self.loader.for_folder(absolute(self.filename).parent).settings
            except ConfigError as error:
                # An exception would cost the user all of flake8's other results.
                problem = "this file could not be analysed because of a bad setting"
                return [Finding(1, 0, 1, 0, "TSY001", problem, str(error), "correct it")]
        return check(source, settings._replace(**self.overrides), self.tree)
