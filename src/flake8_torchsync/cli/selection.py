"""Turn the command's flags into one job for each file."""

import argparse
import sys
from pathlib import Path

from flake8_torchsync.cli.jobs import Job
from flake8_torchsync.config import Settings, absolute
from flake8_torchsync.project import discovery
from flake8_torchsync.reporting.codes import Codes
from flake8_torchsync.reporting.policy import Flags, Policies


def policies_for(options: argparse.Namespace) -> Policies:
    given = {name: getattr(options, name, None) for name in Settings._fields}
    return Policies(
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
            baseline=absolute(options.baseline) if options.baseline else None,
            no_baseline=bool(options.no_baseline or options.write_baseline),
        )
    )


def jobs_for(options: argparse.Namespace, policies: Policies) -> list[Job]:
    def excluded(path: Path) -> bool:
        return options.force_exclude and policies.excludes(path, Path.cwd())

    if options.paths == ["-"]:
        path = absolute(options.stdin_filename or "stdin")
        policy = policies.of(path)
        policy = policy._replace(codes=Codes()) if excluded(path) else policy
        return [Job(policy, sys.stdin.buffer.read())]
    paths = discovery.find(options.paths, policies.exclusions, excluded)
    return [Job(policies.of(path)) for path in paths]
