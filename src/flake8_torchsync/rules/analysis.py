"""Everything that is known about one file, in the form that rules read."""

import copy
import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from flake8_torchsync.cures.neighbours import Neighbours
from flake8_torchsync.cures.proof import Proof
from flake8_torchsync.cures.source import CannotRewrite, Rewrite, Source, require
from flake8_torchsync.cures.workplace import Workplace
from flake8_torchsync.findings import Cost, Edit, Stop, Way
from flake8_torchsync.knowledge.backends import Backends, Feature, offer
from flake8_torchsync.model.events import Cause, Event, Host, Wait
from flake8_torchsync.model.summaries import Link, Occurrence, ProjectFacts, Site, unpacker
from flake8_torchsync.rules import worth
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.limits import Unanalysable
from flake8_torchsync.syntax.locator import Locator, one_line
from flake8_torchsync.syntax.nodes import Node
from flake8_torchsync.syntax.notebook import Notebook, is_notebook
from flake8_torchsync.syntax.text import Content, as_text

T = TypeVar("T")
_NOWHERE = nodes.Name(0, "")


class Fix(NamedTuple):
    edits: tuple[Edit, ...]
    level: str
    private: tuple[str, ...] = ()  # as in a finding
    level_if_named: str = ""
    moves_read: bool = False

    def along_with(self, other: "Fix | None") -> "Fix | None":
        return other and Fix(self.edits + other.edits, "unsafe")


class ParsedFile(NamedTuple):
    locator: Locator
    notebook: Notebook | None

    @classmethod
    def of(cls, path: str, content: Content, top_level: Callable[[int], Node]) -> "ParsedFile":
        notebook = Notebook(content) if is_notebook(path) else None
        source = notebook.source if notebook else as_text(content)
        return cls(Locator(path, source, top_level), notebook)


def source_of(path: str, files: Callable[[str], ParsedFile]) -> Source:
    """For a rewrite, which can neither change a notebook nor read a broken file."""
    require(not is_notebook(path))
    try:
        locator = files(path).locator
    except Unanalysable:
        raise CannotRewrite from None
    return Source(locator.tree, locator.lines, path)


def worth_a_look(
    occurrences: Sequence[Occurrence], facts: ProjectFacts, strict: bool
) -> list[Occurrence]:
    """A quick test, which spares most files from being parsed again."""
    unpack = unpacker(lambda _: _NOWHERE)
    events = ((unpack(seen.event), seen) for seen in occurrences)
    kept = [(event, seen) for event, seen in events if worth.is_shown(event, seen, facts, strict)]
    return [] if all(isinstance(event, Host) for event, _ in kept) else [seen for _, seen in kept]


class Analysis:
    def __init__(
        self,
        path: str,
        occurrences: Sequence[Occurrence],
        files: Callable[[str], ParsedFile],
        facts: ProjectFacts,
        with_fixes: bool,
        neighbours: Neighbours,
    ) -> None:
        self._neighbours = neighbours
        self.with_fixes = with_fixes
        self.strict = False
        self.backends = Backends(facts.backends)
        self.blocking_moves = facts.blocking_moves
        self.locator = files(path).locator
        self._path = path
        self._facts = facts
        self._files = files
        self._homes: dict[Node | None, str] = {}
        self._waits = defaultdict[Cause, list[tuple[Wait, Occurrence]]](list)
        self._others: list[tuple[Event, Occurrence]] = []
        self._in_steps: set[Node] = set()

        self._reached: dict[Node, list[Occurrence]] = {}
        self._costs: dict[Node, Cost] = {}
        self._lulls: dict[Node, str] = {}
        self._forbidden = defaultdict[int, list[tuple[Event, Occurrence]]](list)
        unpack = unpacker(self._node_at)
        for occurrence in occurrences:
            event = unpack(occurrence.event)
            if occurrence.mode:
                self._forbidden[occurrence.mode].append((event, occurrence))
                continue
            if isinstance(event, Wait):
                self._waits[event.cause].append((event, occurrence))
            elif isinstance(event, Host):
                self._in_steps.add(event.node)
            else:
                self._others.append((event, occurrence))

    def can_have(self, feature: Feature) -> bool:
        return offer(feature, self._facts.backends_anywhere)

    def events(self, kind: type[T]) -> list[T]:
        shown = (e for e, seen in self._others if worth.is_shown(e, seen, self._facts, self.strict))
        return [event for event in shown if isinstance(event, kind)]

    def waits(self, cause: Cause) -> Iterator[tuple[Wait, str]]:
        """The waits to report, each with the evidence that a caller adds."""
        found = [
            pair for pair in self._waits[cause] if worth.is_shown(*pair, self._facts, self.strict)
        ]
        # Of several runs of one function, the first to report a place is the one that is kept.
        found.sort(key=lambda pair: pair[1].rank, reverse=True)
        for wait, seen in found:
            self._reached.setdefault(wait.node, []).append(seen)
            self._costs.setdefault(wait.node, worth.cost_of(wait, seen))
            self._lulls.setdefault(wait.node, "" if wait.is_upload else str(seen.lull))
        for wait, seen in found:
            evidence = ""
            if seen.chain:
                first = seen.chain[0]
                origin = f"`{first.caller}`," if first.caller else "the loop at"
                evidence = f"reached from {origin} line {self.line(self._node_at(first.site))}"
            yield wait, evidence

    def forbidden_in(self, mode: int) -> Iterator[tuple[Event, str, "Analysis"]]:
        """Each event that a mode forbids, the line that sets the mode, and a view of it alone."""
        for event, seen in self._forbidden[mode]:
            is_shown = self.strict or worth.is_sure_breach(seen, self._facts)
            if seen.loop and is_shown and not isinstance(event, Host):
                self._reached.setdefault(event.node, [seen])
                alone = copy.copy(self)
                alone._reached, alone._costs, alone._waits = {}, {}, defaultdict(list)
                if isinstance(event, Wait):
                    alone._waits[event.cause].append((event, seen))
                yield event, self.line(self._node_at(seen.loop.site)), alone

    def ways_to(self, node: Node) -> tuple[Way, ...]:
        """One from each step loop of a wait that a rule was given."""
        ways: dict[Link | None, Way] = {}
        for seen in self._reached.get(node, ()):
            if seen.loop not in ways and (seen.loop or not ways):
                start = self._stop(seen.loop) if seen.loop else None
                ways[seen.loop] = Way(start, tuple(map(self._stop, seen.chain)), seen.in_loop)
        return tuple(ways.values())

    def cost_of(self, node: Node) -> Cost | None:
        """Of a wait that a rule was given."""
        return self._costs.get(node)

    def is_in_model(self, node: Node) -> bool:
        return self._reached[node][0].in_model

    def is_nested(self, node: Node) -> bool:
        return self._reached[node][0].is_nested

    def lull_of(self, node: Node) -> str:
        """Of a wait that a rule was given. An upload has none: its cure is always local."""
        return self._lulls.get(node, "")

    @cached_property
    def all_waits(self) -> list[tuple[Wait, Occurrence]]:
        """Whichever rule and mode they belong to, for a fix that has to mend them together."""
        pairs = (pair for listed in self._waits.values() for pair in listed)
        return [pair for pair in pairs if worth.is_shown(*pair, self._facts, strict=True)]

    def loop_of(self, seen: Occurrence) -> Node | None:
        return self._node_at(seen.loop.site) if seen.loop and seen.in_loop else None

    def ties_of(self, node: Node) -> tuple[str, ...]:
        """Equal in one lull, in one statement, and in the bookkeeping of one evaluation."""
        seen = self._reached[node][0]
        scored = [f"loop {seen.loop.site}"] if seen.keeps_score and seen.loop else []
        return f"lull {seen.lull}", f"statement {self.statement(node).id}", *scored

    def _stop(self, link: Link) -> Stop:
        path, node = link.site[0], self._node_at(link.site)
        locator, notebook = self._files(path)
        line, text = locator.line(node), locator.first_line(node)
        cell, line = notebook.cell_and_line(line) if notebook else (None, line)
        return Stop(self._relative(path), line, cell, link.caller, text)

    def _relative(self, path: str) -> str:
        return posixpath.relpath(f"/{path}", posixpath.dirname(f"/{self._path}"))

    def fix(self, rewrite: Callable[..., Rewrite], *arguments: object) -> Fix | None:
        """The edits, if they were asked for."""
        return self.attempt(rewrite, *arguments) if self.with_fixes else None

    def attempt(self, rewrite: Callable[..., Rewrite], *arguments: object) -> Fix | None:
        """Try a rewrite, in the file of its first node.

        It gets Python's own node for each of ours, in lists too, or None for another file's.
        """
        first = next((each for each in arguments if isinstance(each, Node)), None)
        home = self._homes.get(first, self._path)
        if is_notebook(self._path) or is_notebook(home):
            return None
        given = [self._syntax(each, home) for each in arguments]
        fix = self._rewritten(rewrite, home, given, is_private=home == self._path)
        if fix and fix.private:
            public = self._rewritten(rewrite, home, given, is_private=False)
            level = public.level if public and public.edits == fix.edits else ""
            return public if level == fix.level else fix._replace(level_if_named=level)
        return fix

    def _rewritten(
        self, rewrite: Callable[..., Rewrite], home: str, given: list[Any], is_private: bool
    ) -> Fix | None:
        scopes = self._neighbours.scopes(home)
        proof = Proof(scopes, None if isinstance(given[0], list) else given[0], is_private)
        at = Workplace(scopes.source, scopes, proof, self.backends, self._neighbours)
        try:
            edits, is_safe, moves_read = rewrite(at, *given)
        except CannotRewrite:
            return None
        placed = tuple(
            edit._replace(path="" if edit.path == self._path else self._relative(edit.path))
            for edit in at.here(edits)
        )
        private = tuple(sorted(proof.assumed_unnamed)) * is_private
        return Fix(placed, "safe" if is_safe else "unsafe", private, moves_read=moves_read)

    def _syntax(self, given: object, home: str) -> object:
        if isinstance(given, list):
            return [self._syntax(each, home) for each in given]
        if not isinstance(given, Node):
            return given
        is_there = self._homes.get(given, self._path) == home
        return self._files(home).locator.twin(given) if is_there else None

    def is_here(self, node: Node | None) -> bool:
        """Whether it is in this file, if it is anywhere."""
        return self._homes.get(node, self._path) == self._path

    def modes_at(self, node: Node) -> int:
        """Those that a clock's reading or a read on the host runs in, for some caller."""
        found = (
            m for m, events in self._forbidden.items() if any(e.node is node for e, _ in events)
        )
        return sum(found)

    def is_in_step(self, node: Node) -> bool:
        """Whether a clock's reading or a read on the host is in a hot loop, for some caller."""
        return node in self._in_steps

    def line(self, node: Node) -> str:
        """The node's line, with its file if that is another."""
        path = self._homes.get(node, self._path)
        locator, notebook = self._files(path)
        line = locator.line(node)
        if path == self._path:
            return str(line)
        return f"{notebook.line_in_words(line) if notebook else line} of {one_line(path)}"

    def statement(self, node: Node) -> Node:
        return self._locator_of(node).statement(node)

    def quote(self, node: Node) -> str:
        return self._locator_of(node).quote(node)

    def operand(self, node: Node) -> str:
        """A quote that `.method()` can follow."""
        text = self.quote(node)
        return text if isinstance(node, nodes.ATOMS) and not text.endswith("...") else f"({text})"

    def _locator_of(self, node: Node) -> Locator:
        return self._files(self._homes.get(node, self._path)).locator

    def _node_at(self, site: Site) -> Node:
        path, number = site
        node = self._files(path).locator.node(number)
        self._homes[node] = path
        return node
