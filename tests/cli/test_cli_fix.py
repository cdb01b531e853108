"""How fixes reach the disk. The rewrites themselves have their own tests."""

import os
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from cli_samples import CONDITION, PINNED, UNPINNED, put

from flake8_torchsync.cures import rounds as fixes

forks = pytest.mark.skipif(sys.platform != "linux", reason="a patch reaches only forked workers")

FORMS = {
    "plain": lambda text: text.encode(),
    "bom and crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "mixed line ends": lambda text: text.replace("\n", "\r\n", 2).encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "coding comment": lambda text: f"# coding: shift_jis\n# 表\n{text}".encode("shift_jis"),
    "undeclared latin-1": lambda text: f"# é\n{text}".encode("latin-1"),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_fix_keeps_every_other_byte(torchsync, form):
    path = put("a.py", form(UNPINNED))
    assert "1 fixable with --fix" in torchsync("check").err
    assert torchsync("check", "--fix") == (0, "", "No findings in 1 file checked; 1 fixed.\n")
    assert path.read_bytes() == form(PINNED)
    assert torchsync("check", "--fix") == (0, "", "No findings in 1 file checked.\n")


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_diff_changes_nothing_and_git_applies_it(torchsync, form):
    path = put("my code/é.py", form(UNPINNED))
    status, out, _ = torchsync("check", "--diff")
    assert (status, path.read_bytes()) == (1, form(UNPINNED))
    patch = out.encode(errors="surrogateescape")
    subprocess.run(["git", "-c", "core.autocrlf=false", "apply"], input=patch, check=True)
    assert path.read_bytes() == form(PINNED)
    assert torchsync("check", "--diff")[:2] == (0, "")


@pytest.mark.skipif(os.name != "posix", reason="needs modes and links")
def test_fix_keeps_mode_and_link(torchsync):
    target = put("real/a.py", UNPINNED)
    target.chmod(0o750)
    Path("link.py").symlink_to(target)
    torchsync("check", "--fix", "link.py")
    assert Path("link.py").is_symlink()
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == (PINNED, 0o750)
    assert os.listdir("real") == ["a.py"]


def test_what_remains_is_reported(findings):
    put("a.py", UNPINNED + CONDITION)
    assert findings("--fix") == [("a.py", 11, "TSY102")]


def test_unsafe_fixes_need_their_flag(torchsync):
    source = "import torch\n\np = torch.zeros(1000).pin_memory()\np = p + 1\n"
    path = put("a.py", source)
    assert "1 fixable with --fix --unsafe-fixes" in torchsync("check", "--fix").err
    assert path.read_text() == source
    assert torchsync("check", "--fix", "--unsafe-fixes").status == 0
    assert path.read_text() != source


def test_only_reported_findings_are_fixed(torchsync):
    def source(fix):
        return (
            "import torch\n\na, b, c = torch.zeros(999), torch.zeros(999), torch.zeros(999)\n"
            f"a.pin_memory()\nb.pin_memory()  # noqa: TSY206\n{fix}"
        )

    put("a.py", source(""))
    torchsync("check", "--write-baseline=known.json")
    path = put("a.py", source("c.pin_memory()\n"))
    torchsync("check", "--fix", "--ignore=TSY2")
    assert path.read_text() == source("c.pin_memory()\n")
    torchsync("check", "--fix", "--baseline=known.json")
    assert path.read_text() == source("c = c.pin_memory()\n")


def test_fix_on_standard_input_prints_the_source(torchsync):
    status, out, err = torchsync("check", "--fix", "-", stdin=(UNPINNED + CONDITION).encode())
    assert (status, out) == (1, PINNED + CONDITION)
    assert "stdin:11:12: TSY102" in err
    assert torchsync("check", "--fix", "-", stdin=PINNED.encode())[:2] == (0, PINNED)


def assert_left_alone(torchsync, reason, expected):
    status, out, err = torchsync("check", "--fix")
    assert (status, Path("a.py").read_bytes()) == (1, expected)
    assert "TSY206" in out
    assert "a.py was not fixed" in err
    assert reason in err
    assert sorted(os.listdir()) == [".git", "a.py"]


def test_bytes_that_do_not_survive_decoding(torchsync):
    # cp932 has two spellings of this character, and writes the other one.
    data = b"# coding: cp932\n# \x87\x90\n" + UNPINNED.encode()
    put("a.py", data)
    assert_left_alone(torchsync, "cp932", data)


def test_read_only_file(torchsync):
    put("a.py", UNPINNED).chmod(0o444)
    assert_left_alone(torchsync, "read-only", UNPINNED.encode())


@forks
def test_full_disk(torchsync, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fail)
    put("a.py", UNPINNED)
    assert_left_alone(torchsync, "No space left", UNPINNED.encode())


@forks
def test_file_saved_during_the_run(torchsync, monkeypatch):
    fix = fixes.fix
    monkeypatch.setattr(fixes, "fix", lambda *args: put("a.py", "# saved\n") and fix(*args))
    put("a.py", UNPINNED)
    assert_left_alone(torchsync, "changed during the run", b"# saved\n")


def test_a_wait_that_a_timer_in_another_file_needs_is_kept_and_named(torchsync):
    put("pyproject.toml", "")
    step = "import torch\ndef forward(x):\n    return x @ x, torch.eye(2).cuda()\n"
    path = put("step.py", step)
    put(
        "bench.py",
        "import time, torch\nfrom step import forward\nx = torch.ones(2, 2, device='cuda')\n"
        "for _ in range(9):\n    start = time.time()\n    forward(x)\n"
        "    print(time.time() - start)\n",
    )
    status, out, err = torchsync("check", "--fix", "--format", "concise")
    assert (status, path.read_text()) == (1, step)
    assert "TSY107" in out and "step.py: 1 rewrite left out, since a timer or a copy relies" in err
