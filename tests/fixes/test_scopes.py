"""A fix is safe only if all that a name can stand for is in sight."""

import pytest
from stepping import assert_left_alone, assert_rewritten

START = "import sys, torch\ndone = torch.ones(3).cuda() > 0\n"
CHECK = "def check(name, flags: torch.Tensor):\n    return any(flags)\n"
CALLED = CHECK + "check('a', done > 0)\n"
PROVEN = [
    CHECK + "check('a', flags=done > 0)",
    CALLED + "print(sys.argv)",
    # A class's names are hidden from its methods.
    "class Flags:\n    def any(self):\n        flags = torch.ones(3).cuda()\n"
    "        return any(flags)",
]
UNPROVEN = [
    f"@registered\n{CALLED}",
    CALLED + "handlers = [check]",
    CALLED + "register(check, done > 0)",
    CALLED + "check(*NAME_AND_FLAGS, done > 0)",
    CALLED + "getattr(sys.modules[__name__], sys.argv[1])('b', [True])",
    CALLED + "import __main__\n__main__.check('b', [True])",
    "check = lambda flags: flags.is_cuda and flags.detach().numel() and any(flags)\ncheck(done)",
    "flags = done > 0\ndef grow():\n    global flags\n    flags = flags[None]\ngrow()\nany(flags)",
    CHECK + "seen = done > 0\nmatch options:\n    case {**seen}:\n        check('a', seen)",
    "def check(flags: torch.Tensor):\n    if stale:\n        flags = torch.ones(3).cuda()\n"
    "    return any(flags)",
    # Another file may set the global.
    "flags = done > 0\ndef check():\n    return any(flags)",
    # Until a class binds the name, it reads the global.
    "flags = done[None]\nclass Stop:\n    now = any(flags)\n    flags = torch.ones(3).cuda()",
]


@pytest.mark.parametrize("text", PROVEN + UNPROVEN)
def test_every_value_of_the_name_is_proven(text):
    before = f"{START}{text}\n"
    after = before.replace("any(flags)", "bool(flags.any())")
    assert_rewritten(before, after, "TSY101", safe=text in PROVEN, runs=False)


def test_modules_are_no_reflection_without_sys():
    before = START.replace("sys, ", "") + "print(model.modules(), any(done))\n"
    after = before.replace("any(done)", "bool(done.any())")
    assert_rewritten(before, after, "TSY101", safe=True, runs=False)


def test_a_class_hides_a_builtin_from_its_own_body():
    before = f"{START}class Kinds:\n    bool = 'flag'\n    is_used = any(done)\n"
    assert_rewritten(before, before.replace("any(done)", "done.any().item()"), "TSY101", runs=False)


FILLING = """\
from torch import tensor
{}
for step in range(9):
    model(tensor(0.5, device="cuda")).backward()
{}
"""


@pytest.mark.parametrize(
    "around", [("if TYPE_CHECKING:\n    import torch", ""), ("", "import torch")]
)
def test_a_rewrite_names_no_import_that_may_not_have_run(around):
    assert_left_alone(FILLING.format(*around), "TSY107")
