"""What pyproject.toml files and flags ask for each file."""

import os
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from flake8_torchsync.config import Config, Loader, Settings
from flake8_torchsync.project.patterns import Patterns, from_config, from_setting
from flake8_torchsync.selection import baseline
from flake8_torchsync.selection.codes import chosen, without
from flake8_torchsync.selection.entries import Entry
from flake8_torchsync.selection.merging import merged
from flake8_torchsync.selection.reports import Report
from flake8_torchsync.terminal import shown


class Flags(NamedTuple):
    """What overrides pyproject.toml."""

    isolated: bool = False
    settings: Mapping[str, Any] = MappingProxyType({})  # by field of `Settings`
    select: Sequence[str] = ()
    ignore: Sequence[str] = ()
    exclude: Sequence[str] | None = None
    baseline: Path | None = None
    no_baseline: bool = False
    report_unused: bool = False  # comments that silence nothing


class Policy(NamedTuple):
    path: Path  # absolute
    name: str  # as shown to the user
    settings: Settings
    codes: frozenset[str]  # those selected
    accepted: list[Entry]
    report_unused: bool = False
    baseline: Path | None = None
    orphans: Sequence[Entry] = ()  # those of its baseline whose files are gone

    def widest(self, strict: bool = False) -> Settings:
        """What finds everything that a baseline entry or a comment may have been written for."""
        needs_strict = strict or self.accepted or self.report_unused
        return self.settings._replace(strict=True) if needs_strict else self.settings

    def shown(self, reports: list[Report]) -> list[Report]:
        """Strict mode lists each wait by itself."""
        return reports if self.settings.strict else merged(reports)


class Policies:
    """It reads each pyproject.toml and baseline once. Its methods raise ConfigError."""

    def __init__(self, flags: Flags | None = None) -> None:
        self._flags = flags or Flags()
        self._loader = Loader()
        self.baselines: dict[Path, baseline.Baseline] = {}  # those read so far, by file
        self._orphans_in = cache(self._find_orphans)

    def of(self, path: Path) -> Policy:
        config = self._config(path.parent)
        file = None if self._flags.no_baseline else self._flags.baseline or config.baseline
        return Policy(
            path=path,
            name=shown(path),
            settings=config.settings._replace(**self._flags.settings),
            codes=self._codes(path, config),
            accepted=self.baseline_in(file).get(os.path.realpath(path), []) if file else [],
            report_unused=self._flags.report_unused,
            baseline=file,
            orphans=self._orphans_in(file) if file else (),
        )

    def excludes(self, path: Path, top: Path) -> bool:
        """Whether `exclude` hides `path`, or a folder on the way to it from `top`."""
        start = Path(os.path.commonpath([top, path.parent])) if top.anchor == path.anchor else top
        way = [step for step in (path, *path.parents) if step not in (start, *start.parents)]
        # Outermost first, so that an excluded folder's own configuration is not read.
        return any(self.exclusions(step.parent).cover(step) for step in reversed(way))

    def exclusions(self, folder: Path) -> Patterns:
        """The patterns that apply to the entries of a folder."""
        if self._flags.exclude is not None:
            return from_setting(Path.cwd(), self._flags.exclude, "--exclude")
        config = self._config(folder)
        return from_config(config, config.exclude, "exclude")

    def baseline_in(self, file: Path) -> baseline.Baseline:
        if file not in self.baselines:
            self.baselines[file] = baseline.read(file)
        return self.baselines[file]

    def _find_orphans(self, file: Path) -> list[Entry]:
        by_path = self.baseline_in(file).items()
        return [entry for path, entries in by_path if not os.path.exists(path) for entry in entries]

    def _config(self, folder: Path) -> Config:
        return Config() if self._flags.isolated else self._loader.for_folder(folder)

    def _codes(self, path: Path, config: Config) -> frozenset[str]:
        flags = self._flags
        if flags.select:
            codes = chosen(flags.select, flags.ignore)
        else:
            codes = without(chosen(config.select, config.ignore), flags.ignore)
        for pattern, prefixes in config.per_file_ignores:
            # As in Ruff, a leading `!` means every other file.
            patterns = from_config(config, (pattern.removeprefix("!"),), "per-file-ignores")
            if patterns.cover(path) != pattern.startswith("!"):
                codes = without(codes, prefixes)
        return codes
