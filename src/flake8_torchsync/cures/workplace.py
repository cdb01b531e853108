"""What a rewrite is given to work with."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from flake8_torchsync.cures.neighbours import Neighbours
from flake8_torchsync.cures.proof import Proof
from flake8_torchsync.cures.scopes import Scopes
from flake8_torchsync.cures.source import Source
from flake8_torchsync.findings import Edit
from flake8_torchsync.knowledge.backends import Backends


@dataclass(frozen=True)
class Workplace:
    """Two for one file are equal."""

    source: Source
    scopes: Scopes
    proof: Proof = field(compare=False)
    backends: Backends
    neighbours: Neighbours

    def in_file(self, scopes: Scopes) -> "Workplace":
        proof = Proof(scopes, None, is_private=False)
        return replace(self, source=scopes.source, scopes=scopes, proof=proof)

    def here(self, edits: Iterable[Edit]) -> list[Edit]:
        """For a rewrite of several files."""
        return [edit._replace(path=edit.path or self.source.path) for edit in edits]

    def parent(self, node: ast.AST) -> ast.AST:
        return self.source.parents[node]

    def calls(self, node: ast.AST, *builtins: str) -> bool:
        called = self.scopes.imported(node.func) if isinstance(node, ast.Call) else ""
        return called in [f"builtins.{name}" for name in builtins]
