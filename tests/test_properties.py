"""What holds for any program. The examples are seeded, so a run is repeatable."""

import ast
import builtins
import random

import pytest
from random_programs import random_program, random_stream_program
from samples import FIXTURES

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check
from flake8_torchsync.knowledge import guesses

STRICT = Settings(strict=True)
PROGRAMS = {
    **{f"{path.parent.name}/{path.stem}": path.read_text() for path in FIXTURES},
    **{f"seed {seed}": random_program(seed) for seed in range(30)},
}
# The few words that count in a variable's name, where there is no evidence.
GUESSED_FROM = (
    *guesses.CAPTURE_WORDS,
    *guesses.DEBUG_WORDS,
    *guesses.DEVICE_WORDS,
    *guesses.LAYER_LISTS,
    *guesses.SCHEDULES,
    *guesses.TRACING_WORDS,
    guesses.LOADER_ENDING,
)
each_program = pytest.mark.parametrize("source", PROGRAMS.values(), ids=PROGRAMS)


def faults(source):
    return [(finding.line, finding.code) for finding in check(source, STRICT)]


@pytest.mark.parametrize("generate", [random_program, random_stream_program])
def test_generated_programs_never_crash_the_engine(generate):
    codes = set()
    for seed in range(300):
        found = {code for _, code in faults(generate(seed))}
        assert "TSY001" not in found, f"seed {seed}"
        codes |= found
    assert len(codes) >= 12  # or the programs exercise too little


@each_program
def test_renaming_variables_changes_nothing(source):
    tree = ast.parse(source)
    plain = faults(ast.unparse(tree))
    nodes = list(ast.walk(tree))
    names = {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    names |= {n.arg for n in nodes if isinstance(n, ast.arg)}
    # Names that are also spelled where a renaming tool would have to follow them.
    names -= {getattr(n, "attr", None) or getattr(n, "name", None) for n in nodes}
    names -= {n.arg for n in nodes if isinstance(n, ast.keyword)} | set(dir(builtins))
    names -= {name for name in names if any(word in name for word in GUESSED_FROM)}
    new = {name: f"v{number}" for number, name in enumerate(sorted(names))}
    for node in nodes:
        if isinstance(node, ast.Name):
            node.id = new.get(node.id, node.id)
        elif isinstance(node, ast.arg):
            node.arg = new.get(node.arg, node.arg)
        elif isinstance(node, (ast.Global, ast.Nonlocal)):
            node.names = [new.get(name, name) for name in node.names]
    assert faults(ast.unparse(tree)) == plain


@each_program
def test_an_import_alias_changes_nothing(source):
    tree = ast.parse(source)
    plain = faults(ast.unparse(tree))
    for node in ast.walk(tree):
        if isinstance(node, ast.alias) and (node.name, node.asname) == ("torch", None):
            node.asname = "pt"
        elif isinstance(node, ast.Name) and node.id == "torch":
            node.id = "pt"
    assert faults(ast.unparse(tree)) == plain


@each_program
def test_comments_and_blank_lines_only_move_findings(source):
    chance, lines, moved = random.Random(0), [], {}
    for number, line in enumerate(source.splitlines(), 1):
        lines += chance.choices(["", "# if x.item(): any(x)", "      #"], k=chance.randrange(3))
        lines.append(line)
        moved[number] = len(lines)
    assert faults("\n".join(lines)) == [(moved[line], code) for line, code in faults(source)]
