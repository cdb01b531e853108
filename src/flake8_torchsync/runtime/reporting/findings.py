"""Gives each wait a cause and a cure: the linter's finding, or else that of the operation."""

import linecache
import re
from pathlib import Path

from flake8_torchsync.config import Settings, absolute
from flake8_torchsync.engine import Engine
from flake8_torchsync.findings import Finding
from flake8_torchsync.knowledge import remedies
from flake8_torchsync.knowledge.operations.waits import WAITS
from flake8_torchsync.project.workspace import Document
from flake8_torchsync.runtime.records import Kind, Sync
from flake8_torchsync.runtime.reporting.report import LintFinding, ReportedWait

# The rules that can explain each kind of wait. Others may share its line by chance.
_EXPLAINED_BY: dict[Kind, tuple[str, ...]] = {
    "sync": ("TSY1", "TSY504"),
    "download": ("TSY101", "TSY102", "TSY103", "TSY104", "TSY105", "TSY109", "TSY202", "TSY504"),
    "upload": ("TSY107", "TSY108", "TSY203"),
    "unpinned-download": ("TSY202",),
    "unpinned-upload": ("TSY201", "TSY203", "TSY207"),
    "synchronize": ("TSY110",),
}
_BY_KIND: dict[Kind, str] = {
    "download": "keep the tensor on the GPU, and move many at once later",
    "upload": "pin the source and pass `non_blocking=True`, or make the tensor on the GPU",
    "unpinned-download": "copy into a contiguous tensor that was made with `pin_memory=True`",
    "unpinned-upload": "pin the source, for a batch by `pin_memory=True` on its `DataLoader`",
    "synchronize": "it is explicit; unless a timer or a read on the host needs it, drop it",
}
_BUILT = (
    "a value from the host is uploaded, such as a list or an index; make it once and keep it on "
    "the GPU, or use `torch.full`, `torch.arange` or a slice"
)
_READ = "a value is read from the GPU; keep it a tensor, and read it every N steps"
_INDEXED = (
    "an index is read, or a mask is counted; keep the full shape with `torch.where`, or index "
    "with a tensor that has dimensions"
)
_READS = re.compile(
    r"\.(item|tolist|numpy)\(|\b(float|int|bool|print|format)\(|^(if|elif|while|assert)\b"
)
# The linter's way to a finding, which need not be the one that ran.
_WAY = re.compile(r"reached from (`[^`]*`,|the loop at) [^;]*(; )?")


class Linter:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # No workers: this runs as the interpreter exits, in a process that uses CUDA.
        self._engine = Engine(0, True, [Path.cwd()], with_fixes=False, notify=lambda _: None)
        self._findings: dict[tuple[str, Settings], list[Finding]] = {}

    def __call__(self, wait: ReportedWait) -> LintFinding | None:
        strict = self._settings._replace(strict=True)
        tries = [self._settings._replace(strict=False), strict]
        if wait.per_step:
            tries.append(strict._replace(hot=("*",), cold=(), single_file=True))
        for attempt, settings in enumerate(tries):
            for finding in self._lint(wait.file, settings):
                if finding.code.startswith(_EXPLAINED_BY[wait.kind]) and _covers(finding, wait):
                    shown = finding._replace(evidence=_WAY.sub("", finding.evidence).strip(" ,;"))
                    return LintFinding(finding.code, shown.message, bool(attempt), attempt == 2)
        return None

    def _lint(self, file: str, settings: Settings) -> list[Finding]:
        if (file, settings) not in self._findings:
            document = Document(absolute(file), "".join(linecache.getlines(file)), settings)
            self._findings[file, settings] = self._engine.check([document])[0]
        return self._findings[file, settings]


def _covers(finding: Finding, sync: Sync) -> bool:
    # A lost pin is reported where it is lost, and names the copy that suffers.
    names_copy = re.search(rf"copy on line {sync.line}\b(?! of )", finding.evidence)
    return finding.line <= sync.line <= finding.end_line or bool(names_copy)


def advice_for(wait: ReportedWait, uploads: bool) -> str:
    """For a wait that the linter does not know. `uploads` is what the profile shows of it."""
    if wait.forward:
        names = list(dict.fromkeys(each.derivative for each in wait.forward))
        cures = "; ".join(dict.fromkeys(map(remedies.for_derivative, names)))
        return f"the wait is in {' and '.join(names)}: {cures}"
    if wait.kind in _BY_KIND:
        return _BY_KIND[wait.kind]
    source = wait.library.source if wait.library else wait.source
    if re.search(r"\.backward\(|\bgrad\(", source):
        return "a derivative waits; the profile names its forward line, or anomaly mode is on"
    for name in re.findall(r"(\w+)\(", source):
        for key in (f"Tensor.{name}", f"torch.{name}", f"torch.linalg.{name}"):
            condition = WAITS.get(key)
            if (
                condition
                and condition.advice
                and not (condition.if_equal or condition.max_arguments)
            ):
                return f"`{name}` waits; {condition.advice}"
    if uploads or re.search(r"(?i)tensor\(", source):
        return _BUILT
    return _INDEXED if "[" in source and not _READS.search(source) else _READ
