"""Options, configuration, noqa and encodings."""

import subprocess
import sys
from pathlib import Path

import pytest
from cli_samples import CONDITION, TWO_FAULTS, UNPINNED, configure, put

from flake8_torchsync.config import Settings, load
from flake8_torchsync.engine import Engine
from flake8_torchsync.findings import CODES


def test_clean_run(torchsync):
    put("a.py", "import torch\n")
    assert torchsync("check") == (0, "", "No findings in 1 file checked.\n")


def test_finding_nothing_to_check_is_said(torchsync):
    status, out, err = torchsync("check", "--format=json")
    assert (status, out) == (0, "[]\n")
    assert "found no Python files" in err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "COMMAND"),
        ("chekc", "chekc"),
        ("check missing.py", "missing.py: no such file"),
        ("check --stric", "--stric"),
        ("check --select TSY999", "TSY999"),
        ("check --select=", "at least one"),
        ("check --ignore E501", "E501"),
        ("check --format xml", "xml"),
        ("check -j0", "--jobs"),
        ("check - a.py", "standard input"),
        ("check --stdin-filename b.py a.py", "--stdin-filename"),
        ("check --unsafe-fixes", "needs --fix"),
        ("check --statistics --format sarif", "--statistics"),
        ("check --fix --write-baseline b.json", "--write-baseline"),
        ("explain TSY999", "TSY999"),
    ],
)
def test_misuse_names_its_cause(torchsync, arguments, cause):
    put("a.py", CONDITION)
    status, out, err = torchsync(*arguments.split())
    assert (status, out) == (2, "")
    assert cause in err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stirct = true", "unknown key 'stirct'"),
        ('strict = "yes"', "strict must be true or false"),
        ('hot = "step"', "hot must be a list of strings"),
        ('select = ["TSY9"]', "unknown rule code 'TSY9'"),
        ("per-file-ignores = []", "must be a table"),
        ('per-file-ignores = {"a.py" = "TSY1"}', '"a.py" must be a list'),
        ('exclude = ["!"]', "tool.torchsync.exclude"),
        ("baseline = true", "baseline must be a path"),
        ("strict = True", "not valid TOML"),
        ("[tool.flake8-torchsync]", "rename"),
    ],
)
def test_bad_configuration_names_its_cause(torchsync, text, cause):
    put("a.py", CONDITION)
    configure(text)
    status, _, err = torchsync("check")
    assert status == 2
    assert "pyproject.toml" in err
    assert cause in err
    assert torchsync("check", "--isolated").status == 1


@pytest.mark.parametrize(
    ("config", "flags", "expected"),
    [
        ("", "", "TSY102 TSY103"),
        ("", "--select TSY103", "TSY103"),
        ("", "--select TSY102 --select TSY103,TSY2", "TSY102 TSY103"),
        ("", "--ignore TSY1", ""),
        ("", "--select TSY103 --ignore TSY1", "TSY103"),
        ("", "--select TSY103 --ignore TSY103", ""),
        ('select = ["TSY102"]', "", "TSY102"),
        ('ignore = ["TSY102"]', "", "TSY103"),
        ('ignore = ["TSY102"]', "--select TSY102", "TSY102"),
        ('ignore = ["TSY102"]', "--ignore TSY103", ""),
        ('select = ["TSY102"]', "--ignore TSY1", ""),
        ('per-file-ignores = {"pkg/*" = ["TSY102"]}', "", "TSY103"),
        ('per-file-ignores = {"a.py" = ["TSY102"], "*.py" = ["TSY103"]}', "", ""),
        ('per-file-ignores = {"other/*" = ["TSY"]}', "", "TSY102 TSY103"),
        ('per-file-ignores = {"!other/*" = ["TSY102"], "!pkg/*" = ["TSY"]}', "", "TSY103"),
        ("strict = true", "", "TSY108 TSY102 TSY103"),
        ("strict = true", "--no-strict", "TSY102 TSY103"),
        ("strict = false", "--strict", "TSY108 TSY102 TSY103"),
        ('cold = ["tr*"]', "", ""),
    ],
)
def test_selection(findings, config, flags, expected):
    put("pkg/a.py", TWO_FAULTS)
    configure(config)
    assert findings(*flags.split(), fields="code") == expected.split()


def test_each_file_uses_its_nearest_configuration(findings, monkeypatch):
    configure('select = ["TSY102"]')
    configure('select = ["TSY103"]', "own")
    put("plain/pyproject.toml", '[project]\ndependencies = ["flake8-torchsync"]\n')
    put("own/a.py", TWO_FAULTS)
    put("plain/a.py", TWO_FAULTS)
    assert findings(fields="code") == ["TSY103", "TSY102"]
    monkeypatch.chdir("own")
    assert findings("../plain", fields="code") == ["TSY102"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_configuration_as_windows_saves_it(encoding):
    text = '[tool.torchsync]\r\nstrict = true  # é\r\nhot = ["étape"]\r\n'
    put("pyproject.toml", text.encode(encoding))
    assert load(Path("pkg/a.py")).settings == Settings(strict=True, hot=("étape",))


def test_an_unanalysed_file_never_passes_in_silence(torchsync, findings):
    put("a.py", "import torch\ndef (\n")
    put("b.py", CONDITION.encode("utf-16"))
    assert findings(fields="code") == ["TSY001", "TSY001"]
    assert "2 files could not be analysed" in torchsync("check", "--select=TSY1").err


def test_options_and_paths_in_any_order(findings):
    for name in ("a.py", "-b.py", "c.py"):
        put(name, CONDITION)
    paths = findings("c.py", "--no-strict", "a.py", "--", "-b.py", fields="path")
    assert paths == ["-b.py", "a.py", "c.py"]


def test_standard_input(findings):
    source = TWO_FAULTS.encode()
    configure('ignore = ["TSY102"]\nexclude = ["old.py"]', "pkg")
    assert findings("-", stdin=source) == [("stdin", 7, "TSY102"), ("stdin", 9, "TSY103")]
    assert findings("--stdin-filename=pkg/a.py", "-", stdin=source) == [("pkg/a.py", 9, "TSY103")]
    assert findings("--stdin-filename=pkg/old.py", "--force-exclude", stdin=source) == []


@pytest.mark.parametrize(
    "data",
    [
        CONDITION.replace("\n", "\r\n").encode("utf-8-sig"),
        CONDITION.replace("\n", "\r").encode(),
        CONDITION.replace("\n\n", "\n\f\n", 1).encode(),
        CONDITION.replace("\n\n", "\n# a\u2028b\x85c\n", 1).encode(),
        CONDITION.replace("\n\n", "\n# coding\xe9\n", 1).encode("latin-1"),
        ("# coding: shift_jis\n" + CONDITION.replace("\n\n\n", "\nv = '表'\n")).encode("shift_jis"),
        ("# coding: nonesuch\n" + CONDITION.replace("\n\n", "\n", 1)).encode(),
        ("# coding: hex\n" + CONDITION.replace("\n\n", "\n", 1)).encode(),
    ],
)
def test_encodings_and_line_ends(torchsync, data):
    put("mon dossier/é.py", CONDITION)
    clean = torchsync("check")
    assert "mon dossier/é.py:7:12: TSY102" in clean.out
    put("mon dossier/é.py", data)
    assert torchsync("check") == clean


def test_same_findings_as_the_plugin(torchsync):
    comments = ["", "# noqa", "# NOQA:TSY102", "# noqa: E501, TSY1", "# noqa: TSY103", "#noqa"]
    for number, comment in enumerate(comments):
        put(f"line{number}.py", CONDITION.replace("0:", f"0:  {comment}"))
    put("backslash.py", CONDITION.replace("> 0:", "> \\\n 0:  # noqa"))
    put("quotes.py", CONDITION.replace("> 0:", "> len('''\n'''):  # noqa"))
    put("brackets.py", CONDITION.replace("> 0:", "> (\n0):  # noqa"))
    put("previous.py", CONDITION.replace("sum()", "sum()  # noqa"))
    put("whole.py", CONDITION + "# flake8: noqa\n")
    put("tabs.py", CONDITION.replace("    ", "\t").replace("if ", "if 'é训' and "))
    put("hot.py", "import torch\n\n\ndef read(t: torch.Tensor):\n    return t.item()\n")
    configure('hot = ["read"]')
    flake8 = subprocess.run(
        [sys.executable, "-X", "utf8", "-m", "flake8", "--select=TSY"],
        capture_output=True,
        encoding="utf-8",
    )
    ours = torchsync("check", "--format=concise").out.splitlines()
    assert ours == [line[2:] for line in flake8.stdout.splitlines()]
    reported = [line.split(".py")[0] for line in ours]
    assert reported == ["brackets", "hot", "line0", "line4", "line5", "previous", "tabs"]


def test_explain(torchsync):
    listing = torchsync("explain").out.splitlines()
    assert [line.split()[0] for line in listing] == sorted([*CODES, "TSY002"])
    status, page, _ = torchsync("explain", "tsy103")
    assert status == 0
    assert "TSY103" in page
    assert ".item()" in page


def test_trace_gets_its_arguments_untouched(torchsync, monkeypatch):
    seen = []
    monkeypatch.setattr("flake8_torchsync.runtime.command.run", lambda a: seen.extend(a) or 7)
    assert torchsync("trace", "a.py", "--version", "--", "-h").status == 7
    assert seen == ["a.py", "--version", "--", "-h"]


def test_exit_zero_forgives_findings_but_not_misuse(torchsync):
    put("a.py", CONDITION + UNPINNED)
    for flags in ((), ("--diff", "--unsafe-fixes")):
        plain = torchsync("check", *flags)
        assert plain.status == 1
        assert torchsync("check", "--exit-zero", *flags) == plain._replace(status=0)
    assert torchsync("check", "--exit-zero", "missing.py").status == 2


def test_name_patterns_replace_those_of_the_configuration(findings):
    put("a.py", CONDITION + "def read(t: torch.Tensor):\n    return t.item()\n")
    assert findings("--hot=fit,re*", "--hot=other", fields="code") == ["TSY102", "TSY103"]
    assert findings("--cold=train") == []
    configure('hot = ["read"]\ncold = ["train"]')
    assert findings("--cold=", fields="code") == ["TSY102", "TSY103"]
    assert findings("--hot=") == []


def test_no_sync_reaches_the_engine(torchsync, monkeypatch):
    seen = []
    monkeypatch.setattr(Engine, "check", lambda _, documents: seen.extend(documents) or [[]])
    put("a.py", CONDITION)
    configure('no-sync = ["other"]')
    torchsync("check", "--no-sync=train,Net.*")
    assert [document.settings.no_sync for document in seen] == [("train", "Net.*")]
