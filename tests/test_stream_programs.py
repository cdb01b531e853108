from collections import Counter

import pytest
from stream_programs import program
from stream_simulator import faults_of

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check

SEEDS = range(400)


def test_the_programs_cover_each_outcome():
    firsts = Counter(next(iter(faults_of(program(seed))), None) for seed in SEEDS)
    assert min(firsts[outcome] for outcome in (None, "TSY401", "TSY402")) >= 10, firsts


@pytest.mark.parametrize("first", SEEDS[::50])
def test_findings_agree_with_the_simulator(first):
    for source in map(program, range(first, first + 50)):
        faults = faults_of(source)
        found = {f.code for f in check(source, Settings()) if f.code.startswith("TSY4")}
        # A later fault may be one that the cure of the first mends too.
        assert set(faults[:1]) <= found <= set(faults), source
