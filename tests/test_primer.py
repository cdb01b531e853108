import subprocess
import sys

import primer
import pytest
from samples import lay_out

LOOP = "import torch\nx = torch.ones(3).cuda()\nfor i in range(9):\n    x.sum().item()\n"
# A version of the package that reports one finding, on this line of each project.
ONE_FINDING = """\
import json, sys
place = {{"path": sys.argv[-1] + "/a.py", "cell": None, "line": {}, "column": 5}}
print(json.dumps([{{**place, "code": "TSY103", "message": "earlier words", "fix": None}}]))
"""


@pytest.mark.parametrize(
    ("line", "status", "listed", "tally"),
    [(4, 0, [], "0 went, 0 came, 1 have"), (2, 1, ["- p/a.py:2", "+ p/a.py:4"], "1 went, 1 came")],
)
def test_a_commit_against_the_working_tree(
    tmp_path, monkeypatch, capsys, line, status, listed, tally
):
    lay_out(tmp_path, {"projects/p/a.py": LOOP}, marker="")
    package = {"__init__.py": "", "__main__.py": ONE_FINDING.format(line)}
    lay_out(tmp_path / "clone/src/flake8_torchsync", package, marker="")
    git = ["git", "-C", tmp_path / "clone", "-c", "user.name=a", "-c", "user.email=a@example.org"]
    for arguments in (["init"], ["add", "."], ["commit", "-m", "old"], ["rm", "-r", "src"]):
        subprocess.run([*git, *arguments], check=True, capture_output=True)
    monkeypatch.setattr(primer, "ROOT", tmp_path / "clone")
    monkeypatch.setattr(sys, "argv", ["primer.py", str(tmp_path / "projects"), "HEAD"])
    assert primer.main() == status
    *lines, _, _, last = capsys.readouterr().out.splitlines()
    assert [text[:10] for text in lines] == listed
    assert last.startswith(tally)
