"""Carries a summary over an edit, to stand in until it is made anew.

An edit renumbers the nodes of the top-level statement that it is in. Without this, the findings
that callers in other files cause there would vanish at each key, and then come back.
"""

from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher

from msgspec import msgpack, structs

from flake8_torchsync.model.summaries import Link, Occurrence, Root, Site, Summary
from flake8_torchsync.syntax import nodes
from flake8_torchsync.syntax.nodes import Node
from flake8_torchsync.syntax.outline import decode_statement


class _Gone(Exception):
    pass


class Renumbering:
    def __init__(self, path: str, before: Sequence[bytes], after: Sequence[bytes]) -> None:
        """`before` and `after` are the statements of a file's outline."""
        same = set(before).intersection(after)
        old, new = (
            [
                piece
                for data in side
                if data not in same
                for piece in _pieces(decode_statement(data))
            ]
            for side in (before, after)
        )
        self._path = path
        # The new id of each node in a changed statement, or 0 if the edit has touched it.
        self._ids = {node.id: 0 for piece in old for node in piece}
        matcher = SequenceMatcher(None, [*map(_spelling, old)], [*map(_spelling, new)])
        for a, b, size in matcher.get_matching_blocks():
            for was, now in zip(old[a : a + size], new[b : b + size], strict=True):
                self._ids.update((x.id, y.id) for x, y in zip(was, now, strict=True))

    def carry(self, summary: Summary) -> Summary:
        occurrences: list[Occurrence] = []
        numbers = {}
        for number, seen in enumerate(summary.occurrences):
            try:
                occurrences.append(self._occurrence(seen) if self._path in seen.paths else seen)
            except _Gone:
                continue
            numbers[number] = len(occurrences) - 1
        roots = summary.roots
        if len(occurrences) < len(summary.occurrences):
            roots = [
                structs.replace(
                    root, occurrences=[numbers[n] for n in root.occurrences if n in numbers]
                )
                for root in roots
            ]
        return Summary([self._root(root) for root in roots], occurrences, summary.was_cut_short)

    def _root(self, root: Root) -> Root:
        ids = self._ids
        if ids.keys().isdisjoint(root.calls):
            return root
        calls, tries = (
            [new for old in part if (new := ids.get(old, old))] for part in (root.calls, root.tries)
        )
        return structs.replace(
            root, guess=ids.get(root.guess, root.guess), calls=calls, tries=tries
        )

    def _occurrence(self, seen: Occurrence) -> Occurrence:
        fields = [
            self._site(tuple(field))
            if isinstance(field, list) and field[:1] == [self._path]
            else field
            for field in msgpack.decode(seen.event)
        ]
        return structs.replace(
            seen,
            event=msgpack.encode(fields),
            site=self._site(seen.site),
            function=self._ids.get(seen.function, seen.function),
            loop=seen.loop and self._link(seen.loop),
            chain=tuple(map(self._link, seen.chain)),
            lull=seen.lull and (seen.lull[0], self._ids.get(seen.lull[1], seen.lull[1])),
        )

    def _link(self, link: Link) -> Link:
        return structs.replace(link, site=self._site(link.site))

    def _site(self, site: Site) -> Site:
        if number := self._ids.get(site[1], site[1]):
            return site[0], number
        raise _Gone


def _pieces(statement: Node) -> Iterator[list[Node]]:
    """Each statement without those in its blocks. A definition is apart from its own head."""
    own, inner = [], []
    stack = nodes.children(statement)[::-1]
    while stack:
        node = stack.pop()
        if isinstance(node, nodes.Statement):
            inner.append(node)
        else:
            own.append(node)
            stack += reversed(nodes.children(node))
    is_definition = isinstance(statement, (nodes.FunctionDef, nodes.ClassDef))
    yield from ([statement], own) if is_definition else ([statement, *own],)
    for node in inner:
        yield from _pieces(node)


def _spelling(piece: list[Node]) -> tuple[object, ...]:
    return tuple(
        (type(node), *(f for f in structs.astuple(node)[1:] if not isinstance(f, (Node, tuple))))  # type: ignore[arg-type]
        for node in piece
    )
