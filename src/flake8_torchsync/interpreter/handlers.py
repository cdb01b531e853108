"""The handler of each type of node. Other types do nothing, and have an unknown value."""

from flake8_torchsync.interpreter.calls import dispatch
from flake8_torchsync.interpreter.core import attributes, conditions
from flake8_torchsync.interpreter.core.frame import Handlers
from flake8_torchsync.interpreter.expressions import indexing, literals, operators
from flake8_torchsync.interpreter.statements import assignments, control, definitions, loops
from flake8_torchsync.syntax import nodes

HANDLERS: Handlers = {
    nodes.Attribute: attributes.evaluate_attribute,
    nodes.Await: literals.evaluate_await,
    nodes.Binary: operators.evaluate_binary,
    nodes.Boolean: conditions.evaluate_boolean,
    nodes.Call: dispatch.evaluate_call,
    nodes.Comparison: operators.evaluate_comparison,
    nodes.Comprehension: loops.evaluate_comprehension,
    nodes.Dict: literals.evaluate_dict,
    nodes.Dots: literals.evaluate_ellipsis,
    nodes.IfExp: conditions.evaluate_conditional,
    nodes.Interpolated: literals.evaluate_interpolated,
    nodes.Lambda: definitions.evaluate_lambda,
    nodes.List: literals.evaluate_display,
    nodes.Name: literals.evaluate_name,
    nodes.Number: literals.evaluate_number,
    nodes.Set: literals.evaluate_display,
    nodes.Starred: literals.evaluate_starred,
    nodes.String: literals.evaluate_string,
    nodes.Subscript: indexing.evaluate_subscript,
    nodes.Tuple: literals.evaluate_display,
    nodes.Unary: operators.evaluate_unary,
    nodes.Walrus: assignments.evaluate_walrus,
    nodes.Yield: literals.evaluate_yield,
    nodes.AnnAssign: assignments.execute_annotated_assign,
    nodes.Assert: control.execute_assert,
    nodes.Assign: assignments.execute_assign,
    nodes.AugAssign: assignments.execute_augmented_assign,
    nodes.Break: control.execute_end_turn,
    nodes.ClassDef: definitions.execute_class,
    nodes.Continue: control.execute_end_turn,
    nodes.Expr: control.execute_expression,
    nodes.For: loops.execute_for,
    nodes.FunctionDef: definitions.execute_function,
    nodes.If: control.execute_if,
    nodes.Import: definitions.execute_import,
    nodes.Match: control.execute_match,
    nodes.Raise: control.execute_raise,
    nodes.Return: control.execute_return,
    nodes.Share: control.execute_share,
    nodes.Try: control.execute_try,
    nodes.While: loops.execute_while,
    nodes.With: control.execute_with,
}
