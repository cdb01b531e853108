"""`torchsync tune` as a user runs it, on the fake GPU."""

import contextlib
import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from flake8_torchsync.findings import Edit
from flake8_torchsync.knowledge import remedies
from flake8_torchsync.runtime.tracing.ending import is_running
from flake8_torchsync.tuning import mirror
from flake8_torchsync.tuning.candidates import Clues, candidates
from flake8_torchsync.tuning.editing import Rewriter
from flake8_torchsync.tuning.inside.confining import can_confine
from flake8_torchsync.tuning.records import Survey
from flake8_torchsync.tuning.search import Option
from flake8_torchsync.tuning.sources import ProjectFiles
from flake8_torchsync.tuning.starts import Starts
from flake8_torchsync.tuning.trials import Failed, Invocation, Overdue

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="tuning works only on Linux")

# With torch imported, the fake GPU answers the look for one.
MAIN = "import sys, torch; from flake8_torchsync.cli.main import main; sys.exit(main())"
TUNE = sys.executable, "-c", MAIN, "tune"
if sys.platform == "linux" and not can_confine():
    TUNE += ("--unconfined",)
TORCHRUN = str(Path(sys.executable).with_name("torchrun"))
PROGRAM = """\
import os, sys, time
import torch

{above}
torch.cuda.init()
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(9999):
    loss = model(torch.rand(8, 4)).square().mean()
    torch.launch()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    {turn}
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "project" / ".git").mkdir(parents=True)
    return tmp_path / "project"


@pytest.fixture
def starts(project, tmp_path, fake_gpu, monkeypatch):
    with contextlib.ExitStack() as undo:

        def starts(
            above="",
            turn="pass",
            words=("train.py",),
            is_module=False,
            budget=200,
            is_confined=True,
        ):
            source = PROGRAM.format(above=textwrap.dedent(above), turn=turn)
            (project / "train.py").write_text(source)
            (tmp_path / "scratch").mkdir()
            program = Invocation(words, is_module, project, None, is_confined and can_confine())
            made = Starts(program, tmp_path / "scratch", time.monotonic(), budget, print)
            undo.callback(made.clear)
            return made

        monkeypatch.chdir(project)
        for name, value in fake_gpu.items():
            monkeypatch.setenv(name, value)
        yield starts


def contents(folder):
    files = (path for path in folder.rglob("*") if "scratch" not in path.parts)
    return {path: path.is_file() and path.read_bytes() for path in files}


def test_it_prints_a_table_and_a_patch_and_applies_it_when_asked(project, fake_gpu):
    above = "torch.autograd.set_detect_anomaly(True)"
    source = PROGRAM.format(
        above=above, turn="time.sleep(0.002 + 0.01 * torch.is_anomaly_enabled())"
    )
    (project / "train.py").write_bytes(source.replace("\n", "\r\n").encode())
    before = (project / "train.py").read_bytes()
    (project / "runs").mkdir()
    command = *TUNE, "--steps=40", "--apply", "../train.py"
    done = subprocess.run(
        command, cwd=project / "runs", env=os.environ | fake_gpu, capture_output=True
    )
    said = done.stderr.decode()
    assert done.returncode == 0, said
    assert said.startswith("The program will be started many times, for up to 280 s")
    assert "Debug modes off" in said
    assert f"The patch is to be applied in {project}." in said
    assert "kept: the losses agree" in said
    assert "--inexact would also try: torch.compile" in said
    assert (project / "train.py").read_bytes() == before.replace(b"(True)", b"(False)")
    subprocess.run(["git", "apply", "--reverse"], input=done.stdout, cwd=project, check=True)
    assert (project / "train.py").read_bytes() == before


def test_without_a_gpu_it_refuses(run, tmp_path):
    (tmp_path / "train.py").write_text("open('ran', 'w')")
    done = run(*TUNE, "train.py", CUDA_VISIBLE_DEVICES="")
    assert (done.returncode, done.stdout) == (2, "")
    assert "tuning needs torch and a CUDA GPU" in done.stderr


def test_without_a_kernel_that_guards_the_files_it_refuses(run, tmp_path, fake_gpu):
    (tmp_path / "train.py").write_text("pass")
    old = "from flake8_torchsync.tuning.inside import confining as c; c._CREATE_RULESET = -1; "
    done = run(sys.executable, "-c", old + MAIN, "tune", "train.py", **fake_gpu)
    assert (done.returncode, done.stdout) == (2, "")
    assert "pass --unconfined" in done.stderr


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("int('x')", "it raised ValueError: invalid literal"),
        ("sys.exit('no data')", "it exited with status 1: no data"),
        ("print('done') or sys.exit()", "it ended after 6 steps on a GPU, of the 40"),
        ("os.kill(os.getpid(), 9)", "it crashed (Killed)"),
    ],
)
def test_a_program_that_ends_early_is_named_as_the_cause(run, tmp_path, fake_gpu, ending, cause):
    (tmp_path / "train.py").write_text(PROGRAM.format(above="", turn=f"step < 5 or {ending}"))
    done = run(*TUNE, "train.py", **fake_gpu)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"cannot be measured as it is: {cause}" in done.stderr


def test_no_trial_changes_a_file_or_sees_what_another_wrote(starts, project, tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "_LARGEST_COPY", 10)
    monkeypatch.setattr(mirror, "_MOST_IN_A_FOLDER", 2)
    names = "last.pt best.pt log.txt many/a many/b many/c runs/old.pt ../data/rows ../out/last.pt"
    (project / "empty").mkdir()
    (project / "shelf").symlink_to("../shelf")
    monkeypatch.setenv("TORCH_HOME", str(project))
    for name in (*names.split(), "big.pt", "scripted.pt", "../out/rows.bz2", "../shelf/rows"):
        (project / name).parent.mkdir(exist_ok=True)
        (project / name).write_text("what the user has")
    runs = starts(
        f"""
        import bz2, contextlib, pathlib, shutil
        assert open("../data/rows").read() == open("last.pt").read() == "what the user has"
        assert not os.path.exists("new")
        for name in ("last.pt", "many/a", "../out/last.pt", "{project}/best.pt", sys.argv[1]):
            torch.save(7, name)
            assert torch.load(name) == 7
        with open("log.txt", "a") as file:
            file.write("!")
        assert pathlib.Path("log.txt").read_text() == "what the user has!"
        for folder in ("new", "{project}/made/deep", "../out/made"):
            os.makedirs(folder)
            pathlib.Path(folder, "draft").write_text("x")
            os.replace(f"{{folder}}/draft", f"{{folder}}/final")
            assert os.listdir(folder) == ["final"]
        shutil.copy("many/b", "../out/copy")
        shutil.move("{project}/many/b", "../out/last.pt")
        os.remove("many/c")
        assert sorted(os.listdir("many")) == ["a"] and not os.path.exists("{project}/many/c")
        shutil.rmtree("{project}/runs")
        for folder in ("empty", "{tmp_path}/data"):
            shutil.rmtree(folder)
            os.makedirs(folder)
            assert not os.listdir(folder)
        shutil.rmtree("../shelf")
        with contextlib.suppress(FileNotFoundError):
            open("shelf/rows", "w")
        for name in ("copy", "last.pt"):
            if os.path.islink("../out/latest"):
                os.unlink("../out/latest")
            os.symlink(name, "../out/latest")
        assert not os.path.islink("big.pt") and not pathlib.Path("big.pt").is_symlink()
        os.rename("big.pt", "older.pt")
        torch.save(torch.ones(2), "big.pt")
        assert torch.load("big.pt", mmap=True).sum() == 2
        assert open("older.pt").read() == "what the user has"
        torch.jit.script(torch.nn.Linear(1, 1)).save("scripted.pt")
        bz2.open("../out/rows.bz2", "w").close()
        os.rename("{tmp_path}/out", "{tmp_path}/old")
        assert not os.path.exists("../out") and os.path.exists("../old/latest")
        os.system("echo > train.py; rm best.pt")
        os.makedirs("{tmp_path}/elsewhere/1")
        os.chdir("{tmp_path}/elsewhere/1")
        """,
        words=("train.py", f"{project}/runs/old.pt"),
        is_confined=False,  # or the kernel would hide a write that was not diverted
    )
    before = contents(tmp_path)
    first, _ = runs.survey(40)
    runs.clear()
    second = runs.run(())
    assert contents(tmp_path) == before
    assert first.losses == second.losses
    assert len(set(first.losses)) == 20


@pytest.mark.skipif(sys.platform != "linux" or not can_confine(), reason="needs Landlock")
def test_nor_can_a_shell_command_change_one(starts, project, tmp_path, monkeypatch):
    monkeypatch.setattr(mirror, "_LARGEST_COPY", 10)
    (tmp_path / "out").mkdir()
    for name in ("best.pt", ".git/HEAD", "../out/last.pt"):
        (project / name).write_text("what the user has")
    commands = f"cp train.py best.pt; rm -r ../out/*; echo > .git/HEAD; rm {project}/best.pt"
    runs = starts(f"os.system({commands!r})\nassert not os.system('cp best.pt new.pt')")
    before = contents(tmp_path)
    runs.survey(40)
    assert contents(tmp_path) == before


def test_a_trial_may_name_a_thread_as_cuda_does(starts, tmp_path):
    name = "/proc/$$/task/$$/comm"
    command = f"printf renamed > {name}; cat {name} > {tmp_path}/scratch/name"
    starts(f"os.system({command!r})").survey(40)
    assert (tmp_path / "scratch" / "name").read_text() == "renamed\n"


def test_a_child_in_a_session_of_its_own_is_ended(starts, tmp_path):
    child = "subprocess.Popen(['sleep', '999'], start_new_session=True).pid"
    runs = starts(f'import subprocess\nos.system(f"echo {{{child}}} > {tmp_path}/scratch/pid")')
    runs.survey(40)
    runs.clear()
    assert not is_alive((tmp_path / "scratch" / "pid").read_text().strip())


def test_an_edit_reaches_a_package_that_is_installed_in_place(starts, project, monkeypatch):
    settings = project / "src" / "settings" / "__init__.py"
    settings.parent.mkdir(parents=True)
    settings.write_text("PAUSE = 0")
    monkeypatch.setenv("PYTHONPATH", f"{project / 'src'}:{os.environ['PYTHONPATH']}")
    runs = starts("import settings", "time.sleep(settings.PAUSE)", ("train",), is_module=True)
    runs.survey(40)
    runs.files = lambda version: {settings: f"PAUSE = {version[0].title}".encode()}
    assert runs.run((Option("0.01"),)).seconds >= 0.01
    with pytest.raises(Failed, match="it crashed: ZeroDivisionError"):
        runs.run((Option("1 / 0"),))


def test_a_first_compilation_is_announced_and_gets_a_share_of_a_large_budget(starts, capsys):
    runs = starts(budget=6000)
    runs.survey(40)
    for title, start_up in [("quick", 0), ("autotuned", 5), ("compiled", 90), ("compiled", 90)]:
        runs.run((Option(title, start_up=start_up),))
        runs.clear()
    said = capsys.readouterr().out
    [(title, seconds)] = re.findall(r"(\w+): its first start may take up to (\d+) s", said)
    assert title == "compiled"
    assert 1500 < int(seconds) <= 2000


@pytest.mark.parametrize(("start_up", "ending"), [(90, "waits longer"), (5, r"after \d+ s")])
def test_only_an_unfinished_compilation_is_put_down_to_the_budget(starts, start_up, ending):
    runs = starts()
    runs.survey(40)
    runs.seconds_left = lambda: 0.01
    with pytest.raises(Overdue, match=f"{ending}$"):
        runs.run((Option("slow to start", start_up=start_up),))


def test_a_run_that_meets_the_end_of_the_budget_says_so(starts):
    runs = starts()
    runs.survey(40)
    runs.seconds_left = lambda: -0.01
    with pytest.raises(Failed, match="the budget left no time"):
        runs.run(())


def test_two_versions_take_turns_and_one_that_ends_starts_anew(starts, project):
    runs = starts(turn="step < 70 or sys.exit()")
    first, _ = runs.survey(40)
    other = runs.run((Option("the same"),))
    assert first.process != other.process
    assert runs.cost([()], 1) < runs.cost([()], 1, anew=True)
    assert [runs.run(()).process == first.process for _ in range(2)] == [True, False]


@pytest.mark.parametrize(
    "pause",
    ["model.eval()", "torch.save(step, 'last.pt')", "iter(torch.utils.data.DataLoader([1]))"],
)
def test_a_rare_pause_between_steps_is_not_timed(starts, pause):
    clock = """
        now = [0]
        torch.cuda.Event.record = lambda event, stream=None: vars(event).update(at=now[0])
        torch.cuda.Event.elapsed_time = lambda start, end: end.at - start.at
        """
    runs = starts(clock, f"now[0] += 1000\n    if step == 55: {pause}; now[0] += 99_000")
    runs.survey(40)
    assert [runs.run(()).seconds for _ in range(2)] == [1, 1]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_loaders_workers_run_without_the_hooks(starts, project, method):
    runs = starts()
    (project / "train.py").write_text(f"""\
import inspect
import torch

def collate(rows):
    assert inspect.isfunction(vars(torch.nn.Module)["_call_impl"])
    assert not torch.nn.modules.module._global_forward_hooks
    return rows

if __name__ == "__main__":
    torch.cuda.init()
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    options = dict(num_workers=1, collate_fn=collate, multiprocessing_context="{method}")
    for x in torch.utils.data.DataLoader([[1.0] * 4] * 99, **options):
        model(torch.tensor(x)).sum().backward()
        optimizer.step()
""")
    assert len(runs.survey(40)[0].losses) == 20


def test_a_program_with_no_steps_to_spare_is_measured_all_the_same(run, tmp_path, fake_gpu):
    turn = "step == 30 and model.eval(); step < 40 or sys.exit()"
    (tmp_path / "train.py").write_text(PROGRAM.format(above="", turn=turn))
    done = run(*TUNE, "--steps=40", "train.py", **fake_gpu)
    assert done.returncode == 0, done.stderr
    assert "Nothing helped" in done.stderr


def test_a_program_that_cannot_run_twice_at_once_runs_alone(starts, tmp_path):
    runs = starts(
        f"import socket\nport = socket.socket(socket.AF_UNIX)\nport.bind('\\0{tmp_path}')"
    )
    first, _ = runs.survey(40)
    runs.run((Option("the same"),))
    assert runs.run(()).process != first.process


def test_a_launchers_workers_are_measured_and_ended(starts, tmp_path):
    note = f"os.system(f'echo {{os.getpid()}} >> {tmp_path}/scratch/workers')"
    runs = starts(
        note, "time.sleep(0.01)", (TORCHRUN, "--standalone", "--nproc-per-node=2", "train.py")
    )
    assert not runs.survey(40)[1].has_room
    runs.clear()
    assert not any(map(is_alive, (tmp_path / "scratch" / "workers").read_text().split()))


def test_a_checkpoint_of_the_first_rank_alone_holds_no_other_up(starts):
    join = "import pickle, torch.distributed as dist; dist.init_process_group('gloo')"
    save = "pickle.loads(pickle.dumps(torch.save))(step, 'last.pt')"  # as a process pool does
    turn = f"dist.barrier(); step == 30 and not dist.get_rank() and {save}"
    words = TORCHRUN, "--standalone", "--nproc-per-node=2", "train.py"
    assert len(starts(join, turn, words, budget=60).survey(40)[0].losses) == 20


def test_a_ranks_error_is_named_and_not_the_launchers(starts):
    with pytest.raises(Failed, match="it crashed: ValueError: invalid literal"):
        starts(turn="int('x')", words=(TORCHRUN, "--standalone", "train.py")).survey(40)


def is_alive(pid):
    return is_running(int(pid)) and " Z " not in Path(f"/proc/{pid}/stat").read_text()


def test_a_run_that_hangs_is_ended(starts):
    with pytest.raises(Failed, match="had not finished after 1 s"):
        starts(turn="time.sleep(999)", budget=1).survey(40)


def test_a_run_that_hangs_after_a_threads_error_names_that(starts, project):
    runs = starts(budget=4)
    fail = "threading.Thread(target=int, args='x').start()"
    (project / "train.py").write_text(f"import threading, time\n{fail}\ntime.sleep(999)")
    with pytest.raises(Failed, match=r"had not finished after \d s: ValueError: invalid literal"):
        runs.survey(40)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_when_tune_is_ended_so_is_the_program(project, tmp_path, fake_gpu, number):
    (tmp_path / "cache").mkdir()
    pid = tmp_path / "cache" / "pid"
    source = f"import os, time\nos.system(f'echo {{os.getpid()}} > {pid}')\ntime.sleep(999)\n"
    (project / "train.py").write_text(source)
    (tmp_path / "tmp").mkdir()
    variables = (
        os.environ | fake_gpu | {"TMPDIR": str(tmp_path / "tmp"), "HF_HOME": str(pid.parent)}
    )
    with subprocess.Popen([*TUNE, "train.py"], cwd=project, env=variables) as tune:
        while tune.poll() is None and not (pid.exists() and pid.read_text()):
            time.sleep(0.05)
        tune.send_signal(number)
    for _ in range(200):
        if is_alive(pid.read_text().strip()):
            time.sleep(0.05)
    assert not is_alive(pid.read_text().strip())
    assert contents(project) == {project / ".git": False, project / "train.py": source.encode()}
    assert number == signal.SIGKILL or not list((tmp_path / "tmp").iterdir())


SURVEYED = """\
import argparse

import torch
from torch import nn

parser = argparse.ArgumentParser()
parser.add_argument("--workers", type=int, default=0)
options = parser.parse_args()


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Conv1d(1, 1, 4)

    def forward(self, x):
        return self.layer(x).mean()


def build():
    return Net()


torch.cuda.init()
rows = torch.rand(60, 1, 4)
loader = torch.utils.data.DataLoader(rows, 4, num_workers=options.workers)
model = build()
optimizer = torch.optim.Adam(model.parameters())
for epoch in range(9):
    for x in loader:
        x = x + 1
        y = model(x)
        loss = y.square()
        shown = y.detach().numpy()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
"""


def test_each_edit_lands_where_the_run_made_its_object(starts, project):
    runs, sources = starts(), ProjectFiles(project)
    (project / "train.py").write_text(SURVEYED)
    survey = runs.survey(40)[1].survey
    assert (survey.could_autotune, survey.could_autocast, survey.could_compile) == (True,) * 3
    (loader,) = survey.loaders
    assert loader.passes == 3
    editor = Rewriter(sources.text, sources.debug_lines, survey)
    edits = [
        *editor.loader_options(loader, {"num_workers": "2", "pin_memory": "True"}),
        *editor.fused(survey.unfused),
        *editor.setting(survey, "{torch}.backends.cudnn.benchmark = True"),
        *editor.autocast(survey),
        *editor.compiled(survey.models, "reduce-overhead"),
    ]
    assert sources.changed(edits, {})[project / "train.py"].decode() == (
        SURVEYED.replace("default=0", "default=2")
        .replace(
            "(rows, 4, num_workers=options.workers)",
            "(\n    rows, 4, num_workers=options.workers, pin_memory=True\n)",
        )
        .replace("parameters())", "parameters(), fused=True)")
        .replace("import nn\n", "import nn\n\ntorch.backends.cudnn.benchmark = True\n")
        .replace("for epoch", 'model.compile(mode="reduce-overhead")\nfor epoch')
        .replace(
            "y = model(x)\n",
            'with torch.autocast("cuda", torch.bfloat16):\n            y = model(x)\n    ',
        )
    )


@pytest.mark.parametrize(
    "update", ["optimizer.step()", "model.layer.bias.data -= model.layer.bias.grad"]
)
def test_the_steps_loader_is_told_from_an_evaluations(starts, project, update):
    runs = starts()
    source = SURVEYED.replace("optimizer.step()", update)
    if "optimizer" not in update:
        source = "\n".join(line for line in source.splitlines() if "optimizer" not in line)
    evaluation = "        others = others or list(torch.utils.data.DataLoader(rows))"
    (project / "train.py").write_text(f"others = None\n{source}\n{evaluation}")
    survey = runs.survey(40)[1].survey
    assert [loader.steps > 1 for loader in survey.loaders] == [True, False]
    assert len(survey.models) == 1


ROWS = """
class Rows(torch.utils.data.Dataset):
    def __init__(self):
        self.size, self.order, self.file = 4, [], open(__file__, "rb", 0)
        {init}

    def grow(self):
        self.size += 1

    def __len__(self):
        return 60

    def __getitem__(self, index):
        {item}
        return torch.rand(1, 4)


rows = Rows()
"""


@pytest.mark.parametrize(
    ("change", "may_add", "may_persist"),
    [
        ({}, True, True),
        ({"init": "self.draws = [torch.Generator()]"}, False, True),
        ({"item": "self.file.seek(index)"}, False, True),
        ({"later": "class Stream(torch.utils.data.IterableDataset): ..."}, False, True),
        ({"later": "rows.size = 8"}, True, False),
        ({"later": "loader.dataset.grow()"}, True, False),
        ({"later": "rows.order.append(1)"}, True, False),
    ],
)
def test_no_workers_for_a_data_set_that_they_would_spoil(
    starts, project, change, may_add, may_persist
):
    runs, sources = starts(), ProjectFiles(project)
    texts = {"init": "", "item": "", "later": ""} | change
    source = SURVEYED.replace("rows = torch.rand(60, 1, 4)", ROWS.format(**texts))
    (project / "train.py").write_text(f"{source}    {texts['later']}\n")
    survey = runs.survey(40)[1].survey
    editor = Rewriter(sources.text, sources.debug_lines, survey)
    cure = "give the `DataLoader` `num_workers=2` and `persistent_workers=True`"
    cost = SimpleNamespace(cure=cure, seconds_per_step=0.5, saves_alone=0.5)
    report = SimpleNamespace(steps=None, costs=[cost], syncs=[], prediction=None, account=None)
    first = candidates(Clues(report, survey, editor))[0].idea
    assert bool(first.obstacle) != may_add
    assert ("persistent" in first.option.title) == (may_add and may_persist)


@pytest.mark.parametrize(
    ("given", "saves_alone", "group", "has_graphs"),
    [
        ("x", 0.5, None, True),
        ("x", 0.0, 0, True),  # the model has waits
        ("x", 0.0, None, False),  # its kernels differ from step to step
        ("x.repeat(random.randint(1, 99), 1, 1)", 0.5, 0, False),
    ],
)
def test_cuda_graphs_are_tried_for_fixed_shapes_where_they_may_gain(
    starts, project, given, saves_alone, group, has_graphs
):
    runs, sources = starts(), ProjectFiles(project)
    source = SURVEYED.replace("model(x)", f"model({given})")
    (project / "train.py").write_text(f"import random\n{source}")
    survey = runs.survey(40)[1].survey
    cost = SimpleNamespace(cure=remedies.GRAPH, saves_alone=saves_alone, group=group)
    report = SimpleNamespace(steps=None, costs=[cost], syncs=[], prediction=None, account=None)
    found = candidates(Clues(report, survey, Rewriter(sources.text, sources.debug_lines, survey)))
    titles = [each.idea.option.title for each in found]
    assert "torch.compile" in titles
    assert ("torch.compile with CUDA graphs" in titles) == has_graphs


FACTORY = """\
def pick():
    if options.workers:
        net = nn.Identity()
    else:
        net = build()
    net = net.to("cpu")
    return net
"""


@pytest.mark.parametrize(
    "making",
    [
        "model = build()\n",
        "if options.workers:\n    model = nn.Identity()\nelse:\n    model = build()\n",
        f"{FACTORY}model = pick()\n",
    ],
)
def test_a_model_is_compiled_after_it_has_been_traced(starts, project, making):
    runs, sources = starts(), ProjectFiles(project)
    set_up, loop = SURVEYED.replace("model = build()\n", making).split("for epoch")
    set_up += 'model = model.to("cpu")\ntorch.jit.trace(model, rows)\n'
    rest = f"def train():\n{textwrap.indent(f'for epoch{loop}', '    ')}train()\nprint(model)\n"
    (project / "train.py").write_text(set_up + rest)
    survey = runs.survey(40)[1].survey
    edits = Rewriter(sources.text, sources.debug_lines, survey).compiled(survey.models, "")
    patched = sources.changed(edits, {})[project / "train.py"]
    assert patched.decode() == f"{set_up}model.compile()\n{rest}"


def test_a_model_that_an_option_makes_is_compiled_under_that_option(starts, project):
    runs, sources = starts(), ProjectFiles(project)
    making = "teacher = None\nif not options.workers:\n    teacher = build()\n"
    source = SURVEYED.replace("for epoch", f"{making}print(teacher)\nfor epoch")
    source = source.replace("y.square()", "y.square() + (teacher(x) if teacher else 0)")
    (project / "train.py").write_text(source)
    survey = runs.survey(40)[1].survey
    edits = Rewriter(sources.text, sources.debug_lines, survey).compiled(survey.models, "")
    patched = sources.changed(edits, {})[project / "train.py"].decode()
    assert f"{making}    teacher.compile()\n" in patched


def test_a_model_is_compiled_only_where_dataparallel_makes_no_copies(starts, project):
    runs, sources = starts(), ProjectFiles(project)
    wrap = "if torch.cuda.device_count() > 1:\n    model = nn.DataParallel(model)\n"
    source = SURVEYED.replace("optimizer = ", f"{wrap}optimizer = ")
    (project / "train.py").write_text(source)
    survey = runs.survey(40)[1].survey
    report = SimpleNamespace(steps=None, costs=[], syncs=[], prediction=None, account=None)
    clues = Clues(report, survey, Rewriter(sources.text, sources.debug_lines, survey))
    guarded = "if torch.cuda.device_count() == 1:  # not with DataParallel\n    model.compile()\n"
    patched = sources.changed(candidates(clues)[-1].edits, {})[project / "train.py"]
    assert patched.decode() == source.replace(wrap, guarded + wrap)
    survey.has_several_gpus = True
    assert "DataParallel" in candidates(clues)[-1].idea.obstacle


@pytest.mark.parametrize(
    ("between", "crash"),
    [
        ("assert number + 1 == len(loader) == sum(1 for _ in loader)", ""),
        ("sys.exit()", ""),
        ("y.detach().bfloat16().numpy()", "it crashed: TypeError: Got unsupported ScalarType"),
        ("assert not epoch, 'the second'", "it crashed: AssertionError: the second"),
    ],
)
def test_short_epochs_show_a_crash_that_the_first_steps_do_not(starts, project, between, crash):
    runs = starts()
    source = SURVEYED.replace("rand(60,", "rand(6000,")
    source = source.replace("for x in loader", "for number, x in enumerate(loader)")
    (project / "train.py").write_text(f"import sys\n{source}    {between}\n")
    runs.survey(40)
    said = runs.crash_between_epochs(())
    assert said.startswith(crash)
    assert bool(said) == bool(crash)


def test_an_edit_changes_no_value_but_its_own(starts, project):
    runs, sources = starts(), ProjectFiles(project)
    others = """
parser.add_argument("--worker-id", default=0)
parser.add_argument("--seed-workers", action="store_true", default=False)
checks = torch.utils.data.DataLoader([], num_workers=0)
torch.autograd.set_detect_anomaly(True); torch.backends.cudnn.deterministic = True
os.environ.update({"CUDA_LAUNCH_BLOCKING": "1", "OMP_NUM_THREADS": "1"})
options ="""
    source = "import os\n" + SURVEYED.replace("\noptions =", others) + "import json\nprint()\n"
    (project / "train.py").write_text(source)
    survey = runs.survey(40)[1].survey
    editor = Rewriter(sources.text, sources.debug_lines, survey)
    edits = [
        *editor.loader_options(
            survey.loaders[1], {"num_workers": "2", "persistent_workers": "True"}
        ),
        *editor.without_debug_modes(),
        *editor.setting(survey, "pass"),
    ]
    after = sources.changed(edits, {})[project / "train.py"].decode()
    assert [line for line in after.splitlines() if line not in source.splitlines()] == [
        "pass",
        'parser.add_argument("--workers", type=int, default=2)',
        "torch.autograd.set_detect_anomaly(False); torch.backends.cudnn.deterministic = True",
        'os.environ.update({"CUDA_LAUNCH_BLOCKING": "0", "OMP_NUM_THREADS": "1"})',
        "loader = torch.utils.data.DataLoader(",
        "    rows, 4, num_workers=options.workers, persistent_workers=options.workers > 0",
        ")",
    ]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("autograd.detect_anomaly()", "autograd.set_detect_anomaly(False)"),
        ("detect_anomaly()", "torch.autograd.set_detect_anomaly(False)"),
        ("autograd.set_detect_anomaly(True)", "autograd.set_detect_anomaly(False)"),
        ("run(Trainer(detect_anomaly=True))", "run(Trainer(detect_anomaly=False))"),
    ],
)
def test_each_way_to_detect_anomalies_is_turned_off(project, before, after):
    source = """\
import torch
from lightning import Trainer
from torch import autograd
from torch.autograd import detect_anomaly

model = torch.nn.Linear(1, 1).cuda()
for x in torch.rand(99, 1).cuda():
    with {}:
        model(x).backward()
        if options.debug:
            autograd.set_detect_anomaly(True)
"""
    path, sources = project / "train.py", ProjectFiles(project)
    path.write_text(source.format(before))
    editor = Rewriter(sources.text, sources.debug_lines, Survey(files=[str(path)]))
    assert sources.changed(editor.without_debug_modes(), {})[path].decode() == source.format(after)


@pytest.mark.parametrize("wrap", ["model.compile({})", "model = torch.compile(model, {})"])
def test_a_model_that_is_compiled_is_left_as_it_is(starts, project, wrap):
    runs, compiling = starts(), wrap.format("backend='eager'")
    (project / "train.py").write_text(SURVEYED.replace("= build()", f"= build()\n{compiling}"))
    assert not runs.survey(40)[1].survey.could_compile


def test_a_loops_plan_goes_on_top_of_other_edits(project):
    path = project / "train.py"
    loop = "    for x in loader:\n        loss = model(x.cuda())\n        loss.backward()\n"
    loader = "    loader = torch.utils.data.DataLoader(rows)\n"
    path.write_text(
        f"import torch\ndef train(model):\n{loader}{loop}def other(model):\n{loader}{loop}"
    )
    above = (path, Edit(2, 0, 2, 0, "# It moves the lines.\n"))
    changed = ProjectFiles(project).changed([above], {path: {5}})[path].decode()
    assert changed.count("non_blocking") == changed.count("pin_memory") == 1
    assert changed.index("# It") < changed.index("non_blocking") < changed.index("other")


LIGHTNING = """\
import lightning
import torch


class Task(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = torch.nn.Sequential(torch.nn.Linear(4, 1))

    def training_step(self, batch):
        return self.net(batch).square().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters())


torch.cuda.init()
loader = torch.utils.data.DataLoader(torch.rand(60, 4), 4)
lightning.Trainer(accelerator="cpu", max_epochs=9).fit(Task(), loader)
"""


def test_lightnings_objects_are_found_and_its_checkpoints_stay_out(starts, project):
    runs, sources = starts(), ProjectFiles(project)
    (project / "train.py").write_text(LIGHTNING)
    before = contents(project)
    first, measured = runs.survey(40)
    survey, editor = measured.survey, Rewriter(sources.text, sources.debug_lines, measured.survey)
    edits = [
        *editor.loader_options(survey.loaders[0], {"num_workers": "2"}),
        *editor.fused(survey.unfused),
        *editor.compiled(survey.models, ""),
    ]
    assert sources.changed(edits, {})[project / "train.py"].decode() == (
        LIGHTNING.replace("4), 4)", "4), 4, num_workers=2)")
        .replace("parameters())", "parameters(), fused=True)")
        .replace("Linear(4, 1))\n", "Linear(4, 1))\n        self.net.compile()\n")
    )
    assert (len(first.losses), contents(project)) == (20, before)
