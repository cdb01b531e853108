"""Fixes a script as the command does, and runs it."""

import contextlib
import io
import tempfile
from pathlib import Path
from typing import NamedTuple

import torch

from flake8_torchsync.config import Settings
from flake8_torchsync.cures.plans import Checked
from flake8_torchsync.cures.rounds import NOT_PYTHON, fix
from flake8_torchsync.engine import Document, Engine


class Outcome(NamedTuple):
    source: str
    left_out: list  # the reasons


def fix_one(source, unsafe=False, wanted=lambda finding: True, beside=None):
    """`beside` is the text of another script in its folder."""
    with tempfile.TemporaryDirectory() as top:
        path = Path(top, "scripts", "script.py")
        path.parent.mkdir()
        if beside:
            path.with_name("other.py").write_text(beside)

        def findings(texts):
            document = Document(path, texts.get(path, source), Settings(strict=True))
            found = Engine(0, False).check([document])[0]
            return {path: Checked(found, list(filter(wanted, found)))}

        result = fix({path: source}.__getitem__, findings, unsafe)
        return Outcome(result.texts.get(path, source), [why for _, why in result.left_out])


def fixed(source, unsafe=False, beside=None):
    result = fix_one(source, unsafe, beside=beside)
    assert NOT_PYTHON not in result.left_out
    return result.source


def described(value):
    if isinstance(value, torch.Tensor):
        return repr(value.tolist()), value.dtype, value.shape, value.device, value.requires_grad
    if isinstance(value, (list, tuple)):
        return [described(item) for item in value]
    return type(value), repr(value)


def outcome(source, device):
    """What a script prints, and its `result` or its error, with `device` in place of "cuda"."""
    names, printed = {}, io.StringIO()
    torch.manual_seed(0)
    with contextlib.redirect_stdout(printed):
        try:
            exec(source.replace('"cuda"', repr(device)), names)
        except Exception as error:
            return printed.getvalue(), type(error)
    return printed.getvalue(), described(names["result"])
