from hypothesis import given, settings
from hypothesis import strategies as st

from flake8_torchsync.model import values
from flake8_torchsync.model.values import Device, Kind, Value, join
from flake8_torchsync.syntax import nodes

SITES = [nodes.Name(1, "a"), nodes.Name(2, "b")]
LEAVES = (
    st.just(values.NONE)
    | st.builds(
        Value,
        kind=st.sampled_from(
            [k for k in Kind if k not in (Kind.NONE, Kind.MODULE) and k not in values.CONTAINERS]
        ),
        device=st.sampled_from(Device),
        marks=st.integers(0, 8191),
        dtype=st.sampled_from([None, "bool", "int"]),
        rank=st.sampled_from([None, 0, 1]),
        pinned=st.sampled_from([None, True, False]),
        const=st.sampled_from([None, 2, "cuda"]),
        items=st.none(),
        element=st.none(),
        depth=st.just(0),
        sites=st.frozensets(st.sampled_from(SITES)),
        lost=st.sampled_from([None, tuple(SITES)]),
        origin=st.sampled_from([None, *SITES]),
        guard=st.sampled_from([None, values.RARELY]),
        **dict.fromkeys(
            ("built_in", "name", "module", "function", "cls", "run", "given"), st.none()
        ),
        targets=st.just(()),
    )
    | st.sampled_from(["torch", "numpy", "tqdm"]).map(values.named)
)
CONTAINER = st.sampled_from(values.CONTAINERS)
VALUES = st.recursive(
    LEAVES,
    lambda inner: (
        st.builds(values.many, CONTAINER, inner)
        | st.builds(values.fixed, CONTAINER, st.lists(inner, max_size=2))
    ),
    max_leaves=4,
)


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(VALUES, VALUES, VALUES)
def test_join_is_commutative_associative_and_idempotent(a, b, c):
    assert join(a, b) == join(b, a)
    assert join(join(a, b), c) == join(a, join(b, c))
    assert join(a, a.but()) == a
