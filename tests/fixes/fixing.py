"""Fixes a script as the command does, and runs it."""

import contextlib
import io
import tempfile
from pathlib import Path

import torch

from flake8_torchsync.config import Settings
from flake8_torchsync.cures.rounds import Checked, fix
from flake8_torchsync.engine import Document, Engine


def fix_one(source, unsafe=False, wanted=lambda finding: True, beside=None):
    """`beside` is the text of another script in its folder."""
    with tempfile.TemporaryDirectory() as top:
        folder = Path(top, "scripts")
        folder.mkdir()
        if beside:
            Path(folder, "other.py").write_text(beside)

        def findings(texts):
            document = Document(Path(folder, "script.py"), texts["a"], Settings(strict=True))
            found = Engine(0, False).check([document])[0]
            return {"a": Checked(list(filter(wanted, found)), found)}

        return fix({"a": source}, findings, unsafe)["a"]


def fixed(source, unsafe=False, beside=None):
    result = fix_one(source, unsafe, beside=beside)
    assert not result.obstacle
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
