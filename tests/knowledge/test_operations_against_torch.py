"""The operation table against the installed torch, as far as a CPU can show."""

# ruff: noqa: E402
from importlib.resources import files

import pytest

torch = pytest.importorskip("torch")

from operation_cases import ADVICE, cases, conditions
from operation_table import catalog, facts, parameters, samples
from operation_table.describe import describe, is_tensor_only

from flake8_torchsync.knowledge.operations import lookup, names
from flake8_torchsync.knowledge.operations.waits import WAITS

HEADER = (
    (files("flake8_torchsync.knowledge.operations") / "table.tsv").read_text().partition("\n")[0]
)
SOURCE_VERSION = HEADER.split()[-1].removesuffix(".")

pytestmark = pytest.mark.skipif(
    torch.__version__ < SOURCE_VERSION, reason=f"the table describes torch {SOURCE_VERSION}"
)


def test_the_table_names_every_public_callable_and_nothing_else():
    assert set(names()) == set(catalog.public_names())


@pytest.mark.parametrize("namespace", sorted({name.rpartition(".")[0] for name in names()}))
def test_each_row_is_what_torch_does(namespace):
    for name in names():
        if name.rpartition(".")[0] == namespace:
            # `tensor_only` depends on the versions of other libraries too.
            row = lookup(name)._replace(wait=None, tensor_only=False)
            assert row == describe(name)._replace(tensor_only=False)


def test_no_look_alike_has_a_method_that_proves_a_tensor():
    proofs = [name.removeprefix("Tensor.") for name in names() if lookup(name).tensor_only]
    assert [method for method in proofs if not is_tensor_only(method)] == []


def test_stated_facts_name_real_operations():
    stated = {*facts.STATED, *facts.TENSOR_OVERLOADS_THAT_READ, *facts.SIZES_FROM}
    stated |= {f"Tensor.{method}" for method in facts.COMMON_METHODS}
    assert stated - set(names()) == set()


def test_every_listed_sample_runs():
    used = {samples.key(name) for name in names() if samples.plain_samples(name)}
    assert set(samples.listed()) - used == set()


def test_the_dispatcher_sees_a_read_exactly_for_the_listed_numbers():
    # These read below the dispatcher, or do not accept a GPU tensor there.
    unseen = {*facts.TENSOR_OVERLOADS_THAT_READ, "torch.histogramdd"}
    unseen |= {"torch.tensor_split", "Tensor.tensor_split"}
    wrong, tried = [], []
    for name in set(names()) - unseen:
        operation = lookup(name)
        for sample in samples.plain_samples(name) if not operation.wait else ():
            for parameter, listed in parameters.candidates(operation, sample).items():
                for read in parameters.reads(parameter, [sample]):
                    tried.append(listed)
                    if read != listed:
                        wrong.append(f"{sample}: {parameter.name}")
    assert not wrong, "\n".join(wrong)
    assert tried.count(True) > 500 and tried.count(False) > 20


def test_the_dispatcher_sees_the_reads():
    # `tolist` copies the memory without an operator.
    for name in {name for name, wait in WAITS.items() if wait.cause == "read"} - {"Tensor.tolist"}:
        assert parameters.host_reads(cases(name)[0].build()) > 0, name


def test_every_operator_whose_shape_depends_on_data_has_a_wait():
    dynamic = {
        name
        for name in names()
        for overload in catalog.overloads(name)
        if torch.Tag.dynamic_output_shape in overload.tags
    }
    assert "torch.nonzero" in dynamic
    assert dynamic - set(WAITS) == set()


@pytest.mark.parametrize("name", WAITS)
def test_the_cases_try_each_condition_of_a_wait_both_ways(name):
    calls = [sample.build() for sample in cases(name)]
    outcomes = [conditions(call) for call in calls]
    assert any(all(outcome.values()) for outcome in outcomes)
    for field in outcomes[0]:
        assert any(not outcome[field] for outcome in outcomes), field
    for call in calls:
        call()


@pytest.mark.parametrize(("faulty", "advised"), ADVICE)
def test_the_advice_keeps_the_result(faulty, advised):
    before, after = (samples.evaluate(source, samples.Inputs()) for source in (faulty, advised))
    torch.testing.assert_close(after, torch.as_tensor(before))
