"""Record the programs of payoff/slow.py again, for the tests of the analysis. Needs a GPU.

Usage: python tools/record_traces.py tests/runtime/recorded
"""

import gzip
import re
import sys
import tempfile
from pathlib import Path

import msgspec
import torch._dynamo  # noqa: F401  once here, and not in each run
from payoff.slow import SLOW, source_of
from public_programs.catalogue import Program
from public_programs.runs import Run, traced

from flake8_torchsync.runtime.reporting import results

STEPS = 70


def main():
    destination, render = Path(sys.argv[1]).resolve(), results.render

    def record(collected, seconds, options, settings):
        [outcome] = collected.outcomes
        text = msgspec.json.encode(outcome).decode().replace(f"{Path.cwd()}/", "")
        text = re.sub(r'"/[^"]*/(site-packages|python3\.\d+)/', r'"/\1/', text)
        text = text.replace(f"{Path(__file__).resolve().parents[1]}/", "")
        file = destination / f"{options.save.stem}.json.gz"
        file.write_bytes(gzip.compress(text.encode(), mtime=0))
        return render(collected, seconds, options, settings)

    results.render = record
    with tempfile.TemporaryDirectory() as scratch:
        runs = []
        for name in SLOW:
            root = Path(scratch, name)
            root.mkdir()
            (root / "train.py").write_text(source_of(name))
            program = Program(name, "", "", [], ".", ["train.py"], {}, None, steps=STEPS)
            runs.append(Run(traced, program, root, name))
        for stage in (Run.await_ready, Run.take_steps, Run.finish, Run.read):
            for run in runs:
                stage(run)


if __name__ == "__main__":
    main()
