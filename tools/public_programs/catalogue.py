"""The programs, the commit of each, and the edits with which it runs offline on current libraries.

No edit changes the speed of a step.
"""

import io
import subprocess
import tarfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from . import stand_ins


class Program(NamedTuple):
    name: str
    repository: str  # owner/name on GitHub
    commit: str
    paths: list  # what to take from the repository
    folder: str  # the working directory, relative to the root
    command: list  # the script, relative to `folder`, and its arguments
    edits: dict  # {file relative to the root: {old text: new text}}
    make_data: Callable  # takes the root
    held_out: bool = False
    steps: int = 150  # of a measured run


PROGRAMS = [
    Program(
        name="mnist",
        repository="pytorch/examples",
        commit="77f55b912142e11fcfdf5b530231fb9c52f181e8",
        paths=["mnist/main.py"],
        folder="mnist",
        command=["main.py"],
        edits={},
        make_data=stand_ins.mnist,
    ),
    Program(
        name="words",
        repository="pytorch/examples",
        commit="77f55b912142e11fcfdf5b530231fb9c52f181e8",
        paths=[f"word_language_model/{name}.py" for name in ("main", "data", "model")],
        folder="word_language_model",
        command=["main.py", "--accel"],  # It updates the weights itself, with no optimizer.
        edits={},
        make_data=stand_ins.wikitext,
    ),
    Program(
        name="cifar",
        repository="kuangliu/pytorch-cifar",
        commit="49b7aa97b0c12fe0d4054e670403a16b6b834ddd",
        paths=["main.py", "utils.py", "models"],
        folder=".",
        command=["main.py"],
        edits={
            "main.py": {
                "print('==> Preparing data..')": (
                    "torchvision.datasets.cifar.check_integrity = lambda *_: True"
                )
            },
            "utils.py": {"os.popen('stty size', 'r').read().split()": "24, 80"},
        },
        make_data=stand_ins.cifar,
    ),
    Program(
        name="acgan",
        repository="eriklindernoren/PyTorch-GAN",
        commit="36d3c77e5ff20ebe0aeefd322326a134a279b93e",
        paths=["implementations/acgan/acgan.py"],
        folder="implementations/acgan",
        command=["acgan.py"],
        edits={},
        make_data=partial(stand_ins.mnist, under="data/mnist"),
    ),
    Program(
        name="adder",
        repository="karpathy/minGPT",
        commit="37baab71b9abea1b76ab957409a1cc2fbfba8a26",
        paths=["mingpt", "projects/adder/adder.py"],
        folder=".",
        command=["projects/adder/adder.py"],
        # In place of installing the package.
        edits={"projects/adder/adder.py": {"import sys": "import sys; sys.path.append('.')"}},
        make_data=stand_ins.nothing,
    ),
    Program(
        name="nerf",
        repository="yenchenlin/nerf-pytorch",
        commit="63a5a630c9abd62b0f21c08703d0ac2ea7d4b9dd",
        paths=["*.py", "configs/lego.txt"],
        folder=".",
        command=["run_nerf.py", "--config", "configs/lego.txt"],
        edits={},
        make_data=stand_ins.lego,
        steps=75,
    ),
    Program(
        name="retinanet",
        repository="yhenon/pytorch-retinanet",
        commit="0348a9d57b279e3b5b235461b472d37da5feec3d",
        paths=["train.py", "retinanet"],
        folder=".",
        command=(
            "train.py --dataset csv --csv_train data/train.csv --csv_classes data/classes.csv"
        ).split(),
        edits={
            "train.py": {
                "assert torch.__version__.split('.')[0] == '1'": "",
                "pretrained=True": "pretrained=False",
                ", verbose=True": "",
            }
        },
        make_data=stand_ins.boxes_in_csv,
        steps=54,
    ),
    Program(
        name="detr",
        repository="facebookresearch/detr",
        commit="29901c51d7fe8712168b8d0d64351170bc0f83e0",
        paths=["main.py", "engine.py", "datasets", "models", "util"],
        folder=".",
        command=["main.py", "--coco_path", "data"],
        edits={"models/backbone.py": {"pretrained=is_main_process()": "weights=None"}},
        make_data=stand_ins.coco,
        steps=54,
    ),
    Program(
        name="nanogpt",
        repository="karpathy/nanoGPT",
        commit="3adf61e154c3fe3fca428ad6bc3818b27a3b8291",
        paths=["train.py", "model.py", "configurator.py", "config/train_shakespeare_char.py"],
        folder=".",
        command=[
            "train.py",
            "config/train_shakespeare_char.py",
            "--compile=False",
            "--eval_iters=2",
            "--eval_interval=1000",
        ],
        edits={},
        make_data=stand_ins.shakespeare,
        held_out=True,
    ),
    Program(
        name="informer",
        repository="zhouhaoyi/Informer2020",
        commit="29f2a739226a509202a092b464163da81fa74960",
        paths=["main_informer.py", "data/*.py", "exp", "models", "utils"],
        folder=".",
        command=(
            "main_informer.py --model informer --data ETTh1 --attn prob --freq h --itr 1"
        ).split(),
        edits={
            "utils/tools.py": {"np.Inf": "np.inf"},
            # Sixteen months of training data make an epoch of 356 steps; twelve make 266.
            "data/data_loader.py": {"12*30*24": "16*30*24"},
        },
        make_data=stand_ins.ett,
        held_out=True,
    ),
    Program(
        name="pointnet",
        repository="yanx27/Pointnet_Pointnet2_pytorch",
        commit="eb64fe0b4c24055559cea26299cb485dcb43d8dd",
        paths=[
            "train_classification.py",
            "provider.py",
            "data_utils/ModelNetDataLoader.py",
            "models/pointnet2_cls_ssg.py",
            "models/pointnet2_utils.py",
        ],
        folder=".",
        command=(
            "train_classification.py --model pointnet2_cls_ssg --log_dir pointnet2_cls_ssg"
        ).split(),
        edits={},
        make_data=stand_ins.modelnet,
        steps=64,
    ),
    Program(
        name="cifar100",
        repository="weiaicunzai/pytorch-cifar100",
        commit="11d8418f415b261e4ae3cb1ffe20d06ec95b98e4",
        paths=["train.py", "utils.py", "conf", "models/resnet.py"],
        folder=".",
        command=["train.py", "-net", "resnet18", "-gpu"],
        edits={
            "train.py": {
                "    #data preprocessing:": (
                    "    torchvision.datasets.cifar.check_integrity = lambda *_: True"
                ),
                # Several runs start at once.
                "os.mkdir(settings.LOG_DIR)": "os.makedirs(settings.LOG_DIR, exist_ok=True)",
                "os.makedirs(checkpoint_path)": "os.makedirs(checkpoint_path, exist_ok=True)",
            }
        },
        make_data=stand_ins.cifar100,
        held_out=True,
    ),
    Program(
        name="sasrec",
        repository="pmixer/SASRec.pytorch",
        commit="fde8a9c08febc2c898dc269b1d98ab762c50d2be",
        paths=["python/*.py"],
        folder="python",
        command=["main.py", "--dataset=ml-1m", "--train_dir=default"],
        edits={},
        make_data=stand_ins.movielens,
        held_out=True,
    ),
]


def lay_out(program, git_dir, destination):
    """Write the program's edited files, without data, from a clone's git directory."""
    command = ["git", f"--git-dir={git_dir}", "archive", program.commit, "--", *program.paths]
    archive = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(destination, filter="data")
    apply_edits(destination, program.edits)


def apply_edits(root, edits):
    """Replace every occurrence of each old text; raise ValueError if one has none."""
    for name, replacements in edits.items():
        path = Path(root, name)
        text = path.read_text(encoding="utf-8")
        for old, new in replacements.items():
            if old not in text:
                raise ValueError(f"{path} does not contain {old!r}")
            text = text.replace(old, new)
        path.write_text(text, encoding="utf-8")
