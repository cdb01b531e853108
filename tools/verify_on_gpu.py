"""Run the GPU suite and write its outcome to one section of docs/evidence.md.

Usage: python tools/verify_on_gpu.py
"""

import datetime
import importlib.util
import os
import platform
import re
import sys
from pathlib import Path

import pytest
import torch
import twins_in_steps

ROOT = Path(__file__).resolve().parents[1]
TARGET = ROOT / "docs" / "evidence.md"
HEADING = "## Rules on a GPU"
# These time things, and have the GPU to themselves. The others can share it.
ALONE = [
    "tests/gpu/test_twins.py",
    "tests/gpu/test_guard_on_gpu.py",
    "tests/gpu/test_streams_on_gpu.py",
    "tests/gpu/test_tune_on_gpu.py",
]
SHARING = [
    "tests/gpu/test_trace_on_gpu.py",
    "tests/runtime/test_compiled_unchanged.py",
    "tests/gpu/test_operations_on_gpu.py",
    "tests/fixes",
    "tests/advice",
    "tests/knowledge/test_library_models.py",
]

SECTION = """\
`python tools/verify_on_gpu.py` runs the GPU tests with `--require-cuda`, and rewrites this section.
It needs a CUDA GPU, and transformers, Lightning and Accelerate for a few tests.

| GPU | torch | CUDA | Python | Date | Result |
|---|---|---|---|---|---|
| {gpu} | {torch} | {cuda} | {python} | {date} | {result} |

### Faulty programs and their twins

Each rule has a faulty program and a twin that follows the rule's advice. The same file is linted
(the rule fires on the first, nothing on the second) and run. Where the faulty program has a
well-defined result, the twin's is equal.

| Rule | Faulty program | Fixed twin | Run time, faulty / fixed |
|---|---|---|---|
{rules}

Syncs are counted by torch's sync debug mode. The host *stalls* if it gets past the program only
after a long kernel, queued beforehand, has finished.

Run times are medians of nine runs, and no test depends on them. They are taken on an idle GPU,
which is why the TSY1 rules have none here.

### What the TSY1 cures gain in a training step

A wait costs little on an idle GPU. Here each turn of a twin's loop comes at the end of a training
step, so there is one wait a step. TSY101 has no loop, and all its 100 waits come in each step.

- *Overlapping*: {overlapping}.
  Without a wait, the host loads the next batch while the GPU works.
- *Bound by the GPU*: the same without the loading.
- *Bound by the host*: {host_bound}.

Times are of one step, as medians of {rounds} paired runs of {steps} steps.
A change under {noise:.0%}, or one that two of the pairs contradict, is called nothing.

| Rule | Overlapping | Bound by the GPU | Bound by the host |
|---|---|---|---|
{in_steps}

A cure can gain at most the smaller of the host's and the GPU's work, and the wait's own cost. One
that launches more kernels can lose where the host is the limit. [`torchsync trace`](trace.md)
says which holds for a program.
"""


class Outcomes:
    """A pytest plugin that keeps what the section needs."""

    def __init__(self):
        self.rules = []

    def pytest_runtest_logreport(self, report):
        if report.when == "call" or not report.passed:
            self.rules += [row for name, row in report.user_properties if name == "twins"]


def section(outcomes, status):
    return SECTION.format(
        overlapping=twins_in_steps.SETTINGS[0].description,
        host_bound=twins_in_steps.SETTINGS[2].description,
        rounds=twins_in_steps.ROUNDS,
        steps=twins_in_steps.STEPS,
        noise=twins_in_steps.NOISE,
        in_steps="\n".join(f"| {' | '.join(row)} |" for row in twins_in_steps.rows()),
        gpu=torch.cuda.get_device_name(),
        torch=torch.__version__,
        cuda=torch.version.cuda,
        python=platform.python_version(),
        date=datetime.date.today(),
        result="passed" if status == 0 else "**failed**",
        rules="\n".join(
            f"| [{code}](../tests/gpu/twins/{code.lower()}.py) | {faulty} | {fixed} "
            f"| {'' if code.startswith('TSY1') else times} |"
            for code, faulty, fixed, times in sorted(outcomes.rules)
        ),
    )


def around_section():
    """The page's text before our section, and from the next one on."""
    text = TARGET.read_text(encoding="utf-8") if TARGET.exists() else ""
    parts = re.split(rf"^{HEADING}$.*?(?=^## |\Z)", text, flags=re.MULTILINE | re.DOTALL)
    if len(parts) != 2:
        sys.exit(f"{TARGET} must have the heading `{HEADING}` once, and has {len(parts) - 1}.")
    return parts


def write(body):
    before, after = around_section()
    gap = "\n" if after else ""
    TARGET.write_text(f"{before}{HEADING}\n\n{body}{gap}{after}", encoding="utf-8")


def main():
    around_section()  # Fail before the long run, not after it.
    if not torch.cuda.is_available():
        sys.exit("The verification needs a CUDA GPU.")
    os.chdir(ROOT)
    outcomes = Outcomes()
    workers = ["-n", "14", "--dist=worksteal"] if importlib.util.find_spec("xdist") else []
    status = max(
        pytest.main(["-q", "--tb=short", "--require-cuda", *part], plugins=[outcomes])
        for part in (ALONE, ["-m", "cuda", *SHARING, *workers])
    )
    write(section(outcomes, status))
    return status


if __name__ == "__main__":
    sys.exit(main())
