"""`# torchsync: ignore`, unused comments, and findings that have a former code."""

import json
from pathlib import Path

import pytest
from cli_samples import CONDITION, TWO_FAULTS, UNPINNED, configure, notebook, put
from flake8.main import cli as flake8_cli

from flake8_torchsync.engine import Engine
from flake8_torchsync.findings import Finding

# Two functions, with findings on lines 7 and 9, and 16 and 18.
TWICE = TWO_FAULTS + TWO_FAULTS.replace("train", "fit")
HEAD = "def train(model, batches):"
UNUSED = "--report-unused-noqa"


@pytest.fixture
def flake8(capsysbinary):
    def run(*arguments):
        flake8_cli.main(["-j1", "--format=%(code)s", *arguments])
        return [c for c in capsysbinary.readouterr().out.decode().split() if c.startswith("TSY")]

    return run


@pytest.mark.parametrize(
    ("old", "new", "left"),
    [
        (HEAD, f"{HEAD}  # torchsync: ignore", ""),
        (HEAD, f"{HEAD}  # torchsync: ignore[TSY102]", "TSY103"),
        (HEAD, f"{HEAD}  # torchsync: ignore[TSY2, tsy103] it must log", "TSY102"),
        (HEAD, f"{HEAD}  # noqa: C901  #torchsync:ignore TSY102", "TSY103"),
        (HEAD, f"{HEAD}  # torchsync: ignore, it must log", ""),
        (HEAD, f"# torchsync: ignore[TSY1]\n# why\n@a\n@b(\n1)\nasync {HEAD}", ""),
        (HEAD, f"@a  # torchsync: ignore\n{HEAD}", ""),
        (HEAD, "def train(\n    model, batches\n):  # torchsync: ignore", ""),
        (HEAD, "def train(  # torchsync: ignore\n    model, batches\n):\n    '''\nx'''\n#", ""),
        ("batches:", "batches:  # torchsync: ignore", ""),
        ("> 0:", "> 0:  # torchsync: ignore", "TSY103"),
        ("= loss.item()", "= (\n    loss.item()\n)  # torchsync: ignore", "TSY102"),
        ("loss.item()", "loss.item()\n    # torchsync: ignore", "TSY102 TSY103"),
        (HEAD, f"{HEAD}  # torchsync: ignore[host-read]", "TSY102 TSY103"),
        (HEAD, f"{HEAD}  # torchsync: ignore-next", "TSY102 TSY103"),
        (HEAD, f"{HEAD}  # noqa", "TSY102 TSY103"),
        (HEAD, "def train(model, batches, a='# torchsync: ignore'):", "TSY102 TSY103"),
    ],
)
def test_a_comment_silences_its_statement_and_no_more(findings, flake8, old, new, left):
    put("a.py", TWICE.replace(old, new, 1))
    assert findings(fields="code") == flake8() == [*left.split(), "TSY102", "TSY103"]


def test_a_class_with_tabs_and_windows_line_ends(findings, flake8):
    methods = "".join(f"\t{line}\r\n" for line in TWICE.replace("    ", "\t").splitlines())
    put("a.py", f"import torch\r\nclass A:  # torchsync: ignore\r\n{methods}")
    assert findings() == flake8() == []
    assert len(flake8("--disable-noqa")) == 4


def test_a_silenced_function_is_not_fixed(findings):
    source = UNPINNED.replace("buffer.pin", "# torchsync: ignore\nbuffer.pin")
    path = put("a.py", source)
    assert (findings("--fix"), path.read_text()) == ([], source)


def test_a_syntax_error_in_a_silenced_function_is_reported(findings):
    put("a.py", "import torch\ndef f():  # torchsync: ignore\n    a b  # noqa: TSY103\n")
    assert findings(UNUSED, fields="code") == ["TSY001"]


@pytest.mark.parametrize(
    ("comment", "message"),
    [
        ("# noqa: TSY103", "this `noqa` comment silences no TSY103; remove it"),
        ("# noqa: E501,TSY102,TSY2", "this `noqa` comment silences no TSY2; remove TSY2 from it"),
        ("# noqa: TSY999", "this `noqa` comment silences no TSY999; remove it"),
        (
            "# torchsync: ignore[TSY102, TSY301]",
            "this `torchsync: ignore` comment silences no TSY301; remove TSY301 from it",
        ),
    ],
)
def test_an_unused_comment_is_reported_where_it_stands(findings, comment, message):
    put("a.py", CONDITION.replace("> 0:", f"> 0:  {comment} why"))
    assert "TSY002" not in findings(fields="code")
    found = findings(UNUSED, fields="code line column end_column message")
    assert found[-1] == ("TSY002", 7, 23, 23 + len(comment), message)


@pytest.mark.parametrize(
    ("text", "flags", "setting"),
    [
        ("# noqa: TSY108", "", ""),  # only strict mode finds it
        ("# torchsync: ignore", "", ""),
        ("# noqa: TSY1", "", ""),
        ("# noqa", "", ""),
        ("# noqa: E501, T201", "", ""),
        ("# noqa: TSY301, TSY002", "", ""),
        ("# noqa: TSY301", "--select=TSY1", ""),
        ("# noqa: TSY3", "--ignore=TSY302", ""),
        ("# noqa: TSY301", "", "ignore = ['TSY301']"),
        ("# noqa: TSY301", "", "per-file-ignores = {'a.py' = ['TSY3']}"),
        ("+ len('# noqa: TSY301')", "", ""),
        ("# noqa: TSY301\n# flake8: noqa", "", ""),
    ],
)
def test_a_comment_that_may_be_needed_is_not_reported(findings, text, flags, setting):
    configure(setting)
    put("a.py", CONDITION.replace("sum()", f"sum()  {text}"))
    assert findings(UNUSED, *flags.split()) == findings(*flags.split())


def test_unused_comments_in_notebooks_and_files_without_torch(findings, torchsync):
    put("a.py", "x = 1  # torchsync: ignore\ny = 1  # noqa")
    put("n.ipynb", notebook("import torch", "a = 1\n%time f()  # noqa: TSY103"))
    places = findings(UNUSED, fields="path cell line column")
    assert places == [("a.py", None, 1, 8), ("n.ipynb", 2, 2, 12)]
    assert torchsync("check", UNUSED, "--statistics").out.split() == ["2", "TSY002", "unused-noqa"]
    assert UNUSED in torchsync("explain", "TSY002").out
    assert UNUSED in torchsync("check", "--select=TSY002").err


@pytest.fixture
def moved(monkeypatch):
    """Every file has a TSY501 on its first line that used to be a TSY101."""
    finding = Finding(1, 0, 1, 6, "TSY501", "it waits", "", "stop", "", "any(t)", former="TSY101")
    monkeypatch.setattr(Engine, "check", lambda _, documents: [[finding] for _ in documents])
    return put("a.py", "any(t)\n")


@pytest.mark.parametrize(
    ("select", "ignore", "per_file", "shown"),
    [
        ("", "", "", "TSY501"),
        ("TSY5", "", "", "TSY501"),
        ("TSY1", "", "", "TSY101"),
        ("TSY2", "", "", ""),
        ("", "TSY101", "", ""),
        ("", "TSY1", "", ""),
        ("", "TSY102", "TSY2", "TSY501"),
        ("", "", "TSY101", ""),
        ("TSY101,TSY5", "TSY1", "", "TSY501"),
        ("TSY501", "TSY", "", "TSY501"),
        # To turn the new code off is to have what one had without it.
        ("", "TSY5", "", "TSY101"),
        ("", "", "TSY501", "TSY101"),
        ("TSY1", "", "TSY101", ""),
    ],
)
def test_selection_knows_the_former_code(moved, findings, flake8, select, ignore, per_file, shown):
    def listed(codes):
        return codes.replace(",", " ").split()

    configure(
        f"select = {listed(select or 'TSY')}\nignore = {listed(ignore)}\n"
        f"per-file-ignores = {{'a.py' = {listed(per_file)}, 'b.py' = ['TSY1']}}"
    )
    flags = {"select": select, "extend-ignore": ignore}
    flags["per-file-ignores"] = "b.py:TSY1" + (per_file and f" a.py:{per_file}")
    arguments = [f"--{flag}={value}" for flag, value in flags.items() if value]
    assert findings(fields="code") == flake8(*arguments) == shown.split()


@pytest.mark.parametrize("select", ["--select=TSY", "--select=TSY1", "--select=TSY5"])
@pytest.mark.parametrize("comment", ["noqa: TSY101", "noqa: TSY501", "torchsync: ignore[TSY1]"])
def test_a_comment_may_name_either_code(moved, findings, flake8, comment, select):
    moved.write_text(f"any(t)  # {comment}\n")
    assert findings(UNUSED, select) == flake8(select) == []
    assert len(flake8(select, "--disable-noqa")) == 1


@pytest.mark.parametrize("flag", ["--select=TSY", "--select=TSY1", "--ignore=TSY101"])
@pytest.mark.parametrize("code", ["TSY101", "TSY501"])
def test_a_baseline_entry_may_name_either_code(moved, torchsync, code, flag):
    entry = {"path": "a.py", "code": code, "scope": "", "expression": "any(t)", "source": ""}
    put("b.json", json.dumps({"version": 1, "findings": [entry]}))
    status, _, err = torchsync("check", "--baseline=b.json", flag)
    assert status == 0
    assert "stale" not in err
    torchsync("check", "--write-baseline=b.json", flag)
    assert len(json.loads(Path("b.json").read_text())["findings"]) == 1
