"""What a rewrite is given to work with."""

import ast
from typing import NamedTuple

from flake8_torchsync.cures.proof import Proof
from flake8_torchsync.cures.scopes import Scopes
from flake8_torchsync.cures.source import Source
from flake8_torchsync.knowledge.backends import Backends


class Workplace(NamedTuple):
    source: Source
    scopes: Scopes
    proof: Proof
    backends: Backends

    def parent(self, node: ast.AST) -> ast.AST:
        return self.source.parents[node]

    def calls(self, node: ast.AST, *builtins: str) -> bool:
        called = self.scopes.imported(node.func) if isinstance(node, ast.Call) else ""
        return called in [f"builtins.{name}" for name in builtins]
