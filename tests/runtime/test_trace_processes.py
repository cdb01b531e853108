"""`torchsync trace` follows the processes that a program starts."""

import json
import os
import sys

import pytest

WORKER = """\
import os, signal, subprocess, sys, time, torch

def work(rank, steps=3):
    os.environ["RANK"] = str(rank)
    torch.cuda.init()
    for _ in range(steps):
        torch.wait()  # all
        if rank == 0:
            torch.wait()  # first
        time.sleep(0.01)
"""
STARTS = {
    "spawn": "torch.multiprocessing.spawn(work, nprocs=2)",
    "fork": "torch.multiprocessing.start_processes(work, nprocs=2, start_method='fork')",
    "script again": "work(1) if sys.argv[1:] else "
    "(work(0), subprocess.run([sys.executable, __file__, 'again']))",
}


def program(start):
    return f"{WORKER}\nif __name__ == '__main__':\n    {start}\n"


def counts(report):
    return {each["source"].partition("# ")[2]: each["by_process"] for each in report["syncs"]}


@pytest.mark.parametrize("start", STARTS.values(), ids=STARTS)
def test_ranks_are_merged_and_their_differences_shown(traced, start):
    report, result = traced(program(start))
    assert [each["rank"] for each in report["processes"]] == [0, 1]
    assert counts(report) == {"all": [3, 3], "first": [3, 0]}
    assert result.stderr.count("only in rank 0") == result.stderr.count("torchsync trace") == 1


@pytest.mark.parametrize("limit", [["--steps=5", "--step=program.py:7"], ["--seconds=20"]])
def test_a_limit_stops_the_workers_and_their_launcher(traced, limit):
    start = "torch.multiprocessing.spawn(work, (10**6,), nprocs=2); time.sleep(999)"
    report, _ = traced(program(start), *limit)
    assert len(report["processes"]) == 2 and min(counts(report)["all"]) >= 4
    assert report["crash"] is None


def test_a_launcher_is_found_on_the_path(tmp_path, trace, fake_gpu):
    (tmp_path / "bin").mkdir()
    launcher = tmp_path / "bin" / "launch"
    launcher.write_text(
        f"#!{sys.executable}\nimport subprocess, sys\n"
        "sys.exit(subprocess.call([sys.executable, *sys.argv[1:]]))"
    )
    launcher.chmod(0o755)
    (tmp_path / "program.py").write_text(program("work(0); sys.exit(3)"))
    path = f"{launcher.parent}{os.pathsep}{os.environ['PATH']}"
    result = trace(
        "--format=json", "--output=r.json", "launch", "program.py", PATH=path, **fake_gpu
    )
    assert result.returncode == 3
    assert counts(json.loads((tmp_path / "r.json").read_text())) == {"all": [3], "first": [3]}


@pytest.mark.parametrize(
    ("start", "said"),
    [
        ("pass", "nothing was checked"),
        ("subprocess.run([sys.executable, '-I', '-c', 'pass'])", "nothing was checked"),
        ("os.wait() if os.fork() else (work(0), os._exit(0))", "1 process used the GPU, but"),
    ],
    ids=["no GPU work", "out of reach", "killed"],
)
def test_what_was_not_watched_gets_no_all_clear(traced, start, said):
    report, result = traced(program(start))
    assert not report["watched"]
    assert said in result.stderr and "no waits" not in result.stderr


def child(kind, end):
    """A program that pays no heed to how its child ends."""
    starts = {
        "subprocess": "subprocess.run([sys.executable, __file__, 'child'])",
        "fork": "torch.multiprocessing.get_context('fork').Process(target=child).start()",
        "spawn": "torch.multiprocessing.get_context('spawn').Process(target=child).start()",
        "os.fork": "os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT) if os.fork() else child()",
    }
    main = f"child() if sys.argv[1:] else {starts[kind]}"
    return program(main).replace("if __name__", f"def child():\n    work(1); {end}\n\nif __name__")


@pytest.mark.parametrize(
    ("kind", "end", "crash"),
    [
        ("subprocess", "1 / 0", "rank 1 raised ZeroDivisionError: division by zero"),
        ("subprocess", "sys.exit(3)", "a child process exited with status 3"),
        ("subprocess", "raise KeyboardInterrupt", None),
        ("spawn", "1 / 0", "rank 1 raised ZeroDivisionError: division by zero"),
        ("fork", "sys.exit(3)", "rank 1 exited with status 3"),
        ("fork", "raise KeyboardInterrupt", None),
        ("os.fork", "os._exit(3)", "rank 1 exited with status 3"),
        ("os.fork", "os._exit(0)", None),
        ("os.fork", "signal.raise_signal(9)", "a process that used the GPU died, as after a kill"),
    ],
)
def test_the_crash_of_a_child_is_the_programs(traced, kind, end, crash):
    assert traced(child(kind, end))[0]["crash"] == crash


def test_a_later_stop_does_not_hide_that_a_rank_died(traced):
    source = child("os.fork", "signal.raise_signal(9)") + "    work(0, 10**6)\n"
    assert "died" in traced(source, "--steps=5", "--step=program.py:7")[0]["crash"]


@pytest.mark.parametrize(
    "start",
    [
        "with torch.multiprocessing.get_context('fork').Pool(1) as pool: pool.map(work, [1])",
        "work(0); subprocess.run([sys.executable, '-c', 'import missing'])",
    ],
    ids=["a pool ends its workers", "a helper without CUDA fails"],
)
def test_what_a_program_does_on_purpose_is_no_crash(traced, start):
    assert traced(program(start))[0]["crash"] is None


def test_a_child_keeps_its_path_and_its_own_sitecustomize(tmp_path, run, trace):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text("MINE = 7")
    child = "import sys, sitecustomize; print(sitecustomize.MINE, sys.path)"
    source = f"import subprocess, sys\nsubprocess.run([sys.executable, '-c', {child!r}])"
    (tmp_path / "program.py").write_text(source)
    path = os.pathsep.join(filter(None, [str(tmp_path / "site"), os.environ.get("PYTHONPATH")]))
    plain = run(sys.executable, "program.py", PYTHONPATH=path).stdout
    assert trace("program.py", PYTHONPATH=path, TMPDIR=str(tmp_path)).stdout == plain != ""
    assert not list(tmp_path.glob("torchsync-*"))
