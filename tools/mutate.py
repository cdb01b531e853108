"""Drop one operand of an `and` or an `or` at a time, and list those that no test misses.

python tools/mutate.py [--sample N] [--seed N] [--again LOG] [PART...] [--tests PATH...]

A part is a folder or a file in the package. The tests run once, to see where each operand decides
something, and a mutant then gets only those tests. It needs `fork`, and changes no file. Tests that
run the linter in another process do not count. The status is 1 if a mutant survives.
"""

import argparse
import ast
import builtins
import importlib.machinery
import os
import random
import re
import signal
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import pytest
from _pytest.runner import runtestprotocol

ROOT = Path(__file__).resolve().parents[1]
PACKAGE = ROOT / "src" / "flake8_torchsync"
PARTS = ["interpreter", "heat", "rules", "cures"]
TESTS = ["tests/test_fixtures.py", "tests/test_engine.py", "tests/test_docs.py", "tests/fixes"]
TESTS += ["tests/advice", "tests/knowledge/test_library_models.py"]
TESTS += ["tests/test_following_calls.py", "tests/server/test_hovered_values.py"]
TESTS += ["tests/test_worth.py", "tests/cli/test_cli_merging.py"]
IDLE = "  # it decides nothing in any test"


class Mutant(NamedTuple):
    path: str
    line: int
    column: int
    text: str

    @classmethod
    def of(cls, path, operand):
        name = Path(path).relative_to(PACKAGE).as_posix()
        return cls(name, operand.lineno, operand.col_offset, ast.unparse(operand))


class Switch:
    """What the instrumented code asks. It is a builtin, so that code needs no import."""

    dropped = None

    def __init__(self):
        self.decisive = set()

    def note(self, number, value, neutral, is_last):
        # The last operand is the result, and its truth may never be asked for.
        if value is not neutral if is_last else bool(value) is not neutral:
            self.decisive.add(number)
        return value


class Instrumenter(ast.NodeTransformer):
    """Builds every mutant into the code, behind the switch."""

    def __init__(self, path, numbers):
        self._path, self._numbers = path, numbers

    def visit_BoolOp(self, node):
        numbers = [self._numbers.get(Mutant.of(self._path, value)) for value in node.values]
        self.generic_visit(node)
        neutral, texts = isinstance(node.op, ast.And), list(map(ast.unparse, node.values))
        word, last = " and " if neutral else " or ", numbers[-1]
        operands = [
            f"({text})"
            if number is None
            else f"({neutral} if _switch.dropped == {number} else "
            f"_switch.note({number}, ({text}), {neutral}, {number == last}))"
            for number, text in zip(numbers, texts, strict=True)
        ]
        code = word.join(operands)
        if last is not None:
            code = f"({word.join(operands[:-1])}) if _switch.dropped == {last} else ({code})"
        changed = ast.parse(code, mode="eval").body
        for inner in ast.walk(changed):
            ast.copy_location(inner, node)
        return changed


def mutants_in(parts):
    for part in (PACKAGE / part for part in parts):
        for path in sorted(part.rglob("*.py")) if part.is_dir() else [part]:
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.BoolOp):
                    yield from (Mutant.of(path, operand) for operand in node.values)


def instrument(mutants):
    numbers = {mutant: number for number, mutant in enumerate(mutants)}
    paths = {str(PACKAGE / mutant.path) for mutant in mutants}
    loader = importlib.machinery.SourceFileLoader
    get_code = loader.get_code

    def instrumented(self, name):
        if self.path not in paths:
            return get_code(self, name)
        tree = Instrumenter(self.path, numbers).visit(ast.parse(Path(self.path).read_bytes()))
        return compile(tree, self.path, "exec", dont_inherit=True)

    loader.get_code = instrumented
    builtins._switch = Switch()
    return builtins._switch


class Sweep:
    """A pytest plugin that takes the place of its loop."""

    def __init__(self, mutants):
        self._mutants, self._switch = mutants, instrument(mutants)
        self.survivors = []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session):
        tests, seconds = defaultdict(list), {}
        for item in session.items:
            self._switch.decisive, began = set(), time.monotonic()
            if not passes(item):
                pytest.exit(f"{item.nodeid} fails without a mutant", 2)
            seconds[item] = time.monotonic() - began
            for number in self._switch.decisive:
                tests[number].append(item)
        running, waiting = {}, list(reversed(range(len(self._mutants))))
        while waiting or running:
            if waiting and len(running) < os.cpu_count():
                number = waiting.pop()
                running[self._start(number, sorted(tests[number], key=seconds.get), seconds)] = (
                    number
                )
                continue
            pid, status = os.wait()
            number = running.pop(pid, None)
            if status == 0 and number is not None:
                self.survivors.append(self._mutants[number])
                idle = "" if tests[number] else IDLE
                print("{}:{}:{}: {}".format(*self._mutants[number]) + idle, flush=True)
        return True

    def _start(self, number, items, seconds):
        if pid := os.fork():
            return pid
        self._switch.dropped, status = number, 1
        try:
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            for item in items:
                signal.alarm(int(10 + 10 * seconds[item]))  # a mutant may loop for ever
                if not passes(item):
                    break
            else:
                status = 0
        finally:
            os._exit(status)


def passes(item):
    return not any(report.failed for report in runtestprotocol(item, log=False))


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", default=PARTS)
    parser.add_argument("--sample", type=int, help="try only so many, chosen at random")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--again", type=Path, help="try only the survivors in an earlier output")
    parser.add_argument("--tests", nargs="+", default=TESTS, help="fewer give a quick first look")
    options = parser.parse_args()
    mutants = list(dict.fromkeys(mutants_in(options.parts)))
    if options.again:
        # Not by line, since the code may have been edited since.
        listed = set(
            re.findall(rf"(?m)^(\S+):\d+:\d+: (.*?)(?:{IDLE})?$", options.again.read_text())
        )
        mutants = [mutant for mutant in mutants if (mutant.path, mutant.text) in listed]
    if options.sample:
        mutants = sorted(random.Random(options.seed).sample(mutants, options.sample))
    os.chdir(ROOT)
    os.environ["OMP_NUM_THREADS"] = "1"  # torch's threads do not survive a fork
    sweep = Sweep(mutants)
    arguments = ["-qq", "--capture=sys", "--tb=no", "-p", "no:cacheprovider", "-m", "not cuda"]
    if status := pytest.main([*arguments, *options.tests], plugins=[sweep]):
        return status
    print(f"{len(sweep.survivors)} of {len(mutants)} mutants survive")
    return int(bool(sweep.survivors))


if __name__ == "__main__":
    sys.exit(main())
