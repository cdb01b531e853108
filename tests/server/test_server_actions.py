"""Code actions."""

import subprocess
import sys

import pytest
from editor import Editor, Refused
from server_samples import LOOP, actions, applied, codes

FIXABLE = """\
import time
import torch

mask = torch.rand(4, device="cuda") > 0
for step in range(100):
    first = any(mask)  # 😀
    second = all(mask)
start = time.perf_counter()
torch.rand(9, 9, device="cuda") @ torch.rand(9, 9, device="cuda")
print(time.perf_counter() - start)"""
FIX_ALL = "Fix all that torchsync can fix safely"


def by_the_command(path, *flags):
    command = [sys.executable, "-m", "flake8_torchsync", "check", "--fix", *flags, path]
    subprocess.run(command, capture_output=True)
    return path.read_bytes().decode()


def test_one_fix_changes_only_its_finding(editor, project):
    (path,) = project(train=FIXABLE)
    editor.open(path)
    before = codes(editor, path)
    action = actions(editor, path, 6)["Fix TSY101 in any(mask)"]
    assert action["isPreferred"]
    fixed = applied(editor, action, FIXABLE)
    assert [n for n, line in enumerate(fixed.split("\n"), 1) if line not in FIXABLE] == [6]
    editor.change(path, fixed)
    assert set(before) - set(codes(editor, path)) == {(6, "TSY101")}
    with pytest.raises(Refused, match="has changed"):
        editor.request("codeAction/resolve", action)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_fix_all_equals_the_command(editor, project, end):
    (path,) = project(train="")
    text = FIXABLE.replace("\n", end)
    path.write_bytes(text.encode())
    editor.open(path)
    before = codes(editor, path)
    offered = actions(editor, path, 1, only=["source.fixAll"])
    assert list(offered) == [FIX_ALL]
    assert text != applied(editor, offered[FIX_ALL], text) == by_the_command(path)
    assert codes(editor, path) == before  # the text that it tried out left no trace


def test_an_unsafe_fix_says_so_and_is_not_among_all(editor, project):
    text = LOOP.replace("print(x.sum().item())", "y = torch.linspace(0, 1, 4).to(x.device)")
    (path,) = project(train=text)
    editor.open(path)
    editor.settle()
    offered = actions(editor, path, 5)
    (title,) = [title for title in offered if title.startswith("Fix")]
    assert title.endswith("(unsafe: it may change behaviour)")
    assert not offered[title]["isPreferred"]
    assert text != applied(editor, offered[title], text) == by_the_command(path, "--unsafe-fixes")


@pytest.mark.parametrize(
    ("line", "silenced"),
    [
        ("float(x)  ", "float(x)  # noqa: TSY103"),
        ("float(x)  # why 😀", "float(x)  # why 😀  # noqa: TSY103"),
        ("float(x)  # noqa:E501,F1 long", "float(x)  # noqa:E501,F1, TSY103 long"),
        ("float(x), '#'", "float(x), '#'  # noqa: TSY103"),
        ("float(x) + \\\n1", "float(x) + \\\n1  # noqa: TSY103"),
        ("float(x), '''\n'''", "float(x), '''\n'''  # noqa: TSY103"),
        ("(float(x),\n1)", "(float(x),  # noqa: TSY103\n1)"),
    ],
)
def test_adding_a_noqa(editor, project, line, silenced):
    text, expected = (LOOP.replace("print(x.sum().item())\n", new) for new in (line, silenced))
    (path,) = project(train=text)
    editor.open(path)
    editor.settle()
    action = actions(editor, path, 5)["Silence TSY103 on line 5 with a noqa comment"]
    assert applied(editor, action, text) == expected
    editor.change(path, expected)
    assert codes(editor, path) == []


def test_half_typed_text_gets_no_edits(editor, project):
    (path,) = project(train=FIXABLE)
    editor.open(path)
    editor.change(path, "(\n" + FIXABLE)
    assert (7, "TSY101") in codes(editor, path)
    assert actions(editor, path, 7) == {}


def test_a_plain_client_gets_the_edits_at_once(project):
    (path,) = project(train=FIXABLE)
    with Editor(capabilities={}, options={"inlayHints": False}) as editor:
        assert "inlayHintProvider" not in editor.capabilities
        editor.open(path)
        editor.settle()
        offered = actions(editor, path, 6)
        assert len(offered) == 3
        assert all("changes" in action["edit"] for action in offered.values())
        assert applied(editor, offered[FIX_ALL], FIXABLE) == by_the_command(path)
        assert not [message for message in editor.log if {"id", "method"} <= message.keys()]


DATA = "import torch\n\nloader = torch.utils.data.DataLoader(rows, 4)\n"
TRAIN = """\
from data import loader

total = 0.0
for x in loader:
    loss = model(x.cuda())
    loss.backward()
    total += loss.item()
"""
CURE = "Cure the loop at line 4 (unsafe: it may change behaviour)"


@pytest.mark.parametrize("line", [4, 7])
def test_a_loop_is_cured_in_one_action_across_files(editor, project, line):
    train, data = project(train=TRAIN, data=DATA)
    editor.open(train)
    before = codes(editor, train)
    assert CURE not in actions(editor, train, 1)
    action = editor.request("codeAction/resolve", actions(editor, train, line)[CURE])
    changes = {each["textDocument"]["uri"]: each for each in action["edit"]["documentChanges"]}
    assert changes[data.as_uri()]["textDocument"].get("version") is None
    edited = [
        applied(editor, {"edit": {"documentChanges": [changes[path.as_uri()]]}}, path.read_text())
        for path in (train, data)
    ]
    assert codes(editor, train) == before
    assert edited == [by_the_command(train, "--unsafe-fixes", data), data.read_text()]
    assert "pin_memory=True" in edited[1]
