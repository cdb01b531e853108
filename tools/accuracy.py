"""Draw default findings at random for a judge, and score them by the labels in evaluation/.

python tools/accuracy.py draw ROUND CLONES OUT    the round's code in OUT, and OUT/sample.tsv
python tools/accuracy.py score ROUND CLONES       the figures, for the findings still reported

CLONES has a git clone of each of the round's projects, in a folder with the project's name.
With `--only PATTERN`, once for each rule, `draw` takes up to 15 findings whose code and message
match it. With `--by-code`, `score` gives the figures for each code.
"""

import argparse
import csv
import json
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

DATA = Path(__file__).resolve().parents[1] / "evaluation"
SAMPLE = 80
SAMPLE_OF_ONE_RULE = 15
PLACE = ("path", "line", "column", "code")


def table(path, round_):
    with path.open(encoding="utf-8", newline="") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        return [row for row in rows if row["round"] == round_]


def lay_out(clone, commit, folder):
    """The Python files alone, so that a clone may lack its large files."""

    def git(*words):
        return subprocess.run(["git", "-C", clone, *words], stdout=subprocess.PIPE, check=True)

    for entry in git("ls-tree", "-r", "-z", commit).stdout.decode().split("\0"):
        mode, _, name = entry.partition("\t")
        if name.endswith(".py") and mode.startswith("100"):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(git("cat-file", "blob", mode.split()[2]).stdout)
    (folder / "pyproject.toml").touch()


def clone_of(project, clones):
    clone = clones / project["repository"].rpartition("/")[2]
    if not clone.is_dir():
        sys.exit(f"clone https://github.com/{project['repository']} to {clone}")
    return clone


def findings_in(projects, clones, folder):
    found = []
    for project in projects:
        clone = clone_of(project, clones)
        name = clone.name
        lay_out(clone, project["commit"], folder / name)
        check = ["check", "--isolated", "--exit-zero", "--ignore=TSY001", "--format=json", name]
        command = [sys.executable, "-m", "flake8_torchsync", *check]
        found += json.loads(subprocess.check_output(command, cwd=folder))
    return found


def place_of(finding):
    return tuple(str(finding[field]) for field in PLACE)


def draw(found, round_, sheet, patterns):
    chosen, size = [], SAMPLE_OF_ONE_RULE if patterns else SAMPLE
    for pattern in patterns or [""]:
        pool = [f for f in found if re.match(pattern, f"{f['code']} {f['message']}")]
        chosen += random.Random(round_).sample(pool, min(size, len(pool)))
    rows = [(*PLACE, "message")]
    rows += [(*place_of(f), f["message"]) for f in found if f in chosen]
    sheet.write_text("".join("\t".join(row) + "\n" for row in rows), encoding="utf-8")
    print(f"drew {len(chosen)} of {len(found)} findings")


def score(found, labels):
    leading = set(map(place_of, found))
    anywhere = leading | {place_of(other) for finding in found for other in finding["related"]}
    left = [row for row in labels if place_of(row) in leading]
    counts = Counter(row["label"] for row in left)
    counts["advice right and enough"] = sum(row["advice"] == "right" for row in left)
    print(
        f"{len(found)} findings; {len(left)} of the {len(labels)} that were judged are among them"
    )
    for name in ("worth", "true-but-idle", "wrong", "advice right and enough"):
        print(f"{name}: {counts[name]} ({counts[name] / max(len(left), 1):.0%})")
    for row in labels:
        if row["label"] == "worth" and place_of(row) not in anywhere:
            print("no longer reported, though worth it: {path}:{line}".format_map(row))


def round_parser(usage):
    parser = argparse.ArgumentParser(usage=usage)
    parser.add_argument("task", choices=("draw", "score"))
    parser.add_argument("round")
    parser.add_argument("clones", type=Path)
    parser.add_argument("out", type=Path, nargs="?")
    return parser


def main():
    parser = round_parser(__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="the folder with the two tables")
    parser.add_argument("--only", action="append", metavar="PATTERN")
    parser.add_argument("--by-code", action="store_true")
    options = parser.parse_args()
    projects = table(options.data / "projects.tsv", options.round)
    if not projects:
        parser.error(f"projects.tsv has no round {options.round}")
    if options.task == "draw" and not options.out:
        parser.error("draw needs OUT")
    with tempfile.TemporaryDirectory() as scratch:
        found = findings_in(projects, options.clones, options.out or Path(scratch))
    if options.task == "draw":
        draw(found, options.round, options.out / "sample.tsv", options.only)
        return
    labels = table(options.data / "labels.tsv", options.round)
    for code in sorted({row["code"] for row in labels}) if options.by_code else [""]:
        print(code, end=code and ": ")
        of_code = [finding for finding in found if finding["code"].startswith(code)]
        score(of_code, [row for row in labels if row["code"].startswith(code)])


if __name__ == "__main__":
    main()
