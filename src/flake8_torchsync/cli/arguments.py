"""The options of `torchsync check`."""

import argparse

from flake8_torchsync.cli.formats import FORMATS
from flake8_torchsync.config import code_prefixes
from flake8_torchsync.machine import cores
from flake8_torchsync.selection import unused


def parse(argv: list[str]) -> argparse.Namespace:
    parser = make_parser()
    # Before Python 3.12, intermixed parsing forgets that `--` ends the options.
    end = argv.index("--") if "--" in argv else len(argv)
    options = parser.parse_intermixed_args(argv[:end])
    options.paths += argv[end + 1 :]
    if not options.paths:
        options.paths = ["-" if options.stdin_filename else "."]

    if "-" in options.paths and len(options.paths) > 1:
        parser.error("`-` (standard input) cannot be combined with other paths")
    if options.stdin_filename and options.paths != ["-"]:
        parser.error("--stdin-filename needs `-` as the path")
    if options.unsafe_fixes and not (options.fix or options.diff):
        parser.error("--unsafe-fixes needs --fix or --diff")
    if options.write_baseline and (options.fix or options.diff):
        parser.error("--write-baseline cannot be combined with --fix or --diff")
    if options.statistics and options.format not in ("full", "concise"):
        parser.error(f"--statistics cannot be combined with --format {options.format}")
    if options.by_loop:
        rewrites = options.fix or options.diff or options.write_baseline
        if rewrites or options.statistics or options.format not in ("full", "concise"):
            parser.error("--by-loop is a format of its own, and changes no file")
        options.strict = options.no_baseline = True
    if options.report_unused_noqa and (options.write_baseline or options.diff or options.by_loop):
        parser.error(
            "--report-unused-noqa cannot be combined with --write-baseline, --diff or --by-loop"
        )
    if options.since is not None:
        others = options.baseline or options.write_baseline or options.report_unused_noqa
        if others or options.by_loop or options.paths == ["-"]:
            parser.error(
                "--since cannot be combined with `-`, --baseline, --write-baseline, --by-loop or "
                "--report-unused-noqa"
            )
        options.no_baseline = True
    # The hook always passes it, whatever its user adds.
    options.with_effects &= not (options.since or options.by_loop or options.paths == ["-"])
    if options.jobs < 1:
        parser.error("--jobs must be at least 1")
    if options.select == []:
        parser.error("--select needs at least one code")
    if unused.CODE in (*(options.select or ()), *options.ignore):
        parser.error(f"{unused.CODE} is turned on by --report-unused-noqa, and by nothing else")
    if options.select:
        options.select = code_prefixes(options.select, "--select")
    options.ignore = code_prefixes(options.ignore, "--ignore")
    return options


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="torchsync check",
        usage="torchsync check [options] [PATH ...]",
        description="Report findings in Python files and notebooks, or fix them.",
        epilog="Exit status: 0 if clean, 1 if there are findings, 2 on misuse.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("paths", nargs="*", metavar="PATH", help="files or folders, or - for stdin (default: .)")
    add("-j", "--jobs", type=int, default=cores(), metavar="N", help="default: all cores")
    add("--isolated", action="store_true", help="ignore pyproject.toml")
    add("--no-cache", action="store_true", help="neither read nor write the cache")
    add("--single-file", action=argparse.BooleanOptionalAction, help="analyse each file by itself")

    def add_list(flag: str, metavar: str, help: str, default: list[str] | None = None) -> None:
        add(flag, type=_split, action="extend", metavar=metavar, help=help, default=default)

    add = parser.add_argument_group("rules").add_argument
    add(
        "--strict",
        action=argparse.BooleanOptionalAction,
        help="also report waits that are often hard to avoid",
    )
    add_list("--select", "CODES", "report only these codes or prefixes, comma-separated")
    add_list("--ignore", "CODES", "do not report these", default=[])
    add_list("--hot", "PATTERNS", "functions that run on every step, comma-separated")
    add_list("--cold", "PATTERNS", "functions that run rarely")
    add_list("--no-sync", "PATTERNS", "functions in which every wait is reported")
    add(
        "--report-unused-noqa",
        action="store_true",
        help="also report comments that name TSY codes and silence nothing",
    )

    add = parser.add_argument_group("files").add_argument
    add_list("--exclude", "PATTERNS", "skip paths that match these, comma-separated")
    add("--force-exclude", action="store_true", help="apply exclusions to the named paths too")
    add("--stdin-filename", metavar="PATH", help="treat standard input as this file")

    add = parser.add_argument_group("output").add_argument
    add(
        "--format",
        choices=(*FORMATS, "sarif", "github", "gitlab"),
        default="full",
        help="default: full",
    )
    add("--exit-zero", action="store_true", help="exit with 0 even if there are findings")
    add("--statistics", action="store_true", help="print a count per rule, not each finding")
    add(
        "--by-loop", action="store_true", help="list each step loop with every wait that it reaches"
    )

    add = parser.add_argument_group("changes").add_argument
    add("--since", metavar="REF", help="report only what the change since REF brings in")
    add(
        "--with-effects",
        action="store_true",
        help="also report what the uncommitted change to these files causes in others",
    )

    add = parser.add_argument_group("baselines").add_mutually_exclusive_group().add_argument
    add("--baseline", metavar="FILE", help="report only findings that FILE does not hold")
    add("--no-baseline", action="store_true", help="ignore the configured baseline")
    add("--write-baseline", metavar="FILE", help="accept the current findings into FILE")

    add = parser.add_argument_group("fixes").add_argument
    add("--fix", action="store_true", help="apply the rewrites that keep the program's results")
    add("--diff", action="store_true", help="print the rewrites as a patch and change nothing")
    add(
        "--unsafe-fixes", action="store_true", help="add those that may change aliasing or autograd"
    )
    return parser


def _split(value: str) -> list[str]:
    return [item.strip() for item in value.split(",") if item.strip()]
