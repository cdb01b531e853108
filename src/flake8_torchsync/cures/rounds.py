"""Rewrites and checks in turn, until nothing is left that can be rewritten."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from flake8_torchsync.cures.applying import CannotFix, rewrite
from flake8_torchsync.findings import Finding

K = TypeVar("K")

# One rewrite can uncover another, as when a sync at one timer moves the fault to the next.
MAX_ROUNDS = 10
WAIT_IS_NEEDED = "a timer or a copy relies on a wait that would go"


class Checked(NamedTuple):
    wanted: Sequence[Finding]  # to be mended
    found: Sequence[Finding]  # also those that are silenced or not selected


class Fixed(NamedTuple):
    source: str
    rewrites: int = 0
    obstacle: str = ""  # why it is left as it was
    held_back: int = 0  # rewrites that were not made, because WAIT_IS_NEEDED


def fix(
    sources: Mapping[K, str], check: Callable[[Mapping[K, str]], Mapping[K, Checked]], unsafe: bool
) -> dict[K, Fixed]:
    """`check` is given the files as they are by then, and may answer for others as well."""
    return _Rounds(sources, check).run(("safe", "unsafe") if unsafe else ("safe",))


class _Rounds(Generic[K]):
    def __init__(
        self, sources: Mapping[K, str], check: Callable[[Mapping[K, str]], Mapping[K, Checked]]
    ) -> None:
        self._sources = sources
        self._check = check
        self._last: tuple[dict[K, str], Mapping[K, Checked]] | None = None
        self._files = {key: Fixed(source) for key, source in sources.items()}
        self._harmful: list[tuple[K, str, str, str]] = []

    def run(self, levels: tuple[str, ...]) -> dict[K, Fixed]:
        for _ in range(MAX_ROUNDS):
            checked = self._checked(self._files)
            fixes = [
                (key, finding)
                for key, file in self._files.items()
                for finding in checked[key].wanted
                if finding.fix in levels and not file.obstacle
                if _identity(key, finding) not in self._harmful
            ]
            if not fixes:
                break
            # Missing waits are added first, since others can go more often once they are there.
            adding = [(key, finding) for key, finding in fixes if finding.severity == "error"]
            self._files = self._with(adding or self._harmless([], fixes, _errors(checked)))
        held_back = Counter(identity[0] for identity in self._harmful)
        return {key: file._replace(held_back=held_back[key]) for key, file in self._files.items()}

    def _harmless(
        self, taken: list[tuple[K, Finding]], more: list[tuple[K, Finding]], known: Counter[object]
    ) -> list[tuple[K, Finding]]:
        """`taken`, and those of `more` that bring no new race or wrong timer. It bisects."""
        if not _errors(self._checked(self._with(taken + more))) - known:
            return taken + more
        if len(more) == 1:
            self._harmful.append(_identity(*more[0]))
            return taken
        half = len(more) // 2
        return self._harmless(self._harmless(taken, more[:half], known), more[half:], known)

    def _with(self, fixes: list[tuple[K, Finding]]) -> dict[K, Fixed]:
        files = dict(self._files)
        for key in dict.fromkeys(key for key, _ in fixes):
            edits = [finding.edits for other, finding in fixes if other == key]
            try:
                source, applied = rewrite(files[key].source, edits)
                files[key] = Fixed(source, files[key].rewrites + applied)
            except CannotFix as error:
                files[key] = Fixed(self._sources[key], obstacle=str(error))
        return files

    def _checked(self, files: dict[K, Fixed]) -> Mapping[K, Checked]:
        texts = {key: file.source for key, file in files.items()}
        if self._last is None or self._last[0] != texts:
            self._last = texts, self._check(texts)
        return self._last[1]


def _identity(key: K, finding: Finding) -> tuple[K, str, str, str]:
    return key, finding.code, finding.scope, finding.snippet


def _errors(checked: Mapping[K, Checked]) -> Counter[object]:
    """Not by their text, which a rewrite may change."""
    found = ((key, finding) for key, each in checked.items() for finding in each.found)
    return Counter((key, f.code, f.scope) for key, f in found if f.severity == "error")
