"""Which value a hover shows, asked of the engine without a server."""

import pytest
from samples import lay_out
from server_samples import position_of

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import Document, Engine
from flake8_torchsync.ide.hovers import Hovers
from flake8_torchsync.ide.views import Viewer

SOURCE = """\
import torch

class Holder:
    def fill(self, items):
        self.size: int
        self.plain = torch.ones(2, device="cuda")
        self.noted: torch.Tensor = torch.ones(2)
        self.first, self.second = torch.ones(2), 3
        self.nothing = ...
        declared: torch.Tensor = items.pop()
        for row in self.plain:
            print(row)
        return self.plain
        unreached = row

def used_later(source):
    found = source.take()
    other = source.take()
    return found.unsqueeze(0), other

def batches(dataset):
    for images, labels in torch.utils.data.DataLoader(dataset):
        images.unsqueeze(0)
"""


@pytest.mark.parametrize(
    ("word", "said"),
    [
        ("self.^plain =", "GPU tensor"),
        ("self.^noted", "host tensor"),
        ("declared", "tensor on an unknown device"),
        ("for ^row", "GPU tensor"),
        ("= ^row", ""),
        ("found =", "tensor on an unknown device"),
        ("other =", ""),
        ("labels", "host tensor or batch"),
    ],
)
def test_hover(tmp_path, word, said):
    lay_out(tmp_path, {"main.py": SOURCE})
    engine, path = Engine(0, False), tmp_path / "main.py"
    engine.check([Document(path, SOURCE.encode(), Settings())])
    at = position_of(SOURCE, word)
    insight = Hovers(Viewer(*engine.locate(path))).at(at["line"] + 1, at["character"])
    assert (insight.lines[0][0].words.partition(" (")[0] if insight else "") == said
