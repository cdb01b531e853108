"""Make an environment in .venv, and run a task in it. It needs nothing but Python 3.10 or newer.

python tools/dev.py demo            lint the examples
python tools/dev.py test [ARGS]     run the tests on all cores; ARGS go to pytest
python tools/dev.py lint            run ruff, mypy and import-linter
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTHON = ROOT / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
# What each task installs, and the commands that it runs.
TASKS = {
    "demo": (".", [["flake8", "--select=TSY", "--exit-zero", "examples"]]),
    "test": (".[test]", [["pytest", "-n", "auto", *sys.argv[2:]]]),
    "lint": (
        ".[test,lint]",
        [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], ["lint-imports"]],
    ),
}


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in TASKS:
        sys.exit(__doc__)
    requirement, commands = TASKS[sys.argv[1]]
    if not PYTHON.exists():
        venv.create(ROOT / ".venv", with_pip=True)
    install = ["pip", "install", "--quiet", "--disable-pip-version-check", "-e", requirement]
    for command in (install, *commands):
        status = subprocess.run([PYTHON.with_name(command[0]), *command[1:]], cwd=ROOT).returncode
        if status:
            sys.exit(status)


if __name__ == "__main__":
    main()
