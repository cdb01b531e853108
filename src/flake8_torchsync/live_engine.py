"""The engine for a host that stays running while files are edited."""

from collections.abc import Callable, Hashable, Sequence
from pathlib import Path

from flake8_torchsync.engine import Document, idle_warning
from flake8_torchsync.findings import Finding
from flake8_torchsync.project.building import idle_patterns
from flake8_torchsync.project.cache import Cache, Recent, cache_folder
from flake8_torchsync.project.files import Script
from flake8_torchsync.project.live.builder import LiveBuilder, Watcher
from flake8_torchsync.project.live.disks import LiveWorkspace
from flake8_torchsync.project.live.picture import Picture
from flake8_torchsync.project.live.study import Hint, Insight, Note, Study
from flake8_torchsync.project.verdicts import Reporter
from flake8_torchsync.syntax.reading import room_to_work

__all__ = ["Document", "Hint", "Insight", "LiveEngine", "Note", "Watcher"]

_FINDINGS_KEPT = 64


class LiveEngine:
    """Once it has settled, it gives what a new `Engine` would. Before, it gives its best guess.

    The watcher may abandon any call. What was finished by then is kept.
    """

    def __init__(
        self,
        jobs: int,
        cached: bool,
        watcher: Watcher,
        notify: Callable[[str], None],
        careful: bool = False,
    ) -> None:
        self._watcher = watcher
        self._notify = notify
        self._cache = Cache(cache_folder() if cached else None)
        self._cache.try_out(notify)
        self._builder = LiveBuilder(self._cache, jobs, watcher, careful)
        self._findings = Recent(_FINDINGS_KEPT)
        self._workspace = LiveWorkspace(notify, None)
        self._pictures: dict[Hashable, Picture] = {}
        self._placed: dict[Path, tuple[Picture, str, Document]] = {}
        self._study: Study | None = None
        self._rehearsed: set[Path] = set()

    def look_again(self) -> None:
        """From the next `show` on, see the disk as it is by then."""
        self._workspace = LiveWorkspace(self._notify, self._workspace)

    def show(self, documents: Sequence[Document]) -> None:
        """These are now all the open documents. Projects that hold none of them are forgotten."""
        pictures, placed = {}, {}
        for document, (project, path) in zip(
            documents, self._workspace.place(documents), strict=True
        ):
            identity = self._workspace.identity(document, project)
            if identity not in pictures:
                known = self._pictures.get(identity)
                pictures[identity] = known or Picture(project, self._builder, self._watcher)
                pictures[identity].want(project)
            placed[document.path] = pictures[identity], path, document
        self._pictures, self._placed = pictures, placed
        self._rehearsed &= placed.keys()
        if self._study and self._study.picture not in pictures.values():
            self._study = None
        self._tidy()

    def catch_up(self, path: Path) -> None:
        """Do what a document's own code calls for, and leave its callers for later."""
        picture, name, _ = self._placed[path]
        picture.refresh_near(name)

    def catch_up_with_callers(self, path: Path) -> None:
        """Redo the files that last led to something in the open documents of one project."""
        picture = self._placed[path][0]
        picture.read()
        picture.refresh(picture.causes_of({self._placed[p][1] for p in self.neighbours(path)}))

    def settle(self, path: Path) -> None:
        """Finish the project of a document."""
        picture = self._placed[path][0]
        picture.refresh()
        if not isinstance(project := picture.read(), Script) and project.spelling_torch:
            for pattern in idle_patterns(project):
                self._notify(idle_warning(project, pattern))

    def rest(self) -> None:
        """Use a quiet moment, so that the first edit of a document is as quick as the others."""
        self._tidy()
        self._builder.stop_workers()
        self._cache.close()
        for path, (picture, name, _) in self._placed.items():
            if path not in self._rehearsed:
                picture.rehearse(name)
                self._rehearsed.add(path)

    def findings(self, path: Path) -> list[Finding]:
        picture, name, document = self._placed[path]
        project = picture.read()
        reporter = Reporter(self._findings, lambda file: project.outlines[file.path])
        return reporter.findings(project, picture.verdicts_on(name), name, document.settings.strict)

    @property
    def revision(self) -> object:
        """It differs whenever the files that were taken in do."""
        return [picture.revision for picture in self._pictures.values()]

    def neighbours(self, path: Path) -> set[Path]:
        """The open documents of a document's project, itself included."""
        picture = self._placed[path][0]
        return {other for other, placed in self._placed.items() if placed[0] is picture}

    def was_read(self, path: Path) -> bool:
        """Whether the first reading of a document's project is over."""
        return self._placed[path][0].project is not None

    def was_built(self, path: Path) -> bool:
        """Whether a document's project has ever settled, so that doing it again takes little."""
        return self._placed[path][0].was_built

    def leads_to_torch(self, path: Path) -> bool:
        picture, name, _ = self._placed[path]
        return name in picture.read().entries

    def insight(self, path: Path, line: int, column: int) -> Insight | None:
        """What is known of the name at a place."""
        with room_to_work():
            study = self._study_of(path)
            return study.at(line, column) if study else None

    def hints(self, path: Path) -> list[Hint]:
        """The calls in a document's loops that lead to a wait."""
        with room_to_work():
            study = self._study_of(path)
            return study.hints() if study else []

    def _study_of(self, path: Path) -> Study | None:
        picture, name, _ = self._placed[path]
        if not self.was_read(path):
            return None
        self.catch_up(path)
        if picture.failure_of(name) or not picture.index.ask(("statements", name)):
            return None
        if not (self._study and self._study.is_of(picture, name)):
            self._study = Study(picture, name)
        return self._study

    def _tidy(self) -> None:
        pictures = self._pictures.values()
        projects = [p for picture in pictures for p in (picture.project, picture.wanted) if p]
        self._builder.keep_only(projects, {name for _, name, _ in self._placed.values()})
