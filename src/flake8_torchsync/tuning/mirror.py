"""The copy of a project in which a trial runs. What is large, or lies beside it, is only linked."""

import contextlib
import os
import shutil
from collections import deque
from collections.abc import Mapping
from pathlib import Path

from flake8_torchsync.project.discovery import ENVIRONMENT_MARKERS, SKIPPED_FOLDERS
from flake8_torchsync.tuning.inside import links

_LARGEST_COPY = 16 * 2**20
_MOST_BYTES = 256 * 2**20
_MOST_ENTRIES = 20_000
_MOST_IN_A_FOLDER = 1000  # one with more holds data
_CACHES = {
    "CUDA_CACHE_PATH": "~/.nv",
    "HF_HOME": "~/.cache",
    "TORCH_EXTENSIONS_DIR": "",
    "TORCHINDUCTOR_CACHE_DIR": "",
    "TRITON_CACHE_DIR": "~/.triton",
    "XDG_CACHE_HOME": "~/.cache",
}


def within(tree: Path, path: Path) -> Path:
    return tree / path.relative_to(path.anchor)


def lay_out(project: Path, tree: Path, contents: Mapping[Path, bytes]) -> None:
    """Paths keep their place under `tree`, so that `../data` still leads to the data."""
    links.borrow(os.sep, str(tree))
    links.open_up(str(tree), str(project.parent))
    within(tree, project).unlink(missing_ok=True)
    needed = {folder for path in contents for folder in path.parents}
    pending, room, entries = deque([project]), _MOST_BYTES, _MOST_ENTRIES
    while pending:
        folder = pending.popleft()
        is_closed = not os.access(folder, os.R_OK | os.X_OK)
        names = [] if is_closed else os.listdir(folder)
        is_foreign = folder.name in SKIPPED_FOLDERS or not ENVIRONMENT_MARKERS.isdisjoint(names)
        is_data = len(names) > min(entries, _MOST_IN_A_FOLDER) and "__init__.py" not in names
        if (is_foreign or is_data or is_closed) and folder != project and folder not in needed:
            links.borrow(str(folder), str(within(tree, folder)))
            continue
        within(tree, folder).mkdir()
        entries -= len(names)
        for path in (folder / name for name in names if name != "__pycache__"):
            copy = within(tree, path)
            if path in contents:
                copy.write_bytes(contents[path])
            elif path.is_symlink():
                target = Path(os.path.realpath(path))
                copy.symlink_to(within(tree, target) if target.is_relative_to(project) else target)
            elif path.is_dir():
                pending.append(path)
            elif _is_copied(path, room):
                shutil.copy2(path, copy)
                room -= copy.stat().st_size
            else:
                links.borrow(str(path), str(copy))
    links.open_up(str(tree), os.getcwd())


def writable(project: Path) -> list[str]:
    """Beside its copy: devices, and caches that it would take each trial long to fill again."""
    caches = [os.environ.get(variable) or usual for variable, usual in _CACHES.items()]
    caches += [os.path.join(home, "hub") for home in [os.environ.get("TORCH_HOME")] if home]
    folders = [Path(each).expanduser().resolve() for each in filter(None, caches)]
    folders = [each for each in folders if not project.is_relative_to(each)]
    for folder in (each for each in folders if not each.is_relative_to(project)):
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
    # CUDA names its threads through /proc, and fails to start if it may not.
    return ["/dev", "/proc", "/sys", *(str(each) for each in folders if each.is_dir())]


def _is_copied(path: Path, room: int) -> bool:
    """A script is in any case, since its real path decides what it imports."""
    if not (path.is_file() and os.access(path, os.R_OK)):
        return False
    return path.suffix == ".py" or path.stat().st_size <= min(room, _LARGEST_COPY)
