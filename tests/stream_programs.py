"""Small programs of two or three streams, about half of them faulty.

Each defines `program()`, which returns its tensors. No two writes commute and each read is kept,
so most races change the result.
"""

import random

HEADER = """\
import torch


def scale(stream, tensor, number):
    with torch.cuda.stream(stream):
        tensor.add_(number).sqrt_()


def hold_up(waiter, other):
    waiter.wait_event(other.record_event())


class Lanes:
    def __init__(self):
        self.a, self.b = torch.cuda.Stream(), torch.cuda.Stream()


def program():
    main, lanes = torch.cuda.current_stream(), Lanes()
    event, spare = torch.cuda.Event(), torch.cuda.Event()
    x, y = torch.ones(1024, device="cuda"), torch.ones(1024, device="cuda")
    seen = torch.zeros(16, 1024, device="cuda")
    torch.cuda.synchronize()
"""
GOOD_WAITS = (
    ["{me}.wait_stream({other})"],
    ["hold_up({me}, {other})"],
    ["event.record({other})", "event.wait({me})"],
    ["event.record({other})", "{me}.wait_event(event)"],
    ["{other}.record_event().synchronize()"],
    ["{other}.synchronize()"],
    ["torch.cuda.synchronize()"],
    ["with torch.cuda.stream({other}):", "    seen[15].sum().item()"],
)
BAD_WAITS = (
    [],
    ["{other}.wait_stream({me})"],
    ["hold_up({other}, {me})"],
    ["{me}.wait_event(spare)"],
    ["{me}.wait_event(event)", "event.record({other})"],
    ["event.record({me})", "event.wait({me})"],
    ["{me}.synchronize()"],
    ["{me}.wait_stream({third})"],
    ["{tensor}.record_stream({me})"],
)


def on_stream(rng, stream, line):
    forms = [
        [f"with torch.cuda.stream({stream}):", f"    {line}"],
        [f"with {stream}:", f"    {line}"],
        [f"torch.accelerator.set_stream({stream})", line, "torch.cuda.set_stream(main)"],
    ]
    return [line] if stream == "main" else rng.choice(forms)


def program(seed):
    rng = random.Random(seed)
    streams = ["main", "lanes.a", "lanes.b"][: rng.choice([2, 3])]
    last, lines = {"x": "main", "y": "main"}, []
    for number in range(1, rng.randint(4, 9)):
        me, tensor = rng.choice(streams), rng.choice("xy")
        other, last[tensor] = last[tensor], me
        act = rng.choice(["write", "write", "helper", "read", "read", "replace"])
        if act == "replace":
            if rng.random() < 0.5:
                lines += [f"{tensor}.record_stream({each})" for each in streams]
            lines += [f"del {tensor}"] * rng.randint(0, 1)
        elif other != me:
            wait = rng.choice(GOOD_WAITS if rng.random() < 0.7 else BAD_WAITS)
            names = {"me": me, "other": other, "third": rng.choice(streams), "tensor": tensor}
            lines += [line.format(**names) for line in wait]
        line = {
            "write": f"{tensor}.add_({number}).sqrt_()",
            "read": f"seen[{number}] += {tensor}",
            "replace": f"{tensor} = torch.full((1024,), {number}.0, device='cuda')",
        }.get(act)
        lines += on_stream(rng, me, line) if line else [f"scale({me}, {tensor}, {number})"]
    if rng.random() < 0.25:
        lines += ["torch.cuda.synchronize()"] * rng.randint(0, 1)
        lines = ["for _ in range(2):", *(f"    {line}" for line in lines)]
    lines += ["torch.cuda.synchronize()", "return x, y, seen"]
    return HEADER + "".join(f"    {line}\n" for line in lines)
