import sys

import pytest

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check

HEAD = "import torch\ndef train_step(x: torch.Tensor, xs: list[list[torch.Tensor]]):\n"


@pytest.mark.parametrize(
    ("version", "line", "codes"),
    [
        ((3, 12), "type Pair[T] = tuple[T, T]; x.item()", ["TSY103"]),
        ((3, 14), 't"{x} {x.item():>{9}}"', ["TSY103"]),
        ((3, 14), 't"a" t"{x}"', []),
        ((3, 14), "try: pass\n    except OSError, KeyError: pass\n    x.item()", ["TSY103"]),
        ((3, 15), "assert [*row for row in xs][0]", ["TSY102"]),
        ((3, 15), "assert {**{'a': x} for _ in xs}['a']", ["TSY102"]),
    ],
)
def test_new_syntax(version, line, codes):
    found = [finding.code for finding in check(f"{HEAD}    {line}\n", Settings())]
    assert found == (codes if sys.version_info >= version else ["TSY001"])
