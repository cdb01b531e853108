"""The cache saves work, and whatever happens to it, the findings stay the same."""

import contextlib
import os
import random
import signal
import sqlite3
import subprocess
import sys
import time

import pytest
from samples import PROJECTS, check_files, lay_out

from flake8_torchsync.engine import cache, state

FILES = PROJECTS["objects"]
COMMAND = [sys.executable, "-m", "flake8_torchsync", "check", "--format=concise"]


@pytest.fixture
def project(tmp_path, monkeypatch):
    lay_out(tmp_path, FILES)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def output(*flags):
    run = subprocess.run([*COMMAND, *flags], capture_output=True, text=True, timeout=120)
    return run.returncode, run.stdout, run.stderr


def test_an_edit_redoes_only_what_used_it(project, monkeypatch):
    analysed, analyse = [], state.analyse
    monkeypatch.setattr(state, "analyse", lambda *a: analysed.append(a[1]) or analyse(*a))

    def redone(name, old, new):
        analysed.clear()
        (project / name).write_text((project / name).read_text().replace(old, new))
        check_files(project, FILES, cached=True)
        return sorted(analysed)

    assert "train.py" in redone("base.py", "", "")
    assert redone("base.py", "", "") == []
    assert redone("base.py", "import torch\n", "import torch\n# a note\n") == []
    assert redone("entries.py", "x: torch.Tensor", "y: torch.Tensor") == ["entries.py"]
    assert redone("parts.py", "factor * float(x)", "x") == ["train.py"]


def test_our_own_code_is_part_of_every_key(cache_folder, monkeypatch):
    store = cache.Cache(cache_folder)
    store.put(b"old", "key")
    store.close()
    assert store.get("key") == b"old"
    monkeypatch.setattr(cache, "_own_code", lambda: b"edited")
    assert store.get("key") is None
    store.close()


def test_nothing_is_written_into_the_project_or_without_the_cache(project, cache_folder):
    before, plain = sorted(project.rglob("*")), output("--no-cache")
    assert not list(cache_folder.iterdir())
    assert output() == plain
    assert list(cache_folder.iterdir())
    assert sorted(project.rglob("*")) == before


@pytest.mark.parametrize("seed", range(12))
def test_a_damaged_cache(project, cache_folder, seed):
    chance, right = random.Random(seed), check_files(project, FILES, cached=True)
    for file in cache_folder.iterdir():
        data = bytearray(file.read_bytes() or b"x" * 600)
        for _ in range(4**seed if seed < 8 else 0):
            data[chance.randrange(len(data))] ^= 1 << chance.randrange(8)
        file.write_bytes(data if seed < 8 else data[: chance.randrange(len(data))])
    (project / "new.py").write_text("")
    for _ in range(2):
        assert check_files(project, FILES, cached=True) == right


@pytest.mark.parametrize("folder", ["train.py", "train.py/below", "/proc/none"])
def test_a_folder_that_cannot_be_written(project, monkeypatch, folder):
    plain = output("--no-cache")
    monkeypatch.setenv("TORCHSYNC_CACHE_DIR", folder)
    status, findings, said = output()
    note, _, rest = said.partition("\n")
    assert (status, findings, rest) == plain
    assert note.startswith(f"note: the cache in {folder} cannot be used")


def test_concurrent_runs(project):
    runs = [subprocess.Popen(COMMAND, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    assert {run.communicate(timeout=120)[0] for run in runs} == {output("--no-cache")[1]}


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_kill_in_mid_write(project):
    code = (
        "import os; from flake8_torchsync.cli.main import main; "
        "from flake8_torchsync.engine import cache; "
        "cache._bytes_in_use = lambda _: os.kill(os.getpid(), 9); main(['check'])"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == -signal.SIGKILL
    assert output() == output("--no-cache")


def test_a_stuck_run_is_not_waited_for(project, cache_folder, monkeypatch):
    monkeypatch.setattr(cache, "_PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(cache, "_BUSY_SECONDS", 0.1)
    right, began = check_files(project, FILES), time.monotonic()
    with cache.Cache(cache_folder).turn_at(project):
        assert check_files(project, FILES, cached=True) == right
    assert time.monotonic() - began >= 0.5
    writer = sqlite3.connect(cache_folder / "cache.sqlite")
    writer.execute("BEGIN EXCLUSIVE")
    assert check_files(project, FILES, cached=True) == right
    writer.close()


def test_the_size_is_bounded(cache_folder, monkeypatch):
    monkeypatch.setattr(cache, "MAX_BYTES", 200_000)
    store = cache.Cache(cache_folder)
    for number in range(200):
        store.put(bytes(10_000), number)
        store.close()
    assert (cache_folder / "cache.sqlite").stat().st_size < 250_000
    assert (store.get(0), store.get(199)) == (None, bytes(10_000))
    store.close()


@pytest.mark.parametrize("command", [COMMAND, [sys.executable, "-m", "flake8", "-j2"]])
def test_a_cache_that_cannot_be_locked_is_named_once(project, cache_folder, command):
    with contextlib.closing(sqlite3.connect(cache_folder / "cache.sqlite")) as other:
        other.execute("BEGIN EXCLUSIVE")
        locked = subprocess.run(command, capture_output=True, text=True)
    free = subprocess.run(command, capture_output=True, text=True)
    assert locked.stdout == free.stdout
    assert [run.stderr.count("TORCHSYNC_CACHE_DIR") for run in (locked, free)] == [1, 0]


@pytest.mark.parametrize(
    "stage", ["syntax.outlining._lower", "engine.summarising.summarise", "rules.apply.findings_of"]
)
def test_a_lack_of_memory_is_not_remembered(project, monkeypatch, stage):
    def run_out(*_):
        raise MemoryError

    with monkeypatch.context() as limited:
        limited.setattr(f"flake8_torchsync.{stage}", run_out)
        failed = check_files(project, FILES, cached=True)
    assert any("memory ran out" in f.message for found in failed.values() for f in found)
    assert check_files(project, FILES, cached=True) == check_files(project, FILES)
