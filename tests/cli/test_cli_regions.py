"""Regions that must not wait, across files, and what silenced their waits before."""

import pytest
from cli_samples import put

DECODER = """\
from sampling import pick


class Decoder:
    def step(self, logits):{}
        return pick(logits.float())
"""
SAMPLING = """\
import torch


def pick(logits: torch.Tensor):
    logits.unique()
    return logits.argmax().item(){}
"""


@pytest.fixture
def codes(findings):
    return lambda *options: findings(*options, fields="line code")


@pytest.fixture(autouse=True)
def project(in_empty_project):
    put("pyproject.toml", "")
    put("decoder.py", DECODER.format("  # torchsync: no-sync"))
    put("sampling.py", SAMPLING.format(""))


def test_each_wait_comes_with_its_chain(findings):
    assert findings() == [("sampling.py", 5, "TSY503"), ("sampling.py", 6, "TSY503")]
    for chain in findings(fields="chain"):
        assert [(s["path"], s["line"]) for s in chain] == [("decoder.py", 5), ("decoder.py", 6)]


def test_a_pattern_declares_it_too(codes):
    put("decoder.py", DECODER.format(""))
    assert codes() == [(6, "TSY103")]
    put("pyproject.toml", '[tool.torchsync]\nno-sync = ["Decoder.*"]\n')
    assert codes() == [(5, "TSY503"), (6, "TSY503")]
