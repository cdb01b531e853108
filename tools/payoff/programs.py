"""Whole programs: traced, cured as the report says, traced again and compared."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from payoff import turns

HERE = Path(__file__).parent
TORCHSYNC = [sys.executable, "-m", "flake8_torchsync"]
STEPS = 60


class Program(NamedTuple):
    title: str
    file: Path
    advice: list[str]  # what the report must say
    edits: dict[str, str]


PROGRAMS = [
    Program(
        "A plain loop",
        HERE.parents[1] / "examples" / "train.py",
        ["TSY102", "TSY103", "TSY107"],
        {
            "torch.tensor(0.5, device=inputs.device)": "torch.full((), 0.5, device=inputs.device)",
            "if torch.isnan(loss):": "if step % 100 == 0 and torch.isnan(loss):",
            "+= loss.item()": "+= loss.detach()",
        },
    ),
    Program(
        "Lightning",
        HERE / "with_lightning.py",
        ["drop `prog_bar=True`"],
        {", prog_bar=True": ""},
    ),
    Program(
        "transformers' Trainer",
        HERE / "with_transformers.py",
        ["`logging_nan_inf_filter=False`", '`accelerator_config={"non_blocking": True}`'],
        {
            "report_to=[]": "report_to=[], logging_nan_inf_filter=False, "
            'accelerator_config={"non_blocking": True}'
        },
    ),
    Program("Spawned DDP", HERE / "with_spawn.py", ["TSY103"], {"loss.item()": "loss.detach()"}),
]


class Run:
    """`torchsync trace` on a copy of a program."""

    def __init__(self, program, folder, cured):
        source = program.file.read_text()
        for old, new in program.edits.items() if cured else ():
            assert old in source, old
            source = source.replace(old, new)
        self.folder = folder / program.file.stem / ("new" if cured else "old")
        self.folder.mkdir(parents=True)
        (self.folder / program.file.name).write_text(source)
        shutil.copy(turns.__file__, self.folder)
        self.report = self.folder / "report.json"
        self._command = [*TORCHSYNC, "trace", f"--steps={STEPS}", "--save=report.json"]
        self._command += ["--output=report.txt", "--timeline=timeline.json", program.file.name]
        self._process = self._start() if "take_turn" in source else None

    def _start(self):
        with open(self.folder / "errors.txt", "w") as errors:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
            environment = {**os.environ, turns.VARIABLE: "1"}
            return subprocess.Popen(self._command, cwd=self.folder, env=environment, **pipes)

    def await_ready(self):
        for line in self._process.stdout if self._process else ():
            if turns.READY.encode() in line:
                return

    def finish(self):
        process = self._process or self._start()
        try:
            process.communicate(b"\n", timeout=60)
        finally:
            process.kill()
        if process.returncode:
            raise RuntimeError((self.folder / "errors.txt").read_text())


def measure(program, old, new):
    """The step's time, the real gain, the predicted one and the share blocked."""
    old.finish()
    new.finish()
    text = (old.folder / "report.txt").read_text()
    compared = subprocess.run(
        [*TORCHSYNC, "compare", old.report, new.report], capture_output=True, text=True
    )
    (new.folder / "comparison.txt").write_text(compared.stdout + compared.stderr)
    if unsaid := [each for each in program.advice if each not in text]:
        raise RuntimeError(f"the report does not name {unsaid}:\n{text}")
    before, after = (json.loads(run.report.read_text()) for run in (old, new))
    # A library may have a wait that no setting cures. Its gain is not counted.
    left = [each for each in after["syncs"] if (each["per_step"] or 0) > 0.5]
    if compared.returncode or any(each["cure"] or each["rule"] for each in left):
        raise RuntimeError(f"the cure failed:\n{compared.stdout}\n{left}")
    cured = [each for each in before["syncs"] if each["cure"] or each["rule"]]
    cured = [each for each in cured if each["saves_alone"] is not None]
    seconds = before["steps"]["mean"]
    predicted = seconds - before["prediction"]["seconds"]
    if any(each["saves_alone"] is not None and each not in cured for each in before["syncs"]):
        groups = {each["group"] for each in cured} - {None}
        predicted = sum(before["prediction"]["groups"][group] for group in groups)
    blocked = sum(each["seconds_per_step"] for each in cured)
    return seconds, 1 - after["steps"]["mean"] / seconds, predicted / seconds, blocked / seconds
