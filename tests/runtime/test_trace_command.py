"""`torchsync trace` runs a program as Python does. Its waits are tested in gpu/."""

import json
import sys

import pytest

TRACE = [sys.executable, "-m", "flake8_torchsync", "trace"]
# These programs do not import torch.
HEADING = "torchsync trace: no GPU work was watched"
CRASHES = {
    "status": "it exited with status 7",
    "message": "it exited with status 1",
    "exception": "it raised ValueError: bad",
    "own hook": "it raised ZeroDivisionError: division by zero",
}

PROGRAMS = {
    "surroundings": "import sys\n"
    "print(sys.argv, sys.path[0], __name__, __file__, __package__, __spec__ and __spec__.name)",
    "status": "import sys; sys.exit(7)",
    "message": "import sys; sys.exit('no data')",
    "exception": "def step():\n    raise ValueError('bad')\nstep()",
    "own hook": "import sys\nsys.excepthook = lambda *_: print('hooked')\n1 / 0",
    "warning": "import warnings\nwarnings.warn('mine')\nwarnings.simplefilter('error')",
    "pickled": "import os, pickle\nprint(len(pickle.dumps([os.kill, os._exit])))",
    "redirected": "import io, sys\nsys.stderr = io.StringIO()\nsys.stdout.close()",
    "late work": "import atexit, pickle, threading\nclass Mine: pass\n"
    "atexit.register(lambda: print(pickle.dumps(Mine())))\n"
    "threading.Timer(0.2, print, ['thread']).start()",
    "finalizer": "class Log:\n    def __del__(self): print('flushed')\nlog = Log()\nlog.own = log",
    "fork": "import os, sys\nif os.fork():\n    os.wait()\nelse:\n    sys.exit()",
    "spawn": "import multiprocessing\ndef work(): print('worker')\nif __name__ == '__main__':\n"
    "    multiprocessing.get_context('spawn').Process(target=work).start()",
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_output_and_status_are_those_of_python(tmp_path, run, trace, name):
    (tmp_path / "code").mkdir()
    script = tmp_path / "code" / "program.py"
    script.write_text(PROGRAMS[name])
    plain = run(sys.executable, script, "--seconds", "-h")
    traced = trace(script, "--seconds", "-h")
    assert (traced.returncode, traced.stdout) == (plain.returncode, plain.stdout)
    crashed = f"torchsync trace: the program crashed: {CRASHES.get(name)}\n"
    assert traced.stderr.startswith(plain.stderr + (crashed if name in CRASHES else HEADING))
    assert traced.stderr.count("torchsync trace") == 1


@pytest.mark.parametrize("name", ["package", "package.module"])
def test_a_module_runs_as_with_python(tmp_path, run, trace, name):
    (tmp_path / "package").mkdir()
    for file in ("__main__.py", "module.py"):
        (tmp_path / "package" / file).write_text(PROGRAMS["surroundings"])
    plain = run(sys.executable, "-m", name, "-m", "--", "x")
    assert trace("-m", name, "-m", "--", "x").stdout == plain.stdout != ""


def test_the_report_follows_ctrl_c(tmp_path, trace):
    (tmp_path / "program.py").write_text("raise KeyboardInterrupt")
    result = trace("program.py")
    assert result.returncode == 130
    assert f"KeyboardInterrupt\n{HEADING}" in result.stderr


@pytest.mark.parametrize(
    "source",
    [
        "import sys\ntry: raise KeyboardInterrupt\nexcept KeyboardInterrupt: sys.exit(1)",
        "import sys; sys.exit(130)",
        "from torch.distributed.elastic.multiprocessing.api import SignalException\n"
        "import signal; raise SignalException('got a signal', signal.SIGINT)",
    ],
    ids=["as Lightning does", "own handler", "as torchrun does"],
)
def test_ctrl_c_is_no_crash_however_the_program_leaves(tmp_path, trace, source):
    (tmp_path / "program.py").write_text(source)
    result = trace("program.py")
    assert result.returncode and HEADING in result.stderr


@pytest.mark.parametrize(
    ("start", "limit"),
    [
        ("", ["--seconds=1"]),
        ("import torch; torch.cuda.init()", ["--steps=3", "--step=program.py:4"]),
    ],
)
def test_an_error_on_the_way_out_of_a_stop_is_no_crash(traced, start, limit):
    source = (
        f"{start}\ntry:\n    while True:\n        __import__('time').sleep(0.01)\nfinally: 1 / 0"
    )
    assert traced(source, *limit, status=1)[0]["crash"] is None


def test_seconds_ends_the_program_and_lets_it_clean_up(tmp_path, trace):
    source = "import time\ntry: time.sleep(999)\nexcept Exception: print('caught')\n"
    (tmp_path / "program.py").write_text(source + "finally: print('cleaned')")
    result = trace("--seconds", "1", "program.py")
    assert (result.returncode, result.stdout) == (0, "cleaned\n")
    assert result.stderr.startswith(HEADING)


def test_each_rank_has_its_own_file_where_the_run_began(tmp_path, trace):
    (tmp_path / "program.py").write_text("import os; os.mkdir('sub'); os.chdir('sub')")
    result = trace("--format=json", "--output=t.json", "program.py", RANK="3")
    assert (result.returncode, result.stderr) == (0, "")
    report = json.loads((tmp_path / "t.rank3.json").read_text())
    assert (report["rank"], report["syncs"]) == (3, [])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name the script"),
        (["missing.py"], "no script 'missing.py'"),
        (["-m", "missing.module"], "no module named missing"),
        (["-m", "email"], "no module named email.__main__"),
        (["--seconds", "nan", "-m", "this"], "above 0"),
        (["--output", "missing/t.json", "-m", "this"], "cannot write"),
        (["--timeline", "missing/t.json", "-m", "this"], "--timeline: cannot write"),
        (["--output", "t.json", "--save", "t.json", "-m", "this"], "another option writes"),
        (["--steps", "0", "-m", "this"], "above 0"),
        (["--step", "12", "-m", "this"], "must be FILE:LINE"),
        (["--step", "missing.py:1", "-m", "this"], "cannot read 'missing.py'"),
        (["--step", f"{__file__}:2", "-m", "this"], "has no code that runs"),
        (["sh"], "not a Python script"),
    ],
)
def test_misuse_names_its_cause(trace, arguments, cause):
    result = trace(*arguments)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr and HEADING not in result.stderr


@pytest.mark.parametrize(
    ("broken", "cause"), [(False, "no CUDA GPU"), (True, "torch cannot be imported")]
)
def test_without_torch_or_a_gpu_it_says_so_in_one_sentence(tmp_path, run, broken, cause):
    (tmp_path / "program.py").write_text("print('ran')")
    if broken:
        (tmp_path / "torch.py").write_text("raise ModuleNotFoundError('No module named torch')")
    result = run(*TRACE, "program.py", CUDA_VISIBLE_DEVICES="")
    assert (result.returncode, result.stdout) == (2, "")
    [sentence] = result.stderr.splitlines()
    assert cause in sentence


NAMESAKES = ["statistics", "msgspec", "libcst", "tomllib", "sysconfig", "platformdirs", "fractions"]


@pytest.mark.parametrize("in_child", [False, True])
def test_the_programs_modules_and_ours_may_share_names(tmp_path, trace, in_child):
    (tmp_path / "pyproject.toml").write_text("[tool.torchsync]\n")
    (tmp_path / "code").mkdir()
    for name in NAMESAKES:
        (tmp_path / "code" / f"{name}.py").write_text("print('mine')")
    (tmp_path / "code" / "own.py").write_text(f"import {', '.join(NAMESAKES)}")
    launcher = "import subprocess, sys; subprocess.run([sys.executable, 'code/own.py'])"
    (tmp_path / "launch.py").write_text(launcher)
    result = trace("launch.py" if in_child else "code/own.py")
    assert result.stdout == "mine\n" * len(NAMESAKES) and result.stderr.startswith(HEADING)


def test_while_the_program_runs_we_import_nothing_that_torch_does_not(run):
    def imported(*names):
        code = f"import sys, {', '.join(names)}; print(*sys.modules)"
        return {each.partition(".")[0] for each in run(sys.executable, "-c", code).stdout.split()}

    ours = "cli.main", "runtime.command", "runtime.tracing.tracer", "runtime.watching.hooks"
    more = imported(*(f"flake8_torchsync.{each}" for each in ours)) - imported("torch")
    assert more == {"flake8_torchsync"}
