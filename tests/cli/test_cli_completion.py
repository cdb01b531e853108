import subprocess

import pytest
from cli_samples import put


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("ch", ["check"]),
        ("check --si", ["--since", "--single-file"]),
        ("check --format gi", ["github", "gitlab"]),
        ("check --select TSY6", ["TSY601"]),
        ("check tr", ["train.py"]),
        ("explain TSY11", ["TSY110", "TSY111"]),
        ("trace --steps 3 tr", ["train.py"]),
        ("trace --html tr", ["train.py"]),
    ],
)
def test_bash_completes(torchsync, typed, offered):
    put("train.py", "")
    put("completion.sh", torchsync("completion", "bash").out)
    script = f"""
        source completion.sh
        COMP_WORDS=(torchsync {typed})
        COMP_CWORD={len(typed.split())}
        _shtab_torchsync
        echo "${{COMPREPLY[@]}}"
    """
    assert sorted(subprocess.check_output(["bash", "-c", script], text=True).split()) == offered


@pytest.mark.parametrize("shell", ["fish", "tcsh", "zsh"])
def test_other_shells_get_a_script(torchsync, shell):
    status, out, _ = torchsync("completion", shell)
    assert status == 0 and "with-effects" in out
