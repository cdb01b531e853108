"""The plugin under the real flake8."""

import re
import subprocess
import sys

import pytest
from samples import PROJECTS, expected, lay_out

# `train` has a TSY102, and a TSY108 when strict. `load` has a TSY103 only when named hot.
SOURCE = """\
import torch


def train(model, batches):
    for x in batches:
        loss = model(x.cuda()).sum()
        if loss > 0:
            pass


def load(t: torch.Tensor):
    return t.item()
"""


@pytest.fixture
def flake8(tmp_path):
    (tmp_path / "a.py").write_text(SOURCE)

    def run(*arguments, python=(), stdin=None):
        command = [sys.executable, *python, "-m", "flake8", *arguments]
        return subprocess.run(command, cwd=tmp_path, input=stdin, capture_output=True, text=True)

    return run


def codes(run):
    assert run.stderr == ""
    return " ".join(line.split()[1] for line in run.stdout.splitlines())


def test_place_and_status(flake8):
    run = flake8("a.py")
    assert (run.returncode, codes(run)) == (1, "TSY102")
    assert run.stdout.startswith("a.py:7:12: TSY102 ")


@pytest.mark.parametrize(
    ("pyproject", "ini", "flags", "expected"),
    [
        ("", "", "--select=TSY", "TSY102"),
        ("", "", "--extend-ignore=TSY102", ""),
        ("", "torchsync-no-sync =", "--torchsync-no-sync=", "TSY102"),
        ("", "", "--torchsync-strict", "TSY108 TSY102"),
        ("", "", "--torchsync-hot=tr*,lo* --torchsync-cold=train", "TSY103"),
        ("", "torchsync-strict = true", "", "TSY108 TSY102"),
        ("", "torchsync-hot =\n  lo*,\n  load", "", "TSY102 TSY103"),
        ("strict = true\nhot = ['load']", "", "", "TSY108 TSY102 TSY103"),
        ("cold = ['train']", "", "", ""),
        ("strict = true\nhot = ['load']", "torchsync-strict = false", "", "TSY102 TSY103"),
        ("hot = ['load']", "", "--torchsync-hot=", "TSY102"),
        ("strict = true", "", "--isolated", "TSY102"),
        ("ignore = ['TSY102']\nexclude = ['a.py']", "", "", "TSY102"),
    ],
)
def test_settings(flake8, tmp_path, pyproject, ini, flags, expected):
    (tmp_path / "pyproject.toml").write_text(f"[tool.torchsync]\n{pyproject}\n")
    (tmp_path / ".flake8").write_text(f"[flake8]\n{ini}\n")
    assert codes(flake8(*flags.split())) == expected


def test_jobs_and_stdin_use_the_files_own_pyproject(flake8, tmp_path):
    (tmp_path / "pkg").mkdir()
    (tmp_path / "pkg" / "b.py").write_text(SOURCE)
    (tmp_path / "pkg" / "pyproject.toml").write_text("[tool.torchsync]\nstrict = true\n")
    assert codes(flake8("-j2", "--torchsync-hot=load")) == "TSY102 TSY103 TSY108 TSY102 TSY103"
    assert codes(flake8("-", stdin=SOURCE)) == "TSY102"
    assert codes(flake8("-", "--stdin-display-name=pkg/c.py", stdin=SOURCE)) == "TSY108 TSY102"


def test_a_bad_pyproject_is_named_and_other_checks_go_on(flake8, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.torchsync]\nstirct = true\n")
    (tmp_path / "b.py").write_text("import os\n")
    run = flake8()
    assert codes(run) == "TSY001 F401"
    assert "pyproject.toml: tool.torchsync: unknown key 'stirct'" in run.stdout


@pytest.mark.parametrize("arguments", [["other/plain.py"], ["--select=E", "a.py"], ["a.py"]])
def test_nothing_heavy_is_imported_without_work(flake8, tmp_path, arguments):
    lay_out(tmp_path / "other", {"plain.py": "x = 1\n"})
    lay_out(tmp_path, {})
    flake8("a.py")
    run = flake8(*arguments, python=("-X", "importtime"))
    imported = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "flake8_torchsync.config" in imported
    assert not imported & {"libcst", "rich", "pathspec", "tomllib", "tomli", "torch"}


@pytest.mark.parametrize("isolated", [[], ["--isolated"]])
def test_every_host_gives_a_file_the_same_findings(flake8, tmp_path, isolated):
    files, name = PROJECTS["objects"], "parts.py"
    lay_out(tmp_path, files)
    plugin = ["--select=TSY", *isolated]
    command = [sys.executable, "-m", "flake8_torchsync", "check", "--format=concise", *isolated]
    runs = [
        flake8(*plugin, "-j3", *files),
        flake8(*plugin, "--torchsync-no-cache", name),
        flake8(*plugin, "-", f"--stdin-display-name={name}", stdin=files[name]),
        subprocess.run([*command, name], cwd=tmp_path, capture_output=True, text=True),
    ]
    first, *others = ([x for x in run.stdout.splitlines() if x.startswith(name)] for run in runs)
    lines = re.findall(r"(?m)^\S+?:(\d+)|(\d+)(?=[\d, ]*\)$)", "\n".join(first))
    assert {int(lead or other) for lead, other in lines} == {
        line for line, _ in expected(files[name], strict=False)
    }
    assert "reached from the loop at line 32 of train.py" in first[0]
    assert others == [first] * 3
    assert flake8(*plugin, "--torchsync-single-file", name).stdout == ""


def test_an_idle_pattern_is_named_once(flake8, tmp_path):
    lay_out(tmp_path, PROJECTS["objects"])
    assert flake8("-j3", "--torchsync-hot=typo").stderr.count("matches no function") == 1
