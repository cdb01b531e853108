"""What a rewrite is given to work with."""

import ast
from typing import NamedTuple

from flake8_torchsync.knowledge.backends import Backends
from flake8_torchsync.rewrites.proof import Proof
from flake8_torchsync.rewrites.scopes import Scopes
from flake8_torchsync.rewrites.source import Source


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
