"""Valid but senseless torch programs, dense in everything that inference handles."""

import random

from flake8_torchsync.knowledge import operations

HEADER = """\
import contextlib, functools, math, time
import numpy as np
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader
a = torch.rand(4, 4, device="cuda")
b = torch.rand(4, 4).pin_memory()
c = time.time()
d = torch.cuda.Event(enable_timing=True)
"""
LEAVES = (
    "{v}|{v}|{v}|{v}|{v}|self.{v}|0|3|-1|0.5|True|None|...|'cuda'|'cpu'|[]|()|{{}}|torch.half|"
    "time.time()|time.time() - {v}|torch.cuda.is_available()|torch.cuda.synchronize()|super()"
).split("|")
FORMS = (
    "({e} + {e})|({e} % {e})|({e} * {e})|({e} - {e})|({e} & {e})|(~{e})|(not {e})|({e} > {e})|"
    "({e} == {e} < {e})|({e} in {e})|({e} is None)|({e} and {e})|({e} or {e})|"
    "({e} if {e} else {e})|[{e}, *{e}]|({e}, {e})|{{'k': {e}, **{e}}}|{{'k': {e}}}|f'{{ {v} }}'|"
    "{v}[{e}]|{v}[{e}:{e}, {e}]|{v}['k']|({e}).{attribute}|[{e} for {v} in {v} if {e}]|"
    "{{{v}: {e} for {v}, {v} in {v}.items()}}|(lambda {v}: {e})|{function}({arguments})|"
    "{function}({arguments})|({e}).{method}({arguments})|{v}.{method}({arguments})|"
    "{operation}({arguments})|{v}({arguments})|{v}.to({e}, non_blocking=True)|"
    "{v}.copy_({e}, non_blocking=True)|{v}.to('cpu', non_blocking=True)"
).split("|")
STATEMENTS = (
    "{v} = {e}|{v} = {e}|{v} = {e}|{e}|{e}|{v}, *{v} = {e}|{v}, {v} = {e}, {e}|{v} += {e}|"
    "{v}[{e}] = {e}|{v}[{e}] -= {e}|self.{v} = {e}|self.{v}['k'] = {e}|{v}: torch.Tensor = {e}|"
    "assert {e}, {e}|del {v}|{v}.data = {e}|[] = {e}"
).split("|")
BLOCKS = (
    "if {e}:|if {e}:~else:|if {e}:~elif {e}:|for {v} in {e}:|for {v}, {v} in {e}:~else:|"
    "while {e}:|with {e} as {v}, {e}:|try:~except E as {v}:~finally:|class K(K):|"
    "def f(self, a, b=None, *c, d: torch.Tensor = 1):|def forward(self, a, b):|"
    "def __init__(self, c):|@f\n{indent}def g(a):|@contextlib.contextmanager\n{indent}def g():|"
    "def __enter__(self):|def training_step(self, a, b):"
).split("|")
WORDS = {
    "v": list("abcd"),
    "attribute": "shape device data grad T loss is_cuda type values a".split(),
    "function": (
        "any sum max sorted float int range print len zip enumerate isinstance getattr setattr "
        "list dict map next abs str math.isnan np.mean np.copyto f g K K.apply self.f DataLoader "
        "torch.tensor torch.zeros torch.compile torch.device torch.nn.Linear torch.nn.Parameter "
        "torch.is_tensor torch.profiler.profile torch.cuda.FloatTensor torch.save functools.partial"
    ).split(),
    "method": (
        "item cpu cuda to type numpy pin_memory copy_ sum max float view append pop update items "
        "format record synchronize elapsed_time backward step register_buffer compile f forward"
    ).split(),
    "operation": sorted(name.replace("Tensor.", "a.") for name in operations.names()),
    "keyword": "device dim dtype pin_memory non_blocking out as_tuple".split(),
}


class Writer:
    """Fills a template's fields, each with a fresh random choice."""

    def __init__(self, chance, depth, indent=""):
        self.chance, self.depth, self.indent = chance, depth, indent

    def __getitem__(self, field):
        chance = self.chance
        if field == "indent":
            return self.indent
        if field == "e":
            form = chance.choice(FORMS if chance.random() < self.depth * 0.35 else LEAVES)
            return form.format_map(Writer(chance, self.depth - 1))
        if field == "arguments":
            parts = [self["e"] for _ in range(chance.randrange(4))]
            parts += chance.choice([[], [], ["*a"], ["**b"], [f"{self['keyword']}={self['e']}"]])
            return ", ".join(parts)
        return chance.choice(WORDS[field])


def block(chance, level):
    indent = "    " * level
    writer = Writer(chance, 2, indent)
    for _ in range(chance.randint(1, 4) if level else 16):
        if level < 3 and chance.random() < 0.3:
            for header in chance.choice(BLOCKS).split("~"):
                yield indent + header.format_map(writer)
                yield from block(chance, level + 1)
        else:
            yield indent + chance.choice(STATEMENTS).format_map(writer)
    if level and chance.random() < 0.3:
        ending = chance.choice(["return {e}", "return {e}", "yield {e}", "break", "raise {e}"])
        yield indent + ending.format_map(writer)


def random_program(seed):
    return HEADER + "\n".join(block(random.Random(seed), 0)) + "\n"


# Each of these takes the place of a commoner word.
STREAM_WORDS = {
    "...": "side",
    "torch.half": "torch.cuda.stream(side)",
    "torch.cuda.is_available()": "torch.cuda.current_stream()",
    "super()": "torch.distributed.irecv(a)",
    ".compile(": ".wait_stream(",
    ".format(": ".record_stream(",
    ".type(": ".wait(",
    ".update(": ".register_forward_hook(",
    "math.isnan(": "torch.cuda.graph(",
    "np.copyto(": "torch.distributed.batch_isend_irecv(",
    "np.mean(": "torch.nn.Sequential(",
    "torch.is_tensor(": "torch.distributed.all_reduce(",
    "torch.profiler.profile(": "torch.optim.SGD(",
    "torch.cuda.FloatTensor(": "torch.cuda.set_device(",
    "setattr(": "reversed(",
}


def random_stream_program(seed):
    body = "\n".join(block(random.Random(seed), 0))
    for word, replacement in STREAM_WORDS.items():
        body = body.replace(word, replacement)
    return f"{HEADER}side = torch.cuda.Stream()\nwith side:\n    a += 1\n{body}\n"
