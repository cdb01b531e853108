"""Draw training loops at random, and count those that `--fix --unsafe-fixes` clears of waits.

python tools/cure_loops.py draw ROUND CLONES           rows for evaluation/loops.tsv
python tools/cure_loops.py score ROUND CLONES [OUT]    with the rewritten projects in OUT

CLONES has a git clone of each of the round's projects, in a folder with the project's name.
"""

import ast
import difflib
import random
import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from accuracy import DATA, clone_of, lay_out, round_parser, table

SAMPLE = 20
MOST_OF_ONE_PROJECT = 2  # some hold thirty copies of one loop
TRAINS = re.compile(r"backward\(|optim\w*\.step\(")


def check(folder, *options):
    command = [sys.executable, "-I", "-m", "flake8_torchsync", "check", "--isolated", "--exit-zero"]
    return subprocess.run(
        [*command, *options, "."], cwd=folder, capture_output=True, text=True, check=True
    ).stdout


def waits_by_loop(folder):
    listed = re.findall(r"^(\S+):(\d+): .*\n  (\d+) wait", check(folder, "--by-loop"), re.MULTILINE)
    return {(path, int(line)): int(count) for path, line, count in listed}


def trains(file, line):
    nodes = ast.walk(ast.parse(file.read_bytes()))
    loops = (node for node in nodes if isinstance(node, (ast.For, ast.While)))
    return any(loop.lineno == line and TRAINS.search(ast.unparse(loop)) for loop in loops)


def draw(folders, round_):
    pool = [
        (repository, path, line)
        for repository, folder in folders.items()
        for path, line in waits_by_loop(folder)
        if trains(folder / path, line)
    ]
    random.Random(round_).shuffle(pool)
    taken, chosen = Counter(), []
    for loop in pool:
        taken[loop[0]] += 1
        if taken[loop[0]] <= MOST_OF_ONE_PROJECT:
            chosen.append(loop)
    for loop in sorted(chosen[:SAMPLE]):
        print(round_, *loop, sep="\t")


def moved(line, before, after):
    """Where a line has gone, also if it was rewritten."""
    blocks = difflib.SequenceMatcher(None, before, after, False).get_opcodes()
    return next(line - old + new for _, old, end, new, _ in blocks if old < line <= end)


def score(folders, loops):
    cleared = 0
    for repository, folder in folders.items():
        own = [(row["path"], int(row["line"])) for row in loops if row["repository"] == repository]
        texts = {path: (folder / path).read_bytes().splitlines() for path, _ in own}
        before = waits_by_loop(folder)
        check(folder, "--strict", "--fix", "--unsafe-fixes")
        after = waits_by_loop(folder)
        for path, line in own:
            now = moved(line, texts[path], (folder / path).read_bytes().splitlines())
            had, has = before.get((path, line), 0), after.get((path, now), 0)
            cleared += had > has == 0
            print(f"{folder.name}/{path}:{line}: {had} waits, then {has}", flush=True)
    print(f"cleared {cleared} of {len(loops)}")


def main():
    parser = round_parser(__doc__)
    options = parser.parse_args()
    projects = table(DATA / "projects.tsv", options.round)
    if not projects:
        parser.error(f"projects.tsv has no round {options.round}")
    loops = table(DATA / "loops.tsv", options.round)
    if options.task == "score":
        projects = [p for p in projects if p["repository"] in {row["repository"] for row in loops}]
    with tempfile.TemporaryDirectory() as scratch:
        folders = {}
        for project in projects:
            clone = clone_of(project, options.clones)
            folders[project["repository"]] = folder = (options.out or Path(scratch)) / clone.name
            lay_out(clone, project["commit"], folder)
        if options.task == "draw":
            draw(folders, options.round)
        else:
            score(folders, loops)


if __name__ == "__main__":
    main()
