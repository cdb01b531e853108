import contextlib
import json
import multiprocessing
import os
import signal
import subprocess
import sys
import time

import pytest
from cli_samples import CONDITION, TWO_FAULTS, UNPINNED, notebook, put

from flake8_torchsync.engine import workers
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
        "from flake8_torchsync.engine import state, workers\n"
        "workers._FORKS, state._MIN_FILES_FOR_WORKERS = False, 1\n"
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


def shell(line):
    command = ["sh", "-c", line, sys.executable, "-m", "flake8_torchsync", "check"]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
@pytest.mark.parametrize("limit", [10, 14, 27, 64])
def test_few_open_files_mean_fewer_workers(limit):
    for number in range(24):
        put(f"m{number}.py", CONDITION)
    assert shell(f'ulimit -n {limit}; "$0" "$@" -j20').stdout.count("TSY102") == 24


def nap(_, seconds):
    time.sleep(seconds)


def test_a_pulse_that_raises_ends_the_workers():
    patience = [None] * 3
    with pytest.raises(IndexError), contextlib.closing(workers.Pool(nap, None, 2)) as pool:
        list(pool.run([60, 60], patience.pop))
    assert not multiprocessing.active_children()


def test_work_goes_on_if_no_worker_can_start(findings, monkeypatch):
    def refuse(*_):
        raise BlockingIOError

    monkeypatch.setattr(workers, "_Worker", refuse)
    put("a.py", CONDITION)
    assert findings() == [("a.py", 7, "TSY102")]


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
def test_closed_streams():
    put("a.py", CONDITION)
    for words, message in {
        "- <&-": "standard input is closed",
        "- 0>/dev/null": "standard input cannot be read",
        ">&-": "standard output is closed",
    }.items():
        run = shell(f'"$0" "$@" {words}')
        assert (run.returncode, run.stderr[: 7 + len(message)]) == (2, f"error: {message}")
    assert len(json.loads(shell('"$0" "$@" --format=json 2>&-').stdout)) == 1


def test_a_plain_run_imports_nothing_heavy():
    put("a.py", "x = 1\n")
    put("b.py", "x = 1\n")
    run = python("-X", "importtime", "-m", "flake8_torchsync", "check", "-j2")
    imported = {line.split("|")[-1].strip() for line in run.stderr.decode().splitlines()}
    assert "flake8_torchsync.engine" in imported
    assert not imported & {"libcst", "rich", "pathspec", "tomllib", "tomli", "flake8", "torch"}
