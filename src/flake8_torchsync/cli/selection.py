"""Turn flags and pyproject.toml files into one job for each file."""

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path

from flake8_torchsync.cli import baseline
from flake8_torchsync.cli.jobs import Job
from flake8_torchsync.config import Config, Loader, absolute
from flake8_torchsync.findings import CODES
from flake8_torchsync.project import discovery
from flake8_torchsync.project.patterns import Patterns, from_setting
from flake8_torchsync.terminal import shown


class Selection:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options
        self.baselines: dict[Path, baseline.Baseline] = {}  # those in use, by file
        self._loader = Loader()
        # An existing file must be a baseline, so that a slip cannot overwrite something else.
        named = options.baseline or options.write_baseline
        if options.baseline or (named and os.path.exists(named) and os.path.getsize(named)):
            self.baselines[absolute(named)] = baseline.read(absolute(named))

    def jobs(self) -> list[Job]:
        options = self.options
        if options.paths == ["-"]:
            path = absolute(options.stdin_filename or "stdin")
            job = self._job(path, sys.stdin.buffer.read())
            excluded = options.force_exclude and self._exclusions(path.parent).cover(path)
            return [job._replace(codes=frozenset()) if excluded else job]
        paths = discovery.find(options.paths, self._exclusions, options.force_exclude)
        return [self._job(path, None) for path in paths]

    def _config(self, folder: Path) -> Config:
        return Config() if self.options.isolated else self._loader.for_folder(folder)

    def _exclusions(self, folder: Path) -> Patterns:
        if self.options.exclude is not None:
            return from_setting(Path.cwd(), self.options.exclude, "--exclude")
        return _patterns(self._config(folder), self._config(folder).exclude, "exclude")

    def _job(self, path: Path, stdin: bytes | None) -> Job:
        options, config = self.options, self._config(path.parent)
        settings = config.settings
        for name in ("strict", "single_file"):
            if getattr(options, name) is not None:
                settings = settings._replace(**{name: getattr(options, name)})
        return Job(
            path=path,
            name=shown(path),
            settings=settings,
            codes=self._codes(path, config),
            accepted=self._accepted(path, config),
            stdin=stdin,
        )

    def _codes(self, path: Path, config: Config) -> frozenset[str]:
        options = self.options
        if options.select:
            codes = _chosen(options.select, options.ignore)
        else:
            codes = _chosen(config.select, config.ignore) - _chosen(options.ignore, ())
        for pattern, prefixes in config.per_file_ignores:
            # As in Ruff, a leading `!` means every other file.
            patterns = _patterns(config, (pattern.removeprefix("!"),), "per-file-ignores")
            if patterns.cover(path) != pattern.startswith("!"):
                codes -= _chosen(prefixes, ())
        return codes

    def _accepted(self, path: Path, config: Config) -> list[baseline.Entry]:
        options = self.options
        file = absolute(options.baseline) if options.baseline else config.baseline
        if file is None or options.no_baseline or options.write_baseline:
            return []
        if file not in self.baselines:
            self.baselines[file] = baseline.read(file)
        return self.baselines[file].get(path, [])


def _patterns(config: Config, lines: tuple[str, ...], key: str) -> Patterns:
    root = config.path.parent if config.path else Path.cwd()
    return from_setting(root, lines, f"{config.path}: tool.torchsync.{key}")


def _chosen(select: Sequence[str], ignore: Sequence[str]) -> frozenset[str]:
    """As in flake8, the longer prefix decides, and `ignore` wins a tie."""

    def longest(prefixes: Sequence[str], code: str) -> int:
        return max((len(prefix) for prefix in prefixes if code.startswith(prefix)), default=0)

    return frozenset(code for code in CODES if longest(select, code) > longest(ignore, code))
