"""Edits fit the layout of the code, or are not made."""

import pytest
from stepping import assert_left_alone, assert_rewritten, step

from flake8_torchsync.cures.layout import wrapped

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


A, B = "a" * 40, "b" * 40
BROKEN = {
    f"y = f({A}, k)": None,
    f"y = f({A}, {B[:32]})": f"y = f(\n    {A}, {B[:32]}\n)",
    f"y = f({A}, k={B})": f"y = f(\n    {A},\n    k={B},\n)",
    f"x, y = f({A}), f({B})": f"x, y = (\n    f({A}),\n    f({B}),\n)",
    f"y = f(k, {A}, {B[:30]}).to(d)": f"y = f(\n    k, {A}, {B[:30]}\n).to(d)",
    f"y = f(k,\n      {A}, k={B})": f"y = f(k,\n      {A},\n      k={B})",
    f"if {A} or {B[:30]}xxx:\n\tk()": f"if (\n\t{A} or {B[:30]}xxx\n):\n\tk()",
    f"y = f('é, {A}', {B})": f"y = f(\n    'é, {A}',\n    {B},\n)",
    f"y = f({A}, {B})  # noqa: TSY103": None,
}


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(("long", "broken"), BROKEN.items())
def test_a_line_that_has_grown_too_long_is_broken(long, broken, end):
    new, expected = (f"{text}\n".replace("\n", end) for text in (long, broken or long))
    assert wrapped(f"y = 1{end}", new) == expected


def test_the_limit_is_the_one_that_the_file_keeps_to():
    long = f"y = f({A}, {B})\n"
    wide = f"z = {A}, {B}, 1234567\n"
    assert wrapped(wide + "y = 1\n", wide + long) == wide + long
    link = wide + "k = 1\n" * 99
    assert wrapped(link + "y = 1\n", link + long) == link + f"y = f(\n    {A},\n    {B},\n)\n"
    assert wrapped(link + long.replace("f(", "g("), link + long) == link + long
