"""One finding for waits in a row, and the lines to cure first."""

import json

import pytest
from cli_samples import configure, notebook, put
from flake8.main import cli as flake8_cli

LOOP = """\
import torch


def train(model, batches, a, b):
    for batch in batches:
        loss = torch.mean(model(batch))
        loss.backward()
"""
# Lines 8, 9 and 10.
ROW = LOOP + "        a += loss.item()\n        b += loss.exp().item()\n        print(loss)\n"


@pytest.fixture
def shown(torchsync, capsysbinary):
    """The line of each finding with those that it stands for, which flake8 must agree on."""

    def run(*arguments, flake8=()):
        out = torchsync("check", "--format=concise", *arguments).out
        if flake8 is not None:
            flake8_cli.main(["-j1", "--select=TSY", "a.py", *flake8])
            assert capsysbinary.readouterr().out.decode() == out
        found = json.loads(torchsync("check", "--format=json", *arguments).out)
        return [[each["line"] for each in (lead, *lead["related"])] for lead in found]

    return run


def test_the_message_names_each_distinct_cure_and_ends_with_the_lines(findings, shown):
    put("a.py", ROW)
    assert shown() == [[8, 9, 10]]
    (message,) = findings(fields="message")
    assert message.count("wherever that is read") == 1
    assert message.endswith(
        "; on line 10, do it every N steps, or after the loop (also lines 9, 10)"
    )


@pytest.mark.parametrize(
    ("body", "groups"),
    [
        ("a += loss.item()\nb += model(loss).item()", [[8], [9]]),
        ("a += loss.item()\nmodel.step()\nb += loss.item()", [[8], [10]]),
        ("a += loss.item()\nrate = model.rate()\nb += loss.item()", [[8, 10]]),
        ("if a:\n    print(loss)\nelse:\n    print(-loss)\nb += loss.item()", [[9, 11, 12]]),
        ("print(loss)\nif a:\n    model(loss)\nprint(loss)", [[8], [11]]),
        ("print(\n    float(loss),\n    model(loss).item(),\n)", [[9, 10]]),
        ("print(loss)\nany(loss.view(1))", [[8], [9]]),
        (
            "for i in range(9):\n    a += loss[i].item()\n    model(loss)\n    b += loss[i].item()",
            [[9, 11]],
        ),
    ],
)
def test_what_is_one_finding(shown, body, groups):
    put("a.py", LOOP + "".join(f"        {line}\n" for line in body.splitlines()))
    assert shown() == groups


def test_an_evaluation_gets_one_finding(shown):
    put(
        "a.py",
        LOOP.replace("loss.backward()", "a += loss.item()").replace("(batch)", "(batch.cuda())")
        + "        b += model(loss).item()\n",
    )
    assert shown() == [[7, 8]]


@pytest.mark.parametrize("comment", ["# noqa: TSY103", "# torchsync: ignore"])
@pytest.mark.parametrize(
    ("line", "groups"), [("a += loss.item()", [[9, 10]]), ("exp().item()", [[8, 10]])]
)
def test_a_comment_covers_its_own_line(shown, comment, line, groups):
    put("a.py", ROW.replace(line, f"{line}  {comment}"))
    assert shown() == groups


def test_a_code_that_is_left_out_takes_no_other_along(shown):
    put("a.py", ROW)
    assert shown("--ignore=TSY103", flake8=["--extend-ignore=TSY103"]) == [[10]]
    configure('per-file-ignores = {"a.py" = ["TSY103"]}')
    assert shown(flake8=["--per-file-ignores=a.py:TSY103"]) == [[10]]


def test_a_baseline_holds_each_line_and_hides_no_new_one(torchsync, shown):
    put("a.py", ROW)
    torchsync("check", "--write-baseline=old.json")
    assert shown("--baseline=old.json", flake8=None) == []
    put("a.py", ROW + "        print(-loss)\n")
    assert shown("--baseline=old.json", flake8=None) == [[11]]


def test_strict_mode_and_by_loop_merge_nothing(torchsync, shown):
    put("a.py", ROW)
    assert shown("--strict", flake8=["--torchsync-strict"]) == [[8], [9], [10]]
    assert "3 waits on each step" in torchsync("check", "--by-loop").out


def test_all_its_lines_are_fixed(torchsync):
    source = ROW.replace(", a, b):", "):\n    a = b = 0.0").replace("a = b =", "a = 0.0\n    b =")
    path = put("a.py", source.replace("        print(loss)\n", "    return a, b\n"))
    assert "2 fixed" in torchsync("check", "--fix", "--unsafe-fixes").err
    assert ".item()" not in path.read_text()


def test_the_full_format_and_sarif_show_them_all(torchsync):
    put("a.py", ROW)
    _, out, err = torchsync("check")
    assert [line[:6] for line in out.splitlines() if line[2:3].isdigit()] == [
        "  8 | ",
        "  9 | ",
        " 10 | ",
    ]
    assert (out.count("= help: "), out.count("= also: ")) == (3, 2)
    assert err.startswith("1 finding in")
    (result,) = json.loads(torchsync("check", "--format=sarif").out)["runs"][0]["results"]
    related = [
        each["physicalLocation"]["region"]["startLine"] for each in result["relatedLocations"]
    ]
    assert related == [9, 10]


def test_a_notebook_counts_the_lines_in_the_cell(findings):
    put("n.ipynb", notebook("import os\n", ROW))
    ((cell, message),) = findings(fields="cell message")
    assert (cell, message[-18:]) == (2, "(also lines 9, 10)")


def test_a_run_ends_with_the_lines_to_cure_first(torchsync, findings):
    each = "        for p in model.parameters():\n            print(p.norm())\n"
    put("a.py", ROW + each + "        model(torch.ones(loss.shape).cuda())\n")
    assert findings(fields="cost") == ["medium", "high", "high"]
    assert torchsync("check").out.partition("Cure these first:\n")[2].split("\n")[:3] == [
        "  a.py:13  the host fills or sends a tensor that may be large",
        "  a.py:12  it waits for each element, parameter or layer",
        "",
    ]
    put("b.py", ROW)
    put("a.py", ROW)
    assert "first" not in torchsync("check").out
