"""The advice for a wait fits what its value is used for."""

from textwrap import indent

import pytest

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check

HEAD = """\
import math
import torch
import torch.nn.functional as F
from torch import Tensor
def train_step(x: Tensor, y: Tensor, mask: Tensor, parts: list[Tensor], env, total, limit):
"""
ANY_READ = "go on with `"
ANY_TEST = "decide it from what the host knows"
AT_ONCE = "read them all with one `x.tolist()`"
TOTAL = "and `float(total)`"
SIZE = "keep that number on the host"
LOG = "do it every N steps"
NEEDED = "the host needs it"
CLAMP = "use `x.clamp(max=limit)`"
SELECT = "select with `torch.where`"
SKIP = "drop the test, and use"
SHORTCUT = "drop the test and always take the general path"
LATER = "let the code that shows or checks it read it only every N steps"
METER = "let `env.meter` add up"
FULL_SHAPE = "keep the full shape with `torch.where("
ANY_SHAPE = "if the code that follows allows"


def message_for(body):
    [finding] = check(HEAD + indent(body, "    ") + "\n", Settings(strict=True))
    return finding.message


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("low, high = x.tolist()", ANY_READ),
        ("return sorted(range(8), key=lambda i: x[i].item())", ANY_READ),
        ("for row in x:\n    env.add(row.item())", AT_ONCE),
        ("for row in x:\n    env.last = row.cpu()", ANY_READ),
        ("for i in range(8):\n    env.add((x * i)[i].item())", "a loop takes it from a larger"),
        ("for part in parts[1:]:\n    env.add(part.item())", ANY_READ),
        ("env.draw(x.cpu())", NEEDED),
        ("env.draw(x.tolist())", NEEDED),
        ("return x.cpu()", NEEDED),
        ("yield x.tolist()", NEEDED),
        ("token = x.item()\nyield token", NEEDED),
        ("yield {'loss': x.item()}", LATER),
        ("env.text += env.decode([x.item()])", NEEDED),
        ("linear_sum_assignment(x.cpu())", NEEDED),
        ("return y, mask, x.cpu()", "work out on the GPU what is shown"),
        ("env.stats.update({'top': x.item()})", LATER),
        ("return y, x.cpu()", NEEDED),
        ("return env.loss.cpu()", "work out on the GPU what is shown"),
        ("env.text = f'{x.item()}'", LOG),
        ("env.text = '%f' % x.item()", LOG),
        ("env.text = '{}'.format(x.item())", LOG),
        ("return format(x.item())", ANY_READ),
        ("return np.log(x.item())", ANY_READ),
        ("print(env.names[x.item()])", ANY_READ),
        ("print(x.tolist()[0])", LOG),
        ("env.last = env.meter.update(x.item())", ANY_READ),
        ("env.use(env.meter.update(x.item()))", ANY_READ),
        ("env.meter.update(x.cpu())", ANY_READ),
        ("env.meter.update_(x.item())", ANY_READ),
        ("env.meter.update(dict(top=x.item()))", LATER),
        ("env.losses.append(x.item())", "`torch.stack(env.losses)"),
        ("env.kept['top'].append(x.item())", "`torch.stack(env.kept['top'])"),
        ("env.stats['top'].append(x.cpu())", "convert them all after the loop"),
        ("return env.scale(env.loss, x.item())", ANY_READ),
        ("loss = x.item()", ANY_READ),
        ("print([part.item() for part in parts])", LOG),
        ("return {'loss': x.item()}", LATER),
        ("env.stats['top'] = x.item()", LATER),
        ("env.stats['top'].append(x.item())", LATER),
        ("env.meter.update(x.item(), 8)", METER),
        ("env.meter.add('loss', x.item())", METER),
        ("env.meter.update({x.item(): y})", ANY_READ),
        ("return [part.item() for part in parts]", "`torch.stack` the tensors"),
        (
            "return torch.multinomial(x.cpu(), 1).to(y.device, non_blocking=limit)",
            "drop both moves",
        ),
        ("return math.log10(x.item())", ANY_READ),
        (
            "for i in range(8):\n    y = env.work(y, x.sum(1).tolist())",
            "read it once before the loop",
        ),
        ("for i in range(8):\n    x = env.work(y, x.sum(1).tolist())", NEEDED),
        ("for i in range(8):\n    x.add_(1)\n    env.work(int(x))", ANY_READ),
        ("for i in range(8):\n    y.backward()\n    env.work(int(x))", ANY_READ),
        ("for row in x:\n    env.work(int(row * 0.3))", AT_ONCE),
        ("for row in x:\n    env.work(int(row * y))", ANY_READ),
        ("for row in x:\n    env.work(int(row.data))", AT_ONCE),
        ("for i in range(8):\n    env.work(int(x.grad))", ANY_READ),
        ("for i in range(8):\n    env.work(int(x.bernoulli()))", ANY_READ),
        ("for i in range(8):\n    if x:\n        env.work()", ANY_TEST),
        (
            "for row in x:\n    env.work(int(row.max() - row.min()))",
            "a loop takes it from a larger",
        ),
        ("for row in x:\n    env.work(int(row.max() - y.min()))", ANY_READ),
        ("for i in range(8):\n    env.work(x[i, 0].item())", "read the part of `x` that it needs"),
        ("env.draw(float(x))", ANY_READ),
        ("state = env.step(x.item())", NEEDED),
        ("state = env.scale(x.item())", ANY_READ),
        ("loss = step(x.item())", ANY_READ),
        ("env.scheduler.step(x.item())", ANY_READ),
        ("return y.view(x.item(), -1)", SIZE),
        ("return range(x.item())", SIZE),
        ("total += x.item()", TOTAL),
        ("total += int(x)", "and `int(total)`"),
        ("total += math.sqrt(x)", ANY_READ),
        ("total += round(x.item())", ANY_READ),
        ("total *= x.item()", ANY_READ),
        ("total = total + x.item()", TOTAL),
        ("total = total + round(x.item())", ANY_READ),
        ("total = total * x.item()", ANY_READ),
        ("total = limit + x.item()", ANY_READ),
    ],
)
def test_a_read(body, advice):
    assert advice in message_for(body)


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("n = x.item()\nn = n + 1\nreturn range(n)", SIZE),
        ("n = x.item()\nn = 8\nreturn range(n)", ANY_READ),
        ("n = x.item()\nenv.sizes = range(n)\nreturn n", SIZE),
        ("n = x.item()\nprint(n)\ntotal += n", LATER),
        ("n = x.item()\nprint(n)\nreturn n", ANY_READ),
        ("loss = x.item()\nprint(loss)\nreturn loss", LATER),
        ("loss = x.item()\nreturn loss, y", LATER),
        ("n = x.item()\nreturn n, env.loss", ANY_READ),
        ("if limit:\n    n = x.item()\nprint(n)", LATER),
        ("n = x.item()\nassert isinstance(n, float)\nenv.meter.update(n)", METER),
        ("n = x.sum().item()\nreturn env.loss / max(n, 1)", "divide by `x.sum().detach()`"),
        ("n = x.item()\nenv.use(env.loss * n)", ANY_READ),
        ("n = x.cpu()\nenv.top = env.loss / n", ANY_READ),
        ("n = x.cpu()\nreturn range(n.shape[0])", ANY_READ),
        ("n = x.sum().item()\nreturn n / env.loss", LATER),
        ("n = round(x.item())\nprint(n)", LATER),
        ("n = round(x.item())\ntotal += n", ANY_READ),
    ],
)
def test_a_read_into_a_variable(body, advice):
    assert advice in message_for(body)


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("if x > 0:\n    print('positive')", LOG),
        ("if x > 0:\n    env.reset()", ANY_TEST),
        ("if x > limit:\n    x = limit", CLAMP),
        ("if x > limit:\n    x = torch.tensor(limit)", CLAMP),
        ("if x > limit:\n    x = limit\n    env.reset()", ANY_TEST),
        ("if x != limit:\n    x = limit", ANY_TEST),
        ("if x > limit:\n    y = limit", ANY_TEST),
        ("if x > limit:\n    x = 0", SELECT),
        ("if x > limit:\n    x = env.draw(limit)", ANY_TEST),
        ("if x > limit:\n    x = env.tensor()", ANY_TEST),
        ("if mask.any():\n    x[mask] = 0", SKIP),
        ("if mask.any():\n    x[mask] = 0\nelse:\n    env.reset()", ANY_TEST),
        ("if mask.all():\n    x[mask] = 0", SHORTCUT),
        ("if mask.any():\n    x[:1] = 0", SHORTCUT),
        ("if mask.any():\n    env.reset()", ANY_TEST),
        ("if mask.sum() == 0:\n    return x", SHORTCUT),
        ("if x <= 0:\n    print('none')\n    y = mask\nelse:\n    y = y / x", SHORTCUT),
        ("if not mask.any():\n    return", ANY_TEST),
        ("if x.isnan().any():\n    x = y", ANY_TEST),
        ("if mask.sum() > 0:\n    env.stats['top'] = x", ANY_TEST),
        ("if x > 1:\n    raise ValueError", "check it every N steps"),
        ("if x > 1:\n    total = x * limit\n    env.reset()", ANY_TEST),
        ("if x > 1:\n    total = x * env.draw()", ANY_TEST),
        ("if y:\n    top = env.draw()\n    x = x * top", ANY_TEST),
        ("if y:\n    env.reset()\n    x = x.clamp(0)", ANY_TEST),
        ("if y:\n    top = 9\n    env.reset()\n    x = x.clamp(top)", ANY_TEST),
        ("if mask.sum() > 3:\n    x[mask] = 0", ANY_TEST),
        ("if mask.sum() == 0:\n    x[mask] = 0", SHORTCUT),
        ("if mask:\n    x[mask] = 0", ANY_TEST),
        ("if mask.any():\n    return None", ANY_TEST),
        ("if mask.any():\n    y = x[:1]\nelse:\n    y = mask", ANY_TEST),
        ("if x > 0:\n    print('on')\nelse:\n    env.reset()", ANY_TEST),
        ("if x > limit:\n    return y", ANY_TEST),
        ("env.flag = x\nif env.flag:\n    env.reset()", ANY_TEST),
        ("if mask.sum() == 3:\n    return x", ANY_TEST),
        ("if mask.sum().item() != 0:\n    print('filled')\n    x[mask] = 0", SKIP),
        ("if x.isnan().any():\n    print('bad')\n    sys.exit(1)", "check it every N steps"),
        ("if x.isnan().any():\n    torch._assert(False, 'bad')", "check it every N steps"),
        ("if x.isinf().any():\n    top = 9\n    x = torch.clamp(x, max=top)", SELECT),
        ("if x > 1:\n    total = x * limit", SELECT),
        ("if x > 1:\n    total = max(0.1, total / 2)", SELECT),
        ("if mask.any():\n    x = x * 2", SELECT),
        ("if y:\n    x += 1", SELECT),
        ("if y:\n    x @= x", ANY_TEST),
        ("if y:\n    parts += [x]", ANY_TEST),
        ("if y:\n    x = x[:1]", ANY_TEST),
        ("if y:\n    x = x @ mask", ANY_TEST),
        ("if y:\n    x = x.sum()", ANY_TEST),
        ("if y:\n    x = x.clamp(0)", SELECT),
        ("if y:\n    x = torch.relu(x)", SELECT),
        ("if y:\n    x = F.relu(x)", SELECT),
        ("if y:\n    x = abs(x)", SELECT),
        ("if y:\n    x = float()", ANY_TEST),
        ("return x if y else mask", ANY_TEST),
        ("return F.relu(x) if y else F.relu(mask)", ANY_TEST),
    ],
)
def test_a_branch(body, advice):
    assert advice in message_for(body)


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("for row in x:\n    total += row[row > 0].sum()", FULL_SHAPE),
        ("kept = x[y > 0]\nkept += 1\nreturn kept.sum()", FULL_SHAPE),
        ("kept = x[y > 0]\nkept += 1\nreturn kept", ANY_SHAPE),
        ("env.kept['x'] = x[y > 0]", ANY_SHAPE),
        ("ids = torch.where(y > 0)\nenv.seen[ids] = env.mark", FULL_SHAPE),
        ("x[y > 0] = env.net(x[y > 0])", ANY_SHAPE),
        ("return env.net(x[y > 0], mask[0])", ANY_SHAPE),
        ("return F.l1_loss(x[y > 0], env.packed)", ANY_SHAPE),
        ("return F.l1_loss(x[y > 0], env.all[0])", FULL_SHAPE),
        ("ids = x[y > 0]\nenv.seen[ids] = env.mark", ANY_SHAPE),
        ("x[y > 0] = x[y > 0] * 2", "set all of `x` with `torch.where`"),
    ],
)
def test_a_selection(body, advice):
    assert advice in message_for(body)


def test_a_lost_pin_names_the_line_of_the_variable_that_loses_it():
    body = "a = torch.rand(8).pin_memory()\nb = torch.rand(8).pin_memory()\na = a + b"
    assert "`a` was pinned on line 6" in message_for(body)


LOOP = """\
import numpy as np, torch
def work(self, x: torch.Tensor, limit: torch.Tensor, parts: list[torch.Tensor]):
    total, sums, best = 0.0, np.zeros(8), 9.0
    for i in range(1000):
"""


@pytest.mark.parametrize(
    ("body", "advice"),
    [
        ("x[i].item()", "one `x.tolist()`"),
        ("parts[i].item()", ANY_READ),
        ("total += x.sum().item()", "`float(total)`"),
        ("self.total += x.sum().item()", "`float(self.total)`"),
        ("total += x.argmax().tolist()", ANY_READ),
        ("sums += x.sum().item()", ANY_READ),
        ("if x > limit:\n    x = limit", "`x.clamp(max=limit)`"),
        ("if x[0] < -1:\n    x[0] = -1", "`x[0].clamp(min=-1)`"),
        ("if best > limit:\n    best = limit", "`torch.where`"),
    ],
)
def test_what_the_neighbours_are(body, advice):
    [finding] = check(LOOP + indent(body, " " * 8), Settings())
    assert advice in finding.advice
