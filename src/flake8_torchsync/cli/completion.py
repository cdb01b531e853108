"""`torchsync completion`."""

import argparse
import importlib

import shtab

from flake8_torchsync.cli.commands import COMMANDS
from flake8_torchsync.findings import CODES

_SHELLS = ("bash", "fish", "tcsh", "zsh")
_FILES = ("paths", "baseline", "write_baseline", "stdin_filename")
_FILES_OF_TRACES = ("program", "output", "save", "timeline", "html", "old", "new")


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="torchsync completion",
        description="Print a script that completes torchsync's commands and options.",
    )
    parser.add_argument("shell", choices=_SHELLS)
    return parser


def run(argv: list[str]) -> int:
    shell = make_parser().parse_args(argv).shell
    whole = argparse.ArgumentParser(prog="torchsync")
    whole.add_argument("--version", action="store_true")
    commands = whole.add_subparsers()
    for name, (module, purpose) in COMMANDS.items():
        own = importlib.import_module(f"flake8_torchsync.{module}").make_parser()
        for action in own._actions:
            if action.dest in (*_FILES, *_FILES_OF_TRACES):
                action.complete = shtab.FILE
                if action.help == argparse.SUPPRESS:  # which would hide it here too
                    action.help = action.dest
            elif action.dest in ("code", "select", "ignore"):
                action.choices = CODES
        commands.add_parser(name, parents=[own], add_help=False, help=purpose)
    print(shtab.complete(whole, shell))
    return 0
