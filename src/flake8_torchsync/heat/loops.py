"""What each loop does, counting the functions that it calls."""

from flake8_torchsync.model import roles
from flake8_torchsync.model.regions import Activity, Rarity, Region
from flake8_torchsync.model.symbols import Inference, Run


class Loops:
    def __init__(self, inference: Inference) -> None:
        self._work: dict[Region, int] = {}
        self.around_requests = _find_request_loops(inference)
        self.around_batches = self._find_epoch_loops(inference.runs)

    def does(self, loop: Region, work: int) -> bool:
        return bool(self._work.get(loop, loop.work) & work)

    def takes_batches(self, loop: Region) -> bool:
        uploads_for_model = self.does(loop, Activity.UPLOADS_ITEMS) and self.does(
            loop, Activity.RUNS_MODEL
        )
        return uploads_for_model or self.does(loop, Activity.FEEDS | Activity.TRAINS)

    def _add(self, loop: Region, work: int) -> None:
        if work:
            self._work[loop] = self._work.get(loop, loop.work) | work

    def _find_epoch_loops(self, runs: list[Run]) -> set[Region]:
        """Loops that hold a loop over batches and take none. `runs` has callees first."""
        around: set[Region] = set()

        def mark_above(region: Region | None) -> None:
            while region is not None and region not in around:
                around.add(region)
                region = region.parent if region.rarity is Rarity.USUAL else None

        for run in runs:
            for call in run.calls:
                callee, function = call.callee.region, call.callee.function
                work = self._work.get(callee, callee.work) & ~Activity.FEEDS
                if not function or function.name == "forward":
                    work &= ~Activity.RUNS_MODEL  # it may be just one layer's
                self._add(call.region.enclosing_loop(), work)
                if callee in around:
                    mark_above(call.region)
            for loop in reversed(run.loops):
                if loop.parent and self.does(loop, Activity.OVERLAPS):
                    self._add(loop.parent.enclosing_loop(), Activity.OVERLAPS)
            for loop in run.loops:
                if self.takes_batches(loop):
                    mark_above(loop.parent)
                if (
                    self.does(loop, Activity.TRAINS)
                    and not self.does(loop, Activity.STEPS)
                    and loop.parent
                ):
                    outer = loop.parent.enclosing_loop()
                    if self.does(outer, Activity.STEPS):
                        self._add(
                            outer, Activity.TRAINS
                        )  # the inner loop accumulates gradients for it
        return {
            r
            for r in around
            if not self.does(r, Activity.FEEDS | Activity.TRAINS | Activity.UPLOADS_ITEMS)
        }


def runs_model(loop: Region) -> bool:
    """In its own code, rather than in a call."""
    return bool(loop.work & Activity.RUNS_MODEL)


def _find_request_loops(inference: Inference) -> set[Region]:
    """Regions that hold a model's loop, such as a sampler's, and do no model's work themselves."""
    around: set[Region] = set()
    for run in inference.runs:
        inner = [loop.parent for loop in run.loops if loop.parent and runs_model(loop)]
        inner += [
            call.region
            for call in run.calls
            # A loop in a step is a recurrence.
            if call.callee.region in around
            and call.callee.function
            and not roles.runs_every_step(call.callee.function)
        ]
        for region in inner:
            while region.rarity is Rarity.USUAL and region not in around:
                around.add(region)
                region = region.parent or region
    return {r for r in around if not r.work & (Activity.RUNS_MODEL | Activity.STEPS)}
