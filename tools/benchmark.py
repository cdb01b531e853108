"""Measure CPU time side by side with plain flake8. Usage: python tools/benchmark.py FOLDER...

Each figure is the median ratio of paired runs on a copy of the folder, with a cache of its own.
Plain flake8 runs in the same environment, with this plugin's entry point hidden.
"""

import argparse
import ast
import contextlib
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

FLAKE8 = ["--isolated", "-j1", "--max-line-length=120", "--exit-zero"]
RUN_FLAKE8 = "from flake8.main.cli import main; main()"
HIDE_PLUGIN = (
    "from flake8.plugins import finder; found = finder.find_plugins; "
    "finder.find_plugins = lambda *a: [p for p in found(*a) if p.package != 'flake8-torchsync']; "
)
PLAIN = [sys.executable, "-c", HIDE_PLUGIN + RUN_FLAKE8, *FLAKE8]
PLUGIN = [sys.executable, "-c", RUN_FLAKE8, *FLAKE8]
COMMAND = [sys.executable, "-m", "flake8_torchsync", "check", "--format=concise"]
FILES_ALONE = 15

HEADER = "import torch\n\n\n"
STEP = "{i}y = model(x.cuda()).sum()\n{i}if y > {n}:\n{i}    x{n} = y.item()\n"


def more_functions(size):
    body = "def f{n}(model, x):\n" + STEP
    return "".join(body.format(n=n, i="    ") for n in range(size))


def long_function(size):
    steps = "".join(STEP.format(n=n, i=" " * 8) for n in range(size))
    return f"def f(model, batches):\n    for x in batches:\n{steps}"


def call_chain(size):
    links = "".join(
        f"def f{n}(model, x):\n{STEP.format(n=n, i='    ')}    return f{n + 1}(model, y)\n"
        for n in range(size)
    )
    return f"{links}for x in range(9):\n    f0(None, torch.ones(1))\n"


def loop_nests(size):
    depth = size // 60
    nest = "".join(
        f"{' ' * n}for x in batches:\n{STEP.format(n=n, i=' ' * (n + 1))}"
        for n in range(1, depth + 1)
    )
    return "".join(f"def f{n}(model, batches):\n{nest}" for n in range(60))


def one_file(shape):
    return lambda size: {"main.py": shape(size * 8)}


def more_files(size):
    """Scripts that share a library, and each call into the next."""
    return {"library.py": more_functions(20)} | {
        f"m{n}.py": f"import library, m{n + 1}\n{more_functions(8)}def run(model, x):\n"
        f"    for _ in x:\n        library.f{n % 20}(model, m{n + 1}.run(model, x))\n"
        for n in range(size)
    }


def measure(command):
    """CPU seconds of the process and its workers, and the peak megabytes of the largest."""
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1):
        sys.exit(f"{command} ended with status {process.returncode}")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def cold(command):
    shutil.rmtree(os.environ["TORCHSYNC_CACHE_DIR"], ignore_errors=True)
    return measure(command)


@contextlib.contextmanager
def project(source=None):
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TORCHSYNC_CACHE_DIR"] = str(Path(scratch, "cache"))
        folder = Path(scratch, "project")
        shutil.copytree(source, folder) if source else folder.mkdir()
        (folder / "pyproject.toml").touch()
        yield folder


def edit(file, chance):
    """Add a statement to one of the file's functions."""
    text = file.read_text(encoding="utf-8")
    functions = [n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.FunctionDef)]
    first = chance.choice([f.body[0] for f in functions if f.body[0].lineno > f.lineno])
    lines = text.split("\n")
    lines.insert(first.lineno - 1, f"{' ' * first.col_offset}edited = {chance.randrange(10**9)}")
    file.write_text("\n".join(lines), encoding="utf-8")


def show(name, ratios):
    print(f"  {name}: {statistics.median(ratios):.3f} times (at most {max(ratios):.3f})")


def whole(source, runs):
    chance, ratios, plains = random.Random(0), {}, []
    with project(source) as folder:
        files = [f for f in sorted(folder.rglob("*.py")) if b"def forward" in f.read_bytes()]
        for _ in range(runs):
            plains.append(measure([*PLAIN, folder])[0])
            costs = [
                ("flake8 with the plugin, cold", cold([*PLUGIN, folder])),
                ("flake8 with the plugin, warm", measure([*PLUGIN, folder])),
                ("torchsync check, cold", cold([*COMMAND, folder])),
                ("torchsync check, warm", measure([*COMMAND, folder])),
            ]
            for file in chance.choices(files, k=5):
                edit(file, chance)
                costs.append(("torchsync check, after an edit", measure([*COMMAND, folder])))
            for name, (seconds, _) in costs:
                ratios.setdefault(name, []).append(seconds / plains[-1])
        found = with_findings(folder)
        for file in chance.sample(found, min(FILES_ALONE, len(found))):
            ratio = cold([*COMMAND, file])[0] / statistics.median(plains)
            ratios.setdefault("one file that has findings, cold", []).append(ratio)
    print(f"{source}: plain flake8 {statistics.median(plains):.2f} s")
    for name, column in ratios.items():
        show(name, column)


def with_findings(folder):
    listing = subprocess.run([*COMMAND, "--format=json", folder], capture_output=True).stdout
    return sorted({finding["path"] for finding in json.loads(listing)})


def each_alone(source, pattern, runs):
    chance, rows = random.Random(0), []
    with project(source) as folder:
        files = [f for f in sorted(folder.rglob(pattern)) if b"def forward" in f.read_bytes()]
        for file in chance.sample(files, min(runs, len(files))):
            seconds, peak = cold([*COMMAND, file])
            warm = measure([*COMMAND, file])[0]
            edit(file, chance)
            rows.append((seconds, peak, warm, measure([*COMMAND, file])[0]))
    print(f"{source}: {len(rows)} files like {pattern}, each by itself")
    names = "cold, s", "cold, peak MB", "warm, s", "after an edit, s"
    for name, column in zip(names, zip(*rows, strict=True), strict=True):
        print(f"  {name}: {statistics.median(column):.1f} (at most {max(column):.1f})")


def growth(rounds):
    """Large over small, whole and less what a nearly empty project costs."""
    empty, small, large = (statistics.median(column) for column in zip(*rounds, strict=True))
    return f"{large / small:.1f} times ({(large - empty) / (small - empty):.1f} without start-up)"


def cost_of(files):
    with project() as folder:
        for name, source in files.items():
            (folder / name).write_text(HEADER + source)
        return measure([*COMMAND, folder])


def scaling(runs):
    shapes = {
        s.__name__: one_file(s) for s in (more_functions, long_function, call_chain, loop_nests)
    }
    for name, shape in {"more_files": more_files, **shapes}.items():
        projects = {"main.py": more_functions(1)}, shape(60), shape(600)
        # The sizes take turns, so that a slow spell of the machine falls on all three.
        rounds = [list(map(cost_of, projects)) for _ in range(runs)]
        seconds, memory = (growth([[cost[k] for cost in r] for r in rounds]) for k in (0, 1))
        print(f"{name}: time {seconds}, memory {memory}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="*", help="projects to lint")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--file", metavar="GLOB", help="check so many such files, each by itself")
    parser.add_argument("--scaling", action="store_true", help="grow generated inputs tenfold")
    options = parser.parse_args()
    for folder in options.folders:
        if options.file:
            each_alone(folder, options.file, options.runs)
        else:
            whole(folder, options.runs)
    if options.scaling:
        scaling(options.runs)


if __name__ == "__main__":
    main()
