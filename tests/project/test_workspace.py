"""Which files are analysed together."""

import json
import os

import pytest
from samples import check_files, lay_out, places

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import Document, Engine
from flake8_torchsync.project import discovery, workspace

CALLER = "import torch\nfrom helper import read\nwhile True:\n    read(torch.ones(1).to(0))\n"
HELPER = "def read(x):\n    return float(x)\n"
MAKER = "import torch\ndef make():\n    return torch.ones(1, device='cuda')\n"
USER = "from maker import make\nassert make()\n"


def is_reached(folder, name="helper.py", **options):
    return (name, 2, "TSY103") in places(check_files(folder, [name], **options))


@pytest.mark.parametrize("marker", ["pyproject.toml", "setup.py", "setup.cfg", ".git/HEAD", None])
def test_a_marker_makes_a_project(tmp_path, marker):
    lay_out(tmp_path, {"scripts/main.py": CALLER, "helper.py": HELPER}, marker)
    assert is_reached(tmp_path) == bool(marker)


@pytest.mark.parametrize(("table", "reached"), [("[tool.torchsync]\n", True), ("", False)])
def test_our_table_outranks_a_nearer_marker(tmp_path, table, reached):
    caller = CALLER.replace("helper", "inner.helper")
    files = {"pyproject.toml": table, "inner/setup.cfg": "", "inner/helper.py": HELPER}
    lay_out(tmp_path, files | {"main.py": caller}, None)
    assert is_reached(tmp_path, "inner/helper.py") == reached


def test_a_package_without_a_marker_is_a_project_and_its_setup_py_a_module(tmp_path):
    files = {"kit/__init__.py": CALLER.replace("helper", "kit.a.helper"), "kit/a/__init__.py": ""}
    lay_out(tmp_path, files | {"kit/a/setup.py": "", "kit/a/helper.py": HELPER}, None)
    assert is_reached(tmp_path, "kit/a/helper.py")


@pytest.mark.parametrize("marker", [None, ".git/HEAD"])
def test_a_loose_script_sees_its_imports_and_no_folder_is_crawled(tmp_path, monkeypatch, marker):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(discovery, "walk", None)
    files = {"user.py": USER, "maker.py": MAKER, "main.py": CALLER, "helper.py": HELPER}
    lay_out(tmp_path, files, marker)
    found = places(check_files(tmp_path, ["user.py", "main.py", "helper.py"]))
    assert found == {("user.py", 2, "TSY102"), ("main.py", 4, "TSY107")}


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
    lay_out(tmp_path, {"main.py": CALLER, "helper.py": HELPER})
    assert is_reached(tmp_path)
    assert not is_reached(tmp_path, single_file=True)
    assert capsys.readouterr().err == ""
    monkeypatch.setattr(workspace, "MAX_FILES", 1)
    assert places(check_files(tmp_path, ["main.py", "helper.py"])) == {("main.py", 4, "TSY107")}
    assert capsys.readouterr().err.count("each file is analysed by itself") == 1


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


def test_a_long_chain_of_files_is_judged_to_its_end(tmp_path):
    link = "import torch, m{0}\ndef f(x):\n    m{0}.f(x)\n"
    files = {f"m{n}.py": link.format(n + 1) for n in range(60)}
    lay_out(tmp_path, files | {"m60.py": "import torch\ndef f(x: torch.Tensor):\n    assert x\n"})
    assert places(check_files(tmp_path, ["m60.py"])) == {("m60.py", 3, "TSY102")}
