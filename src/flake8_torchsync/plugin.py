"""The flake8 plugin. It is imported for every run, so it imports little."""

import argparse
import ast
import contextlib
import gc
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from flake8.discover_files import expand_paths  # type: ignore[import-untyped]
from flake8.options.manager import OptionManager  # type: ignore[import-untyped]
from flake8.style_guide import (  # type: ignore[import-untyped]
    Decision,
    DecisionEngine,
    StyleGuideManager,
)

from flake8_torchsync.config import ConfigError, Loader, Settings, absolute
from flake8_torchsync.findings import CODES, UNANALYSED, Finding

if TYPE_CHECKING:
    from flake8_torchsync.engine import Document, Engine

# The settings that name functions, and what each says of them.
NAME_PATTERNS = {"hot": "run on every step", "cold": "run rarely", "no-sync": "must never wait"}


class Plugin:
    selected = True
    options: argparse.Namespace
    loader: Loader | None = None  # None under --isolated
    overrides: ClassVar[dict[str, Any]] = {}  # the settings that flake8 was given
    engine: "Engine"
    is_prepared = False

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
            from flake8_torchsync.engine import Engine
            from flake8_torchsync.machine import cores
            from flake8_torchsync.project.discovery import working_in

            jobs = cores() if options.jobs.is_auto else max(options.jobs.n_jobs, 1)
            cached, run = not options.torchsync_no_cache, os.urandom(8).hex()
            working = working_in(options.filenames)
            cls.engine = Engine(jobs, cached, working, with_fixes=False, run=run)
            cls.is_prepared = False

    def run(self) -> Iterator[tuple[int, int, str, type]]:
        findings = self._findings() if self.selected else []
        if not findings:
            return
        for finding in self._shown(findings):
            yield finding.line, finding.column, f"{finding.code} {finding.message}", type(self)

    def _shown(self, findings: list[Finding]) -> Iterator[Finding]:
        """What flake8 will drop is handed over as it is, and so takes no other finding along."""
        from flake8_torchsync.selection.comments import comments_in
        from flake8_torchsync.selection.merging import merged
        from flake8_torchsync.selection.reports import Report

        comments = [] if self.options.disable_noqa else comments_in("".join(self.lines))
        guide = StyleGuideManager(self.options, None).style_guide_for(self.filename)
        kept = []
        for finding in findings:
            silencing = [c for c in comments if c.silences(finding.line, finding.code)]
            if not silencing and guide.should_report_error(finding.code) is Decision.Selected:
                kept.append(Report(self.filename, finding))
            elif all(comment.is_noqa for comment in silencing):
                yield finding  # other plugins watch `noqa` at work, to find unused ones
        may_merge = len(kept) > 1 and not self._settings_for(absolute(self.filename)).strict
        yield from (report.finding for report in (merged(kept) if may_merge else kept))

    def _findings(self) -> list[Finding]:
        from flake8_torchsync.engine import Document
        from flake8_torchsync.syntax.text import spells_torch

        source, path = "".join(self.lines), absolute(self.filename)
        if not _is_python(path):
            return []
        try:
            document = Document(path, source, self._settings_for(path))
        except ConfigError as error:
            # An exception would cost the user all of flake8's other results.
            problem = "this file could not be analysed because of a bad setting"
            failure = Finding(1, 0, 1, 0, UNANALYSED, problem, str(error), "correct it")
            return [failure] if spells_torch(source) else []
        # flake8 brings one file at a time. Analysed together, they share the work and the cores.
        is_alone = self.is_prepared or document.settings.single_file
        others = [] if is_alone else [d for d in self._all_documents() if d.path != path]
        Plugin.is_prepared = True
        (findings,) = self.engine.check([document], others)
        if others:
            # What the engine keeps would slow down every collection during flake8's own checks.
            gc.collect()
            gc.freeze()
        return findings

    def _settings_for(self, path: Path) -> Settings:
        settings = self.loader.for_folder(path.parent).settings if self.loader else Settings()
        return settings._replace(**self.overrides)

    def _all_documents(self) -> Iterator["Document"]:
        from flake8_torchsync.engine import Document

        options = self.options
        names = expand_paths(
            paths=options.filenames,
            stdin_display_name=options.stdin_display_name,
            filename_patterns=options.filename,
            exclude=(*options.exclude, *options.extend_exclude),
        )
        for path in filter(_is_python, map(absolute, names)):
            with contextlib.suppress(ConfigError, OSError):  # they are reported in their turn
                if path.is_file():
                    yield Document(path, path.read_bytes(), self._settings_for(path))


def _is_python(path: Path) -> bool:
    return path.suffix.lower() != ".ipynb"  # flake8 reads a notebook's JSON as Python
