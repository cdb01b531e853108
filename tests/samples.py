"""The fixtures, and checking a folder as the hosts do.

Each fixture says what must be found: `# TSY103`, `# strict: TSY106`, or both on a line. Every
other line must be silent, in both modes. A folder in `fixtures/projects` is one project.
"""

import re
from pathlib import Path

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import Document, Engine

FOLDER = Path(__file__).with_name("fixtures")
FIXTURES = sorted(path for path in FOLDER.glob("*/*.py") if path.parent.name != "stored")
PROJECTS = {
    folder.name: {
        file.relative_to(folder).as_posix(): file.read_text()
        for file in sorted(folder.rglob("*.py"))
    }
    for folder in sorted((FOLDER / "projects").iterdir())
}


def expected(source, strict):
    marks = set()
    for number, line in enumerate(source.splitlines(), 1):
        always, _, in_strict = line.partition("  # ")[2].partition("strict: ")
        marks |= {(number, code) for code in re.findall(r"TSY\d+", always + in_strict * strict)}
    return marks


def lay_out(folder, files, marker="pyproject.toml"):
    for name, text in ({marker: ""} if marker else {}).items() | files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def check_files(folder, names, jobs=0, cached=False, working=(), **settings):
    documents = [
        Document(folder / n, (folder / n).read_bytes(), Settings(**settings)) for n in names
    ]
    return dict(zip(names, Engine(jobs, cached, working).check(documents), strict=True))


def places(found):
    return {(name, f.line, f.code) for name, findings in found.items() for f in findings}
