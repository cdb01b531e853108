"""Models of libraries: Python files that the interpreter reads like project code. None is run.

A name from a library stands for the model's top-level definition with the same last part.
"""

import os
from functools import cache

# The start of a dotted name, and the model that covers it.
_MODELS = {
    "accelerate": "accelerate",
    "lightning": "lightning",
    "logging": "logging",
    "pytorch_lightning": "lightning",
    "tensorboardX": "tensorboard",
    "timeit": "timeit",
    "torch.GradScaler": "torch_optim",
    "torch.amp": "torch_optim",
    "torch.cuda.amp": "torch_optim",
    "torch.distributed": "torch_distributed",
    "torch.optim": "torch_optim",
    "torch.utils.tensorboard": "tensorboard",
    "torchmetrics": "torchmetrics",
    "torchvision": "torchvision",
    "tqdm": "tqdm",
    "transformers": "transformers",
    "wandb": "wandb",
}
# No file of a project has such a path.
FOLDER = "//libraries/"
MARKS = f"{__name__}.marks.mark."


@cache
def model_for(name: str) -> str | None:
    """The path of the model that covers a dotted name."""
    while name and name not in _MODELS:
        name = name.rpartition(".")[0]
    return f"{FOLDER}{_MODELS[name]}.py" if name else None


def models_for(packages: set[str]) -> set[str]:
    """The paths of the models that code which imports these top packages may need."""
    return {
        f"{FOLDER}{model}.py" for name, model in _MODELS.items() if name.split(".")[0] in packages
    }


def all_models() -> set[str]:
    return {f"{FOLDER}{model}.py" for model in _MODELS.values()}


def is_model(path: str) -> bool:
    return path.startswith(FOLDER)


@cache
def source_of(path: str) -> bytes:
    with open(os.path.join(os.path.dirname(__file__), path.removeprefix(FOLDER)), "rb") as file:
        return file.read()
