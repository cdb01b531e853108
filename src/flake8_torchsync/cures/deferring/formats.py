"""How a number is turned into text."""

import ast
import re
from string import Formatter

from flake8_torchsync.cures.source import Source, method_call

_PERCENT_FIELD = re.compile(r"%([-#+ \d.]*[a-zA-Z%])")


def spec_of(source: Source, node: ast.expr) -> str | None:
    """The format of a field, if the node fills one that treats a 0-dim tensor as its number."""
    parent = source.parents[node]
    if isinstance(parent, ast.FormattedValue):
        spec = ast.unparse(parent.format_spec)[2:-1] if parent.format_spec else ""
        return spec if parent.conversion < 0 else None
    values = parent.elts if isinstance(parent, ast.Tuple) else [node]
    match source.parents[parent] if isinstance(parent, ast.Tuple) else parent:
        case ast.BinOp(ast.Constant(str(text)), ast.Mod()):
            specs = [spec for spec in _PERCENT_FIELD.findall(text) if spec != "%"]
            spec = dict(zip(values, specs, strict=False)).get(node, "s")
            return None if spec[-1] in "ars" else spec.replace("d", "f")  # `%d` takes floats too
    call = source.parents[parent] if isinstance(parent, ast.keyword) else parent
    match method_call(call, "format"), call:
        case ast.Constant(str(text)), ast.Call(args=args) if node in args or parent is not call:
            name = parent.arg if isinstance(parent, ast.keyword) else args.index(node)
            return _spec_in(text, str(name))
    return None


def _spec_in(template: str, name: str) -> str | None:
    try:
        fields = [field[1:] for field in Formatter().parse(template) if field[1] is not None]
    except ValueError:
        return None
    unnamed = iter(range(len(fields)))
    own = [rest for field, *rest in fields if (field or str(next(unnamed))) == name]
    return own[0][0] if len(own) == 1 and not own[0][1] else None


def serves_as_float(source: Source, use: ast.expr) -> bool:
    """It is divided or shown with decimals, so it is all one whether it was an `int`."""
    parent = source.parents[use]
    operator = getattr(parent, "op", None)
    if isinstance(parent, ast.BinOp) and isinstance(operator, (ast.Add, ast.Mult, ast.Sub)):
        return serves_as_float(source, parent)
    return isinstance(operator, ast.Div) or (spec_of(source, use) or "")[-1:] in ("e", "f", "%")
