"""The flake8 plugin. It is imported for every run, so it imports little."""

import argparse
import ast
import os
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, ClassVar

from flake8.options.manager import OptionManager  # type: ignore[import-untyped]
from flake8.style_guide import Decision, DecisionEngine  # type: ignore[import-untyped]

from flake8_torchsync.config import ConfigError, Loader, Settings, absolute
from flake8_torchsync.findings import CODES, UNANALYSED, Finding

if TYPE_CHECKING:
    from flake8_torchsync.engine import Engine

# The settings that name functions, and what each says of them.
NAME_PATTERNS = {"hot": "run on every step", "cold": "run rarely", "no-sync": "must never wait"}


class Plugin:
    selected = True
    options: argparse.Namespace
    loader: Loader | None = None  # None under --isolated
    overrides: ClassVar[dict[str, Any]] = {}  # the settings that flake8 was given
    engine: "Engine"

    def __init__(self, tree: ast.Module, lines: list[str], filename: str) -> None:
        # Asking for `tree` is what makes flake8 run a plugin once for each file.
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
        manager.add_option(
            "--torchsync-single-file",
            action="store_true",
            default=None,
            parse_from_config=True,
            help="Analyse each file by itself, not with its project.",
        )
        manager.add_option(
            "--torchsync-no-cache",
            action="store_true",
            parse_from_config=True,
            help="Neither read nor write the cache.",
        )
        for name, effect in NAME_PATTERNS.items():
            manager.add_option(
                f"--torchsync-{name}",
                metavar="PATTERNS",
                comma_separated_list=True,
                parse_from_config=True,
                help=f"Comma-separated name patterns of functions that {effect}.",
            )

    @classmethod
    def parse_options(cls, options: argparse.Namespace) -> None:
        cls.options, cls.overrides = options, {}
        for name in Settings._fields:
            value = getattr(options, f"torchsync_{name}")
            if value is not None:
                cls.overrides[name] = tuple(value) if isinstance(value, list) else value
        # flake8 consumes --isolated in an earlier pass, and leaves `options.isolated` false.
        cls.loader = None if "--isolated" in sys.argv else Loader()
        # flake8 runs a plugin even when none of its codes is selected.
        decisions = DecisionEngine(options)
        cls.selected = any(decisions.decision_for(code) is Decision.Selected for code in CODES)
        if cls.selected:
            from flake8_torchsync.engine import Engine, cores

            jobs = cores() if options.jobs.is_auto else max(options.jobs.n_jobs, 1)
            cached, run = not options.torchsync_no_cache, os.urandom(8).hex()
            cls.engine = Engine(jobs, cached, run)

    def run(self) -> Iterator[tuple[int, int, str, type]]:
        findings = self._findings() if self.selected else []
        if not findings:
            return
        from flake8_torchsync.selection.comments import comments_in

        comments = [] if self.options.disable_noqa else comments_in("".join(self.lines))
        # flake8 applies `noqa` itself, and other plugins watch it to find unused ones.
        ours = [comment for comment in comments if not comment.is_noqa]
        for finding in findings:
            if not any(comment.silences(finding.line, finding.code) for comment in ours):
                yield finding.line, finding.column, f"{finding.code} {finding.message}", type(self)

    def _findings(self) -> list[Finding]:
        from flake8_torchsync.engine import Document
        from flake8_torchsync.syntax.text import spells_torch

        source, path, settings = "".join(self.lines), absolute(self.filename), Settings()
        if path.suffix == ".ipynb":
            return []  # flake8 reads its JSON as Python
        try:
            if self.loader:
                settings = self.loader.for_folder(path.parent).settings
        except ConfigError as error:
            # An exception would cost the user all of flake8's other results.
            problem = "this file could not be analysed because of a bad setting"
            failure = Finding(1, 0, 1, 0, UNANALYSED, problem, str(error), "correct it")
            return [failure] if spells_torch(source) else []
        settings = settings._replace(**self.overrides)
        return self.engine.check([Document(path, source, settings)])[0]
