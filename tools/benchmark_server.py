"""Time `torchsync server` beside plain flake8. Usage: python tools/benchmark_server.py FOLDER

It edits each file of 450 to 550 lines in a copy of the folder, as unsaved text. Each edit is paired
with a run of plain flake8 on that file, and both are timed by the clock.
"""

import argparse
import ast
import random
import statistics
import subprocess
import time
from pathlib import Path

from benchmark import PLAIN, project
from editor import Editor, is_publication


def edited(text, chance):
    """With one more statement in one of the functions. Every other time, that may be a wait."""
    functions = [n for n in ast.walk(ast.parse(text)) if isinstance(n, ast.FunctionDef)]
    function = chance.choice([f for f in functions if f.body[-1].lineno > f.lineno])
    names = [arg.arg for arg in function.args.args if arg.arg not in ("self", "cls")]
    value = f"float({names[0]}.sum()) + " if names and chance.random() < 0.5 else ""
    statement = chance.choice(function.body[1:] or function.body)
    first = min(n.lineno for n in (statement, *getattr(statement, "decorator_list", ())))
    lines = text.split("\n")
    lines.insert(
        first - 1, f"{' ' * statement.col_offset}edited = {value}{chance.randrange(10**9)}"
    )
    return "\n".join(lines)


def time_edit(editor, file, text):
    """Seconds to the first diagnostics, to the last change in them, and to a settled project."""
    editor.log.clear()
    began = time.monotonic()
    editor.change(file, text)
    editor.wait_for(is_publication)
    editor.settle()
    times = [m["at"] for m in editor.log if is_publication(m)]
    return times[0] - began, times[-1] - began, time.monotonic() - began


def plain_flake8(file):
    began = time.monotonic()
    subprocess.run([*PLAIN, file], stdout=subprocess.DEVNULL, check=True)
    return time.monotonic() - began


def latency(editor, folder, files, runs):
    chance, rows = random.Random(0), []
    print("median ms of: plain flake8, first diagnostics, final diagnostics, whole project")
    for file in files:
        editor.open(file)
        editor.settle()
        text, own = file.read_text(encoding="utf-8"), []
        for _ in range(runs):
            text = edited(text, chance)
            own.append((plain_flake8(file), *time_edit(editor, file, text)))
        medians = "".join(f"{statistics.median(c) * 1000:7.0f}" for c in zip(*own, strict=True))
        ratio = statistics.median(row[2] / row[0] for row in own)
        print(f"{medians}  {ratio:.2f} times  {file.relative_to(folder)}", flush=True)
        editor.change(file, file.read_text(encoding="utf-8"))
        rows += own
        for other in files[: files.index(file)][-1:]:
            editor.close(other)
    for column, name in enumerate(("first diagnostics", "final diagnostics", "whole project"), 1):
        ratios = sorted(row[column] / row[0] for row in rows)
        print(
            f"{name}: median {statistics.median(row[column] for row in rows) * 1000:.0f} ms, "
            f"{statistics.median(ratios):.2f} times plain flake8; "
            f"{sum(ratio <= 0.5 for ratio in ratios)} of {len(rows)} within half; "
            f"at most {ratios[-1]:.2f} times"
        )
    print(f"the first diagnostics were final for {sum(r[1] == r[2] for r in rows)} of {len(rows)}")


def megabytes(pid):
    """Resident memory of a process and all below it. It needs Linux."""
    pages = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = [child for file in lists for child in file.read_text().split()]
    return pages / 256 + sum(map(megabytes, children))


def memory(editor, file, edits):
    """No two edits give the same text. Every tenth is followed to its end, the others cut short."""
    chance, text = random.Random(0), file.read_text(encoding="utf-8")
    editor.open(file)
    editor.settle()
    for count in range(edits + 1):
        if count % (edits // 10) == 0:
            print(f"after {count} edits: {megabytes(editor.process.pid):.1f} MB", flush=True)
        editor.change(file, edited(text, chance))
        editor.wait_for(is_publication)
        if count % 10 == 9:
            editor.settle()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--runs", type=int, default=7, help="edits to each file")
    parser.add_argument("--memory", metavar="NAME", help="watch memory over edits to this file")
    parser.add_argument("--edits", type=int, default=1000)
    options = parser.parse_args()
    with project(options.folder) as folder, Editor(folder) as editor:
        if options.memory:
            memory(editor, folder / options.memory, options.edits)
            return
        sizes = {file: file.read_bytes().count(b"\n") for file in sorted(folder.rglob("*.py"))}
        files = [file for file, size in sizes.items() if 450 <= size <= 550]
        began = time.monotonic()
        editor.open(files[0])
        editor.settle()
        print(f"cold build: {time.monotonic() - began:.0f} s")
        latency(editor, folder, files, options.runs)


if __name__ == "__main__":
    main()
