"""Runs a program against a stand-in for torch, and says which faults it has.

It shares nothing with the analysis: Python itself runs the program and counts references, and order
is the set of all operations that come before each.
"""

from types import SimpleNamespace


class Simulator:
    def __init__(self):
        self.faults = []  # as rule codes, in order
        self.done = set()  # the operations that the host has waited for
        self.streams = []
        self.freed = []
        self.current = Stream(self)

    def launch(self):
        stream, operation = self.current, object()
        stream.after |= self.done | {operation}
        return operation

    def allocate(self, *_, **__):
        tensor = Tensor(Block(self))
        for owner, uses in self.freed:
            if owner is self.current and not uses <= self.current.after | self.done:
                self.faults.append("TSY402")
        return tensor.touch(writes=True)

    def switch(self, stream):
        self.current = stream

    def synchronize(self):
        for stream in self.streams:
            stream.synchronize()


class Stream:
    def __init__(self, world):
        self.world, self.after, self.outer = world, set(), []
        world.streams.append(self)

    def __enter__(self):
        self.outer.append(self.world.current)
        self.world.current = self

    def __exit__(self, *_):
        self.world.current = self.outer.pop()

    def wait_stream(self, other):
        self.after |= other.after

    def wait_event(self, event):
        self.after |= event.after

    def record_event(self):
        event = Event(self.world)
        event.record(self)
        return event

    def synchronize(self):
        self.world.done |= self.after


class Event:
    def __init__(self, world):
        self.world, self.after = world, set()

    def record(self, stream):
        self.after = set(stream.after)

    def wait(self, stream):
        stream.wait_event(self)

    def synchronize(self):
        self.world.done |= self.after


class Block:
    def __init__(self, world):
        self.world, self.owner = world, world.current
        self.uses, self.recorded = [], set()

    def __del__(self):
        unguarded = {use for use, stream, _, _ in self.uses if stream not in self.recorded}
        self.world.freed.append((self.owner, unguarded))


class Tensor:
    def __init__(self, block, row=None):
        self.block, self.row = block, row

    def touch(self, writes):
        world = self.block.world
        operation = world.launch()
        for earlier, _, row, wrote in self.block.uses:
            overlaps = None in (row, self.row) or row == self.row
            if overlaps and (wrote or writes) and earlier not in world.current.after:
                world.faults.append("TSY401")
        self.block.uses.append((operation, world.current, self.row, writes))
        return self

    def add_(self, _=None):
        return self.touch(writes=True)

    sqrt_ = add_

    def __iadd__(self, other):
        other.touch(writes=False)
        return self.touch(writes=True)

    def __getitem__(self, row):
        return Tensor(self.block, row)

    def __setitem__(self, row, same):
        assert same.block is self.block

    def sum(self):
        self.touch(writes=False)
        return self.block.world.allocate()

    def item(self):
        self.block.world.current.synchronize()

    def record_stream(self, stream):
        self.block.recorded.add(stream)


def faults_of(source):
    world = Simulator()
    cuda = SimpleNamespace(
        Event=lambda: Event(world),
        Stream=lambda: Stream(world),
        current_stream=lambda: world.current,
        set_stream=world.switch,
        stream=lambda stream: stream,
        synchronize=world.synchronize,
    )
    makers = dict.fromkeys(("full", "ones", "zeros"), world.allocate)
    names = {"torch": SimpleNamespace(cuda=cuda, accelerator=cuda, **makers)}
    exec(source.replace("import torch", "", 1), names)
    names["program"]()
    return world.faults
