"""A training step around a few lines, and what must hold for a rewrite of them."""

import textwrap

from fixing import fix_one, outcome

from flake8_torchsync.cures.layout import wrapped

SCRIPT = """\
import torch
{above}

def train_step(x, device):
    ids = torch.arange(6, device=device)
    grid = torch.ones(4, 4, device=device)
{body}


for _ in range(2):
    result = train_step(torch.arange(4, device="cuda") * 1.5 - 1.5, torch.device("cuda"))
"""


def step(body, above=""):
    return SCRIPT.format(above=above, body=textwrap.indent(body, "    "))


def mended(source, codes, unsafe, beside=None):
    """There must be a finding of one of these codes, and only those are mended."""
    seen = []

    def is_wanted(finding):
        seen.append(finding.code)
        return finding.code in codes

    result = fix_one(source, unsafe, is_wanted, beside)
    assert any(code in codes for code in seen)
    assert not result.left_out
    return result.source


def assert_rewritten(before, after, codes, safe=False, runs=True):
    after = wrapped(before, after)
    assert mended(before, codes, unsafe=False) == (after if safe else before)
    if not safe:
        assert mended(before, codes, unsafe=True) == after
    if runs:
        old = outcome(before, "cpu")
        assert not isinstance(old[1], type)
        assert outcome(after, "cpu") == old


def assert_left_alone(source, codes):
    assert mended(source, codes, unsafe=True) == source
