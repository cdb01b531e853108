"""Each way to leave the GPU idle is found, at its line."""

import json
import subprocess
import sys

import pytest
from payoff.slow import SLOW, source_of

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize("name", SLOW)
def test_the_cause_is_found(tmp_path, name):
    (tmp_path / "train.py").write_text(source_of(name))
    trace = [sys.executable, "-m", "flake8_torchsync", "trace", "--steps=70", "--save=report.json"]
    result = subprocess.run([*trace, "train.py"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert [words for words in SLOW[name].says if words not in result.stderr] == [], result.stderr
    report = json.loads((tmp_path / "report.json").read_text())
    assert sum(report["account"].values()) == pytest.approx(report["steps"]["mean"], rel=0.01)
