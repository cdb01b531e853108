import os
import shutil
import subprocess
from pathlib import Path

import pytest
from cli_samples import CONDITION, UNPINNED, configure, put


def git(*arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


@pytest.fixture(autouse=True)
def own_git_settings(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", os.devnull)


def faulty(*names):
    for name in names:
        put(name, CONDITION)


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        ("gen/\n/top.py\n", ""),
        ("*_pb.py\n", "!keep_pb.py\n"),
        ("gen/\n!gen/a.py\n", ""),
        ("gen/*\n!gen/a.py\n", "/top.py\n"),
        ("gen/**\n!gen/a.py\n", ""),
        ("*\n!*/\n!a.py\n", ""),
        ("/*\n!/src/\n", "gen\n"),
        ("*_pb.py\n", "!gen/\n"),
        ("gen/\n", "!gen/\n"),
        ("src/**/a.py\n", ""),
        ("**/gen\n!/src/gen\n", ""),
        ("\ufefftop.py\r\n# comment\r\n!\r\nbad\\\r\n[z-a]\r\n", ""),
    ],
)
@pytest.mark.parametrize("has_git", [True, False])
def test_gitignore_is_read_as_git_reads_it(findings, monkeypatch, outer, inner, has_git):
    faulty("top.py", "a.py", "x_pb.py", "gen/a.py", "gen/b.py", "local.py")
    faulty("src/top.py", "src/keep_pb.py", "src/gen/a.py", "src/gen/y_pb.py", "src/gen/deep/a.py")
    subprocess.run(["git", "init", "-q"], check=True)
    put(".git/info/exclude", "local.py\n")
    put(".gitignore", outer)
    put("src/.gitignore", inner)
    command = ["git", "-c", "core.excludesFile=", "ls-files", "-o", "--exclude-standard", "*.py"]
    listed = subprocess.check_output(command, text=True).split()
    if not has_git:
        monkeypatch.setenv("PATH", "")
    assert findings(fields="path") == listed
    assert findings("src", fields="path") == [name for name in listed if name.startswith("src/")]


def test_what_git_tracks_is_checked_though_a_pattern_matches_it(findings):
    faulty("models/net.py", "models/scratch.py", "models/runs/copy.py")
    git("init")
    git("add", "models/net.py")
    put(".gitignore", "models/\n")
    assert findings(fields="path") == findings("models", fields="path") == ["models/net.py"]
    assert findings("models/runs", fields="path") == ["models/runs/copy.py"]


def test_a_tracked_file_that_a_pattern_matches_belongs_to_the_project(findings):
    put("read.py", "import torch\ndef read(t: torch.Tensor):\n    return t.item()\n")
    put("loop.py", "from read import read\n" + CONDITION.replace("loss > 0", "read(loss)"))
    git("init")
    git("add", ".")
    put(".gitignore", "loop.py\n")
    assert findings("read.py") == [("read.py", 3, "TSY103")]


@pytest.mark.parametrize("in_hook", [False, True])
def test_a_nested_repository_has_its_own_rules(findings, monkeypatch, in_hook):
    faulty("gen_a.py", "lib/gen_b.py", "lib/local.py", "lib/kept.py", "hidden/c.py")
    for folder in (".", "lib", "hidden"):
        git("init", folder)
    git("-C", "lib", "add", "kept.py")
    put(".gitignore", "gen_*\nhidden/\n")
    put("lib/.gitignore", "local.py\nkept.py\n")
    if in_hook:
        monkeypatch.setenv("GIT_DIR", os.path.abspath(".git"))
        monkeypatch.setenv("GIT_INDEX_FILE", os.path.abspath(".git/index"))
    assert findings(fields="path") == ["lib/gen_b.py", "lib/kept.py"]


def test_a_worktree_shares_its_repositorys_exclusions(findings, monkeypatch):
    git("init")
    git("commit", "--allow-empty", "-m", "start")
    git("worktree", "add", "../tree")
    put(".git/info/exclude", "local.py\n")
    git("config", "core.excludesFile", str(put("../ignored", "mine.py\n").resolve()))
    monkeypatch.chdir("../tree")
    faulty("a.py", "local.py", "mine.py")
    assert findings(fields="path") == ["a.py"]


@pytest.mark.parametrize("own", ["", "nonsense = 1"])
def test_force_exclude_skips_what_a_walk_would(torchsync, own):
    path = put("vendor/pkg/a.py", UNPINNED)
    configure('exclude = ["vendor"]')
    configure(own, "vendor")
    for name in (path, path.parent, path.resolve()):
        assert torchsync("check", "--force-exclude", "--fix", str(name))[:2] == (0, "")
    assert path.read_text() == UNPINNED
    arguments = ("--force-exclude", "--fix", f"--stdin-filename={path}")
    assert torchsync("check", *arguments, stdin=UNPINNED.encode())[:2] == (0, UNPINNED)


def test_a_project_is_not_excluded_from_inside_by_the_one_around_it(findings, monkeypatch):
    faulty("vendor/a.py")
    configure('exclude = ["vendor"]')
    configure("", "vendor")
    monkeypatch.chdir("vendor")
    assert findings("--force-exclude", "a.py") == findings() == [("a.py", 7, "TSY102")]


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_a_path_through_a_link_to_the_current_folder(findings, tmp_path):
    faulty("a.py", "old/b.py")
    (tmp_path / "link").symlink_to("project")
    assert findings(str(tmp_path / "link"), "--exclude=/old", fields="path") == ["a.py"]


def test_environments_and_other_files_are_skipped(findings):
    faulty("a.py", "b.txt", "env/lib/c.py", ".tox/d.py", "x/.ipynb_checkpoints/e.py", "f.py/g.py")
    put("env/pyvenv.cfg", "")
    assert findings(fields="path") == ["a.py", "f.py/g.py"]


def test_named_paths_are_checked_even_if_excluded(findings):
    faulty("build/a.py", "old/b.py", "script")
    put(".gitignore", "build/**\nbuild\n")
    configure('exclude = ["old"]')
    assert findings() == []
    paths = findings("build", "old", "old/b.py", "script", fields="path")
    assert paths == ["build/a.py", "old/b.py", "script"]
    assert findings("--force-exclude", "old", "old/b.py", "script", fields="path") == ["script"]


def test_exclude_is_relative_to_its_file_and_the_flag_wins(findings, monkeypatch):
    faulty("src/old/a.py", "src/new/a.py")
    configure('exclude = ["./src/old"]')
    monkeypatch.chdir("src")
    assert findings(fields="path") == ["new/a.py"]
    assert findings("--exclude=new", fields="path") == ["old/a.py"]


def test_an_excluded_folders_configuration_is_not_read(findings):
    faulty("a.py")
    configure('exclude = ["vendor"]')
    configure("nonsense = 1", "vendor")
    assert findings(fields="path") == ["a.py"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and pipes")
def test_links_and_special_files(findings):
    faulty("real.py")
    Path("link.py").symlink_to("real.py")
    Path("dangling.py").symlink_to("nowhere")
    Path("loop").symlink_to(".")
    os.mkfifo("pipe.py")
    assert findings(fields="path") == ["real.py"]


def test_outside_a_repository(findings):
    shutil.rmtree(".git")
    faulty("src/a.py", "src/b.py", "../beside.py")
    put(".gitignore", "b.py\n")
    beside = (Path.cwd().parent / "beside.py").as_posix()
    assert findings("src", "../beside.py", fields="path") == [beside, "src/a.py"]
