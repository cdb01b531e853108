import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

# Everything after the check for a GPU.
PAST_THE_CHECK = (
    "import sys; from flake8_torchsync.runtime.command import parse, trace; "
    "sys.exit(trace(parse(sys.argv[1:])))"
)


@pytest.fixture
def run(tmp_path):
    def run(*command, **variables):
        environment = {**os.environ, **variables}
        return subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=180
        )

    return run


@pytest.fixture
def trace(run):
    return lambda *arguments, **more: run(sys.executable, "-c", PAST_THE_CHECK, *arguments, **more)


@pytest.fixture
def fake_gpu():
    """The variables under which torch seems to have a GPU."""
    paths = [str(Path(__file__).with_name("fake_gpu")), os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, paths)), "CUDA_VISIBLE_DEVICES": ""}


@pytest.fixture
def traced(tmp_path, trace, fake_gpu):
    """Traces a program on the fake GPU. Returns its report and the finished process."""

    def traced(source, *arguments, status=0):
        (tmp_path / "program.py").write_text(source)
        result = trace("--save=report.json", *arguments, "program.py", **fake_gpu)
        assert result.returncode == status, result.stderr
        return json.loads((tmp_path / "report.json").read_text()), result

    return traced
