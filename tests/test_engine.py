import subprocess
import sys

import libcst
import pytest

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check
from flake8_torchsync.syntax import limits

FAULT = "def f(loss: torch.Tensor):\n    if loss > 0:\n        pass\n"
HELPER = """\
import torch


def read(x):
    return x.item()


class Net(torch.nn.Module):
    def forward(self, x: torch.Tensor):
        return read(x)

    def report(self, x: torch.Tensor):
        return x.tolist()
"""


def places(source, **settings):
    return [(f.line, f.column, f.code) for f in check(source, Settings(**settings))]


def test_a_message_names_the_caller_that_makes_it_hot():
    [finding] = check(HELPER, Settings())
    assert finding.message == (
        "`.item()` waits for the GPU to read `x` (reached from `forward`, line 10); "
        "go on with `x.detach()`, which stays on the GPU, and read it after the loop"
    )
    assert (finding.scope, finding.snippet) == ("read", "x.item()")
    assert finding[:4] == (5, 11, 5, 19)


@pytest.mark.parametrize(
    ("settings", "lines"),
    [
        ({"hot": ("rep*",)}, [5, 13]),
        ({"hot": ("Net.report",)}, [5, 13]),
        ({"hot": ("Other.report",)}, [5]),
        ({"cold": ("read",)}, []),
        ({"cold": ("forward",)}, []),
        ({"cold": ("report",), "hot": ("report",), "strict": True}, [5]),
    ],
)
def test_name_patterns_override_heat(settings, lines):
    assert [line for line, _, _ in places(HELPER, **settings)] == lines


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_columns_count_characters(newline):
    source = "import torch\nx = torch.ones(2)\ns = 'é训🔥\u2028\f'; any(x)\n"
    assert places(source.replace("\n", newline)) == [(3, 13, "TSY101")]


def test_the_right_one_of_several_alike_is_reported():
    line = "f(k=max(n), *[max(x) if max(n) else f'{max(n)}'])"
    assert places(f"import torch\nx = torch.ones(2)\n{line}\n") == [(3, 14, "TSY101")]


def test_quoted_code_is_one_short_line_that_editors_cannot_misread():
    key = "a.py:1:2: \\n\u2028\x1b" + "z" * 200
    source = f"import torch\ndef f(d: dict[str, torch.Tensor]):\n    assert d[\n'{key}']\n"
    [finding] = check(source, Settings())
    assert finding.message.isprintable()
    assert ":2: " not in finding.message
    assert len(finding.problem) < 90


@pytest.mark.parametrize(
    "awkward",
    [
        "(count): int = 1",
        "\\\nv = 1",
        "try:\n    pass\nexcept OSError \\\n:\n    pass",
        "match torch:\n    case {'k': 2, **rest,}:\n        pass",
        "v = (" + "'text'\n" * 3500 + ")",
        "v = 1" + " + 1" * 400,
        "v = torch" + ".f()" * 250,
        "if torch:\n    pass\n" + "elif torch:\n    pass\n" * 400,
        "v = 0x" + "f" * 9000,
        "v = [1]\n" + "v = [v, (v, v)]\n" * 300,
    ],
    ids=lambda text: repr(text[:24]),
)
def test_awkward_code_does_not_move_a_later_finding(awkward):
    source = f"import torch\n{awkward}\n{FAULT}"
    assert places(source) == [(source.count("\n") - 1, 7, "TSY102")]


@pytest.mark.parametrize(
    ("code", "line", "cause"),
    [
        ("def f(:", 2, "not valid Python"),
        ("\0", 1, "not valid Python"),
        ("v = 1" + " + 1" * 700, 2, "levels deep"),
        ("v = torch" + " and torch" * 20000, 2, "levels deep"),
        ("#" * limits.MAX_CHARACTERS, 1, "characters"),
        ("v = [" + "1," * limits.MAX_NODES + "]", 1, "expressions"),
    ],
    ids=lambda value: str(value)[:16],
)
def test_what_cannot_be_analysed_says_why(code, line, cause):
    [finding] = check(f"import torch\n{code}\n{FAULT}", Settings())
    assert (finding.code, finding.line) == ("TSY001", line)
    assert cause in finding.message


@pytest.mark.parametrize(
    "part", ["rules.apply.findings_of", "engine.summarising.interpret", "engine.state.Linker"]
)
def test_a_bug_of_ours_is_one_finding(monkeypatch, part):
    monkeypatch.setattr(f"flake8_torchsync.{part}", lambda *_: {}["missing"])
    limit = sys.getrecursionlimit()
    [finding] = check(f"import torch\n{FAULT}", Settings())
    assert finding.code == "TSY001"
    assert "KeyError" in finding.message
    assert sys.getrecursionlimit() == limit


def test_a_long_call_chain_is_followed_to_its_end():
    chain = "".join(f"def f{n}(x):\n    return f{n + 1}(x)\n" for n in range(2000))
    source = f"import torch\n{chain}def f2000(x):\n    print(float(x))\n"
    source += "while True:\n    f0(torch.ones(1, device='cuda'))\n"
    assert places(source) == [(4003, 10, "TSY103")]


@pytest.mark.parametrize(
    ("source", "unwanted"), [("print(1)", "libcst"), ("import torch; any(torch.ones(1))", "torch")]
)
def test_linting_imports_no_more_than_it_needs(source, unwanted):
    script = (
        "import sys; from flake8_torchsync import config, engine; "
        f"engine.check({source!r}, config.Settings()); sys.exit({unwanted!r} in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_libcst_validates_nodes_again_after_a_check():
    assert [finding.code for finding in check(f"import torch\n{FAULT}", Settings())] == ["TSY102"]
    with pytest.raises(libcst.CSTValidationError):
        libcst.Name("not a name")
