"""Small programs, and ways to read what the server says of them."""

import json
import re
import subprocess
import sys

from editor import range_of, uri_of

MAIN = """\
import torch
from helpers import digest

model = torch.nn.Linear(4, 4).cuda()
for step in range(100):
    loss = model(torch.rand(4, device="cuda")).sum()
    digest(loss)
"""
HELPERS = """\
def digest(loss):
    print(loss.item())
"""
LOOP = """\
import torch

x = torch.rand(4, device="cuda")
for step in range(100):
    print(x.sum().item())
"""


def codes(editor, document):
    """The lines and codes of a document's diagnostics, once they are final."""
    editor.settle()
    found = editor.diagnostics[uri_of(document)]
    return [(d["range"]["start"]["line"] + 1, d["code"]) for d in found]


def published(editor, folder):
    editor.settle()
    return sorted(
        (
            uri.removeprefix(folder.as_uri() + "/"),
            *(
                d["range"][end][unit] + 1
                for end in ("start", "end")
                for unit in ("line", "character")
            ),
            d["code"],
            d["message"],
        )
        for uri, found in editor.diagnostics.items()
        for d in found
    )


def checked(folder):
    """The same of a cold `torchsync check`."""
    command = [sys.executable, "-m", "flake8_torchsync", "check", "--no-cache", "--format=json"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert run.returncode in (0, 1), run.stderr
    fields = ("path", "line", "column", "end_line", "end_column", "code", "message")
    return sorted(tuple(map(found.get, fields)) for found in json.loads(run.stdout))


def units(text):
    return len(text.encode("utf-16-le")) // 2


def position_of(text, word):
    """Where a word first stands, or else the `^` in it does."""
    before = text[: text.index(word.replace("^", "")) + max(word.find("^"), 0)]
    return {"line": before.count("\n"), "character": units(before.rpartition("\n")[2])}


def hover(editor, document, text, word):
    params = {"textDocument": {"uri": uri_of(document)}, "position": position_of(text, word)}
    answer = editor.request("textDocument/hover", params)
    return answer and answer["contents"]["value"]


def actions(editor, document, line, **context):
    params = {
        "textDocument": {"uri": uri_of(document)},
        "range": range_of(line - 1, 0, line - 1, 0),
        "context": {"diagnostics": [], **context},
    }
    return {a["title"]: a for a in editor.request("textDocument/codeAction", params) or ()}


def hints(editor, document):
    params = {"textDocument": {"uri": uri_of(document)}, "range": range_of(0, 0, 999, 0)}
    found = editor.request("textDocument/inlayHint", params)
    return [(h["position"]["line"] + 1, h["position"]["character"], h["label"]) for h in found]


def applied(editor, action, text):
    """The text after an action, by the protocol's rules for positions."""
    edit = action.get("edit") or editor.request("codeAction/resolve", action)["edit"]
    (edits,) = edit.get("changes", {}).values() or (c["edits"] for c in edit["documentChanges"])
    lines = re.split(r"(?<=\n)", text)
    data = text.encode("utf-16-le")
    for each in reversed(edits):
        start, end = (
            2 * (units("".join(lines[: at["line"]])) + at["character"])
            for at in (each["range"]["start"], each["range"]["end"])
        )
        data = data[:start] + each["newText"].encode("utf-16-le") + data[end:]
    return data.decode("utf-16-le")
