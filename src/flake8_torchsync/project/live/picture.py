"""One project as it was last seen, which is brought up to date one file at a time."""

from collections.abc import Iterable

from msgspec import msgpack, structs

from flake8_torchsync.findings import Finding
from flake8_torchsync.model.summaries import Root, Summary
from flake8_torchsync.project.building import Analysed
from flake8_torchsync.project.files import Project
from flake8_torchsync.project.index import Index
from flake8_torchsync.project.linking import link, standing
from flake8_torchsync.project.live.builder import LiveBuilder, Watcher
from flake8_torchsync.project.live.carrying import Renumbering
from flake8_torchsync.project.summarising import summarise
from flake8_torchsync.project.verdicts import Verdict, Verdicts

Owned = tuple[str, Root]  # a root, with the file whose summary has it


class Picture:
    """Any method may be abandoned by the watcher, and a later call goes on from there."""

    def __init__(self, project: Project, builder: LiveBuilder, watcher: Watcher) -> None:
        self.wanted = project
        self.project: Project | None = None  # what the rest was worked out from
        self.index = Index({}, set())
        self.revision = 0
        self.was_built = False
        # Of a file that is not up to date, the last summary, carried over the edits since.
        self.summaries: dict[str, Summary] = {}
        self._builder = builder
        self._watcher = watcher
        self._analysed: dict[str, Analysed] = {}
        self._unchecked: set[str] = set()
        self._stale: set[str] = set()

    def want(self, project: Project) -> None:
        self.wanted = project
        # A script has to be read to tell, since it may import a file that has come into being.
        if self.project and type(project) is Project and self.project.files == project.files:
            self.wanted = self.project

    def read(self) -> Project:
        """Take in what has changed in the files."""
        project, earlier = self.wanted, self.project
        if project is earlier:
            return project
        self._builder.void(self.index)
        self._builder.read([project])
        if earlier and earlier.files == project.files:  # a script has found its imports by now
            self.project = project
            return project
        index, entries = project.index(), set(project.entries)
        index.pulse = self._watcher.pulse
        self._analysed = {path: a for path, a in self._analysed.items() if path in entries}
        self.summaries = {path: s for path, s in self.summaries.items() if path in entries}
        for path, before in index.inherit(self.index).items():
            self._carry(path, before, index.ask(("statements", path)))
        for path in entries.difference(earlier.entries if earlier else ()):
            if stored := self._builder.stored(project, path):
                self._analysed[path] = stored
        self.project, self.index, self._unchecked, self._stale = project, index, entries, set()
        self.revision += 1
        return project

    def refresh(self, paths: Iterable[str] | None = None) -> None:
        """Bring the summaries of these files up to date, or else of all."""
        project = self.read()
        paths = set(project.entries if paths is None else paths)
        self._check(paths)
        missing = [(0, path) for path in sorted(paths & self._stale)]
        indices = [(self.index, project.settings)]
        for _, path, analysed in self._builder.analyse([project], indices, missing):
            self._analysed[path], self.summaries[path] = analysed, analysed.summary
            self._stale.remove(path)
        self.was_built |= not (self._unchecked or self._stale)

    def refresh_near(self, path: str) -> None:
        """Bring up to date a file's own summary, and take up all that the cache has right."""
        self.read()
        self._check(self._analysed.keys() - self.summaries.keys())
        self.refresh([path])

    def causes_of(self, paths: set[str]) -> set[str]:
        """The files whose code was last seen to lead to an event in one of these."""
        last = ((path, analysed.summary.sightings) for path, analysed in self._analysed.items())
        return {path for path, sightings in last if any(s.site[0] in paths for s in sightings)}

    def rehearse(self, path: str) -> None:
        """Work out what the analysis of a file shares with others, though its summary is known."""
        project = self.read()
        if path in self.summaries and not self.failure_of(path):
            self._builder.expect_edits(project.files[path])
            summarise(path, self.index.inquiry(), project.settings)

    def failure_of(self, path: str) -> Finding | None:
        project = self.read()
        if path not in self.summaries:
            return None
        return project.outlines[path].failure or self._analysed[path].failure

    def verdicts_on(self, path: str) -> Verdicts:
        """What a full link gives for one file, from only the roots that bear on it."""
        if failure := self.failure_of(path):
            return Verdicts({path: msgpack.encode(Verdict([], failure))}, [])
        seeds, functions = set[tuple[str, int]](), set[int]()
        for other, summary in self.summaries.items():
            if here := {n for n, seen in enumerate(summary.sightings) if seen.site[0] == path}:
                functions.update(summary.sightings[number].function for number in here)
                roots = enumerate(summary.roots)
                seeds.update((other, n) for n, root in roots if not here.isdisjoint(root.sightings))
        parts: dict[str, Summary] = {}
        for other, root in self._bearing_on(functions, seeds):
            if other not in parts:
                parts[other] = structs.replace(self.summaries[other], roots=[])
            parts[other].roots.append(root)
        sightings = link(parts).get(path)
        verdict = sightings and Verdict(sightings, None, self.read().facts_for(path))
        return Verdicts({path: msgpack.encode(verdict)} if verdict else {}, [])

    def standing_roots(self, functions: set[int]) -> list[Owned]:
        """The roots that reach one of these functions, less the guesses that real calls replace."""
        owned = self._bearing_on(functions, set())
        found = (owned[number] for number in standing([root for _, root in owned]))
        return [(path, root) for path, root in found if not functions.isdisjoint(root.calls)]

    def _bearing_on(self, functions: set[int], seeds: set[tuple[str, int]]) -> list[Owned]:
        """The seeds, the roots that call the functions, and all that decide whether those stand."""
        found = set(seeds)
        news = functions | {self.summaries[path].roots[n].guess for path, n in seeds}
        done = {0}
        while news := news - done:
            done |= news
            callers = [
                (path, number, root.guess)
                for path, summary in self.summaries.items()
                for number, root in enumerate(summary.roots)
                if not news.isdisjoint(root.calls)
            ]
            found.update(caller[:2] for caller in callers)
            news = {caller[2] for caller in callers}
        return [(path, self.summaries[path].roots[number]) for path, number in sorted(found)]

    def _check(self, paths: set[str]) -> None:
        for path in paths & self._unchecked:
            self._watcher.pulse()
            analysed = self._analysed.get(path)
            if analysed and analysed.holds_in(self.index):
                self.summaries[path] = analysed.summary
            else:
                self._stale.add(path)
            self._unchecked.remove(path)

    def _carry(self, path: str, before: list[bytes], after: list[bytes]) -> None:
        readers = [p for p in self.summaries if path in self._analysed[p].files_read]
        if readers:
            renumbering = Renumbering(path, before, after)
            for reader in readers:
                self.summaries[reader] = renumbering.carry(self.summaries[reader])
