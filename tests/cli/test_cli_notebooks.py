import contextlib
import json

import pytest
from cli_samples import CONDITION, UNPINNED, notebook, put
from hypothesis import given, settings
from hypothesis import strategies as st

from flake8_torchsync.findings import Finding
from flake8_torchsync.syntax.ipython import syntax_error, to_python
from flake8_torchsync.syntax.notebook import NotANotebook, Notebook

SETUP = "import torch\nt = torch.ones(3, device='cuda')"
MARKDOWN = {"cell_type": "markdown", "source": "any(t)"}
PLACE = "cell line column code"


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("!ls\n%cd ..\n?len\nlen??\nt.*a*?\n/f a", "pass\n" * 6),
        ("pip install a==1\ncd ../x\nconda install b", "pass\n" * 3),
        ("x = !ls\na, b = %sx ls", "x = get_ipython()\na, b = get_ipython()\n"),
        ("if a:\n    !echo \\\n  don't (\nb", "if a:\n    pass\n\nb\n"),
        ("%time a = f()\n%timeit -n 3 -r2 -o f()", "a = f()\nf()\n"),
        ("if a:\n  b = %time f()", "if a:\n  b = f()\n"),
        ("%time !ls", "pass\n"),
        ("\n%%timeit -n 1\nf()", "\npass\nf()\n"),
        ("%%capture\n%%bash\nls (", "pass\n"),
        ("%%writefile a.py\nf()", ""),
        ("  a = 1\n  b = 2", "a = 1\nb = 2\n"),
        ("# why\n  a = 1", "# why\na = 1\n"),
        ("x: list = !ls", "x: list = get_ipython()\n"),
        ("d['a=!b'] = !ls a=!b", "d['a=!b'] = get_ipython()\n"),
        ("if a > 1: x = %pwd", "if a > 1: x = get_ipython()\n"),
        (">>> if a:\n...     f(1,\n...       2)\n...\n3", "if a:\n    f(1,\n      2)\n\n3\n"),
        ("  # why\n  >>> !ls\n  >>>\n  >>> a", "# why\npass\n\na\n"),
        (">>> a = '''\n... b\n... '''", "a = '''\nb\n'''\n"),
        ("In [7]: if a:\n   ...:     %time f()\n   ...:", "if a:\n    f()\n\n"),
    ],
)
def test_ipython_becomes_python(cell, python):
    assert "".join(line.code for line in to_python(cell.split("\n"))) == python


@pytest.mark.parametrize(
    "cell",
    [
        "a = (b\n% c\n!= d)",
        "a = b \\\n% c",
        "a = '''\n!ls\n%%bash\n'''",
        "a = ('(', \")\", '\\'',  # ) '\n% b)",
        "a = 1  # really?",
        "a = 1  # or a = !ls",
        "def f():\n    '''\n    >>> f(\n    ... )\n    '''\n    ...",
        "a == b\nf(a=b, c=d %e)\na = '=%s'",
        "time += f(\n1)\nrun = 1\nenv [\n0]\ncat if a else b",
    ],
)
def test_python_that_looks_like_ipython_is_kept(cell):
    assert "".join(line.code for line in to_python(cell.split("\n"))) == cell + "\n"


def test_facts_carry_across_cells_and_findings_name_theirs(torchsync, findings):
    later = "%%time\n!ls\nawait f()\n%time a = any(t)\nb = all(t)  # noqa: TSY101"
    put("n.ipynb", notebook(MARKDOWN, SETUP, "%%bash\nany(t)", later))
    assert findings(fields=PLACE) == [(4, 4, 11, "TSY101")]
    heading, source, marker = torchsync("check").out.splitlines()[:3]
    assert heading.startswith("n.ipynb:cell 4:4:11: TSY101")
    assert source.index("any") == marker.index("^")


def test_a_finding_after_a_prompt_is_placed_where_it_was_typed(findings):
    put("n.ipynb", notebook(SETUP, ">>> if 1:\n...     any(t)", "In [1]: all(t)"))
    assert findings(fields=PLACE) == [(2, 2, 9, "TSY101"), (3, 1, 9, "TSY101")]


def test_mentions_of_lines_name_the_cell():
    book = Notebook(notebook("import torch\nb", MARKDOWN, "c\nd").encode())
    finding = Finding(4, 0, 4, 1, "TSY103", "`f('line 1')` waits", "from `g`, line 3", "stop")
    message = "`f('line 1')` waits (from `g`, line 1 of cell 3); stop"
    assert book.place(finding).finding.message == message


def test_a_broken_cell_does_not_hide_the_rest(findings):
    put("n.ipynb", notebook(SETUP, "a = 1\nb = '''", "any(t)"))
    assert findings(fields=PLACE) == [(2, 2, 1, "TSY001"), (3, 1, 1, "TSY101")]


def test_a_broken_cell_without_torch_is_not_our_business(findings):
    put("n.ipynb", notebook("a = ("))
    assert findings() == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_notebook_as_windows_saves_it(findings, encoding):
    cell = {"cell_type": "code", "source": CONDITION.replace("\n", "  # é\r\n")}
    put("n.ipynb", notebook(cell).replace("\n", "\r\n").encode(encoding))
    assert findings(fields=PLACE) == [(1, 7, 12, "TSY102")]


def test_other_languages_and_empty_files_are_passed_over(findings):
    put("r.ipynb", notebook(CONDITION, metadata={"kernelspec": {"language": "R"}}))
    put("julia.ipynb", notebook(CONDITION, metadata={"language_info": {"name": "julia"}}))
    sql = {"cell_type": "code", "source": "a b", "metadata": {"vscode": {"languageId": "sql"}}}
    put("mixed.ipynb", notebook(sql, CONDITION))
    put("empty.ipynb", "")
    assert findings() == [("mixed.ipynb", 7, "TSY102")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("<<<<<<< HEAD", "not valid JSON"),
        ("[" * 100_000, "not valid JSON"),
        ("[]", "no list of cells"),
        ('{"worksheets": []}', "older than nbformat 4"),
        ('{"cells": [1]}', "cell 1 has no cell_type"),
        ('{"cells": [{"cell_type": "code", "source": [1]}]}', "cell 1 is not text"),
    ],
    ids=lambda value: value[:20],
)
def test_an_unreadable_notebook_is_one_finding(findings, content, cause):
    put("n.ipynb", content)
    ((code, message),) = findings(fields="code message")
    assert code == "TSY001"
    assert cause in message


def test_notebooks_are_not_rewritten(findings):
    path = put("n.ipynb", notebook(UNPINNED))
    assert findings("--fix", fields="code fix") == [("TSY206", None)]
    assert path.read_text() == notebook(UNPINNED)


PIECES = [
    *"\n\n\n\r\f\\ \t()[]'\"#!%?=:;\0",
    "'''",
    "%%time",
    "%time ",
    "%%sh",
    "a",
    "if a:",
    "ls ",
    ">>> ",
    "...",
]
CELLS = st.lists(st.sampled_from(PIECES), max_size=12).map("".join)
KEYS = st.sampled_from(["cells", "cell_type", "source", "metadata", "kernelspec", "language"])
JSON = st.recursive(
    st.none() | st.integers() | st.just("code") | CELLS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
seeded = settings(max_examples=300, derandomize=True, database=None, deadline=None)


@seeded
@given(st.lists(CELLS, max_size=4))
def test_no_cell_disturbs_the_one_after_it(cells):
    book = Notebook(notebook(*cells, "import torch\nlast = 1").encode())
    assert syntax_error(book.source) is None
    line = book.source.split("\n").index("last = 1") + 1
    report = book.place(Finding(line, 0, line, 4, "TSY103", "", "", ""))
    assert (report.cell, report.finding.line, report.text) == (len(cells) + 1, 2, "last = 1")


@seeded
@given(JSON | st.fixed_dictionaries({"cells": st.lists(JSON, max_size=3), "metadata": JSON}))
def test_any_json_is_read_or_refused(document):
    with contextlib.suppress(NotANotebook):
        assert syntax_error(Notebook(json.dumps(document).encode()).source) is None
