"""Which waits the default mode reports, and how much each costs."""

from flake8_torchsync.findings import Cost
from flake8_torchsync.model.events import MECHANICAL_USES, Cause, Use, Wait
from flake8_torchsync.model.summaries import Level, Occurrence


def is_strictly_reported(wait: Wait, seen: Occurrence) -> bool:
    if wait.cause is Cause.WALK:
        return seen.level >= Level.DECLARED_COLD
    return seen.level >= Level.OCCASIONAL and (wait.is_test or seen.level is not Level.ONCE)


def is_worth_curing(wait: Wait, seen: Occurrence, is_small: bool) -> bool:
    """`is_small` says that the program is a short script, whose few waits are all of interest."""
    if seen.strict or not is_strictly_reported(wait, seen):
        return False
    if wait.cause is Cause.WALK:
        return True  # it is slow anywhere
    if wait.is_test and seen.level is Level.ONCE and not seen.function:
        return True
    if not wait.on_gpu or wait.use is Use.NEEDED:
        return False
    if is_small and wait.is_test:
        return seen.level >= Level.ONCE
    if seen.level is Level.UNKNOWN and (wait.is_test or wait.cause is Cause.SHAPE):
        return seen.in_model and wait.curable  # a framework calls a model's methods
    if seen.level < Level.HOT:
        return False
    if wait.cause is Cause.UPLOAD:
        return seen.in_model and wait.is_large and not seen.is_drained
    if is_small:
        return wait.curable or wait.cause in (Cause.READ, Cause.NUMBER)
    if seen.is_drained:
        return False
    if seen.keeps_score:
        return wait.use in MECHANICAL_USES and not wait.moves_data and _is_beside_loop(seen)
    return wait.curable and (seen.loop is not None or _is_for_each_part(wait, seen))


def may_repeat(seen: Occurrence, is_small: bool) -> bool:
    """A copy that blocks though it should not is harmless in code that runs once."""
    return is_small or seen.level >= Level.UNKNOWN


def _is_beside_loop(seen: Occurrence) -> bool:
    """Only findings in one file can be merged into one."""
    return seen.loop is not None and seen.loop.site[0] == seen.site[0]


def _is_for_each_part(wait: Wait, seen: Occurrence) -> bool:
    return (
        seen.is_nested or wait.use in (Use.ELEMENT, Use.LISTED, Use.ROW) or wait.cause is Cause.WALK
    )


def cost_of(wait: Wait, seen: Occurrence) -> Cost:
    if seen.level < Level.HOT or seen.strict or seen.keeps_score:
        return Cost.EACH_PART if wait.cause is Cause.WALK and seen.level >= Level.ONCE else Cost.LOW
    if wait.is_large and (wait.cause is Cause.BUILT or seen.in_model):
        return Cost.LARGE_TENSOR
    return Cost.EACH_PART if _is_for_each_part(wait, seen) else Cost.EACH_STEP
