import os
import signal
import subprocess
import sys

import pytest
from cli_samples import CONDITION, TWO_FAULTS, UNPINNED, notebook, put

from flake8_torchsync.syntax import parsing


def python(*arguments, **variables):
    environment = {**os.environ, **variables}
    return subprocess.run([sys.executable, *arguments], capture_output=True, env=environment)


def test_output_is_independent_of_order_jobs_and_hash_seed():
    names = [str(put(f"{n}/a.py", text)) for n, text in enumerate([TWO_FAULTS, UNPINNED] * 3)]
    names.append(str(put("n.ipynb", notebook(CONDITION))))
    command = ("-m", "flake8_torchsync", "check", "--strict")
    first = python(*command, "-j1", *names, PYTHONHASHSEED="1")
    second = python(*command, "-j3", *reversed(names), ".", PYTHONHASHSEED="2")
    assert first.stdout.count(b"TSY102") == 4
    assert (first.stdout, first.stderr) == (second.stdout, second.stderr)


def test_spawned_workers_as_on_windows_and_macos():
    put("a.py", CONDITION)
    put("b.py", CONDITION)
    code = (
        "from flake8_torchsync.cli import main\n"
        "from flake8_torchsync.project import building, workers\n"
        "workers._FORKS, building._MIN_FILES_FOR_WORKERS = False, 1\n"
        "main.main(['check', '-j2'])"
    )
    assert python("-c", code).stdout.count(b"TSY102") == 2


@pytest.mark.skipif(sys.platform != "linux", reason="a patch reaches only forked workers")
@pytest.mark.parametrize("jobs", ["-j1", "-j3"])
def test_a_dying_worker_costs_only_its_file(findings, monkeypatch, jobs):
    parse = parsing.parse

    def fragile(source, tree):
        if "killed" in source:
            os.kill(os.getpid(), signal.SIGKILL)
        if "raises" in source:
            raise KeyError
        return parse(source, tree)

    monkeypatch.setattr(parsing, "parse", fragile)
    for name, text in enumerate(["killed", CONDITION, "killed", "raises", "killed", CONDITION]):
        put(f"{name}.py", text + "\nimport torch")
    codes, messages = zip(*findings(jobs, fields="code message"), strict=True)
    assert codes == ("TSY001", "TSY102", "TSY001", "TSY001", "TSY001", "TSY102")
    assert "signal 9" in messages[0]
    assert "KeyError" in messages[3]
    # A death may be the system's doing, so it is not remembered.
    monkeypatch.setattr(parsing, "parse", parse)
    assert findings(jobs, "0.py") == []


def test_a_plain_run_imports_nothing_heavy():
    put("a.py", "x = 1\n")
    put("b.py", "x = 1\n")
    run = python("-X", "importtime", "-m", "flake8_torchsync", "check", "-j2")
    imported = {line.split("|")[-1].strip() for line in run.stderr.decode().splitlines()}
    assert "flake8_torchsync.engine" in imported
    assert not imported & {"libcst", "rich", "pathspec", "tomllib", "tomli", "flake8", "torch"}
