"""Reads of single elements become one `.tolist()` only where Python's numbers do the same."""

import pytest
from stepping import assert_left_alone, assert_rewritten, step

READS = "TSY102 TSY103 TSY104"
# What the variable of a loop may be used for, once it is a number.
USES = [
    ("x", "print(float(v))"),
    ("x", "if v > 0:\n        print('above')"),
    ("x", "print([n for n in range(2) if v])"),
    ("ids", "print('abcdefgh'[v : v + len(x)])"),
    ("ids", "print('abcdefgh'[v])"),
    ("x * 2", "pprint(int(v))"),
]
REWRITTEN = {
    "return [v.item() for v in x if v > 0]": "return [v for v in x.tolist() if v > 0]",
    "return [v.item() for v in x for _ in 'ab']": "return [v for v in x.tolist() for _ in 'ab']",
    "return [v.item() for _, v in enumerate(x)]": "return [v for _, v in enumerate(x.tolist())]",
    "return [v.item() for v in grid[:, :1]]": "return grid[:, :1].flatten().tolist()",
    "y = grid @ x\nreturn [v.item() for v in y]": "y = grid @ x\nreturn y.flatten().tolist()",
    "y = next(iter([x]))\nreturn [v.item() for v in y]": "y = next(iter([x]))\nreturn y.tolist()",
    "v = 2\nout = [v.item() + 1 for v in x]\nreturn out * v": (
        "v = 2\nout = [v + 1 for v in x.tolist()]\nreturn out * v"
    ),
    "for v in x:\n    print(v.item())\nv = 2\nreturn v": (
        "for v in x.tolist():\n    print(v)\nv = 2\nreturn v"
    ),
    "for i in range(4):\n    print(grid[i, 0].item())": (
        "grid_values = grid.tolist()\nfor i in range(4):\n    print(grid_values[i][0])"
    ),
    "for i in range(4):\n    if x[i] > 0:\n        print(i)": (
        "x_values = x.tolist()\nfor i in range(4):\n    if x_values[i] > 0:\n        print(i)"
    ),
    # Unknown code cannot reach a new tensor that it is not given.
    "y = x * 2\nz = y + 1\nfor i in range(4):\n    pprint(y[i].item())": (
        "y = x * 2\nz = y + 1\ny_values = y.tolist()\nfor i in range(4):\n    pprint(y_values[i])"
    ),
    "y = x * 2\nz = x[: len(y)]\nfor v in y:\n    pprint(v.item())": (
        "y = x * 2\nz = x[: len(y)]\nfor v in y.tolist():\n    pprint(v)"
    ),
}
NO_NUMBER_WILL_DO = [
    "for row in grid:\n    print(row[0].item())",
    "for v in x:\n    print(v.item(), v.abs())",
    "for v in x:\n    print(v.item(), v + 1)",
    "for v in x:\n    v = v.item()",
    "for v in x > 0:\n    if ~v:\n        print(v.item())",
    "for v in ids:\n    print(v.item(), v[None])",
    "y = ids.view(-1, 1)\nfor v in y:\n    print(v.item(), x[v])",
    "for (v,) in x.view(SHAPE):\n    print(v.item())",
    "n = ids[3]\nfor n in ids[: n.item()]:\n    print(n.item())",
    "for v in x:\n    for _, (v, _) in enumerate(zip(ids, ids)):\n        print(v.item())",
    "for v in x:\n    pass\nfor _ in range(9):\n    print(v.item())",
    "for v in x:\n    later = lambda: v.item()\n    later()",
    "for i in range(3):\n    print(x[i + offset].item())",
    "for i in ids[:4].view(-1, 1):\n    print(x[i].item())",
    # It polls what another thread sets.
    "while any(x[i].item() for i in range(4)):\n    pass",
]
# Each changes `y`, which is a new tensor.
CHANGES = [
    "update(y)",
    "update(values=y)",
    "y[i + 1] = 0",
    "y.mul_(2)",
    "torch.nn.init.uniform_(y)",
    "torch.add(x, i, out=y)",
]


@pytest.mark.parametrize(("whole", "use"), USES)
def test_a_loop_runs_over_numbers(whole, use):
    listed = f"{whole}.tolist()" if whole.isidentifier() else f"({whole}).tolist()"
    before, after = (
        step(f"for v in {each}:\n    {use}", "from pprint import pprint")
        for each in (whole, listed)
    )
    assert_rewritten(before, after, READS)


@pytest.mark.parametrize(("before", "after"), REWRITTEN.items())
def test_elements_are_read_at_once(before, after):
    above = "from pprint import pprint"
    assert_rewritten(step(before, above), step(after, above), READS)


@pytest.mark.parametrize("body", NO_NUMBER_WILL_DO)
def test_a_list_would_not_do_the_same(body):
    assert_left_alone(step(body), READS)


@pytest.mark.parametrize("change", CHANGES)
def test_the_loop_changes_the_tensor(change):
    body = f"y = x * 2\nfor i in range(3):\n    print(y[i].item())\n    {change}"
    assert_left_alone(step(body), READS)


@pytest.mark.parametrize("change", ["z[i + 1] = 0", "torch.relu_(z)", "torch.neg(z, out=z)"])
@pytest.mark.parametrize("names", ["z = x * 2\ny = z.view(-1)", "y = x * 2\nz = y.view(-1)"])
def test_the_loop_changes_it_by_another_name(names, change):
    body = f"{names}\nfor i in range(3):\n    print(y[i].item())\n    {change}"
    assert_left_alone(step(body), READS)


WINDOW = """
class Window:
    def __init__(self, scores):
        self.scores, self.previous = scores, self

    def append(self, score):
        self.scores = self.scores.roll(1)
"""


@pytest.mark.parametrize("change", ["window.append(i)", "window = window.previous"])
def test_the_loop_changes_its_owner(change):
    body = "window = Window(x)\nfor i in range(3):\n    print(window.scores[i].item())"
    assert_left_alone(step(f"{body}\n    {change}", WINDOW), READS)
