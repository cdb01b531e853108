"""torch.compile builds the same graphs, with the same results, while the hooks are in place."""

import contextlib

import pytest
import torch
from torch import nn

from flake8_torchsync.runtime.tracing import sources
from flake8_torchsync.runtime.tracing.tracer import Tracer
from flake8_torchsync.runtime.watching import hooks, patches


class Tagged(torch.Tensor):
    pass


class Logged(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, args=(), kwargs=None):
        return super().__torch_function__(function, types, args, kwargs or {})


def subclass(compile, t):
    function = compile(lambda x: x.to(torch.float64).cpu() + 1, fullgraph=True)
    return lambda: function(t.as_subclass(Tagged))


def subclass_with_override(compile, t):
    function = compile(lambda x: x.to(torch.float64).sin())
    return lambda: function(t.as_subclass(Logged))


def unbound(compile, t):
    function = compile(lambda x: torch.Tensor.to(x, torch.float64).clone().copy_(x), fullgraph=True)
    return lambda: function(t)


def with_breaks(compile, t):
    def function(x):
        x = torch.ops.aten.sin(x.to(torch.float64))
        if x.is_cuda:
            torch.cuda.synchronize()
            torch.cuda.current_stream().record_event().synchronize()
            torch.cuda.empty_cache()
        return torch.compiler.disable(torch.neg)(x).cpu() + x.sum().item()

    return lambda: compile(function)(t)


def modules(compile, t):
    model = nn.Sequential(nn.Linear(2, 2), nn.Sequential(nn.Linear(2, 2), nn.ReLU())).to(t.device)
    model[0].register_forward_hook(lambda module, inputs, outputs: outputs * 2)
    whole, called = compile(model, fullgraph=True), compile(lambda x: model(x), fullgraph=True)
    in_place = nn.Sequential(model).to(t.device)
    in_place._compiled_call_impl = compile(in_place._call_impl)  # as `.compile()` does
    return lambda: whole(t) + called(t) + in_place(t)


def training(compile, t):
    model = nn.Linear(2, 2).to(t.device)
    optimizer = torch.optim.Adam(model.parameters())

    @compile
    def step():
        optimizer.zero_grad()
        model(t).sum().backward()
        optimizer.step()
        return model.weight.clone()

    return step


def exported(compile, t):
    class Cast(nn.Module):
        def forward(self, x):
            return torch.Tensor.to(x, torch.float64).to(torch.float16)

    return lambda: torch.export.export(Cast(), (t,), strict=True).module()(t)


@contextlib.contextmanager
def hooked(device):
    with contextlib.ExitStack() as undo:
        if device == "cuda":
            undo.callback(Tracer().finish)
        else:
            patches.compiler.follow(undo)
            hooks._wrap_copies(pytest.fail, undo)
            hooks._wrap_operators(undo)
            sources.optimizers(lambda source: None, lambda: None, undo)
            sources.modules(lambda source: None, undo)
        yield


def outcome(program, device, first, later):
    graphs = []

    def compile(function, **options):
        return torch.compile(function, backend=backend, **options)

    def backend(graph, inputs):
        graphs.append([node.target for node in graph.graph.nodes if node.op != "placeholder"])
        return graph

    torch.compiler.reset()
    torch.manual_seed(0)
    with first:
        step = program(compile, torch.ones(2, device=device))
        results = [step().tolist() for _ in range(3)]
    with later:
        results.append(step().tolist())
    return graphs, results


PROGRAMS = [subclass, subclass_with_override, unbound, with_breaks, modules, training, exported]
DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
PLAIN = contextlib.nullcontext()


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("program", PROGRAMS)
def test_graphs_and_results_are_the_same(program, device):
    plain = outcome(program, device, PLAIN, PLAIN)
    assert plain[0] or program is exported
    assert outcome(program, device, hooked(device), hooked(device)) == plain
    if program is not training:  # the compiler guards the number of optimizer hooks
        assert outcome(program, device, PLAIN, hooked(device)) == plain


def test_wrapped_methods_keep_their_identity_on_the_class():
    before = torch.Tensor.to, dict(vars(nn.Module))
    with hooked("cpu"):
        assert (torch.Tensor.to, nn.Module.__call__) == (before[0], before[1]["__call__"])
        assert nn.LazyLinear(2).to(torch.float64).weight.dtype == torch.float64
        assert torch.jit.script(nn.Linear(2, 3))(torch.ones(2)).shape == (3,)
    assert "to" not in vars(torch.Tensor) and vars(nn.Module) == before[1]


def test_warnings_and_errors_of_operators_reach_python(capfd):
    with hooked("cpu"):
        with pytest.warns(UserWarning, match="degrees of freedom"):
            assert torch.ops.aten.std(torch.ones(1)).isnan()
        with pytest.raises(IndexError):
            torch.ops.aten.select.int(self=torch.ones(1), dim=0, index=5)
    assert capfd.readouterr().err == ""
