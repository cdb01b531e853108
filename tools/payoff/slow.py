"""Small programs, each with one way to leave the GPU idle, and what their reports must say."""

import textwrap
from typing import NamedTuple


class Slow(NamedTuple):
    says: list[str]
    set_up: str = ""
    batches: str = "itertools.repeat(torch.ones(64, 64, device='cuda'))"
    loss: str = "model(batch).sum()"
    after: str = ""


_PROGRAM = """\
import itertools, time
import numpy as np
import torch
from torch import nn

model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 64)).cuda()
optimizer = torch.optim.Adam(model.parameters(), fused=True)
{set_up}
for step, batch in enumerate({batches}):
    optimizer.zero_grad()
    loss = {loss}
    loss.backward()
    optimizer.step()
    {after}
"""
_PICTURES = """
class Pictures(torch.utils.data.Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        time.sleep(0.005)
        return torch.ones(64)
"""

SLOW = {
    "loader": Slow(
        ["in enumerate(torch.utils", "3 workers, not pinned", "`num_workers=", "`pin_memory=True`"],
        _PICTURES,
        "torch.utils.data.DataLoader(Pictures(), 8, num_workers=3)",
        "model(batch.cuda()).sum()",
    ),
    "launches": Slow(
        ["the model launches", "most by module: Block", "make_graphed_callables", "`fused=True`"],
        """
        class Block(nn.Linear):
            def forward(self, x):
                return x + super().forward(x).tanh()

        model = nn.Sequential(*(Block(64, 64) for _ in range(12))).cuda()
        optimizer = torch.optim.Adam(model.parameters(), foreach=False)
        """,
    ),
    "host_work": Slow(
        ["drawing numbers with NumPy", "saving, now and then"],
        "state = torch.ones(30_000_000)",
        loss="model(batch).sum() * len(np.random.permutation(400_000))",
        after="if step % 20 == 0: torch.save(state, 'state.pt')",
    ),
    "compilation": Slow(
        ["a graph break", "if hidden.sum() > 0:", "1 recompile", "size mismatch", "mark_dynamic"],
        """
        @torch.compile(backend="eager")
        def score(batch):
            hidden = model(batch).square()
            if hidden.sum() > 0:
                hidden = hidden / 2
            return hidden.mean()
        """,
        loss="score(batch[: 32 + step // 20])",
    ),
    "derivative": Slow(
        ["for train.py:10: return torch.cumprod", "CumprodBackward0", "`fused=True`"],
        """
        def weights(x):
            return torch.cumprod(x.sigmoid(), -1)

        torch.set_default_tensor_type("torch.cuda.FloatTensor")
        optimizer = torch.optim.Adam(model.parameters(), foreach=True)
        optimizer.register_step_post_hook(
            lambda *_: step or [s.update(step=s["step"].cuda()) for s in optimizer.state.values()]
        )
        """,
        loss="weights(model(batch)).sum()",
    ),
    "gpu": Slow(
        ["bound by the GPU", "float32 matrix products without TF32"],
        """
        model = nn.Sequential(nn.Linear(4096, 4096), nn.ReLU(), nn.Linear(4096, 4096)).cuda()
        optimizer = torch.optim.Adam(model.parameters(), fused=True)
        """,
        "itertools.repeat(torch.ones(2048, 4096, device='cuda'))",
    ),
}


def source_of(name):
    slow = SLOW[name]
    return _PROGRAM.format(**slow._replace(set_up=textwrap.dedent(slow.set_up))._asdict())
