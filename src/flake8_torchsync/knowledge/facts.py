"""Facts about torch and its neighbours that the operation table does not cover.

Each was measured, or read in the library's source. What a name only suggests is in `guesses.py`.
"""

import re

from flake8_torchsync.knowledge import backends


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def _within(module: str, text: str) -> frozenset[str]:
    return frozenset(f"{module}.{word}" for word in text.split())


BUILTIN_DTYPES = {"builtins.bool": "bool", "builtins.float": "float64", "builtins.int": "int64"}
# Exact dtype by the name of a `torch` attribute or of a casting method.
DTYPES = {
    **{name: name for name in _words("bfloat16 bool float16 float32 float64 uint8")},
    **{name: name for name in _words("complex64 complex128 int8 int16 int32 int64")},
    "byte": "uint8",
    "char": "int8",
    "double": "float64",
    "float": "float32",
    "half": "float16",
    "int": "int32",
    "long": "int64",
    "short": "int16",
}
# `torch.FloatTensor` and its relatives.
TENSOR_TYPES = {
    f"{name}Tensor": DTYPES[name.lower()]
    for name in _words("BFloat16 Bool Byte Char Double Float Half Int Long Short")
}
JAXTYPING = {"Bool": "bool", "Float": "float", "Int": "int", "Integer": "int"}
HOST_DEVICES = _words("cpu meta")

TENSOR_VIEWS = _words("H T data imag mH mT real")
TENSOR_FLAGS = _words("is_leaf is_meta is_nested is_sparse requires_grad")
# `x.cuda()` and its relatives.
DEVICE_METHODS = backends.ACCELERATORS - {"mps", "xla"}
MOVING_METHODS = DEVICE_METHODS | _words("copy_ cpu pin_memory to type_as")
TRANSPOSES = _words("H T mH mT movedim permute swapaxes swapdims t transpose")
EXPANSIONS = _words("broadcast_to expand expand_as")
HEAVY_OPERATIONS = _words(
    "addmm baddbmm bmm cdist conv1d conv2d conv3d conv_transpose1d conv_transpose2d "
    "conv_transpose3d einsum linear matmul mm scaled_dot_product_attention"
)
PAIR_WITH_DIM = _words("max median min nanmedian")
KEEP_RANK = _words("contiguous cummax cummin sort topk") | frozenset(DTYPES)
SIZED_BY_ARGUMENTS = _words(
    "empty expand new_empty new_ones new_zeros ones rand randn repeat reshape view zeros"
)
RANDOM_FACTORIES = _words("normal rand randint randn randperm")
FLOAT_FACTORIES = _words("empty eye linspace ones rand randn zeros")
KEEP_TRUTH = _words("all any item sum")

MODULE_SELF = _words("bfloat16 double eval float half requires_grad_ train")
MODULE_ATTRIBUTES = _words("buffers children forward modules parameters training type")
MODULE_TENSORS = _words("buffers parameters")
MODULE_NAMED_TENSORS = _words("named_buffers named_parameters")
MODULE_CONTAINERS = _within("torch.nn", "ModuleDict ModuleList Sequential")
MOVES_MODULE = "_apply"  # what it stores follows the module's device
RECURRENT = ("GRU", "LSTM", "Multihead", "RNN")
# Methods that make an attribute follow the module's device, and the name of their second argument.
STATE_REGISTRARS = {
    "add_state": "default",
    "register_buffer": "tensor",
    "register_parameter": "param",
}
PARALLEL_WRAPPERS = _words("DataParallel DistributedDataParallel FullyShardedDataParallel")
HOOK_REGISTRARS = _words(
    "register_forward_hook register_forward_pre_hook register_full_backward_hook register_hook "
    "register_post_accumulate_grad_hook"
)
STREAM_WORDS = _words(
    "CUDAGraph ExternalStream Stream capture_begin current_stream graph record_stream replay "
    "set_stream stream wait_event wait_stream"
)
# After a call of one of these, work may be on a stream other than the caller's.
STREAM_SWITCHES = _words(
    "Stream StreamContext batch_isend_irecv irecv isend set_stream stream wait_event wait_stream"
)
TAKE_GPU_INDEX = _words("cuda device device_index set_device set_device_index synchronize")
STREAM_TYPES = _within("torch", "Stream cuda.ExternalStream cuda.Stream")
DEVICE_MODULES = _words("torch torch.accelerator torch.cuda torch.cuda.streams")
COLLECTIVES = _words(
    "all_gather all_gather_into_tensor all_reduce all_to_all all_to_all_single broadcast irecv "
    "isend recv reduce reduce_scatter reduce_scatter_tensor send"
)
ALWAYS_ASYNC = _words("irecv isend")
SENDS = _words("isend send")
# The keyword of what a collective writes is the first of these that it is given.
COLLECTIVE_OUTPUTS = ("output", "output_tensor", "output_tensor_list", "tensor_list", "tensor")
RESHAPE_IN_PLACE = _words("detach_ requires_grad_ squeeze_ t_ unsqueeze_")
TAKE_A_PIECE = _words("as_strided diagonal narrow select")
FROM_DATA = _words("as_tensor asarray new_tensor tensor")
SAVERS = _words("pickle.dump pickle.dumps torch.save")
CHANGE_GRADIENTS = _words("clip_grad_norm_ clip_grad_value_")
FORWARD_HOOKS = ("register_forward_pre_hook", "register_forward_hook")
WRAP_MODEL = _within("torch", "compile jit.script jit.trace")
READING_BUILTINS = _within("builtins", "bool float int print str")
# The names of torch's functions that neither queue work nor wait end with one of these.
NO_STREAMS = tuple(
    "autocast device_count enable_grad get_rank get_world_size inference_mode is_initialized "
    "manual_seed no_grad nvtx.range range_pop range_push record_function set_grad_enabled".split()
)
CAPTURES = _within("torch", "cuda.graph cuda.graphs.graph")
GRAPHERS = _within("torch", "cuda.make_graphed_callables cuda.graphs.make_graphed_callables")
EXPORTERS = _within("torch.export", "export export_for_training")
# Waits that compilation removes, by what they are called in a message.
COMPILED_AWAY = frozenset({"`assert`", "mask assignment", "max", "min"})
# Compilation does not look into a function that has one of these decorators.
UNTRACED = _words("assume_constant_result custom_op disable impl register_kernel triton_op")
MEASURING_WORDS = _words(
    "max_memory_allocated memory_allocated range_pop range_push record_function"
)
# They give the value of a tensor in another form.
SAME_VALUE = _words("cpu detach float item numpy to tolist")
REDUCTIONS = _words("all amax amin any len max mean min nansum norm numel prod sum")
ELEMENTWISE = _words(
    "abs clamp clip clone detach double exp float half log long nan_to_num neg pow relu sigmoid "
    "sqrt square tanh to zeros_like"
)
SPACED_ARRAYS = _words("arange geomspace linspace logspace permutation")
SAME_SIZE_ARRAYS = _words("abs append array clip cos cumprod cumsum exp log maximum sin sqrt")
MAKES_ARRAY = _words(
    "arange argsort array concatenate flatnonzero hstack linspace ones permutation stack unique "
    "zeros"
)

# A project that spells none of these computes in float32, casts no model, or streams no data.
HALF_PRECISION = _words(
    ".amp .half( 16-mixed 16-true Accelerator autocast bf16 deepspeed float16 fp16 torch.half"
)
MODEL_CASTS = _words(".double() .half() 16-true FSDP FullySharded deepspeed float16")
STREAMED_DATA = _words("IterableDataset streaming webdataset")

BAR_METHODS = _words("set_description set_description_str set_postfix set_postfix_str")
BAR_TEXTS = _words("desc postfix")
# To leave out a call of these changes nothing.
PURE_METHODS = _words(
    "cpu detach float format get_last_lr item items join ljust max mean min numpy rjust size sum"
)
PURE_FUNCTIONS = (
    _within("builtins", "abs dict float format int len max min range round str sum")
    | _within("numpy", "exp mean round sqrt")
    | _words("collections.OrderedDict datetime.timedelta time.perf_counter time.time")
)

CLOCKS = (
    _within("time", "monotonic monotonic_ns perf_counter perf_counter_ns time time_ns")
    | _within("datetime.datetime", "now utcnow")
    | {"timeit.default_timer"}
)
# What these return comes from outside the program, so a device's name in it may be any.
DATA_READERS = _words("json.load json.loads pickle.load pickle.loads")
ANOMALY_SWITCHES = _within(
    "torch",
    "autograd.anomaly_mode.set_detect_anomaly autograd.set_detect_anomaly set_anomaly_enabled",
)
ANOMALY_BLOCKS = _within("torch.autograd", "anomaly_mode.detect_anomaly detect_anomaly")
SETS_ENVIRONMENT = _within("os", "environ.setdefault environ.update putenv")
LAUNCH_BLOCKING = "CUDA_LAUNCH_BLOCKING"
# With one of these on, a read stays in the compiled graph.
CAPTURES_READS = ("capture_scalar_outputs", "TORCHDYNAMO_CAPTURE_SCALAR_OUTPUTS")
# The reads that end a graph under plain `torch.compile`, by what they are called in a message.
BREAKING_READS = re.compile(
    r"`(\.(item|tolist|equal|allclose|is_nonzero)\(\)|torch\.(equal|allclose|is_nonzero)"
    r"|(bool|float|int|math\.\w+)\(\))`|a bound of `range`|a slice bound|an index"
)
# In-place methods that have a `torch._foreach_` twin.
FOREACH = _words("add_ addcdiv_ addcmul_ clamp_max_ clamp_min_ copy_ div_ lerp_ mul_ sub_ zero_")
WEIGHT_PARTS = _words("data grad")
IN_PLACE_OPERATORS = {"+": "add_", "-": "sub_", "*": "mul_", "/": "div_"}
# With a test of one of these, code can leave out a counter.
TELL_COUNTERS_APART = _words("dim ndim numel shape size step")
STEP_COUNTER = "step"  # its key in an optimizer's state
TELLING_TEXTS = backends.ACCELERATORS | {STEP_COUNTER}
SYNCHRONIZERS = (
    backends.calls("synchronize")
    | _within("torch", "accelerator.synchronize cuda.empty_cache")
    | {"torch_xla.core.xla_model.wait_device_ops"}
)
# A function that is given one of these does something that we can tell.
TELLING_NAMES = CLOCKS | SYNCHRONIZERS | {f"torch.cuda.{name}" for name in TENSOR_TYPES}
# They launch what XLA has recorded, and wait only if they are told to.
XLA_LAUNCHES = _within("torch_xla", "core.xla_model.mark_step sync")
EVENTS = backends.calls("Event") | _within("torch", "Event mps.event.Event")
# Nobody calls these in order to wait, and under a capture they do not.
WAIT_IN_PASSING = _words("empty_cache")
GPU_AVAILABLE = _within("torch", "accelerator.is_available cuda.is_available")
OTHERS_AVAILABLE = backends.calls("is_available", backends.OTHERS) | _within(
    "torch.backends.mps", "is_available is_built"
)
GPU_DEVICES = (
    backends.calls("current_device")
    | _within("torch.accelerator", "current_accelerator current_device_index")
    | _within("torch_xla", "core.xla_model.xla_device device")
)
MAKES_DTYPE = _within("torch", "get_autocast_dtype get_default_dtype promote_types result_type")
EXPORT_TESTS = _words("_is_tracing is_exporting is_in_onnx_export is_tracing isEnabledFor")
PROFILERS = _within("torch", "autograd.profiler.profile profiler.profile")

LOADERS = _within("torch.utils.data", "DataLoader dataloader.DataLoader")
DATASET_VIEWS = _within("torch.utils.data", "ConcatDataset Subset random_split")
# They return their first argument, as far as inference cares.
PASS_THROUGH = (
    _within("torch", "autograd.Variable jit.script jit.trace")
    | _within("tqdm", "auto.tqdm autonotebook.tqdm notebook.tqdm tqdm")
    | _within("itertools", "cycle islice")
    | {"builtins.iter", "builtins.reversed", "rich.progress.track"}
)
RANGES = _within("tqdm", "auto.trange trange") | {"builtins.range", "itertools.count"}
AVERAGES = _words("numpy.average numpy.mean statistics.fmean statistics.mean")
HOST_READERS = _words("torchaudio.load torchvision.io.read_image torchvision.io.read_video")
ARRAY_LIBRARIES = _words("cupy cv2 jax mlx numpy pandas polars scipy sklearn tensorflow xarray")


def dtype_class(exact: object) -> str | None:
    """Byte tensors are old-style masks as often as numbers, so they stay unknown."""
    if not isinstance(exact, str) or exact == "uint8":
        return None
    return "bool" if exact == "bool" else "int" if "int" in exact else "float"


# For proofs: operations whose result need not be one dense tensor, and options with that effect.
MAY_GIVE_SEVERAL = PAIR_WITH_DIM | _words(
    "as_subclass nonzero sparse_coo_tensor sparse_csr_tensor to_sparse type unique "
    "unique_consecutive where"
)
CHANGE_THE_KIND = _words("as_tuple layout names out")
RESIZE_IN_PLACE = _words("as_strided_ resize_ resize_as_ set_ swapaxes_ transpose_")
KEEP_DTYPE = _words("abs clone contiguous detach neg")
KEEP_SHAPE = KEEP_DTYPE | _words("exp isfinite isinf isnan log logical_not relu sigmoid sqrt tanh")
ONLY_READING = _within("builtins", "all any bool float int len max min print repr str sum")
