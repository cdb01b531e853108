"""What `--output`, `--save` and `--timeline` may replace, and where a result goes otherwise."""

import errno
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from samples import FOLDER
from timelines import recorded

from flake8_torchsync.cli.main import main
from flake8_torchsync.runtime import command
from flake8_torchsync.runtime.delivery import Delivery
from flake8_torchsync.runtime.reporting import merging, page, perfetto, report, text

OPTIONS = ["--output", "--save", "--timeline", "--html"]
FILES = {
    "train.py": "print('training')",
    "empty.py": "",
    "script": "",
    "notes.txt": "torchsync traces are kept here",
    "config.json": '{"version": 1, "rank": 8}',
    "profile.json": '{"traceEvents": [{"ph": "M", "args": {"name": "python"}}]}',
    "model.pt": "PK\x03\x04",
}
posix = pytest.mark.skipif(os.name != "posix", reason="needs links and devices")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RANK", raising=False)
    for name, content in FILES.items():
        Path(name).write_text(content)


@pytest.fixture
def refusal(capsys):
    def refusal(*arguments):
        with pytest.raises(SystemExit) as stop:
            command.parse(list(arguments))
        assert stop.value.code == 2
        return capsys.readouterr().err

    return refusal


def output_of(option, name):
    return command.parse([option, str(name), "train.py"]).outputs[option[2:]]


def rendered(option, crash=None):
    merged, views = merging.merge([recorded("small_perceptron")], 0, 9.0, lambda sync: None)
    merged.crash = crash
    if option == "--html":
        return page.as_html(merged, views)
    if option == "--timeline":
        return perfetto.as_json(merged, views)
    return report.as_json(merged) if option == "--save" else text.as_text(merged, views)


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("train.py", "train.py is named like a source file"),
        ("train.py script", "named like a source file"),
        ("empty.py train.py", "named like a source file"),
        ("new.PY train.py", "named like a source file"),
        ("script ./script", "among the other arguments"),
        ("new.json train.py --results new.json", "among the other arguments"),
        ("new.json train.py results=./new.json", "among the other arguments"),
        ("notes.txt train.py", "notes.txt exists, and is not a"),
        ("config.json train.py", "exists, and is not a"),
        ("profile.json train.py", "exists, and is not a"),
        ("model.pt train.py", "exists, and is not a"),
        (". train.py", "cannot write"),
    ],
)
def test_another_file_is_refused_before_the_run(refusal, option, arguments, cause):
    message = refusal(option, *arguments.split())
    assert cause in message and f"Is the file name after {option} missing?" in message


@posix
@pytest.mark.parametrize(
    ("link", "target"),
    [
        (os.symlink, "empty.py"),
        (os.symlink, "new.py"),
        (os.symlink, "model.pt"),
        (os.link, "train.py"),
        (os.link, "script"),
    ],
)
def test_a_link_is_judged_by_what_it_leads_to(refusal, link, target):
    link(target, "r.json")
    assert "--save: r.json" in refusal("--save", "r.json", "script")


@posix
def test_two_options_cannot_share_a_file_through_a_link(refusal):
    os.symlink("a.json", "b.json")
    assert "another option writes" in refusal("--save=a.json", "--output=b.json", "train.py")


@posix
def test_writing_keeps_a_link_and_leaves_other_hard_links_alone():
    os.link("empty.py", "hard.json")
    os.symlink("hard.json", "soft.json")
    output_of("--save", "soft.json").write(b"report")
    assert Path("soft.json").is_symlink() and Path("hard.json").read_text() == "report"
    assert Path("empty.py").read_text() == ""


def test_a_rank_is_judged_by_the_name_that_it_writes(refusal, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    shutil.copy("notes.txt", "r.rank1.json")
    assert "r.rank1.json exists" in refusal("--save=r.json", "train.py")
    assert output_of("--save", "config.json").file.name == "config.rank1.json"


@pytest.mark.parametrize("option", OPTIONS)
@pytest.mark.parametrize("stored", sorted(FOLDER.glob("stored/*-1*")), ids=lambda file: file.name)
def test_an_option_replaces_its_own_kind_from_any_release_and_no_other(refusal, option, stored):
    shutil.copy(stored, "earlier")
    if stored.name.startswith({"--timeline": "timeline", "--html": "page"}.get(option, "trace")):
        output_of(option, "earlier").write(b"later")
        assert Path("earlier").read_text() == "later"
    else:
        assert "exists, and is not a" in refusal(option, "earlier", "train.py")


def test_an_empty_file_and_empty_results_are_replaced_in_either_format(trace):
    Path("r").touch()
    for name, start in [("text", "torchsync"), ("json", "{"), ("text", "torchsync")]:
        result = trace("--format", name, "--output=r", "train.py")
        assert (result.returncode, result.stderr) == (0, "")
        assert Path("r").read_text().startswith(start)


@posix
def test_devices_and_pipes_are_written_under_their_own_names(trace):
    os.mkfifo("pipe")
    with open(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        result = trace("--output=/dev/stdout", "--save=pipe", "train.py", RANK="0")
        assert json.load(pipe)["rank"] == 0
    assert result.stdout.startswith("training\ntorchsync trace, rank 0: ") and not result.stderr
    assert len(command.parse([*(f"{each}=/dev/null" for each in OPTIONS), "train.py"]).outputs) == 4


@posix
def test_redirected_output_is_added_to():
    code = "from flake8_torchsync.runtime.command import *; trace(parse(sys.argv[1:]))"
    with open("log", "w") as log:
        arguments = [sys.executable, "-c", code, "--save=/dev/stdout", "train.py"]
        subprocess.run(arguments, stdout=log, stderr=log, check=True)
    saved, _, printed = Path("log").read_text().removeprefix("training\n").partition("torchsync")
    assert json.loads(saved)["syncs"] == [] and printed.startswith(" trace: no GPU work")


def test_a_file_that_the_program_makes_is_kept_and_so_is_the_report(trace):
    Path("train.py").write_text("with open('r.json', 'w') as file: file.write('0.93')")
    result = trace("--save=r.json", "train.py")
    assert Path("r.json").read_text() == "0.93"
    assert report.load(Path("r.unsaved.json")).syncs == [] and "r.unsaved.json" in result.stderr


def fail_with(number):
    def fail(*_):
        raise OSError(number, os.strerror(number))

    return fail


def test_a_write_that_fails_half_way_loses_neither_report(monkeypatch, capfd):
    Path("r.json").write_text(earlier := rendered("--save"))
    monkeypatch.setattr(os, "fsync", fail_with(errno.ENOSPC))
    Delivery().send("later", output_of("--save", "r.json"), crashed=False)
    assert Path("r.json").read_text() == earlier and set(os.listdir()) == {*FILES, "r.json"}
    assert capfd.readouterr().err.endswith(f"{os.strerror(errno.ENOSPC)}.\nlater")


def test_a_file_that_cannot_be_renamed_over_is_written_in_place(monkeypatch):
    Path("r.json").touch()
    monkeypatch.setattr(Path, "replace", fail_with(errno.EBUSY))
    output_of("--save", "r.json").write(b"report")
    assert Path("r.json").read_text() == "report"


@pytest.mark.parametrize("option", OPTIONS)
def test_a_crash_replaces_a_crash_but_not_a_good_run(option, capfd):
    def send(crash):
        content = rendered(option, crash)
        Delivery().send(content, output_of(option, "r.json"), crashed=bool(crash))
        return content

    for crash in ("first", "second", None):
        assert send(crash) == Path("r.json").read_text(encoding="utf-8")
    for crash in ("third", "fourth"):
        assert send(crash) == Path("r.crashed.json").read_text(encoding="utf-8")
        assert "r.crashed.json instead" in capfd.readouterr().err
    assert Path("r.json").read_text(encoding="utf-8") == rendered(option)


def test_compare_refuses_the_report_of_a_crash(traced, capsys):
    source = "import torch\ntorch.cuda.init()\ntorch.wait()\n"
    good, _ = traced(source)
    assert 0 < good["cuda_seconds"] < good["seconds"]
    assert traced(source + "raise MemoryError('on the GPU')", status=1)[0] == good
    assert main(["compare", "report.json", "report.crashed.json"]) == 2
    assert "crashed (it raised MemoryError: on the GPU)" in capsys.readouterr().err
