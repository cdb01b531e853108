"""Turn the command's flags into one job for each file."""

import argparse
import sys
from pathlib import Path

from flake8_torchsync.cli import baselines
from flake8_torchsync.cli.jobs import Job
from flake8_torchsync.config import ConfigError, Settings
from flake8_torchsync.project import discovery
from flake8_torchsync.selection.policy import Flags, Policies, Policy
from flake8_torchsync.terminal import shown


def policies_for(options: argparse.Namespace) -> Policies:
    given = {name: getattr(options, name, None) for name in Settings._fields}
    named = options.baseline or options.write_baseline
    file = discovery.named(named) if named else None
    policies = Policies(
        Flags(
            isolated=options.isolated,
            settings={
                name: tuple(value) if isinstance(value, list) else value
                for name, value in given.items()
                if value is not None
            },
            select=options.select or (),
            ignore=options.ignore,
            exclude=options.exclude,
            baseline=file,
            no_baseline=options.no_baseline,
            report_unused=options.report_unused_noqa,
        )
    )
    if file and options.write_baseline:
        policies.baselines[file] = baselines.to_be_rewritten(file, options.paths)
    elif file:
        policies.baseline_in(file)  # a bad one is an error even if there is nothing to check
    return policies


def jobs_for(options: argparse.Namespace, policies: Policies) -> list[Job]:
    def excluded(path: Path) -> bool:
        return options.force_exclude and policies.excludes(path, Path.cwd())

    if options.paths == ["-"]:
        path = discovery.named(options.stdin_filename or "stdin")
        nothing = Policy(path, shown(path), Settings(), frozenset(), accepted=[])
        policy = nothing if excluded(path) else policies.of(path)
        return [Job(policy, _read_stdin())]
    paths = discovery.find(options.paths, policies.exclusions, excluded)
    return [Job(policies.of(path)) for path in paths]


def _read_stdin() -> bytes:
    if sys.stdin is None:
        raise ConfigError("standard input is closed, so `-` cannot be read")
    try:
        return sys.stdin.buffer.read()
    except OSError as error:
        raise ConfigError(f"standard input cannot be read: {error.strerror}") from None
