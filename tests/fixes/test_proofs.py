"""What is proven of a tensor or a device, as the level of a fix that needs it shows."""

import pytest
from stepping import assert_left_alone, assert_rewritten, step

BUILTIN = "TSY101"
ONE_DIMENSION = [
    "t = x.to(device)",
    "t = grid.flatten()",
    "t = grid.view(-1)",
    "t = torch.ones(len(x), 2, device=device)[0]",
    "t = grid[grid > 0]",
    "_, t = [], x * 2",
]
MAYBE_OTHER_DIMENSIONS = [
    "t = ids @ ids",
    "t = x.diag()",
    "t = x.unsqueeze(-1)",
    "t = grid.flatten(1)",
    "t = grid.view(-1, 1)",
    "t = grid[x > 0]",
    "t = grid[grid.long()]",
    "t = grid[(grid > 0) & 1]",
    "t = grid[len(x) - 1 :, None]",
    "y = torch.ones(SHAPE, device=device)\nt = y[y.sum(1) > 0]",
    "t = x * SCALE",
    "t, _ = grid.chunk(2)",
    "t = torch.cat(tensors=[grid, grid])",
    "t = torch.abs(x * SCALE)",
    "_, *_, t = x * 2, x * 3, x * 4, grid * 2",
]
INTEGERS = [
    "t = ids.to(x.device)",
    "t = (x > 0) & (x < 2)",
    "t = ids * 2\nfirst = t[0]",
    "t = ids * 2\ntop = torch.max(t)",
    "t = ids * 2\ndef show(values):\n    print(values)\nshow(t)",
]
MAYBE_FLOATS_OR_EMPTY = [
    "t = ids / 2",
    "t = torch.zeros(0, dtype=torch.long, device=device)",
    "t = ids[ids > 9]",
    "t = torch.arange(0, 4, 0, device=device)",
    "t = ids * 2\nsame = t.contiguous()\nsame.data = x * 2",
    "t = (x > 0) / (x < 2)",
    "t = ids.float()",
    "t = ids.exp()",
    "t = ids.to(x.dtype)",
    "t = ids.to(device, dtype=torch.half)",
    "t = torch.arange(4, device=device, **OPTIONS)",
    "t = torch.arange(4, out=x * 2)",
    "t = torch.arange(+3, 1, device=device)",
    # Code that is given the tensor may resize it.
    "t = ids * 2\nbuffers.recycle(t)",
    "t = ids * 2\nfrom buffers import recycle\nrecycle(t)",
    "t = ids * 2\ndef show(t=t):\n    recycle(t)\nshow()",
    "t = ids * 2\ndef show(values):\n    recycle(values)\nshow(t)",
    "t = ids * 2\ndef show(*values):\n    recycle(values)\nshow(t)",
    "t = ids * 2\n@recycling\ndef show(values):\n    print(values)\nshow(t)",
    "t = ids * 2\ndef show(a, b, c=None):\n    recycle(c)\nshow(*PAIR, t)",
    "t = ids * 2\ndef show(values):\n    show(values)\n    recycle(values)\nshow(t)",
]


def assert_level(lines, before, after, safe):
    before, after = (step(f"{lines}\nreturn {use}") for use in (before, after))
    assert_rewritten(before, after, BUILTIN, safe, runs=safe)


@pytest.mark.parametrize("lines", ONE_DIMENSION + MAYBE_OTHER_DIMENSIONS)
def test_rank(lines):
    assert_level(lines, "any(t)", "bool(t.any())", safe=lines in ONE_DIMENSION)


@pytest.mark.parametrize("lines", INTEGERS + MAYBE_FLOATS_OR_EMPTY)
def test_dtype_and_size(lines):
    assert_level(lines, "sum(t)", "t.sum(0)", safe=lines in INTEGERS)


@pytest.mark.parametrize(
    ("lines", "safe"),
    [
        ("y += 1", True),
        ("y += weight", False),
        ("y.add_(weight)", False),
        ("y.real = weight", False),
        ("torch.index_put_(y, (torch.arange(3),), weight)", False),
        ("y = torch.as_tensor(weight)", False),
    ],
)
def test_gradient(lines, safe):
    start = "import torch\nweight = torch.ones(3, requires_grad=True)\ny = torch.ones(3)\n"
    before, after = (f"{start}{lines}\nt = y * 2\n{to}t.pin_memory()\n" for to in ("", "t = "))
    assert_rewritten(before, after, "TSY206", safe, runs=False)


def test_a_complex_factor_would_not_fit_in_place():
    lines = "t = torch.ones(3).pin_memory()\nt = t * 1j\nt.cuda(non_blocking=True)"
    assert_left_alone(f"import torch\n{lines}\n", "TSY201")


HELPER = "def is_over(flags):\n    recycle(flags)\n    return {}"


@pytest.mark.parametrize(
    ("argument", "is_tensor"),
    [
        ("x > x.median()", True),
        ("torch.abs(load())", True),
        ("[True]", False),
        ("not x", False),
        ("2 in ids", False),
        ("x.tolist()", False),
        ("x.max(0)", False),
        ("torch.where(x > 0)", False),
    ],
)
def test_being_a_tensor_at_all(argument, is_tensor):
    body = f"return is_over(x > 0), is_over({argument})"
    before, after = (step(body, HELPER.format(use)) for use in ("any(flags)", "bool(flags.any())"))
    assert_rewritten(before, after if is_tensor else before, BUILTIN, runs=False)


@pytest.mark.parametrize("made", ["load()", "store.load()"])
def test_what_unknown_code_returns_may_be_shared(made):
    body = f"y: torch.Tensor = {made}\nfor i in range(3):\n    pprint(y[i].item())"
    assert_left_alone(step(body), "TSY103")


@pytest.mark.parametrize(
    ("device", "safe"),
    [("'cuda'", True), ("f'cuda:{len(x) - 4}'", True), ("options.device", False)],
)
def test_device(device, safe):
    before, after = f"return torch.ones(2).to({device})", f"return torch.ones(2, device={device})"
    assert_rewritten(step(before), step(after), "TSY107", safe, runs=False)


@pytest.mark.parametrize(
    ("lines", "is_cuda"),
    [
        ("where = torch.device('cuda')", True),
        ("where = torch.device(sys.argv[1])", False),
        ("where = torch.device(type=sys.argv[1])", False),
        ("where = best_device('cuda')", False),
        ("where = 'cuda' if on_linux else f''", False),
        ("where = 'cuda'\nwhere = where if on_linux else 'mps'", False),
        ("where = 'cuda'\nfrom settings import *", False),
    ],
)
def test_backend(lines, is_cuda):
    made = "torch.tensor([1, 2], device=where)", "torch.tensor([1, 2]).to(where, non_blocking=True)"
    before, after = (step(f"return {each}", f"fallback = 'mps'\n{lines}") for each in made)
    after = after if is_cuda else after.replace("=True", "=torch.cuda.is_available()")
    assert_rewritten(before, after, "TSY107", runs=False)
