"""Whole loops: what a plan writes, and that the program then prints and returns the same."""

import difflib
import textwrap
import warnings

import pytest
import torch
from fixing import fix_one, outcome

from flake8_torchsync.config import Settings
from flake8_torchsync.engine import check

SCRIPT = """\
import io, sys, time
import numpy as np
import torch
from torch import nn
from tqdm import tqdm, trange

device = torch.device("cuda")
rows = torch.arange(43 * 4.0, device=device).view(43, 1, 4) % 7
model = nn.Linear(4, 1, bias=False).to(device).requires_grad_()
nn.init.ones_(model.weight)
{above}

def train(loader):
{body}


result = train(rows)
"""
STEP = "    loss = model(x).sum()\n    loss.backward()\n"
METER = """
class Meter:
    def __init__(self):
        self.val = self.sum = self.count = self.avg = 0

    def update(self, val, n=1):
        self.val = val
        self.sum += val * n
        self.count += n
        self.avg = self.sum / self.count

    def mean(self):
        return self.sum / self.count

    def rounded(self):
        return round(self.avg, 2)

    def __str__(self):
        return "{val:.1f} ({avg:.2f})".format(**self.__dict__)


class Board:
    def __init__(self, meters):
        self.meters = meters

    def show(self):
        print(*map(str, self.meters))
"""
PROGRESS = """
def progress(turn, text):
    parts = [str(turn)]
    parts.append(text)
    sys.stdout.write("\\r" + " ".join(parts))
"""
HITS = "\ndef hits(y):\n    return (y > 2).sum().item() * 100\n"
BAR = "bar = tqdm(loader, file=io.StringIO())\n"


def script(head, turn, tail="", above=""):
    body = f"{head}\n{STEP}{textwrap.indent(turn, '    ')}\n{tail}"
    return SCRIPT.format(above=above, body=textwrap.indent(body, "    "))


def metered(turn, tail="return round(losses.avg, 4)", meter=METER):
    head = "losses = Meter()\nboard = Board([losses])\nfor i, x in enumerate(loader):"
    return script(head, f"losses.update(loss.item(), len(x))\n{turn}", tail, meter)


def layered(setup, forward):
    above = f"""
class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = nn.Linear(4, 4)
        {setup}

    def forward(self, x):
        {forward}


net = Net().to(device)
"""
    return script("for x in loader:\n    y = net(x)", "", "return y, list(net.state_dict())", above)


def changed(line):
    """A loop that ends by handing back what this line computes."""
    return script(f"for i, x in enumerate(loader):\n    {line}", "", "return y")


def masked(mask, then="y = best"):
    lines = f"z = model(x) * rows[:4, 0]\nbest = z.flip(0) * 2\n{mask}\nbest[m] = z[m]\n{then}"
    return script("for x in loader:", lines, "return y")


# Each program, with the lines that its plan writes.
CURED = {
    "a bar with a counter": (
        script(
            f"total = 0\n{BAR}for i, x in enumerate(bar):",
            "total += loss.item()\nbar.set_postfix(loss=total / (i + 1))",
            "return total / len(loader), bar.postfix",
        ),
        "total += loss.detach()",
        "if i % 10 == 0 or i == len(loader) - 1:",
        "bar.set_postfix(loss=float(total) / (i + 1))",
        "return float(total) / len(loader), bar.postfix",
    ),
    "a bar with neither counter nor length": (
        script(f"{BAR}for x in bar:", "bar.desc = f'{loss:.1f}'", "return bar.desc"),
        "for step, x in enumerate(bar):",
        "if step % 10 == 0 or step + 1 >= (bar.total or 0):",
        "bar.desc = f'{loss:.1f}'",
    ),
    "a bar over a range, with its text prepared": (
        script(
            "bar = trange(1, len(loader), file=io.StringIO())\nfor i in bar:\n    x = loader[i]",
            "# Show it.\nlogs = {'loss': loss.item()}\nbar.set_postfix(\n    **logs\n)",
            "return bar.postfix",
        ),
        "if i % 10 == 0 or i == len(loader) - 1:",
        "# Show it.",
        "logs = {'loss': loss.item()}",
        "bar.set_postfix(",
        "**logs",
        ")",
    ),
    "a bar over nested targets": (
        script(
            "bar = tqdm(pair_loader, file=io.StringIO())\nfor _, (x, y) in bar:",
            "bar.desc = f'{loss:.1f}'",
            "return bar.desc, len(pair_loader)",
            "pair_loader = [(0, (row, row)) for row in rows]",
        ),
        "for step, (_, (x, y)) in enumerate(bar):",
        "if step % 10 == 0 or step == len(pair_loader) - 1:",
        "bar.desc = f'{loss:.1f}'",
    ),
    "a list that two branches add to": (
        script(
            "found = []\nfor i, x in enumerate(loader):",
            "if i > 20:\n    found.append(loss.item())\nelse:\n    found.append(-loss.item())",
            "return found",
        ),
        "found.append(loss.detach().clone())",
        "found.append(-loss.detach())",
        "if found:",
        "found = torch.stack(found).tolist()",
    ),
    "a loss that is read through NumPy": (
        script(
            "total = 0\nfor x in loader:",
            "total += loss.detach().cpu().numpy()",
            "return f'{total:.1f}'",
        ),
        "total += loss.detach()",
        "return f'{float(total):.1f}'",
    ),
    "ratios of counts": (
        script(
            "found = []\nfor x in loader:",
            "found.append((x > 2).sum().item() / 5)",
            "return [round(n, 12) for n in found]",
        ),
        "found.append((x > 2).sum().double() / 5)",
        "if found:",
        "found = torch.stack(found).tolist()",
    ),
    "a tensor that changes under another name": (
        metered("whole = loss\nwhole += 1", "return losses.val"),
        "losses.update(loss.detach().clone(), len(x))",
        "return float(losses.val)",
    ),
    "shapes repeated": (
        changed("y = torch.tensor([x.shape[-2:]] * 2, device=device)"),
        "y = torch.tensor([x.shape[-2:]] * 2).to(device, non_blocking=True)",
    ),
    "a list as the index of a transpose": (
        changed("y = rows.transpose(0, 2)[:, :, [0, 1]]"),
        "y = rows.transpose(0, 2)[:, :, :2].clone(",
        "memory_format=torch.contiguous_format",
        ")",
    ),
    "a line that is drawn over": (
        script(
            "for i, x in enumerate(loader, 1):",
            "print(f'\\r{i}/{len(loader)}: {loss.item()}', end='')",
        ),
        "if i % 10 == 0 or i == len(loader):",
        "print(f'\\r{i}/{len(loader)}: {loss.item()}', end='')",
    ),
    "a function that draws over a line": (
        script(
            "total = 0\nfor i, x in enumerate(loader):",
            "total += loss.item()\nprogress(i, '%.2f' % (\n    total / len(loader)))",
            above=PROGRESS,
        ),
        "total += loss.detach()",
        "if i % 10 == 0 or i == len(loader) - 1:",
        "message = '%.2f' % (float(total) / len(loader))",
        "progress(i, message)",
    ),
    "a meter": (
        metered("if i % 20 == 0:\n    print(losses, '%s' % losses.val)\n    board.show()"),
        "losses.update(loss.detach(), len(x))",
        "print(losses, '%s' % float(losses.val))",
        "return round(float(losses.avg), 4)",
    ),
    "a meter whose tensor changes later": (
        metered("loss /= 2", "return losses.val, round(losses.mean(), 4)"),
        "losses.update(loss.detach().clone(), len(x))",
        "return float(losses.val), round(float(losses.mean()), 4)",
    ),
    "a number that is returned": (
        script("total = 0\nfor x in loader:", "total += hits(x)", "return total, hits(rows)", HITS),
        "return (y > 2).sum() * 100",
        "return int(total), int(hits(rows))",
    ),
    "a table that a module keeps": (
        layered("self.table = torch.arange(4.0)", "return x * self.table.to(x.device)"),
        'self.register_buffer("table", torch.arange(4.0), persistent=False)',
    ),
    "a constant in forward": (
        layered("", "gain = torch.tensor([1.0, 2, 3, 4]).to(x.device)\n        return x * gain"),
        "self.register_buffer(",
        '"gain", torch.tensor([1.0, 2, 3, 4]), persistent=False',
        ")",
        "gain = self.gain.to(x.device)",
    ),
    "a factory under other operations": (
        changed("y = (torch.arange(4).view(-1, 1) * len(x)).to(device)"),
        "y = torch.arange(4, device=device).view(-1, 1) * len(x)",
    ),
    "one number repeated": (
        changed("y = torch.tensor([i] * len(x), device=device)"),
        "y = torch.full((len(x),), i, device=device)",
    ),
    "noise, which keeps its stream": (
        changed("y = torch.randn(len(x), 4).to(device)"),
        "y = torch.randn(",
        "len(x), 4, pin_memory=torch.cuda.is_available()",
        ").to(device, non_blocking=True)",
    ),
    "a list as an index": (
        changed("y = x.to(device)[:, [-1]]"),
        "y = x.to(device)[:, -1:].clone()",
    ),
    "a list as the index of an operand": (
        changed("z = model(x).expand(2, 4)\n    y = z[:, [0, 1]] * 2"),
        "y = z[:, :2] * 2",
    ),
    "a copy under a mask, which an alias and the gradient follow": (
        masked(
            "m = z < best\nalias = best", "y = alias.sum(), torch.autograd.grad(alias.sum(), z)"
        ),
        "best.copy_(torch.where(m, z, best))",
    ),
    "a range as an index": (
        changed("y = rows[torch.arange(2), 0]"),
        "y = rows[torch.arange(2, device=rows.device), 0]",
    ),
    "an array of indices": (
        changed("picks = np.arange(43)[i : i + 2]\n    y = rows[picks] + rows[picks, :1]"),
        "picks = torch.as_tensor(np.arange(43)[i : i + 2]).to(",
        "rows.device, non_blocking=True",
        ")",
    ),
    "a schedule from NumPy": (
        script(
            "for x in loader:\n    y = torch.from_numpy(KEPT).to(device)",
            "",
            "return y",
            "KEPT = np.sqrt(1 - np.linspace(0, 1, 9))",
        ),
        "y = torch.from_numpy(KEPT).to(device, non_blocking=True)",
    ),
}
SHOW = "bar.set_postfix(loss=loss.item())"
LEFT_ALONE = {
    "a mask of rows": masked("m = z.sum(1) < best.sum(1)"),
    "a mask of what has since grown": masked("m = best > 9\nbest = z = best.expand(4, 4, 4) + 1"),
    "a mask that was reduced": masked("m = z < best\nif len(x):\n    m = m.any(1)"),
    "a print": script("for i, x in enumerate(loader):", "print(i, len(loader), loss.item())"),
    "a bar beside a print": script(f"{BAR}for x in bar:", f"{SHOW}\nprint(loss.item())"),
    "a loop that may end early": script(f"{BAR}for x in bar:", f"{SHOW}\nif stop():\n    break"),
    "a bar on some turns": script(
        f"{BAR}for i, x in enumerate(bar):", f"if i != 42 + len(x):\n    {SHOW}"
    ),
    "a bar over a stream": script(f"{BAR}for x in bar:", SHOW, above="# IterableDataset"),
    "a bar whose text does work": script(
        f"{BAR}for x in bar:", "bar.set_postfix(loss=loss.item(), rate=decay())"
    ),
    "a text that is also logged": script(
        f"{BAR}for x in bar:", "text = f'{loss:.1f}'\nbar.set_description(text)\nlog(text)"
    ),
    "a line in two parts": script(
        "for i in range(43):\n    x = rows[i]", "print(f'\\r{loss}', end='')\nprint('.', end='')"
    ),
    "a line that is left standing now and then": script(
        "for i in range(43):\n    x = rows[i]",
        "print(f'\\r{loss}', end='')\nif i % 9 == 8:\n    print()",
    ),
    "a bar over one of two loaders": script(
        "if len(rows) > 9:\n    bar = tqdm(loader)\nelse:\n    bar = tqdm(other_loader)\n"
        "print(len(other_loader))\nfor x in bar:",
        SHOW,
    ),
    "a bar over a loader that may have been cut": script(
        f"print(len(loader))\nif short:\n    loader = islice(loader, 9)\n{BAR}for x in bar:", SHOW
    ),
    "a bar over a generator": script(
        f"loader = batches()\n{BAR}for x in bar:", SHOW, above="def batches():\n    yield from rows"
    ),
    "a meter whose text needs a number": metered(
        "", meter=METER.replace('"{val:.1f} ({avg:.2f})".format(**self.__dict__)', "self.rounded()")
    ),
    "a meter that hands out its attributes": metered(
        "",
        "return losses.mean()",
        METER.replace("return self.sum / self.count", "return vars(self)"),
    ),
    "a function that promises a number": script(
        "total = 0\nfor x in loader:", "total += hits(x)", "", HITS.replace("):", ") -> int:")
    ),
    "a table among averaged buffers": layered(
        "self.table = torch.rand(len(rows))", "return x * self.table.to(x.device), self.buffers()"
    ),
    "a table of a class that is no module": layered(
        "self.table = torch.rand(len(rows))", "return x * self.table.to(x.device)"
    ).replace("Net(nn.Module)", "Net(Base)"),
    "a line without a known end": script("for x in stream():", "print(f'\\r{loss}', end='')"),
    "a function that also logs": script(
        "for i in range(43):\n    x = rows[i]",
        "progress(i, '%.2f' % loss.item())",
        above=PROGRESS + "    log.info(text)\n",
    ),
    "a meter that is shown on each turn": metered("board.show()"),
    "a meter that is tested": metered("if losses.avg > 99:\n    break"),
    "a meter that leaves the function": metered("", "return losses"),
    "a meter's method that needs a number": metered("", "return losses.rounded()"),
    "a meter that keeps its best": metered(
        "", meter=METER.replace("self.val = val", "self.val = max(val, self.val)")
    ),
    "a meter that prints with %s": metered(
        "",
        meter=METER.replace('"{val:.1f} ({avg:.2f})".format(**self.__dict__)', '"%s" % self.avg'),
    ),
    "a function that is handed on": script(
        "total = 0\nfor x in loader:", "total += hits(x)", "return total, map(hits, rows)", HITS
    ),
    "a table that the host uses too": layered(
        "self.table = torch.arange(4.0)", "return x * self.table.to(x.device), self.table.numpy()"
    ),
    "a table that is changed": layered(
        "self.table = torch.rand(len(rows))", "return x * self.table.to(x.device).mul_(2)"
    ),
    "a table of a model that is halved": layered(
        "self.table = torch.rand(len(rows))", "return self.half() * self.table.to(x.device)"
    ),
    "a list with uneven steps": changed("y = rows[[0, 1, 3]]"),
    "an array that also indexes the host": changed(
        "picks = np.arange(43)[i : i + 2]\n    y = rows[picks], names[picks].tolist()"
    ),
}


def written(before, after):
    changes = difflib.ndiff(before.splitlines(), after.splitlines())
    return [line[1:].strip() for line in changes if line.startswith("+")]


def waits_in_loop(source):
    return [f for f in check(source, Settings(strict=True)) if f.loops or f.code == "TSY001"]


def at_the_end(source, device):
    """What a terminal shows, and the result."""
    printed, result = outcome(source, device)
    assert not isinstance(result, type)
    return [line.rpartition("\r")[2] for line in printed.split("\n")], result


@pytest.mark.parametrize("name", CURED)
def test_the_plan_clears_the_loop_and_changes_no_result(name):
    before, *lines = CURED[name]
    after, left_out = fix_one(before, unsafe=True)
    assert (written(before, after), left_out) == (lines, [])
    assert waits_in_loop(before)
    assert not check(after, Settings(strict=True))
    assert fix_one(before).source == before
    assert at_the_end(after, "cpu") == at_the_end(before, "cpu")


@pytest.mark.cuda
@pytest.mark.parametrize("name", CURED)
def test_on_a_gpu_the_waits_go_and_the_result_stays(name):
    def run(source):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            torch.cuda.set_sync_debug_mode("warn")
            try:
                return at_the_end(source, "cuda"), len(caught)
            finally:
                torch.cuda.set_sync_debug_mode("default")

    before = CURED[name][0]
    (old, many), (new, few) = run(before), run(fix_one(before, unsafe=True).source)
    assert new == old
    assert few < 20 < 42 <= many


@pytest.mark.parametrize("name", LEFT_ALONE)
def test_there_is_no_plan(name):
    source = LEFT_ALONE[name]
    found = waits_in_loop(source)
    assert found
    assert all(finding.loops and not finding.fix for finding in found)
