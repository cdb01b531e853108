"""The project's files as they were when `tune` began, and as each version has them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from flake8_torchsync.cures import applying, layout, rounds
from flake8_torchsync.cures.plans import Checked
from flake8_torchsync.cures.source import CannotRewrite
from flake8_torchsync.engine import Document, Engine
from flake8_torchsync.findings import Edit, Finding
from flake8_torchsync.knowledge.libraries.advice import Advice
from flake8_torchsync.machine import cores
from flake8_torchsync.selection.policy import Policies
from flake8_torchsync.selection.sifting import to_mend
from flake8_torchsync.syntax.text import decode

Waits = Mapping[Path, set[int]]  # the lines on which a trace saw them


class ProjectFiles:
    def __init__(self, project: Path) -> None:
        self._project = project
        self._policies = Policies()
        self._engine = Engine(cores(), True, [project], notify=lambda _: None)
        self.content = cache(Path.read_bytes)

    def text(self, path: Path) -> str:
        """Raises CannotRewrite for a file that is not the project's to change."""
        if not self._is_own(path):
            raise CannotRewrite
        source = decode(self.content(path))
        if source.encode(source.text) != self.content(path):
            raise CannotRewrite
        return source.text

    def _is_own(self, path: Path) -> bool:
        is_source = path.suffix == ".py" and path.is_file() and path.resolve() == path
        return (
            is_source
            and path.is_relative_to(self._project)
            and "site-packages" not in path.parts
            and not self._policies.excludes(path, self._project)
        )

    def debug_lines(self, paths: set[Path]) -> list[tuple[Path, int]]:
        checked = self._checked(paths, {}).items()
        found = ((path, f) for path, each in checked for f in each.mendable)
        return [(path, finding.line) for path, finding in found if _is_debug_mode(finding)]

    def changed(self, edits: Iterable[tuple[Path, Edit]], waits: Waits) -> dict[Path, bytes]:
        """With the edits, and then with the plans for the loops that have these waits."""
        by_file = defaultdict[Path, list[Edit]](list)
        for path, edit in edits:
            by_file[path].append(edit)
        texts = {path: applying.apply(self.text(path), own) for path, own in by_file.items()}
        if waits:
            texts |= self._planned(texts, waits)
        return {
            path: decode(self.content(path)).encode(layout.wrapped(self.text(path), text))
            for path, text in texts.items()
        }

    def _planned(self, edited: Mapping[Path, str], waits: Waits) -> rounds.Texts:
        # By what outlasts the edits, which have moved the lines.
        seen = {
            (path, finding.scope, finding.snippet)
            for path, each in self._checked(waits, {}).items()
            for finding in each.found
            if waits[path].intersection(range(finding.line, finding.end_line + 1))
        }

        def read(path: Path) -> str:
            try:
                return edited.get(path) or self.text(path)
            except CannotRewrite:
                raise rounds.CannotFix from None

        def check(texts: rounds.Texts) -> dict[Path, Checked]:
            found = {}
            for path, each in self._checked(waits, {**edited, **texts}).items():
                chosen = [f for f in each.mendable if (path, f.scope, f.snippet) in seen]
                found[path] = Checked(each.found, chosen)
            return found

        return rounds.fix(read, check, unsafe=True).texts

    def _checked(self, paths: Iterable[Path], texts: Mapping[Path, str]) -> dict[Path, Checked]:
        policies = [
            self._policies.of(path) for path in sorted({*paths, *texts}) if self._is_own(path)
        ]
        documents = [
            Document(p.path, texts.get(p.path) or self.content(p.path), p.widest(strict=True))
            for p in policies
        ]
        results = zip(policies, documents, self._engine.check(documents), strict=True)
        return {p.path: to_mend(p, document.content, found) for p, document, found in results}


def _is_debug_mode(finding: Finding) -> bool:
    is_setting = finding.code == "TSY111" and "always on" in finding.problem
    return is_setting or finding.advice == Advice.NO_ANOMALY.value
