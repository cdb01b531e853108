"""Edits fit the layout of the code, or are not made."""

import pytest
from stepping import assert_left_alone, assert_rewritten, step

ADDED = {
    "torch.ones(\n    2\n).to(device)": "torch.ones(\n    2, device=device\n)",
    "torch.ones(\n    2,).to(device)": "torch.ones(\n    2, device=device,)",
    "torch.ones(2,\n).to(device)": "torch.ones(2, device=device,\n)",
    "torch.ones((2)).to(device)": "torch.ones((2), device=device)",
}
REMOVED = {
    "torch.tensor([1, 2], device=device,\n    dtype=x.dtype)": (
        "torch.tensor([1, 2],\n    dtype=x.dtype).to(device, non_blocking=True)"
    ),
    "torch.tensor(\n    [1, 2],\n    device=device, dtype=x.dtype,\n)": (
        "torch.tensor(\n    [1, 2], dtype=x.dtype,\n).to(device, non_blocking=True)"
    ),
    "torch.tensor([1, 2],\n    device=device)": (
        "torch.tensor([1, 2]).to(device, non_blocking=True)"
    ),
}
LEFT_ALONE = [
    "torch.ones((2),).to(device)",
    "torch.ones((2)  # rows\n).to(device)",
]


@pytest.mark.parametrize(("before", "after"), [*ADDED.items(), *REMOVED.items()])
def test_a_keyword_comes_or_goes(before, after):
    assert_rewritten(step(f"return {before}"), step(f"return {after}"), "TSY107", before in ADDED)


@pytest.mark.parametrize("call", LEFT_ALONE)
def test_no_place_for_a_keyword(call):
    assert_left_alone(step(f"return {call}"), "TSY107")


TIMED = """\
import time, torch
x = torch.ones(3, device="cuda")
start = time.time()
result = x @ x
{}
"""
IF_USED, WAIT = "if torch.cuda.is_initialized():", "torch.cuda.synchronize()"
READ = "took = time.time() - start"


# A line with a plus is the fix.
@pytest.mark.parametrize(
    "lines",
    [
        f"pass\n+{IF_USED}\n+    {WAIT}\nif took := time.time() - start:\n    print('slow')",
        f"title = '''\n# Times'''\n+{IF_USED}\n+    {WAIT}\n{READ}",
        f"if start:\n\tpass\n+{IF_USED}\n+\t{WAIT}\n{READ}",
        f"sizes = [\n  1]\nif start:\n+\t{IF_USED}\n+\t\t{WAIT}\n\t{READ}",
    ],
)
def test_a_wait_fits_the_lines_around_it(lines):
    before = "\n".join(line for line in lines.splitlines() if line[0] != "+")
    after = lines.replace("\n+", "\n")
    assert_rewritten(TIMED.format(before), TIMED.format(after), "TSY301", safe=True)


@pytest.mark.parametrize(
    "lines",
    [
        "if quiet:\n    pass\nelif report(time.time() - start):\n    pass",
        "if verbose: \\\n    print(time.time() - start)",
    ],
)
def test_no_place_for_a_wait(lines):
    assert_left_alone(TIMED.format(lines), "TSY301")
