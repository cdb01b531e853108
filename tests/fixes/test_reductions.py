"""What becomes of a builtin's result decides how it is rewritten."""

import pytest
from stepping import assert_left_alone, assert_rewritten, mended, step

BUILTIN = "TSY101"
SAFE = {
    "return -any(x)": "return -bool(x.any())",
    "return [n for n in range(2) if any(x)]": "return [n for n in range(2) if x.any()]",
    "return int(max(ids))": "return int(ids.max(0).values)",
    "print('top', max(ids), device)": "print('top', ids.max(0).values, device)",
    "try:\n    return max(ids + 1)\nexcept ValueError:\n    pass": (
        "try:\n    return (ids + 1).max(0).values\nexcept ValueError:\n    pass"
    ),
    "return max(ids.clone())": "return ids.clone().max(0).values",
    "return max((ids + 1).flatten())": "return (ids + 1).flatten().max(0).values",
}
UNSAFE = {
    "return max(x * 2)": "return (x * 2).max(0).values",  # the builtin can skip a NaN
    # The builtin gives a view, which would show a later change.
    "return dict.fromkeys('a', max(ids))": "return dict.fromkeys('a', ids.max(0).values)",
    "print(max(ids), ids.tolist())": "print(ids.max(0).values, ids.tolist())",
    "return max(ids.flatten())": "return ids.flatten().max(0).values",
    "return max(torch.flatten(ids))": "return torch.flatten(ids).max(0).values",
}
LEFT_ALONE = [
    "pick = max if len(x) > 9 else min\nreturn pick(ids)",
    "pick = max if len(x) > 9 else min\nreturn x / pick(ids.sum(), 1)",
    "return x / max(ids.sum(), 0.5)",
    "return x / max(ids.sum(), len(x))",
    "return max(ids.sum(), 99)",
    "return 100 // max(ids.sum(), 99)",
    "return max(ids.sum(), 99) / 2",
]


@pytest.mark.parametrize(("before", "after"), [*SAFE.items(), *UNSAFE.items()])
def test_the_builtin_becomes_a_method(before, after):
    assert_rewritten(step(before), step(after), BUILTIN, safe=before in SAFE)


@pytest.mark.parametrize("body", LEFT_ALONE)
def test_the_builtin_stays(body):
    assert_left_alone(step(body), BUILTIN)


def test_another_file_may_script_the_function():
    source = step("return any(ids)")
    assert mended(source, BUILTIN, unsafe=False, beside="torch.jit.script(step)") == source
    assert mended(source, BUILTIN, unsafe=False) == step("return bool(ids.any())")


def test_the_top_level_is_never_scripted():
    source = "import torch\ndone = torch.ones(3).cuda()\nresult = {}\n"
    after = mended(source.format("any(done)"), BUILTIN, False, beside="torch.jit.script(step)")
    assert after == source.format("bool(done.any())")
