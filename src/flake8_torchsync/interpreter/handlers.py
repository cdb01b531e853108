"""The handler of each type of node."""

import libcst as cst

from flake8_torchsync.interpreter.calls import dispatch
from flake8_torchsync.interpreter.core import attributes, conditions
from flake8_torchsync.interpreter.core.frame import Handlers
from flake8_torchsync.interpreter.expressions import indexing, literals, operators
from flake8_torchsync.interpreter.statements import assignments, control, definitions, loops

HANDLERS: Handlers = {
    cst.Attribute: attributes.evaluate_attribute,
    cst.Await: literals.evaluate_await,
    cst.BinaryOperation: operators.evaluate_binary,
    cst.BooleanOperation: conditions.evaluate_boolean_operation,
    cst.Call: dispatch.evaluate_call,
    cst.Comparison: operators.evaluate_comparison,
    cst.ConcatenatedString: literals.evaluate_concatenated,
    cst.Dict: literals.evaluate_dict,
    cst.DictComp: loops.evaluate_dict_comprehension,
    cst.Ellipsis: literals.evaluate_ellipsis,
    cst.Float: literals.evaluate_float,
    cst.FormattedString: literals.evaluate_formatted_string,
    cst.GeneratorExp: loops.evaluate_comprehension,
    cst.IfExp: conditions.evaluate_conditional,
    cst.Imaginary: literals.evaluate_float,
    cst.Integer: literals.evaluate_integer,
    cst.Lambda: definitions.evaluate_lambda,
    cst.List: literals.evaluate_display,
    cst.ListComp: loops.evaluate_comprehension,
    cst.Name: literals.evaluate_name,
    cst.NamedExpr: assignments.evaluate_walrus,
    cst.Set: literals.evaluate_display,
    cst.SetComp: loops.evaluate_comprehension,
    cst.SimpleString: literals.evaluate_string,
    cst.StarredElement: literals.evaluate_starred,
    cst.Subscript: indexing.evaluate_subscript,
    cst.Tuple: literals.evaluate_display,
    cst.UnaryOperation: operators.evaluate_unary,
    cst.Yield: literals.evaluate_yield,
    cst.AnnAssign: assignments.execute_annotated_assign,
    cst.Assert: control.execute_assert,
    cst.Assign: assignments.execute_assign,
    cst.AugAssign: assignments.execute_augmented_assign,
    cst.Break: control.execute_end_turn,
    cst.ClassDef: definitions.execute_class,
    cst.Continue: control.execute_end_turn,
    cst.Expr: control.execute_expression,
    cst.For: loops.execute_for,
    cst.FunctionDef: definitions.execute_function,
    cst.Global: control.execute_share,
    cst.If: control.execute_if,
    cst.Import: definitions.execute_import,
    cst.ImportFrom: definitions.execute_import_from,
    cst.Match: control.execute_match,
    cst.Nonlocal: control.execute_share,
    cst.Raise: control.execute_raise,
    cst.Return: control.execute_return,
    cst.SimpleStatementLine: control.execute_line,
    cst.Try: control.execute_try,
    cst.TryStar: control.execute_try,
    cst.While: loops.execute_while,
    cst.With: control.execute_with,
}
