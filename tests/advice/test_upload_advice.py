from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check

ITEMS = """
import torch

def run(model, items):
    for x in items:
        x.unsqueeze_(0)
        model(x.cuda())
"""


def test_a_tensor_that_no_known_loader_made_has_to_be_pinned_first():
    (finding,) = check(ITEMS, Settings(strict=True))
    assert finding.code == "TSY108"
    assert "pin it first" in finding.advice
    assert not finding.fix
