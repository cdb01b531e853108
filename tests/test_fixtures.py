"""Each fixture says what must be found: `# TSY103`, `# strict: TSY106`, or both on a line.

Every other line must be silent, in both modes.
"""

import re
from pathlib import Path

import pytest

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check
from flake8_torchsync.findings import CODES

FOLDER = Path(__file__).with_name("fixtures")
FIXTURES = sorted(FOLDER.rglob("*.py"))


def expected(source, strict):
    marks = set()
    for number, line in enumerate(source.splitlines(), 1):
        always, _, in_strict = line.partition("  # ")[2].partition("strict: ")
        marks |= {(number, code) for code in re.findall(r"TSY\d+", always + in_strict * strict)}
    return marks


@pytest.mark.parametrize("strict", [False, True], ids=["default", "strict"])
@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_fixture(path, strict):
    source = path.read_text()
    found = {(finding.line, finding.code) for finding in check(source, Settings(strict))}
    wanted = expected(source, strict)
    assert {"false": sorted(found - wanted), "missed": sorted(wanted - found)} == {
        "false": [],
        "missed": [],
    }


@pytest.mark.parametrize("code", [code for code in CODES if code != "TSY001"])
def test_each_rule_has_a_fixture_that_fires(code):
    source = (FOLDER / "rules" / f"{code}.py").read_text()
    assert code in {found for _, found in expected(source, strict=True)}
