import pytest
from samples import FIXTURES, FOLDER, PROJECTS, check_files, expected, lay_out, places

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check
from flake8_torchsync.findings import CODES

each_mode = pytest.mark.parametrize("strict", [False, True], ids=["default", "strict"])


def assert_same(found, wanted):
    wrong = {"false": sorted(found - wanted), "missed": sorted(wanted - found)}
    assert not any(wrong.values()), wrong


@each_mode
@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_fixture(path, strict):
    source = path.read_text()
    found = {(finding.line, finding.code) for finding in check(source, Settings(strict))}
    assert_same(found, expected(source, strict))


@each_mode
@pytest.mark.parametrize("files", PROJECTS.values(), ids=PROJECTS)
def test_project(tmp_path, files, strict):
    lay_out(tmp_path, files)
    wanted = {(name, *mark) for name, text in files.items() for mark in expected(text, strict)}
    assert_same(places(check_files(tmp_path, files, strict=strict)), wanted)


@pytest.mark.parametrize("code", [code for code in CODES if code != "TSY001"])
def test_each_rule_has_a_fixture_that_fires(code):
    source = (FOLDER / "rules" / f"{code}.py").read_text()
    assert code in {found for _, found in expected(source, strict=True)}
