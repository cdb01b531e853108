"""The way in, which the plugin, the commands and the language server share."""

import contextlib
import fnmatch
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from flake8_torchsync.config import Settings, absolute
from flake8_torchsync.engine.cache import Cache, Recent, cache_folder
from flake8_torchsync.engine.crew import Editor
from flake8_torchsync.engine.reading import Reader
from flake8_torchsync.engine.state import ProjectState
from flake8_torchsync.engine.verdicts import Reporter
from flake8_torchsync.findings import BUG, Finding, unanalysed
from flake8_torchsync.project.project import ProjectKey
from flake8_torchsync.project.workspace import Document, Workspace
from flake8_torchsync.syntax.reading import room_to_work
from flake8_torchsync.syntax.text import Content, spells_torch
from flake8_torchsync.terminal import shown, tell

__all__ = ["Document", "Engine", "check"]

_FINDINGS_KEPT = 64  # by an editor


def check(source: str, settings: Settings) -> list[Finding]:
    """The findings in a source by itself."""
    document = Document(absolute("source.py"), source, settings._replace(single_file=True))
    return Engine(jobs=0, cached=False).check([document])[0]


class Engine:
    """A host shows it documents, has some of them settled, and takes their findings.

    An editor may take findings sooner, as a best guess, and may abandon any call.
    """

    def __init__(
        self,
        jobs: int,
        cached: bool,
        working: Iterable[Path] = (),
        *,
        with_fixes: bool = True,
        notify: Callable[[str], None] = tell,
        run: str = "",
        editor: Editor | None = None,
        careful: bool = False,
    ) -> None:
        """With no jobs, all work is done in this process. Engines of one `run` say a thing once.

        `working` are the folders that the user works in or has named.
        """
        self._jobs = jobs
        self._editor = editor
        self._run = run
        self._tell = notify
        self._said: set[str] = set()
        self._cache = Cache(cache_folder() if cached else None)
        self._cache.try_out(notify)  # here, so that flake8's workers do not each say it
        self._reader = Reader(self._cache, jobs, editor, careful)
        findings = Recent(_FINDINGS_KEPT) if editor else self._cache
        self._reporter = Reporter(findings, self._reader.outline, with_fixes)
        self._workspace = Workspace(self._notify, working)
        self._states: dict[ProjectKey, ProjectState] = {}
        self._shown: dict[Path, tuple[ProjectState, str, Document]] = {}
        self._rehearsed: set[Path] = set()

    def check(
        self, documents: Sequence[Document], coming: Sequence[Document] = ()
    ) -> list[list[Finding]]:
        """The findings in each document, in order. What goes wrong in one becomes its TSY001.

        The documents that are `coming` will be asked for later, and are settled along with them.
        """
        try:
            with room_to_work():  # each stage collects its own garbage, while that is young
                self.show([*documents, *coming])
                self.settle(self._shown)
                return [self.findings(document.path) for document in documents]
        except Exception as error:  # under flake8 it would cost all other results too
            cause = error.strerror if isinstance(error, OSError) else type(error).__name__
            failure = unanalysed(f"building its project failed ({cause})", BUG)
            return [[failure] if spells_torch(d.content) else [] for d in documents]
        finally:
            self.rest()

    @contextlib.contextmanager
    def looking_back(self, earlier: Mapping[Path, Content | None]) -> Iterator[None]:
        """In here, these files have the contents that they once had. None: there was no file."""
        self._workspace.look_back(earlier)
        try:
            yield
        finally:
            self._workspace.look_back({})

    def effects(self, documents: Sequence[Document]) -> dict[Path, set[object]]:
        """By file, what these documents and their callers make happen there, and how often.

        A file with the same text and the same effects has the same findings.
        """
        found = defaultdict[Path, set[object]](set)
        # If a project cannot be built, `check` says so.
        with contextlib.suppress(Exception), room_to_work():
            self.show(documents)
            for state, names in self._by_project(self._shown).items():
                for name, effect in state.effects(names):
                    found[state.project.key.root.base / name].add(effect)
        self.rest()
        return found

    def look_again(self, working: Iterable[Path]) -> None:
        """From the next `show` on, see the disk as it is by then."""
        self._workspace.look_again(working)

    def show(self, documents: Sequence[Document]) -> None:
        """These are now all the open documents."""
        self._shown = {}
        placed = self._workspace.place(documents)
        for document, (project, path) in zip(documents, placed, strict=True):
            if project.key not in self._states:
                state = ProjectState(project, self._reader, self._jobs, self._editor)
                self._states[project.key] = state
            self._states[project.key].project = project
            self._shown[document.path] = self._states[project.key], path, document
        if self._editor:
            self._forget_closed()

    def locate(self, path: Path) -> tuple[ProjectState, str]:
        """A document's project, and its path in that."""
        return self._shown[path][:2]

    def settle(self, paths: Iterable[Path]) -> None:
        """Analyse these documents and all that may call them."""
        wanted = self._by_project(paths)
        alone = [
            (s, name) for s in wanted if s.project.key.alone for name in s.unsettled(wanted[s])
        ]
        self._reader.parse(state.project.own[name] for state, name in alone)  # side by side
        for state, names in wanted.items():
            if state.unsettled(names):
                # Another process may be at the same work, and leave its results in the cache.
                root = state.project.key.root
                turn = contextlib.nullcontext() if self._editor else self._cache.turn_at(root.base)
                with turn:
                    state.settle(state.unsettled(names))
            self._warn(state, names)

    def findings(self, path: Path, strict: bool = False) -> list[Finding]:
        """`strict` overrides the document's setting."""
        state, name, document = self._shown[path]
        verdict = state.verdict(name)
        files = state.files() if verdict.occurrences else {}
        return [
            f.with_other_callers() if f.private and state.project.may_call(name, f.private) else f
            for f in self._reporter.findings(
                files, name, verdict, strict or document.settings.strict
            )
        ]

    @property
    def revision(self) -> object:
        """It differs whenever the files that were taken in do."""
        return [state.revision for state in self._states.values()]

    def rest(self) -> None:
        """End the workers and write the cache. An editor gets ready for the first edits."""
        for state in self._states.values():
            state.rest()
        self._reader.rest()
        self._cache.close()
        if self._editor:
            self._forget_closed()
            for path in self._shown.keys() - self._rehearsed:
                state, name = self.locate(path)
                state.rehearse(name)
                self._rehearsed.add(path)

    def _by_project(self, paths: Iterable[Path]) -> dict[ProjectState, list[str]]:
        names = defaultdict[ProjectState, list[str]](list)
        for state, name in map(self.locate, paths):
            names[state].append(name)
        return names

    def _forget_closed(self) -> None:
        used = {state for state, _, _ in self._shown.values()}
        for key in [key for key, state in self._states.items() if state not in used]:
            self._states.pop(key).rest()
        self._rehearsed &= self._shown.keys()
        files = (file for state in used for file in state.files_in_use())
        self._reader.keep_only(files, {name for _, name, _ in self._shown.values()})

    def _warn(self, state: ProjectState, names: list[str]) -> None:
        project, base = state.project, state.project.key.root.base
        if cut_short := sorted({path for name in names for path in state.verdict(name).cut_short}):
            others = f" and {len(cut_short) - 1} more" if cut_short[1:] else ""
            self._notify(
                f"note: too many calls lead out of {shown(base / cut_short[0])}{others} to follow "
                "them all, so some findings may be missing"
            )
        settings = project.settings
        patterns = {"hot": settings.hot, "cold": settings.cold, "no-sync": settings.no_sync}
        if project.is_loose or not any(patterns.values()):
            return
        if project.are_far_from_torch(names, self._reader.names):
            return
        where = "the project" if os.path.samefile(base, ".") else shown(base)
        for key, listed in patterns.items():
            for idle in (each for each in listed if not fnmatch.filter(state.functions, each)):
                self._notify(f"warning: `{key}` pattern {idle!r} matches no function in {where}")

    def _notify(self, message: str) -> None:
        if message not in self._said and (
            not self._run or self._cache.is_first(self._run, message)
        ):
            self._tell(message)
        self._said.add(message)
