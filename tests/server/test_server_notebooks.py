"""Notebooks, as VS Code sends them."""

import pytest
from editor import range_of
from server_samples import HELPERS, actions, applied, codes, hints, hover

CELLS = [
    "%load_ext a\nimport torch\nfrom helpers import digest\nx = torch.rand(1, device='cuda')",
    "# A title, in *Markdown*",
    "for step in range(9):\n    digest(x)\n    %time float(x)",
]


class Book:
    def __init__(self, editor, path):
        self.editor, self.uri, self.version = editor, path.as_uri(), 1
        self.cells = [f"vscode-notebook-cell:{path.as_posix()}#C{n}%3D" for n in range(4)]
        cells = [{"kind": 1 if n == 1 else 2, "document": self.cells[n]} for n in range(3)]
        book = {"uri": self.uri, "notebookType": "jupyter-notebook", "version": 1, "cells": cells}
        texts = [self.item(number, text) for number, text in enumerate(CELLS)]
        editor.notify(
            "notebookDocument/didOpen", {"notebookDocument": book, "cellTextDocuments": texts}
        )

    def item(self, number, text):
        language = "markdown" if number == 1 else "python"
        return {"uri": self.cells[number], "languageId": language, "version": 1, "text": text}

    def change(self, **cells):
        self.version += 1
        book = {"uri": self.uri, "version": self.version}
        self.editor.notify(
            "notebookDocument/didChange", {"notebookDocument": book, "change": {"cells": cells}}
        )

    def type(self, number, text, span):
        cell = {"uri": self.cells[number], "version": self.version + 1}
        self.change(
            textContent=[{"document": cell, "changes": [{"range": range_of(*span), "text": text}]}]
        )

    def close(self):
        cells = [{"uri": uri} for uri in self.cells]
        params = {"notebookDocument": {"uri": self.uri}, "cellTextDocuments": cells}
        self.editor.notify("notebookDocument/didClose", params)


@pytest.fixture
def book(editor, project, tmp_path):
    editor.open(*project(helpers=HELPERS))
    book = Book(editor, tmp_path / "book.ipynb")
    editor.settle()
    yield book
    book.close()
    editor.settle()
    assert not any(editor.diagnostics.values())


def test_findings_hovers_and_hints_are_placed_in_their_cells(editor, book, tmp_path):
    last = book.cells[2]
    (found,) = editor.diagnostics[last]
    assert found["range"] == range_of(2, 10, 2, 18)
    (in_helper,) = editor.diagnostics[(tmp_path / "helpers.py").as_uri()]
    chain = [step["location"] for step in in_helper["relatedInformation"]]
    assert [(at["uri"], at["range"]["start"]["line"]) for at in chain] == [(last, 1)]
    assert hover(editor, last, CELLS[2], "float(^x)").endswith("on line 4 of cell 1")
    assert hover(editor, book.cells[1], CELLS[1], "title") is None
    assert hints(editor, last) == [(2, 13, "waits in helpers.py:2")]
    (action,) = actions(editor, last, 3).values()
    assert applied(editor, action, CELLS[2]) == CELLS[2] + "  # noqa: TSY103"
    book.type(2, "  # noqa: TSY103", (2, 18, 2, 18))
    assert codes(editor, last) == []


def test_a_cell_that_is_moved_keeps_its_findings(editor, book):
    last = book.cells[2]
    book.change(structure={"array": {"start": 2, "deleteCount": 1}, "didClose": [{"uri": last}]})
    array = {"start": 1, "deleteCount": 0, "cells": [{"kind": 2, "document": last}]}
    book.change(structure={"array": array, "didOpen": [book.item(2, CELLS[2])]})
    assert codes(editor, last) == [(3, "TSY103")]


def test_edits_in_one_cell_reach_the_others(editor, book):
    first, _, last, added = book.cells
    book.type(0, "(", (3, 0, 3, 0))
    assert (codes(editor, first), codes(editor, last)) == ([(4, "TSY001")], [(3, "TSY103")])
    book.type(0, "", (3, 0, 3, 1))
    array = {"start": 2, "deleteCount": 0, "cells": [{"kind": 2, "document": added}]}
    book.change(structure={"array": array, "didOpen": [book.item(3, "x = x.cpu()")]})
    assert (codes(editor, first), codes(editor, last)) == ([], [])
    book.change(structure={"array": {"start": 2, "deleteCount": 1}, "didClose": [{"uri": added}]})
    assert codes(editor, last) == [(3, "TSY103")]
