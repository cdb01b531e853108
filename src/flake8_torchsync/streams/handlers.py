"""The handler of each type of node. Other types do nothing, and have an unknown value."""

from collections.abc import Callable
from typing import Any

from flake8_torchsync.streams import calls, definitions, expressions, statements
from flake8_torchsync.streams.heap import Flow
from flake8_torchsync.streams.machine import Machine
from flake8_torchsync.syntax import nodes

HANDLERS: dict[type, Callable[[Machine, Any], Any]] = {
    nodes.Attribute: expressions.evaluate_attribute,
    nodes.Await: expressions.evaluate_parts,
    nodes.Binary: expressions.evaluate_binary,
    nodes.Boolean: expressions.evaluate_boolean,
    nodes.Call: calls.evaluate_call,
    nodes.Comparison: expressions.evaluate_comparison,
    nodes.Comprehension: statements.evaluate_comprehension,
    nodes.Dict: expressions.evaluate_dict,
    nodes.IfExp: expressions.evaluate_conditional,
    nodes.Interpolated: expressions.evaluate_parts,
    nodes.Lambda: expressions.evaluate_lambda,
    nodes.List: expressions.evaluate_display,
    nodes.Name: expressions.evaluate_name,
    nodes.Number: expressions.evaluate_literal,
    nodes.Set: expressions.evaluate_parts,
    nodes.Starred: expressions.evaluate_parts,
    nodes.String: expressions.evaluate_literal,
    nodes.Subscript: expressions.evaluate_subscript,
    nodes.Tuple: expressions.evaluate_display,
    nodes.Unary: expressions.evaluate_unary,
    nodes.Walrus: expressions.evaluate_walrus,
    nodes.Yield: expressions.evaluate_parts,
    nodes.AnnAssign: statements.execute_assign,
    nodes.Assert: statements.execute_assert,
    nodes.Assign: statements.execute_assign,
    nodes.AugAssign: statements.execute_augmented_assign,
    nodes.Break: lambda *_: Flow.BREAK,
    nodes.ClassDef: definitions.execute_class,
    nodes.Continue: lambda *_: Flow.CONTINUE,
    nodes.Delete: statements.execute_delete,
    nodes.Expr: statements.execute_expression,
    nodes.For: statements.execute_for,
    nodes.FunctionDef: definitions.execute_function,
    nodes.If: statements.execute_if,
    nodes.Import: definitions.execute_import,
    nodes.Match: statements.execute_match,
    nodes.Raise: statements.execute_raise,
    nodes.Return: statements.execute_return,
    nodes.Share: definitions.execute_share,
    nodes.Try: statements.execute_try,
    nodes.While: statements.execute_while,
    nodes.With: statements.execute_with,
}
