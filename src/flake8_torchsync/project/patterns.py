"""Path patterns in .gitignore syntax.

pathspec translates each pattern, but it also matches everything below a matching folder, which
makes `!` patterns differ from git's. So a pattern is shown only what git would show it.
"""

import contextlib
import functools
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from flake8_torchsync.config import Config, ConfigError, decode


class _Pattern(NamedTuple):
    name: str  # matches the last part of a path
    whole: str
    negated: bool
    folders_only: bool
    depth: int | None  # the number of parts that the path must have


class Patterns(NamedTuple):
    root: Path
    patterns: tuple[_Pattern, ...]

    def may_match(self, name: str) -> bool:
        """A quick test, which spares most names the slow one."""
        return _any_name(self.patterns).search(name) is not None

    def verdict(self, path: Path, folder: bool) -> bool | None:
        """True if `path` itself matches, False if a `!` takes it back, None if none speaks."""
        if not self.patterns or path == self.root or not path.is_relative_to(self.root):
            return None
        parts = path.relative_to(self.root).parts
        relative = "/".join(parts)
        for name, whole, negated, folders_only, depth in reversed(self.patterns):
            fits = (folder or not folders_only) and depth in (None, len(parts))
            if fits and _translate(name)(parts[-1]) and _translate(whole)(relative):
                return not negated
        return None

    def cover(self, path: Path) -> bool:
        """Whether `path` or a folder above it matches."""
        above = (self.verdict(parent, True) for parent in path.parents)
        return bool(self.patterns and (self.verdict(path, path.is_dir()) or any(above)))


def from_setting(root: Path, lines: Iterable[str], where: str) -> Patterns:
    patterns = []
    for line in lines:
        try:
            patterns.append(_compile(re.sub(r"^(!?)\./", r"\1/", line)))
        except ValueError:
            raise ConfigError(f"{where}: {line!r} is not a valid pattern") from None
    return Patterns(root, tuple(patterns))


def from_config(config: Config, lines: tuple[str, ...], key: str) -> Patterns:
    root = config.path.parent if config.path else Path.cwd()
    return from_setting(root, lines, f"{config.path}: tool.torchsync.{key}")


def from_file(root: Path, file: Path) -> Patterns:
    patterns = []
    with contextlib.suppress(OSError):
        for line in decode(file.read_bytes()).splitlines():
            with contextlib.suppress(ValueError):  # git passes over these too
                patterns.append(_compile(line))
    return Patterns(root, tuple(patterns))


@functools.cache
def _compile(line: str) -> _Pattern:
    """Raises ValueError for a malformed pattern, a blank line or a comment."""
    line = line if line.endswith("\\ ") else line.rstrip()
    body = line.removesuffix("/")
    _translate(body)
    glob = body.removeprefix("!")
    name = "/" + glob.rpartition("/")[2]
    _translate(name)
    depth = glob.lstrip("/").count("/") + 1 if "/" in glob and "**" not in glob else None
    return _Pattern(name, body, glob != body, body != line, depth)


@functools.cache
def _any_name(patterns: tuple[_Pattern, ...]) -> re.Pattern[str]:
    """A name that matches a pattern holds the pattern's longest plain stretch."""
    plain = (re.split(r"[*?\\ ]|\[.*\]", pattern.name[1:]) for pattern in patterns)
    return re.compile("|".join(re.escape(max(parts, key=len)) for parts in plain) or "$^")


@functools.cache
def _translate(glob: str) -> Callable[[str], bool]:
    from pathspec import GitIgnoreSpec

    try:
        (pattern,) = GitIgnoreSpec.from_lines([glob]).patterns
    except re.error as error:
        raise ValueError(glob) from error
    if pattern.include is None:
        raise ValueError(glob)
    return lambda path: pattern.match_file(path) is not None
