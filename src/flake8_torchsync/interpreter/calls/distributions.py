"""`torch.distributions`, whose classes check their arguments on the host."""

from flake8_torchsync.interpreter.core.arguments import Arguments
from flake8_torchsync.interpreter.core.effects import device_of
from flake8_torchsync.interpreter.core.frame import Frame
from flake8_torchsync.knowledge import guesses
from flake8_torchsync.model.events import Cause
from flake8_torchsync.model.values import Argument, Device, Kind, Value, tensor


def new_distribution(frame: Frame, name: str, arguments: Arguments) -> Value:
    tensors = [argument for argument in arguments.all() if argument.value.is_data]
    values = [argument.value for argument in arguments.all()]
    device = device_of(values)
    plain = (Kind.NUMBER, Kind.UNKNOWN) if name in guesses.SCALAR_DISTRIBUTIONS else (Kind.NUMBER,)
    if all(value.kind in plain and not value.may_be_tensor for value in values):
        device = frame.program.default_device
    validates = "validate_args" not in arguments.keywords and not arguments.open_keywords
    validates &= not frame.program.modules.switches_off("set_default_validate_args")
    if tensors and validates and device is not Device.HOST:
        value, node = tensors[0]
        advice = "pass `validate_args=False`, after which a NaN or a bad value no longer raises"
        frame.wait(Cause.CHECK, arguments.node, node, value, f"`{name}`", advice, curable=True)
    return Value(Kind.DISTRIBUTION, device, const=name if tensors else None)


def call_distribution_method(
    frame: Frame, name: str, receiver: Argument, arguments: Arguments
) -> Value:
    result = tensor(receiver.value.device)
    if (receiver.value.const, name) == ("Normal", "sample") and result.device is not Device.HOST:
        advice = "call `rsample` instead, and `.detach()` its result"
        frame.wait(
            Cause.CHECK, arguments.node, receiver.node, result, "`Normal.sample()`", advice, True
        )
    return result
