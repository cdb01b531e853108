"""Sources and helpers that the command's tests share."""

import json
from pathlib import Path

# TSY102 on line 7.
CONDITION = """\
import torch


def train(model, batches):
    for x in batches:
        loss = model(x.cuda()).sum()
        if loss > 0:
            pass
"""
# TSY102 on line 7 and TSY103 on line 9, with work between, so that they are two findings.
TWO_FAULTS = CONDITION.replace("pass", "loss.backward()") + "        total = loss.item()\n"
# A safe fix turns the first into the second.
UNPINNED = "import torch\n\nbuffer = torch.zeros(1000)\nbuffer.pin_memory()\n"
PINNED = "import torch\n\nbuffer = torch.zeros(1000)\nbuffer = buffer.pin_memory()\n"


def put(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def configure(text, folder="."):
    return put(f"{folder}/pyproject.toml", f"[tool.torchsync]\n{text}\n")


def notebook(*cells, **fields):
    """Strings are code cells."""
    cells = [
        {"cell_type": "code", "source": cell.splitlines(keepends=True)}
        if isinstance(cell, str)
        else cell
        for cell in cells
    ]
    return json.dumps({"cells": cells, "nbformat": 4, **fields}, indent=1, ensure_ascii=False)
