"""The server's diagnostics are those of `torchsync check`, and follow what changes."""

import random
import subprocess
import sys
from pathlib import Path
from urllib.request import url2pathname

import pytest
from editor import is_publication
from edits import ALL_IN_ONE, SWAPS
from samples import FIXTURES, lay_out
from server_samples import HELPERS, LOOP, MAIN, checked, codes, published, units


def test_over_the_fixtures_it_equals_the_command(editor, tmp_path):
    files = ALL_IN_ONE | {f"{p.parent.name}/{p.name}": p.read_text() for p in FIXTURES}
    lay_out(tmp_path, files | {"pyproject.toml": "[tool.torchsync]\nstrict = true\n"}, marker="")
    for name in files:
        editor.open(tmp_path / name)
    expected = checked(tmp_path)
    assert published(editor, tmp_path) == expected
    assert len(expected) > 300


def test_random_edits_end_equal_to_a_cold_check(editor, tmp_path):
    """Edits come faster than they are worked off, some are half typed, and some are on disk."""
    chance, texts, outcomes = random.Random(0), dict(ALL_IN_ONE), set()
    lay_out(tmp_path, texts)
    for name in texts:
        editor.open(tmp_path / name)
    for _ in range(3):
        for _ in range(20):
            old, new = chance.choice([swap for swap in SWAPS if swap[1] != "return ("])
            name = chance.choice([name for name in sorted(ALL_IN_ONE) if old in ALL_IN_ONE[name]])
            path, way = tmp_path / name, chance.random()
            texts[name] = (texts if chance.random() < 0.6 else ALL_IN_ONE)[name].replace(
                old, new, 1
            )
            if way < 0.2:
                editor.close(path)
                path.write_text(texts[name]) if way < 0.1 else path.unlink(missing_ok=True)
                editor.settle()
                editor.open(path, texts[name])
                continue
            editor.change(path, texts[name] + "def half(")
            editor.change(path, texts[name])
            if way < 0.6:
                editor.wait_for(is_publication)
        unsaved = published(editor, tmp_path)
        lay_out(tmp_path, texts)
        assert unsaved == checked(tmp_path) == published(editor, tmp_path)
        outcomes.add(tuple(unsaved))
    assert len(outcomes) > 1


def test_a_diagnostic_has_its_rule_and_its_chain(editor, project):
    main, helpers = project(main=MAIN, helpers=HELPERS)
    editor.open(helpers)
    editor.settle()
    (found,) = editor.diagnostics[helpers.as_uri()]
    assert (found["code"], found["source"], found["severity"]) == ("TSY103", "torchsync", 2)
    page = Path(url2pathname(found["codeDescription"]["href"].removeprefix("file://")))
    assert page.read_text().startswith("## TSY103 host-read")
    chain = [
        (step["location"]["uri"], step["location"]["range"]["start"]["line"], step["message"])
        for step in found["relatedInformation"]
    ]
    assert chain == [
        (main.as_uri(), 4, "for step in range(100): (at the top level)"),
        (main.as_uri(), 6, "digest(loss) (at the top level)"),
    ]


def test_waits_in_a_row_are_one_diagnostic_with_related_information(editor, project):
    (path,) = project(train=LOOP + "    print(x.max().item())\n")
    editor.open(path)
    editor.settle()
    (found,) = editor.diagnostics[path.as_uri()]
    assert found["message"].endswith("(also line 6)")
    (other,) = found["relatedInformation"]
    assert other["location"]["range"]["start"] == {"line": 5, "character": 10}
    assert other["message"].startswith("also TSY103 `.item()` waits for the GPU to read `x.max()`")


def test_editing_a_caller_updates_other_files_until_it_is_closed(editor, project):
    main, helpers = project(main=MAIN, helpers=HELPERS)
    editor.open(helpers)
    editor.open(main)
    assert codes(editor, helpers) == [(2, "TSY103")]
    editor.change(main, "loss.cpu()", (6, 11, 6, 15))
    assert codes(editor, helpers) == []
    editor.close(main)
    assert codes(editor, helpers) == [(2, "TSY103")]
    editor.close(helpers)
    assert codes(editor, helpers) == []


def test_an_excluded_file_is_silent_and_calls_nothing(editor, project, tmp_path):
    main, helpers = project(main="", helpers=HELPERS)
    (tmp_path / "pyproject.toml").write_text('[tool.torchsync]\nexclude = ["main.py"]')
    editor.open(helpers)
    editor.open(main, MAIN + "    float(loss)\n")
    assert (codes(editor, main), codes(editor, helpers)) == ([], [])


def test_a_finding_that_a_caller_causes_never_blinks(editor, project):
    _, helpers = project(main=MAIN, helpers=HELPERS)
    editor.open(helpers)
    editor.settle()
    editor.change(helpers, "    extra = [1, 2]\n", (1, 0, 1, 0))
    first = editor.wait_for(is_publication)["params"]
    assert first["version"] == 2
    assert [d["range"]["start"]["line"] for d in first["diagnostics"]] == [2]


def test_a_loose_script_sees_the_unsaved_text_of_what_it_imports(editor, tmp_path):
    script = "from source import make\nfor step in range(9):\n    print(make().item())\n"
    source = "import torch\ndef make():\n    return torch.rand(1, device='cuda')\n"
    lay_out(tmp_path, {"script.py": script, "source.py": source}, marker="")
    editor.open(tmp_path / "script.py")
    assert codes(editor, tmp_path / "script.py") == [(3, "TSY103")]
    editor.open(tmp_path / "source.py", source.replace("cuda", "cpu"))
    assert codes(editor, tmp_path / "script.py") == []


def test_a_half_typed_file_keeps_the_last_good_picture(editor, project):
    main, helpers = project(main=MAIN + "    float(loss)\n", helpers=HELPERS)
    editor.open(helpers)
    editor.open(main)
    editor.change(main, "def half(\n", (2, 0, 2, 0))
    assert codes(editor, helpers) == [(2, "TSY103")]
    assert [code for _, code in codes(editor, main)] == ["TSY001", "TSY103"]
    assert codes(editor, main)[1] == (9, "TSY103")
    editor.change(main, "):\n    pass", (2, 9, 2, 9))
    assert codes(editor, main) == [(10, "TSY103")]


def test_noqa_the_baseline_and_the_configuration_apply_and_are_followed(editor, project, tmp_path):
    (path,) = project(train=LOOP + "    float(x)  # noqa: TSY103\n    if x @ x: pass\n")
    editor.open(path)
    both = [(5, "TSY103"), (7, "TSY102")]
    assert codes(editor, path) == both

    def configured(lines):
        (tmp_path / "pyproject.toml").write_text(f"[tool.torchsync]\n{lines}\n")
        return codes(editor, path)

    assert configured('ignore = ["TSY102"]') == both[:1]
    for _ in range(2):
        assert configured("ignore = 1") == both[:1]
    (complaint,) = editor.sent("window/showMessage")
    assert "tool.torchsync.ignore must be a list" in complaint["message"]
    assert configured('exclude = ["train.py"]') == []
    assert configured('hot = ["nowhere"]') == both
    assert "'nowhere' matches no function" in editor.sent("window/showMessage")[-1]["message"]
    command = ["-m", "flake8_torchsync", "check", "--select=TSY103", "--write-baseline=old.json"]
    subprocess.run([sys.executable, *command], cwd=tmp_path, check=True, capture_output=True)
    assert configured('baseline = "old.json"') == both[1:]


@pytest.mark.parametrize("is_watched", [True, False])
def test_changes_on_disk_are_followed(editor, project, is_watched):
    main, helpers = project(main=MAIN, helpers=HELPERS)
    editor.open(helpers)
    assert codes(editor, helpers) == [(2, "TSY103")]
    main.unlink()
    if is_watched:
        changes = [{"uri": main.as_uri(), "type": 3}]
        editor.notify("workspace/didChangeWatchedFiles", {"changes": changes})
    assert editor.wait_for(is_publication)["params"]["diagnostics"] == []


def test_each_workspace_folder_has_its_own_project_and_configuration(editor, tmp_path):
    folders = {"first": "", "second": 'exclude = ["old"]', "third": 'cold = ["digest"]'}
    for name, setting in folders.items():
        files = {"old/main.py": MAIN, "old/helpers.py": HELPERS}
        lay_out(tmp_path / name, files | {"pyproject.toml": f"[tool.torchsync]\n{setting}"}, "")
    added = [{"uri": (tmp_path / name).as_uri(), "name": name} for name in folders]
    editor.notify("workspace/didChangeWorkspaceFolders", {"event": {"added": added, "removed": []}})
    for name in folders:
        editor.open(tmp_path / name / "old/helpers.py")
    found = [codes(editor, tmp_path / name / "old/helpers.py") for name in folders]
    assert found == [[(2, "TSY103")], [], []]
    editor.notify("workspace/didChangeWorkspaceFolders", {"event": {"added": [], "removed": added}})


@pytest.mark.parametrize(("mark", "end"), [("", "\n"), ("", "\r\n"), ("", "\r"), ("\ufeff", "\n")])
def test_positions_count_utf16_units_and_only_real_line_ends(editor, project, mark, end):
    (path,) = project(train="")
    before = "    print('😀é\u2028', "
    editor.open(path, mark + LOOP.replace("\n\n", "\n\f\n").replace("\n", end))
    editor.change(path, before, (4, 0, 4, 10))
    editor.change(path, "float(x)", (4, units(before), 4, units(before) + 14))
    editor.settle()
    (found,) = editor.diagnostics[path.as_uri()]
    assert found["range"] == {
        "start": {"line": 4, "character": units(before)},
        "end": {"line": 4, "character": units(before) + 8},
    }


def test_what_is_checked_besides_saved_python_files(editor, project, tmp_path):
    project()
    checked_ones = ["untitled:Untitled-1", tmp_path / "new folder/é #1.py", tmp_path / "a.ipynb"]
    for document in (*checked_ones, tmp_path / "site-packages/library.py"):
        editor.open(document, LOOP)
    editor.open(tmp_path / "notes.md", LOOP, language="markdown")
    for document in checked_ones:
        assert codes(editor, document) == [(5, "TSY103")]
    assert sum(map(len, editor.diagnostics.values())) == 3
