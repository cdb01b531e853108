"""`[tool.torchsync]` in pyproject.toml. The plugin imports this, so it imports little."""

import codecs
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from flake8_torchsync.findings import CODES

KEYS = (
    "strict",
    "hot",
    "cold",
    "no-sync",
    "single-file",
    "select",
    "ignore",
    "exclude",
    "per-file-ignores",
    "baseline",
)


class ConfigError(Exception):
    """A setting cannot be used. The text names the file and the cause."""


class Settings(NamedTuple):
    """What the user can tell the engine."""

    strict: bool = False
    # Shell-style patterns over `name` or `Class.name` that override the inferred heat.
    hot: tuple[str, ...] = ()
    cold: tuple[str, ...] = ()
    single_file: bool = False  # analyse each file by itself
    no_sync: tuple[str, ...] = ()  # patterns like `hot`, of functions that must never wait


class Config(NamedTuple):
    path: Path | None = None  # the pyproject.toml that it came from
    settings: Settings = Settings()
    select: tuple[str, ...] = ("TSY",)
    ignore: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    per_file_ignores: tuple[tuple[str, tuple[str, ...]], ...] = ()
    baseline: Path | None = None


class Loader:
    """Finds the configuration of many folders, reading each pyproject.toml once."""

    def __init__(self) -> None:
        self._known: dict[Path, Config] = {}

    def for_folder(self, folder: Path) -> Config:
        """The nearest `[tool.torchsync]` in or above an absolute folder."""
        if folder not in self._known:
            config = _read(folder / "pyproject.toml")
            if config is None:
                config = Config() if folder == folder.parent else self.for_folder(folder.parent)
            self._known[folder] = config
        return self._known[folder]


def load(start: Path) -> Config:
    """The configuration that applies to a file or folder. Raises ConfigError."""
    return Loader().for_folder(absolute(start))


def has_table(path: Path) -> bool:
    """Whether a pyproject.toml is meant to configure us, be it well or badly."""
    try:
        return _read(path) is not None
    except ConfigError:
        return True


def absolute(path: str | Path) -> Path:
    """Unlike `resolve`, keep symbolic links: a file belongs to the project that it is seen in."""
    return Path(os.path.abspath(path))


def decode(data: bytes) -> str:
    """The text of a TOML or JSON file, also as editors and shells on Windows save it."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    data = data.removeprefix(codecs.BOM_UTF8)
    try:
        return data.decode("utf-8")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def code_prefixes(values: Iterable[str], where: str) -> tuple[str, ...]:
    prefixes = tuple(values)
    for prefix in prefixes:
        if not (prefix.startswith("TSY") and any(code.startswith(prefix) for code in CODES)):
            raise ConfigError(
                f"{where}: unknown rule code {prefix!r}; `torchsync explain` lists the codes"
            )
    return prefixes


def _read(path: Path) -> Config | None:
    if not os.path.isfile(path):
        return None
    try:
        text = decode(path.read_bytes())
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from None
    if "torchsync" not in text:
        return None
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        tools = tomllib.loads(text).get("tool")
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"{path}: not valid TOML: {error}") from None
    if not isinstance(tools, dict):
        return None
    if "flake8-torchsync" in tools:
        raise ConfigError(f"{path}: rename [tool.flake8-torchsync] to [tool.torchsync]")
    return _validate(tools["torchsync"], path) if "torchsync" in tools else None


def _validate(table: Any, path: Path) -> Config:
    where = f"{path}: tool.torchsync"
    if not isinstance(table, dict):
        raise ConfigError(f"{where} must be a table")
    for key in table:
        if key not in KEYS:
            raise ConfigError(f"{where}: unknown key {key!r}; the keys are {', '.join(KEYS)}")

    def get(key: str, default: Any, expected: str) -> Any:
        value = table.get(key, default)
        if not isinstance(value, type(default)):
            raise ConfigError(f"{where}.{key} must be {expected}, not {value!r}")
        return value

    def strings(value: Any, key: str) -> tuple[str, ...]:
        if not (isinstance(value, list) and all(isinstance(item, str) for item in value)):
            raise ConfigError(f"{where}.{key} must be a list of strings, not {value!r}")
        return tuple(value)

    def codes(value: Any, key: str) -> tuple[str, ...]:
        return code_prefixes(strings(value, key), f"{where}.{key}")

    baseline = get("baseline", "", "a path in quotes")
    per_file = get("per-file-ignores", {}, "a table of patterns")
    return Config(
        path=path,
        settings=Settings(
            strict=get("strict", False, "true or false"),
            hot=strings(table.get("hot", []), "hot"),
            cold=strings(table.get("cold", []), "cold"),
            single_file=get("single-file", False, "true or false"),
            no_sync=strings(table.get("no-sync", []), "no-sync"),
        ),
        select=codes(table.get("select", ["TSY"]), "select"),
        ignore=codes(table.get("ignore", []), "ignore"),
        exclude=strings(table.get("exclude", []), "exclude"),
        per_file_ignores=tuple(
            (pattern, codes(value, f'per-file-ignores."{pattern}"'))
            for pattern, value in per_file.items()
        ),
        baseline=absolute(path.parent / baseline) if baseline else None,
    )
