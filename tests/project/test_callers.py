"""A request parses and interprets only what can affect its files."""

import itertools

import pytest
from samples import check_files, lay_out, places

from flake8_torchsync.engine import reading, state

HELPER = "def read(x):\n    return float(x)\n"
LOOP = "import torch\n{}\nwhile True:\n    {}(torch.ones(1, device='cuda'))\n"
IDLE = "import torch\ndef read(x):\n    return x\n"


@pytest.fixture
def work(monkeypatch):
    """The files that were scanned, parsed and analysed."""
    done = {"_scan": set(), "_outline": set(), "analyse": set()}
    for owner, name in ((reading, "_scan"), (reading, "_outline"), (state, "analyse")):

        def noting(*arguments, name=name, real=getattr(owner, name)):  # noqa: B008
            path = getattr(arguments[-1], "path", arguments[-1])
            done[name].update([] if path.startswith("//") else [path])
            return real(*arguments)

        monkeypatch.setattr(owner, name, noting)
    return done.values()


@pytest.mark.parametrize(
    ("package", "imports", "callee"),
    [
        ("", "from kit.inner.helper import read", "read"),
        ("", "from kit.inner.helper import read as take", "take"),
        ("", "from kit.inner.helper import *", "read"),
        ("", "import kit.inner.helper", "kit.inner.helper.read"),
        ("", "import kit.inner.helper as h", "h.read"),
        ("", "from kit.inner import helper", "helper.read"),
        ("", "import kit", "kit.inner.helper.read"),
        ("from .inner.helper import read", "from kit import read", "read"),
        ("from .inner.helper import read as take", "import kit", "kit.take"),
        ("from .inner.helper import *", "from kit import *", "read"),
        ("from .inner import helper as h", "from kit import h", "h.read"),
        ("from .inner import helper as h", "from kit import *", "h.read"),
        ("from .inner import helper\ntake = helper.read", "from kit import take", "take"),
    ],
)
def test_a_caller_is_found_however_it_imports(tmp_path, work, package, imports, callee):
    files = {"kit/__init__.py": package, "kit/inner/helper.py": HELPER, "kit/other.py": IDLE}
    files["bystander.py"] = LOOP.format("import kit\nfrom kit.other import read", "read")
    lay_out(tmp_path, files | {"main.py": LOOP.format(imports, callee)})
    found = places(check_files(tmp_path, ["kit/inner/helper.py"]))
    assert found == {("kit/inner/helper.py", 2, "TSY103")}
    _, parsed, analysed = work
    assert analysed == {"main.py"}
    assert parsed.isdisjoint({"bystander.py", "kit/other.py"})


def test_a_half_typed_import_harms_no_other_file(tmp_path):
    files = {"kit/helper.py": HELPER, "typed.py": "from kit import (helper as h[,\ndef f(x): pass"}
    lay_out(tmp_path, files | {"main.py": LOOP.format("from kit.helper import read", "read")})
    assert places(check_files(tmp_path, ["kit/helper.py"])) == {("kit/helper.py", 2, "TSY103")}


def test_a_registry_leads_to_the_files_that_read_it(tmp_path):
    files = {
        "registry.py": "ALL = {}\ndef add(f):\n    ALL[f.__name__] = f\n    return f\n"
        "def find(name):\n    return ALL[name]\n",
        "helper.py": "from registry import add\n@add\n" + HELPER,
        "main.py": LOOP.format("import sys, registry", "registry.find(sys.argv[1])"),
    }
    lay_out(tmp_path, files)
    assert places(check_files(tmp_path, ["helper.py"])) == {("helper.py", 4, "TSY103")}


def test_a_star_import_parses_only_the_file_with_the_name(tmp_path, work):
    files = {f"kit/m{n}.py": IDLE.replace("read", f"read{n}") for n in range(5)}
    files["kit/__init__.py"] = "".join(f"from .m{n} import *\n" for n in range(5))
    lay_out(tmp_path, files | {"main.py": LOOP.format("import kit", "kit.read2")})
    check_files(tmp_path, ["main.py"])
    assert list(work)[1] == {"main.py", "kit/m2.py"}


def test_a_test_is_no_caller_of_the_code_that_it_tests(tmp_path, work):
    test = LOOP.format("from helper import read", "read")
    lay_out(tmp_path, {"helper.py": "import torch\n" + HELPER, "test_helper.py": test})
    check_files(tmp_path, ["helper.py"])
    assert list(work)[2] == {"helper.py"}


@pytest.mark.parametrize("text", ["print(1)\n", "import os\n" + HELPER])
def test_a_file_far_from_torch_costs_no_look_at_the_others(tmp_path, work, text):
    lay_out(tmp_path, {"hello.py": text, "main.py": LOOP.format("", "float")})
    assert check_files(tmp_path, ["hello.py"]) == {"hello.py": []}
    assert list(work) == [{"hello.py"}, set(), set()]


@pytest.mark.parametrize("names", list(itertools.permutations("abc")))
def test_a_real_call_replaces_a_guess_in_whatever_order_the_files_come(tmp_path, names):
    main, middle, last = names
    files = {
        main: f"import torch, {middle}\n{middle}.run(torch.ones(1, device='cuda'))\n",
        middle: f"import {last}\ndef run(x):\n    {last}.read(x)\n",
        last: "import torch\ndef read(x: torch.Tensor):\n    return float(x)\n",
    }
    lay_out(tmp_path, {f"{name}.py": text for name, text in files.items()})
    assert places(check_files(tmp_path, [f"{last}.py"], strict=True)) == set()
