"""The open files, with the configuration that applies to each, before the engine."""

from collections.abc import Callable, Mapping
from pathlib import Path
from urllib.parse import unquote

from lsprotocol import types

from flake8_torchsync.config import ConfigError
from flake8_torchsync.cures.plans import Checked
from flake8_torchsync.engine import Document, Engine
from flake8_torchsync.findings import UNANALYSED, Finding
from flake8_torchsync.ide.views import Viewer
from flake8_torchsync.project.discovery import SKIPPED_FOLDERS
from flake8_torchsync.selection.policy import Policies, Policy
from flake8_torchsync.selection.reports import Report
from flake8_torchsync.selection.sifting import sift_alone, to_mend
from flake8_torchsync.server import diagnostics
from flake8_torchsync.server.drafts import Draft, OpenFile
from flake8_torchsync.server.messages import Buffer, Client, Closed
from flake8_torchsync.syntax.text import Content


class Desk:
    def __init__(self, engine: Engine, complain: Callable[[str], None]) -> None:
        self.client = Client("utf-16", False, False, False, ())
        self.files: dict[Path, OpenFile] = {}  # the latest edited last
        self.is_finished = True  # all that the engine was shown has been followed to its end
        self._engine = engine
        self._complain = complain
        self._policies = Policies()
        self._problems: dict[Path, str] = {}
        self._unplaced: set[Path] = set()  # their policies may have changed
        self._is_shown = True
        self._viewer: Viewer | None = None

    def take(self, change: object) -> None:
        self._is_shown = False
        if isinstance(change, Buffer):
            earlier = self.files.pop(change.path, None)
            self.files[change.path] = OpenFile(change, self.client.encoding, earlier)
            if earlier is None:
                self.look_again()
        elif isinstance(change, Closed):
            self.files.pop(change.path, None)
            self._problems.pop(change.path, None)
            self._viewer = None
            self.look_again()
        else:
            self.client = change if isinstance(change, Client) else self.client
            self.look_again()

    def look_again(self) -> None:
        self._policies, self._unplaced, self._is_shown = Policies(), set(self.files), False
        self._engine.look_again(self.client.folders)

    def show(self) -> None:
        """Tell the engine what has changed."""
        while self._unplaced:
            self._place(self.files[self._unplaced.pop()])
        if not self._is_shown:
            self._engine.show(self._documents())
            self._is_shown, self.is_finished = True, False

    def find(self, uri: str) -> tuple[OpenFile, Draft] | None:
        pairs = ((file, draft) for file in self.files.values() for draft in file.drafts)
        return next((pair for pair in pairs if unquote(pair[1].part.uri) == unquote(uri)), None)

    def was_read(self, file: OpenFile) -> bool:
        """Whether the first reading of its project is over."""
        return self._engine.locate(file.path)[0].was_read

    def was_settled(self, file: OpenFile) -> bool:
        """Whether its callers have ever been analysed, so that doing it again takes little."""
        state, name = self._engine.locate(file.path)
        return state.was_settled(name)

    def catch_up(self, file: OpenFile) -> None:
        """Do what its own code calls for, and leave its callers for later."""
        state, name = self._engine.locate(file.path)
        state.refresh([name])

    def viewer(self, file: OpenFile) -> Viewer | None:
        self.catch_up(file)
        state, name = self._engine.locate(file.path)
        if state.failure_of(name) or not state.answers().outline(name).statements:
            return None
        if not (self._viewer and self._viewer.is_of(state, name)):
            self._viewer = Viewer(state, name)
        return self._viewer

    def reports(self, file: OpenFile) -> list[Report]:
        """As far as the engine has got."""
        if file.policy is None:
            return []
        reports = sift_alone(file.policy, file.content, self._engine.findings(file.path))
        if not file.is_half_typed:
            return reports
        kept = [report for report in reports if report.finding.code != UNANALYSED]
        state, name = self._engine.locate(file.path)
        errors = file.syntax_errors() if state.answers().index.leads_to_torch(name) else []
        broken = sift_alone(file.policy, file.typed, errors)
        return [
            *(report for report in broken if report.finding.code == UNANALYSED),
            *diagnostics.moved(file, kept),
        ]

    def found_in(self, file: OpenFile, draft: Draft) -> list[tuple[Finding, types.Diagnostic]]:
        """Each finding, with the diagnostic that stands for it."""
        reports = [report for report in file.reports or () if file.draft_of(report.cell) is draft]
        shown = file.policy.shown(reports) if file.policy else reports
        made = [(r, diagnostics.diagnostic_of(r, draft, file, self.files)) for r in shown]
        return [(part.finding, diagnostic) for report, diagnostic in made for part in report.each]

    def mendable(self, file: OpenFile) -> list[Finding]:
        """Those with a fix that a plan for their loop would make, which takes in strict ones."""
        assert file.policy
        return [each for each in self._checked(file.policy, file.content).mendable if each.fix]

    def is_checked(self, path: Path) -> bool:
        if file := self.files.get(path):
            return bool(file.policy and file.policy.codes)
        return not self._policies.excludes(path, self._top_of(path))

    def reached_from(self, path: Path) -> set[Path]:
        """The files in which this one makes something happen."""
        self._show_with({path}, {})
        state, name = self._engine.locate(path)
        return {path, *(state.project.key.root.base / each for each, _ in state.effects([name]))}

    def findings_if(self, paths: set[Path], texts: Mapping[Path, str]) -> dict[Path, Checked]:
        """What would be found in the end in these files, if some files held other texts."""
        documents = self._show_with({*paths, *texts}, texts)
        self._engine.settle(paths)
        return {
            path: self._checked(self._policy_at(path), documents[path].content)
            for path in sorted(paths)
        }

    def _checked(self, policy: Policy, content: Content) -> Checked:
        found = self._engine.findings(policy.path, strict=True)
        return (
            to_mend(policy, content, found) if self.is_checked(policy.path) else Checked(found, ())
        )

    def _show_with(self, paths: set[Path], texts: Mapping[Path, str]) -> dict[Path, Document]:
        """The open files, and these too."""
        documents = {document.path: document for document in self._documents()}
        for path in paths - documents.keys():
            documents[path] = Document(path, path.read_bytes(), self._policy_at(path).settings)
        for path, text in texts.items():
            documents[path] = documents[path]._replace(content=text)
        self._is_shown = False
        self._engine.show(list(documents.values()))
        return documents

    def _policy_at(self, path: Path) -> Policy:
        file = self.files.get(path)
        return (file and file.policy) or self._policies.of(path)

    def _top_of(self, path: Path) -> Path:
        return max(filter(path.is_relative_to, self.client.folders), default=path.parent)

    def _documents(self) -> list[Document]:
        return [
            Document(file.path, file.content, file.policy.settings)
            for file in self.files.values()
            if file.policy
        ]

    def _place(self, file: OpenFile) -> None:
        """While the configuration is broken, the last that could be read stays in force."""
        try:
            file.path.exists()  # it raises for a path that cannot be looked at
            file.policy = self._policy_of(file)
            self._problems.pop(file.path, None)
        except (ConfigError, OSError) as error:
            if str(error) not in self._problems.values():
                self._complain(str(error))
            self._problems[file.path] = str(error)

    def _policy_of(self, file: OpenFile) -> Policy | None:
        path, top = file.path, self._top_of(file.path)
        if file.is_alone:
            policy = self._policies.of(path)
            return policy._replace(settings=policy.settings._replace(single_file=True))
        if SKIPPED_FOLDERS.intersection(
            (path.relative_to(top) if top in self.client.folders else path).parts
        ):
            return None
        policy = self._policies.of(path)
        # What is not saved of an excluded file still counts where it is imported.
        return policy._replace(codes=frozenset()) if self._policies.excludes(path, top) else policy
