"""What people name things. A name says how often code runs only where no caller does."""

from fnmatch import fnmatchcase
from functools import cache


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


STEP_FUNCTIONS = _words(
    "compute_loss eval_step optimizer_step predict_step prediction_step test_step train_step "
    "training_step val_step validation_step"
)
# Its batch has not reached the GPU.
HOST_HOOKS = _words("on_before_batch_transfer")
# Their input is made, and their results are used, on the caller's stream and at once.
CHAINED_METHODS = _words("__iter__ __next__ backward forward")
# A hook `on_...` with one of these words runs on every step. Any other runs rarely.
STEP_WORDS = _words("backward batch grad iter iteration step")
# A function with one of these words in its name sets up, stores or shows something.
SET_UP_WORDS = _words(
    "configure convert fuse deserialize display draw dump export init initialize load plot "
    "preprocess pretrained save serialize setup show summary teardown visualise visualize"
)
SET_UP_NAMES = _words(
    "__del__ __getstate__ __init__ __new__ __post_init__ __repr__ __setstate__ __str__ "
    "reset_parameters set_up setUp setUpClass state_dict"
)
# Such a function runs once for each request or report.
OCCASIONAL_WORDS = _words("checkpoint checkpoints prepare print report")
# Fewer than `facts.OTHER_BACKENDS`: in a name, `meta` or `mps` often means something else.
BACKEND_WORDS = _words("hpu npu tpu xla xpu")
# A condition with one of these in it may be the very one under which a wait is needed.
DEVICE_WORDS = ("accel", "block", "cpu", "cuda", "dev", "gpu", "pin", "stream", "sync", "wait")
# A test with one of these in its name keeps code out of a capture, or out of compilation.
CAPTURE_WORDS = ("captur", "cuda_graph", "cudagraph", "eager")
TRACING_WORDS = ("compil", "dynamo", "eager", "export", "tracing")
NEGATIONS = _words("disable disabled eager no not skip")
KERNEL_DECORATORS = _words("jit kernel njit prim_func")
CACHES = _words("cache cached_property")
_TEST_FOLDERS = _words("test testing tests unit_tests")
_TEST_FILES = ("test_*.py", "*_test.py", "*_tests.py", "conftest.py")


@cache
def is_in_test_folder(path: str) -> bool:
    return not _TEST_FOLDERS.isdisjoint(path.split("/")[:-1])


@cache
def is_test_file(path: str) -> bool:
    name = path.rpartition("/")[2]
    return is_in_test_folder(path) or any(fnmatchcase(name, pattern) for pattern in _TEST_FILES)
