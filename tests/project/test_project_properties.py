"""What holds for any project. The examples are seeded, so a run is repeatable."""

import ast
import random

import pytest
from edits import ALL_IN_ONE, SWAPS
from random_programs import random_program
from samples import FIXTURES, check_files, lay_out

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check, state


def test_findings_depend_on_neither_order_nor_jobs(tmp_path, monkeypatch):
    monkeypatch.setattr(state, "_MIN_FILES_FOR_WORKERS", 1)
    files = ALL_IN_ONE | {f"random_{seed}.py": random_program(seed) for seed in range(6)}
    results = []
    for jobs in (0, 1, 3):
        names = random.Random(jobs).sample(sorted(files), len(files))
        lay_out(tmp_path / str(jobs), {name: files[name] for name in names})
        results.append(check_files(tmp_path / str(jobs), names, jobs, strict=True))
    assert results[0] == results[1] == results[2]
    for name in sorted(files):
        assert check_files(tmp_path / "0", [name], strict=True)[name] == results[0][name]


@pytest.mark.parametrize("seed", range(4))
def test_after_random_edits_warm_equals_cold(tmp_path, seed):
    chance, files, outcomes = random.Random(seed), dict(ALL_IN_ONE), []
    lay_out(tmp_path, files)
    for _ in range(20):
        old, new = chance.choice(SWAPS)
        name = chance.choice([n for n in sorted(ALL_IN_ONE) if old in ALL_IN_ONE[n]])
        edit = chance.random()
        if name in files and edit < 0.2:
            (tmp_path / name).unlink()
            del files[name]
        else:
            text = files[name] if name in files and edit < 0.8 else ALL_IN_ONE[name]
            files[name] = text.replace(old, new, 1) if edit < 0.9 else text
            (tmp_path / name).write_text(files[name])
        strict = chance.random() < 0.2
        outcomes.append(check_files(tmp_path, files, cached=True, strict=strict))
        assert outcomes[-1] == check_files(tmp_path, files, strict=strict)
    assert len({str(outcome) for outcome in outcomes}) > 5


def split(source, chance):
    """Move some definitions to another module. Lines stay where they were."""
    lines = source.splitlines()
    main, other = list(lines), [""] * len(lines)
    for node in ast.parse(source).body:
        first = min(n.lineno for n in (node, *getattr(node, "decorator_list", ())))
        span = slice(first - 1, node.end_lineno)
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            other[span] = lines[span]
        elif isinstance(node, (ast.FunctionDef, ast.ClassDef)) and chance.random() < 0.5:
            other[span] = lines[span]
            main[span] = [f"from other import {node.name}"] + [""] * (node.end_lineno - first)
    names = {n.id for n in ast.walk(ast.parse("\n".join(other))) if isinstance(n, ast.Name)}
    kept = {
        getattr(node, "name", None) or getattr(target, "id", None)
        for node in ast.parse("\n".join(main)).body
        for target in getattr(node, "targets", [None])
    }
    other += [f"from main import {name}" for name in sorted(names & kept)]
    return {"main.py": "\n".join(main), "other.py": "\n".join(other)}


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_moving_definitions_to_another_module_changes_nothing(tmp_path, path):
    source = path.read_text()
    together = sorted(f[:5] for f in check(source, Settings(strict=True)))
    for seed in range(3):
        files = split(source, random.Random(seed))
        lay_out(tmp_path, files)
        apart = check_files(tmp_path, files, strict=True)
        assert sorted(f[:5] for findings in apart.values() for f in findings) == together
