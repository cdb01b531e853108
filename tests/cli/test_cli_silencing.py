"""`# torchsync: ignore`, unused comments, and what does not silence a crash."""

import pytest
from cli_samples import CONDITION, TWO_FAULTS, UNPINNED, configure, notebook, put
from flake8.main import cli as flake8_cli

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


CAPTURED = """\
import torch
x = torch.ones(3, device="cuda")
for step in range(9):
    with torch.cuda.graph(torch.cuda.CUDAGraph()):
        x.sum().item(){}
"""


@pytest.mark.parametrize(
    ("comment", "shown"),
    [
        ("noqa: TSY103", ["TSY501"]),
        ("torchsync: ignore[TSY1]", ["TSY501"]),
        ("noqa: TSY501", []),
        ("torchsync: ignore[TSY5]", []),
    ],
)
def test_a_comment_for_a_slow_line_hides_no_crash(findings, flake8, comment, shown):
    put("a.py", CAPTURED.format(f"  # {comment}"))
    assert findings(fields="code") == flake8("--select=TSY") == shown


def test_nor_does_an_ignored_code_or_a_baseline_entry(findings, flake8, torchsync):
    put("a.py", CAPTURED.format("").replace("torch.cuda.graph(", "other("))
    assert findings(fields="code") == ["TSY103"]
    torchsync("check", "--write-baseline=b.json")
    put("a.py", CAPTURED.format(""))
    assert findings("--baseline=b.json", fields="code") == ["TSY501"]
    assert findings("--ignore=TSY1", fields="code") == flake8("--extend-ignore=TSY1") == ["TSY501"]
