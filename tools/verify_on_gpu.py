"""Run the GPU suite and write its outcome to docs/verification.md.

Usage: python tools/verify_on_gpu.py
"""

import datetime
import importlib.util
import os
import platform
import sys
from collections import Counter
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).resolve().parents[1]
ARGUMENTS = ["--require-cuda", "tests/gpu", "tests/fixes"]
TABLE_TESTS = "tests/gpu/test_operations_on_gpu.py"

PAGE = """\
# Verification on a GPU

Written by `python tools/verify_on_gpu.py`, which runs `pytest {arguments}` and
rewrites this page. It needs a CUDA GPU, and transformers for one test.

| GPU | torch | CUDA | Python | Date | Result |
|---|---|---|---|---|---|
| {gpu} | {torch} | {cuda} | {python} | {date} | {result} |

## Rules

Each rule has a faulty program and a twin that follows the rule's advice. The same file is linted
(the rule fires on the first, nothing on the second) and run. Where the faulty program has a
well-defined result, the twin's is equal.

| Rule | Faulty program | Fixed twin | Run time, faulty / fixed |
|---|---|---|---|
{rules}

Syncs are counted by torch's sync debug mode. The host *stalls* if it gets past the program only
after a long kernel, queued beforehand, has finished.

Run times are medians of nine runs, and no test depends on them. They are taken on an idle GPU,
where a sync costs least: a twin that launches more kernels can be the slower one. In a real
program each sync also waits for all the queued work, and then leaves the GPU with none.

## The whole suite

| File | Passed | Failed | Skipped |
|---|---|---|---|
{files}
"""


class Outcomes:
    """A pytest plugin that keeps what the page needs."""

    def __init__(self):
        self.rules, self.counts = [], Counter()

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self.counts[report.nodeid.partition("::")[0], report.outcome] += 1
            self.rules += [row for name, row in report.user_properties if name == "twins"]


def page(outcomes, status):
    counts = outcomes.counts
    return PAGE.format(
        arguments=" ".join(ARGUMENTS),
        gpu=torch.cuda.get_device_name(),
        torch=torch.__version__,
        cuda=torch.version.cuda,
        python=platform.python_version(),
        date=datetime.date.today(),
        result="passed" if status == 0 else "**failed**",
        rules="\n".join(
            f"| [{code}](../tests/gpu/twins/{code.lower()}.py) | {' | '.join(cells)} |"
            for code, *cells in sorted(outcomes.rules)
        ),
        files="\n".join(
            f"| `{file}` | {counts[file, 'passed']} | {counts[file, 'failed']} "
            f"| {counts[file, 'skipped']} |"
            for file in sorted({file for file, _ in counts})
        ),
    )


def main():
    if not torch.cuda.is_available():
        sys.exit("The verification needs a CUDA GPU.")
    os.chdir(ROOT)
    outcomes = Outcomes()
    # The table's tests are many and time nothing, so they can share the GPU.
    workers = ["-n", "10"] if importlib.util.find_spec("xdist") else []
    parts = [[*ARGUMENTS, "--ignore", TABLE_TESTS], [ARGUMENTS[0], TABLE_TESTS, *workers]]
    status = max(pytest.main(["-q", "--tb=short", *part], plugins=[outcomes]) for part in parts)
    (ROOT / "docs" / "verification.md").write_text(page(outcomes, status), encoding="utf-8")
    return status


if __name__ == "__main__":
    sys.exit(main())
