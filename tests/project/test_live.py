"""In an editor, the engine gives what a new one would, and does and keeps little for an edit."""

import gc
import random
import tracemalloc

import pytest
from edits import ALL_IN_ONE, SWAPS
from random_programs import random_program
from samples import FIXTURES, lay_out

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import Document, Engine, state, workers
from flake8_torchsync.ide.hints import hints_of
from flake8_torchsync.ide.hovers import Hovers
from flake8_torchsync.ide.views import Viewer
from flake8_torchsync.syntax import parsing
from flake8_torchsync.syntax.outlining import outline_of


class Abandoned(BaseException):
    pass


class Watcher:
    left = -1  # pulses, until it abandons the work

    def pulse(self):
        self.left -= 1
        if self.left == 0:
            raise Abandoned

    def progress(self, *_):
        pass

    pause = wait_for_quiet = pulse


def documents_of(folder, texts):
    return [Document(folder / name, text, Settings(strict=True)) for name, text in texts.items()]


def catch_up(engine, path):
    project, name = engine.locate(path)
    project.refresh([name])


def started(folder, texts, watcher=None):
    lay_out(folder, texts)
    engine = Engine(0, False, editor=watcher or Watcher())
    documents = documents_of(folder, texts)
    engine.show(documents)
    engine.settle(document.path for document in documents)
    engine.rest()
    return engine


@pytest.mark.parametrize("seed", range(2))
def test_after_each_edit_and_abandoned_work_it_equals_a_new_engine(tmp_path, seed):
    chance, texts, watcher, outcomes = random.Random(seed), dict(ALL_IN_ONE), Watcher(), set()
    engine = started(tmp_path, texts, watcher)
    for _ in range(25):
        old, new = chance.choice(SWAPS)
        name = chance.choice([name for name in sorted(ALL_IN_ONE) if old in ALL_IN_ONE[name]])
        texts[name] = (texts if chance.random() < 0.5 else ALL_IN_ONE)[name].replace(old, new, 1)
        documents = documents_of(tmp_path, texts)
        engine.show(documents)
        watcher.left = chance.randrange(1, 400)
        try:
            catch_up(engine, tmp_path / name)
            assert all("failed with" not in f.message for f in engine.findings(tmp_path / name))
            engine.settle([tmp_path / name])
        except Abandoned:
            if chance.random() < 0.5:
                continue
        watcher.left = -1
        engine.settle(document.path for document in documents)
        found = [engine.findings(document.path) for document in documents]
        assert found == Engine(0, False).check(documents)
        outcomes.add(str(found))
    assert len(outcomes) > 8


def test_an_edit_parses_one_statement_and_analyses_its_own_file_first(tmp_path, monkeypatch):
    loop = "import torch, helper\nwhile True:\n    helper.{}(torch.rand(1).cuda())\n"
    helper = "import torch\ndef f(x):\n    float(x)\ndef g(x):\n    pass\n"
    texts = {"helper.py": helper, "calls_f.py": loop.format("f"), "calls_g.py": loop.format("g")}
    parsed, parse, analysed, analyse = [], parsing.parse, [], state.analyse
    monkeypatch.setattr(state, "analyse", lambda *a: analysed.append(a[1]) or analyse(*a))
    engine, path = started(tmp_path, texts), tmp_path / "helper.py"
    analysed.clear()
    monkeypatch.setattr(parsing, "parse", lambda *a: parsed.append(a[0]) or parse(*a))
    texts["helper.py"] = helper.replace("    float", "    y = [1]\n    float")
    engine.show(documents_of(tmp_path, texts))
    catch_up(engine, path)
    assert (parsed, analysed) == (["def f(x):\n    y = [1]\n    float(x)"], ["helper.py"])
    (early,) = engine.findings(path)
    assert (early.line, early.calls[0].path) == (4, "calls_f.py")
    engine.settle([path])
    assert analysed == ["helper.py", "calls_f.py"]
    assert engine.findings(path) == [early]


def test_spawned_workers_get_what_they_need_after_an_edit(tmp_path, monkeypatch):
    texts = dict(ALL_IN_ONE)
    lay_out(tmp_path, texts)
    engine = Engine(2, False, editor=Watcher())
    engine.check(documents_of(tmp_path, texts)[:1])
    monkeypatch.setattr(workers, "_FORKS", False)
    monkeypatch.setattr(state, "_MIN_FILES_FOR_WORKERS", 1)
    documents = documents_of(
        tmp_path, {name: f"edited = 1\n{text}" for name, text in texts.items()}
    )
    assert engine.check(documents) == Engine(0, False).check(documents)


def test_an_outline_from_memory_equals_a_new_one():
    odd = (
        "import torch; a = 1; \\\n b = 2\n@(\n  c\n)\ndef d(): pass\nx = 1  # type: int\n\f\ny = 2"
    )
    memory = {}
    for text in (odd, *(p.read_text() for p in FIXTURES[::4]), *map(random_program, range(5))):
        for version in (text, text.replace("= ", "= 1 + ", 1), "import os\n" + text):
            assert outline_of("a.py", version, memory) == outline_of("a.py", version)


def test_hover_and_hints_hold_up_on_any_program(tmp_path):
    texts = {f"m{seed}.py": random_program(seed) for seed in range(4)}
    engine, said = started(tmp_path, texts), 0
    for name, text in texts.items():
        viewer = Viewer(*engine.locate(tmp_path / name))
        hints_of(viewer)
        for number, line in enumerate(text.split("\n"), 1):
            said += sum(bool(Hovers(viewer).at(number, c)) for c in range(0, len(line), 4))
    assert said > 20


def test_memory_stays_flat(tmp_path):
    texts = {"main.py": "import torch, helper\nhelper.f(torch.rand(1), 0)\n"}
    texts["helper.py"] = (
        "import torch\ndef f(x, n):\n    for _ in x:\n        float(x.cuda() + 0)\n"
    )
    texts = {name: text + "#" * 5000 for name, text in texts.items()}
    engine, sizes = started(tmp_path, texts), []
    tracemalloc.start()
    try:
        for number in range(161):
            edited = {name: text.replace(" 0)", f" {number})") for name, text in texts.items()}
            engine.show(documents_of(tmp_path, edited))
            engine.settle([tmp_path / "helper.py"])
            assert engine.findings(tmp_path / "helper.py")
            if number in (80, 160):
                gc.collect()
                sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[1] - sizes[0] < 80 * 1000  # bytes; a tenth of the texts alone
