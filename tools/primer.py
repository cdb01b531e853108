"""Show how the findings on real projects differ between two commits.

python tools/primer.py FOLDER OLD [NEW]

Each folder in FOLDER is a project. NEW is by default the working tree. Both versions run in
this environment, on an empty cache. The status is 1 if a finding went or came.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def source_at(commit, scratch):
    folder = Path(tempfile.mkdtemp(dir=scratch))
    archive = subprocess.run(["git", "archive", commit, "src"], cwd=ROOT, stdout=subprocess.PIPE)
    if archive.returncode:
        sys.exit(2)  # git has said why
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder / "src"


def findings_in(project, source, strict, scratch):
    """By their place and code."""
    command = [sys.executable, "-m", "flake8_torchsync", "check", "--isolated", "--exit-zero"]
    cache = tempfile.mkdtemp(dir=scratch)
    # Not from inside the project, whose modules could shadow those of Python.
    done = subprocess.run(
        [*command, "--format=json", "--strict" if strict else "--no-strict", project.name],
        cwd=project.parent,
        env={**os.environ, "PYTHONPATH": str(source), "TORCHSYNC_CACHE_DIR": cache},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        print(f"{project.name} could not be checked:\n{done.stderr}", file=sys.stderr)
        sys.exit(2)
    found = json.loads(done.stdout)
    return {(f["path"], f["cell"] or 0, f["line"], f["column"], f["code"]): f for f in found}


def differences(old, new):
    """Each with its sign: `-` went, `+` came, `~` has another message or fix."""
    for key in sorted(old.keys() | new.keys()):
        before, after = old.get(key), new.get(key)
        if not (before and after):
            yield "-" if before else "+", before or after
        elif (before["message"], before["fix"]) != (after["message"], after["fix"]):
            yield "~", after


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("old")
    parser.add_argument("new", nargs="?")
    parser.add_argument("--strict", action="store_true", help="compare the strict findings too")
    parser.add_argument("--changed", action="store_true", help="list other messages and fixes too")
    options = parser.parse_args()
    projects = sorted(path for path in options.folder.resolve().glob("[!.]*") if path.is_dir())
    if not projects:
        parser.error(f"there is no project in {options.folder}")
    signs, fixes = Counter(), (Counter(), Counter())
    with tempfile.TemporaryDirectory() as scratch:
        commits = options.old, options.new
        sources = [source_at(commit, scratch) if commit else ROOT / "src" for commit in commits]
        for project in projects:
            versions = [findings_in(project, each, options.strict, scratch) for each in sources]
            for found, levels in zip(versions, fixes, strict=True):
                levels.update(finding["fix"] for finding in found.values())
            for sign, finding in differences(*versions):
                signs[sign] += 1
                if sign != "~" or options.changed:
                    print(sign, "{path}:{line}:{column}: {code} {message}".format_map(finding))
    for name, levels in zip(("old", "new"), fixes, strict=True):
        with_fix = f"{levels['safe']} with a safe fix, {levels['unsafe']} with an unsafe one"
        print(f"{name}: {levels.total()} findings, {with_fix}")
    print(f"{signs['-']} went, {signs['+']} came, {signs['~']} have another message or fix")
    return int(bool(signs["-"] or signs["+"]))


if __name__ == "__main__":
    sys.exit(main())
