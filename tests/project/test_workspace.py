"""Which files are analysed together."""

import json
import os
import subprocess
import sys

import pytest
from samples import check_files, lay_out, places

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import Document, Engine
from flake8_torchsync.interpreter import program
from flake8_torchsync.project import discovery, snapshots
from flake8_torchsync.project.files import File

CALLER = "import torch\nfrom helper import read\nwhile True:\n    read(torch.ones(1).to(0))\n"
HELPER = "def read(x):\n    return float(x)\n"
TABLE = "[tool.torchsync]\n"
MAKER = "import torch\ndef make():\n    return torch.ones(1, device='cuda')\n"
USER = "from maker import make\nassert make()\n"


def is_reached(folder, name="helper.py", **options):
    return (name, 2, "TSY103") in places(check_files(folder, [name], **options))


@pytest.mark.parametrize("marker", ["pyproject.toml", "setup.py", "setup.cfg", ".git/HEAD", None])
def test_a_marker_makes_a_project(tmp_path, marker):
    lay_out(tmp_path, {"scripts/main.py": CALLER, "helper.py": HELPER}, marker)
    assert is_reached(tmp_path) == bool(marker)


@pytest.mark.parametrize(
    ("outer", "inner", "reached"),
    [
        ({".git/HEAD": ""}, {"setup.py": ""}, True),
        ({"pyproject.toml": ""}, {"setup.cfg": ""}, True),
        ({"pyproject.toml": TABLE}, {".git/HEAD": ""}, True),
        ({".git/HEAD": ""}, {".git/HEAD": ""}, False),
        ({".git/HEAD": ""}, {"pyproject.toml": TABLE}, False),
    ],
)
def test_only_a_repository_or_our_table_parts_a_project(tmp_path, outer, inner, reached):
    inside = inner | {"helper.py": HELPER, "maker.py": MAKER}
    files = {f"inner/{name}": text for name, text in inside.items()}
    files |= {"main.py": CALLER.replace("helper", "inner.helper")}
    lay_out(tmp_path, outer | files | {"user.py": USER.replace("maker", "inner.maker")}, None)
    assert is_reached(tmp_path, "inner/helper.py") == reached
    assert places(check_files(tmp_path, ["user.py"])) == {("user.py", 2, "TSY102")}


@pytest.mark.parametrize(
    ("folder", "marker", "reached"),
    [
        ("lib", None, True),
        ("python", None, True),
        ("packages/core/src", "packages/core/pyproject.toml", True),
        ("packages/core", "packages/core/setup.py", True),
        ("examples/old", None, False),
    ],
)
def test_a_library_folder_is_on_the_path(tmp_path, folder, marker, reached):
    files = {"tools/main.py": CALLER.replace("helper", "kit.helper"), ".git/HEAD": ""}
    lay_out(tmp_path, files | {f"{folder}/kit/helper.py": HELPER}, marker)
    assert is_reached(tmp_path, f"{folder}/kit/helper.py") == reached


def test_of_two_libraries_with_one_module_the_nearer_is_meant(tmp_path):
    helpers = ["a/lib/helper.py", "b/lib/helper.py"]
    lay_out(tmp_path, dict.fromkeys(helpers, HELPER) | {"main.py": CALLER})
    assert [is_reached(tmp_path, name) for name in helpers] == [False, False]
    lay_out(tmp_path, {"b/tools/main.py": CALLER})
    assert [is_reached(tmp_path, name) for name in helpers] == [False, True]


@pytest.mark.parametrize(
    ("inside", "named"),
    [("copy", "."), ("copy", "util"), ("copy", "util/helper.py"), (".", "copy")],
)
@pytest.mark.parametrize("command", [["flake8_torchsync", "check"], ["flake8"]])
def test_a_folder_that_is_named_or_worked_in_is_a_project(tmp_path, command, inside, named):
    files = {"main.py": CALLER.replace("helper", "util.helper"), "util/helper.py": HELPER}
    lay_out(tmp_path / "copy", files | {"util/__init__.py": ""}, None)
    run = subprocess.run(
        [sys.executable, "-m", *command, named], cwd=tmp_path / inside, capture_output=True
    )
    assert b"TSY103" in run.stdout


def test_a_folder_of_projects_is_none_itself(tmp_path):
    files = {"one/setup.py": "", "one/helper.py": HELPER}
    lay_out(tmp_path, files | {"two/main.py": CALLER.replace("helper", "one.helper")}, None)
    assert not is_reached(tmp_path, "one/helper.py", working=[tmp_path])
    (tmp_path / "two/main.py").rename(tmp_path / "main.py")
    assert is_reached(tmp_path, "one/helper.py", working=[tmp_path])


def test_an_excluded_folder_is_read_only_where_it_is_imported(tmp_path, monkeypatch):
    files = {"old/main.py": CALLER, "old/maker.py": MAKER, "helper.py": HELPER}
    files["user.py"] = USER.replace("maker", "old.maker")
    lay_out(tmp_path, files | {"pyproject.toml": TABLE + 'exclude = ["old"]'}, None)
    read, of = set(), File.of
    monkeypatch.setattr(File, "of", lambda path, *a, **k: read.add(path) or of(path, *a, **k))
    for maker, wanted in ((MAKER, {("user.py", 2, "TSY102")}), ("", set())):
        (tmp_path / "old/maker.py").write_text(maker)
        assert places(check_files(tmp_path, ["user.py", "helper.py"], cached=True)) == wanted
    assert "old/maker.py" in read
    assert "old/main.py" not in read
    assert places(check_files(tmp_path, ["old/main.py"])) == {("old/main.py", 4, "TSY107")}


def test_a_package_without_a_marker_is_a_project_and_its_setup_py_a_module(tmp_path):
    files = {"kit/__init__.py": CALLER.replace("helper", "kit.a.helper"), "kit/a/__init__.py": ""}
    lay_out(tmp_path, files | {"kit/a/setup.py": "", "kit/a/helper.py": HELPER}, None)
    assert is_reached(tmp_path, "kit/a/helper.py")


@pytest.mark.parametrize("marker", [None, ".git/HEAD"])
def test_a_home_folder_is_not_crawled(tmp_path, monkeypatch, capsys, marker):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(discovery, "walk", None)
    files = {"user.py": USER.replace("maker", "kit.maker"), "kit/maker.py": MAKER}
    lay_out(tmp_path, files | {"main.py": CALLER, "helper.py": HELPER}, marker)
    found = places(check_files(tmp_path, ["user.py", "helper.py"], working=[tmp_path]))
    assert found == {("user.py", 2, "TSY102"), ("helper.py", 2, "TSY103")}
    assert ("too wide to be one project" in capsys.readouterr().err) == bool(marker)


def test_an_ignored_file_sees_the_project_and_is_no_part_of_it(tmp_path):
    files = {"old/main.py": CALLER, "old/user.py": USER, "helper.py": HELPER, "maker.py": MAKER}
    lay_out(tmp_path, files | {".gitignore": "old/\n"})
    found = places(check_files(tmp_path, ["old/main.py", "old/user.py", "helper.py"]))
    assert found == {("old/main.py", 4, "TSY107"), ("old/user.py", 2, "TSY102")}


def test_notebooks_see_modules_and_call_them(tmp_path):
    cells = [{"cell_type": "code", "source": source} for source in (USER, CALLER)]
    files = {"helper.py": HELPER, "maker.py": MAKER, "a.ipynb": json.dumps({"cells": cells})}
    lay_out(tmp_path, files)
    found = check_files(tmp_path, ["a.ipynb", "helper.py"])
    assert ("a.ipynb", 2, "TSY102") in places(found)
    assert found["helper.py"][0].evidence == "reached from the loop at line 4 of cell 2 of a.ipynb"


def test_unsaved_text_stands_in_for_a_file_and_leaves_no_trace(tmp_path):
    lay_out(tmp_path, {"main.py": CALLER, "helper.py": HELPER})
    engine = Engine(0, cached=True)
    for text, lines in (("\n" + HELPER, [3]), (HELPER, [2]), ("", [])):
        [found] = engine.check([Document(tmp_path / "helper.py", text, Settings())])
        assert [finding.line for finding in found] == lines
    assert is_reached(tmp_path, cached=True)


def test_single_file_and_the_size_limit(tmp_path, monkeypatch, capsys):
    lay_out(tmp_path, {"scripts/main.py": CALLER, "helper.py": HELPER})
    assert is_reached(tmp_path)
    assert not is_reached(tmp_path, single_file=True)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(snapshots, "MAX_FILES", 1)
    found = places(check_files(tmp_path, ["scripts/main.py", "helper.py"]))
    assert found == {("scripts/main.py", 4, "TSY107")}
    assert capsys.readouterr().err.count("so it is analysed in parts") == 1


def test_a_notebooks_pictures_are_no_code_and_its_suffix_has_any_case(tmp_path, monkeypatch):
    monkeypatch.setattr(snapshots, "MAX_BYTES", 1000)
    cells = [{"cell_type": "markdown"}, {"cell_type": "code", "source": CALLER}]
    cells[1]["outputs"] = [{"data": {"image/png": "A" * 2000}}]
    lay_out(tmp_path, {"helper.py": HELPER, "book/n.IPYNB": json.dumps({"cells": cells})})
    [finding] = check_files(tmp_path, ["helper.py"])["helper.py"]
    assert finding.evidence.endswith("line 4 of cell 2 of book/n.IPYNB")


def test_patterns_carry_across_files_and_an_idle_one_is_named(tmp_path, capsys):
    caller = "import torch, helper\ndef rollout(x: torch.Tensor):\n    helper.read(x)\n"
    lay_out(tmp_path, {"main.py": caller, "helper.py": HELPER})
    assert not is_reached(tmp_path)
    assert is_reached(tmp_path, hot=("roll*",))
    assert capsys.readouterr().err == ""
    assert not is_reached(tmp_path, hot=("rollout",), cold=("read", "Typo.*"))
    assert "`cold` pattern 'Typo.*' matches no function" in capsys.readouterr().err


def test_a_broken_file_costs_only_what_it_would_have_told(tmp_path):
    caller = f"from broken import make\n{CALLER}    print(make())\n"
    files = {"main.py": caller, "helper.py": HELPER, "broken.py": MAKER + "def (", "plain.py": "("}
    lay_out(tmp_path, files)
    wanted = {("main.py", 5, "TSY107"), ("helper.py", 2, "TSY103"), ("broken.py", 4, "TSY001")}
    assert places(check_files(tmp_path, files)) == wanted


def test_a_callers_name_of_any_bytes_stays_one_line(tmp_path):
    lay_out(tmp_path, {os.fsdecode(b"a\xff\n:1:2: .py"): CALLER, "helper.py": HELPER})
    [finding] = check_files(tmp_path, ["helper.py"], cached=True)["helper.py"]
    assert finding.evidence.endswith("of a\\xff :1:2:.py")


def test_a_long_chain_of_files_is_followed_or_said_to_be_cut(tmp_path, monkeypatch, capsys):
    link = "import m{0}\ndef read(x):\n    m{0}.read(x)\n"
    files = {f"m{n}.py": link.format(n + 1) for n in range(60)}
    lay_out(tmp_path, files | {"m60.py": HELPER, "main.py": CALLER.replace("helper", "m0")})
    assert is_reached(tmp_path, "m60.py")
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(program, "MAX_RUNS_ELSEWHERE", 5)
    monkeypatch.setattr(program.Program, "_borrow", lambda *_: None)
    for _ in ("cold", "warm"):
        assert not is_reached(tmp_path, "m60.py", cached=True)
        assert "main.py to follow them all" in capsys.readouterr().err
