"""Where the results of a trace go. They replace only their own kind, and are never lost."""

import argparse
import contextlib
import os
import re
import sys
from functools import partial
from itertools import combinations
from pathlib import Path

from flake8_torchsync.config import ConfigError, decode
from flake8_torchsync.outputs import Output
from flake8_torchsync.terminal import printable, shown

CRASHED = "crashed"  # the tag of the file that a crashed run writes beside a good one

# How each has begun in every release. A checkpoint named by mistake is too large to parse.
_STARTS = {
    "report": r"torchsync trace(, rank \d+)?: "
    r'|\{\s*"version":\s*\d+,\s*"rank":\s*\w+,\s*"seconds":[^,]+,\s*"syncs":',
    "timeline": r'\{\s*"traceEvents":\s*\[\s*\{[^{}]+\{\s*"name":\s*"((rank|process) \d+, )?now"',
    "page": r'<!DOCTYPE html>\s*<meta name="generator" content="torchsync trace">',
}
_KINDS = {"output": "report", "save": "report", "timeline": "timeline", "html": "page"}
_TELLS_OF_CRASH = re.compile(r'\Atorchsync trace[^:]*: the program crashed|"crash":\s*"')


def outputs_of(options: argparse.Namespace, rank: int | None) -> dict[str, Output]:
    """The files that will really be written, by option. Raises ConfigError if one may not be."""
    outputs = {}
    for name, kind in _KINDS.items():
        if file := getattr(options, name):
            output = Output(f"--{name}", file, partial(_recognise, kind))
            outputs[name] = output if rank is None else output.tagged(f"rank{rank}")
            outputs[name].vet(options.program)
    for first, second in combinations(outputs.values(), 2):
        if first.shares_file_with(second):
            raise ConfigError(f"{first.option}: another option writes {shown(first.file)} too")
    return outputs


class Delivery:
    def __init__(self) -> None:
        self._stderr = os.dup(2)  # the program may redirect or close it

    def send(self, content: str, output: Output | None, *, crashed: bool) -> None:
        for stream in (sys.__stdout__, sys.__stderr__):
            if stream is not None:
                with contextlib.suppress(OSError, ValueError):  # the program closed it
                    stream.flush()
        if output is None:
            self._print(content)
            return
        for each in dict.fromkeys((output, output.tagged(CRASHED if crashed else "unsaved"))):
            if problem := _write(content, each, crashed):
                self._tell(f"{each.file} was not written: {problem}")
                continue
            if each != output:
                self._tell(f"{each.option} wrote {each.file} instead")
            return
        if output.option not in ("--timeline", "--html"):
            self._print(content)

    def _tell(self, message: str) -> None:
        self._print(printable(f"torchsync trace: {message}.") + "\n")

    def _print(self, text: str) -> None:
        with open(self._stderr, "w", errors="backslashreplace", closefd=False) as stderr:
            stderr.write(text)


def _write(content: str, output: Output, crashed: bool) -> str | None:
    """Returns why it did not."""
    try:
        if crashed and output.has_content():
            output.recognise(output.file)
            if not _TELLS_OF_CRASH.search(decode(output.file.read_bytes())):
                return "the program crashed, and the file is of a run that did not"
        output.write(content.encode(errors="backslashreplace"))
    except ConfigError as error:
        return str(error)
    except OSError as error:
        return error.strerror or str(error)
    return None


def _recognise(kind: str, file: Path) -> None:
    with open(file, "rb") as stream:
        start = decode(stream.read(1024))
    if not re.match(_STARTS[kind], start):
        raise ConfigError(f"{shown(file)} exists, and is not a {kind} of `torchsync trace`")
