"""Makes a file's outline. This is the only way from text to nodes."""

import ast
from collections.abc import Iterator
from typing import NamedTuple

from flake8_torchsync.findings import BUG, NO_MEMORY, Finding, unanalysed
from flake8_torchsync.syntax import limits, nodes
from flake8_torchsync.syntax.locator import read_once
from flake8_torchsync.syntax.notebook import NotANotebook, is_notebook, python_of
from flake8_torchsync.syntax.outline import Outline, encode_statement
from flake8_torchsync.syntax.reading import first_ids, read, room_to_work
from flake8_torchsync.syntax.text import Content, as_text, is_utf16


class _Lowered(NamedTuple):
    statements: list[nodes.AnyStatement]
    encoded: list[bytes]


# What the last version of a file was lowered to, by the first ids and the text of each stretch.
Memory = dict[tuple[tuple[int, ...], str], _Lowered]


def outline_of(path: str, content: Content, memory: Memory | None = None) -> Outline:
    """It never raises. With a `memory`, only the top-level statements that changed are parsed."""
    try:
        if is_utf16(content) and not is_notebook(path):
            raise limits.Unanalysable("it is UTF-16, which Python cannot run", "save it as UTF-8")
        with room_to_work():
            tree, lines = (read if memory is None else read_once)(python_of(path, content))
            limits.check_shape(tree, lines)
            starts = first_ids(path, tree, lines)
            if memory is None:
                return _outline([_lower(path, tree.body, "\n".join(lines), starts)])
            return _outline(_lower_changes(path, tree, lines, starts, memory))
    except Exception as error:
        return Outline(failure_of(error))


def failure_to_read(source: str) -> Finding | None:
    """Why Python's own parser does not take a source."""
    try:
        with room_to_work():
            read_once(as_text(source))
    except Exception as error:
        return failure_of(error)
    return None


def failure_of(error: Exception) -> Finding:
    if isinstance(error, MemoryError):  # Python's parser also raises it for deep code
        return unanalysed("memory ran out, or its code is nested too deeply", NO_MEMORY)
    if isinstance(error, RecursionError):
        error = limits.too_deep()
    if isinstance(error, limits.Unanalysable):
        return unanalysed(str(error), error.advice, error.line)
    if isinstance(error, NotANotebook):
        return unanalysed(str(error), "save it again from Jupyter or exclude it")
    # Only the type: formatting some of LibCST's errors recurses without end.
    return unanalysed(f"flake8-torchsync failed with {type(error).__name__}", BUG)


def _lower(path: str, body: list[ast.stmt], source: str, starts: list[int]) -> _Lowered:
    # LibCST takes a quarter of a second to import, so only files that need it pay.
    from flake8_torchsync.syntax.lowering import Lowering, statements_of
    from flake8_torchsync.syntax.parsing import parse, without_validation

    with without_validation():
        parsed = statements_of(parse(source, ast.Module(body, [])).body)
        lowered = [
            Lowering(start, keep_text=path.startswith("//")).statement(node)
            for start, node in zip(starts, parsed, strict=True)
        ]
    return _Lowered(lowered, list(map(encode_statement, lowered)))


def _lower_changes(
    path: str, tree: ast.Module, lines: list[str], starts: list[int], memory: Memory
) -> list[_Lowered]:
    body, now = tree.body, Memory()
    first = top = 0
    for after, statement in enumerate(body, 1):
        end = statement.end_lineno or statement.lineno
        if after == len(body) or body[after].lineno > end:  # or else the two share a line
            ids, source = starts[first:after], "\n".join(lines[top:end])
            key = tuple(ids), source
            now[key] = memory.get(key) or _lower(path, body[first:after], source, ids)
            first, top = after, end
    memory.clear()
    memory.update(now)
    return list(now.values())


def _outline(parts: list[_Lowered]) -> Outline:
    outline = Outline(statements=[data for part in parts for data in part.encoded])
    for index, statement in enumerate(s for part in parts for s in part.statements):
        names = [name for inner in _run_on_import(statement) for name in _note(inner, outline)]
        for name in dict.fromkeys(names):
            outline.names.setdefault(name, []).append(index)
    return outline


def _run_on_import(node: nodes.Node) -> Iterator[nodes.Node]:
    if isinstance(node, nodes.If) and _is_main_test(node.test):
        return
    yield node
    if not isinstance(node, (nodes.FunctionDef, nodes.ClassDef)):
        for child in nodes.children(node):
            if isinstance(child, (nodes.Statement, nodes.Handler, nodes.Case, nodes.WithItem)):
                yield from _run_on_import(child)


def _is_main_test(test: nodes.Node) -> bool:
    return isinstance(test, nodes.Comparison) and nodes.dotted(test.left) == "__name__"


def _note(node: nodes.Node, outline: Outline) -> list[str]:
    """The globals that a statement binds or changes."""
    if isinstance(node, (nodes.FunctionDef, nodes.ClassDef)):
        for store in getattr(node, "stores", ()):
            if store.endswith("[]"):
                outline.fillers.setdefault(store[:-2], []).append(node.name)
        return [node.name]
    if isinstance(node, nodes.Import):
        return [nodes.bound_name(alias) for alias in node.aliases if alias.name != "*"]
    if isinstance(node, nodes.Assign):
        return [name for target in node.targets for name in _owners(target)]
    if isinstance(node, (nodes.AnnAssign, nodes.AugAssign, nodes.For, nodes.WithItem)):
        return _owners(node.target)
    if isinstance(node, nodes.Expr) and isinstance(node.value, nodes.Call):
        called = node.value.func
        return _owners(called) if isinstance(called, nodes.Attribute) else []
    return []


def _owners(target: nodes.Node | None) -> list[str]:
    """The variables that a store to `target` binds or changes."""
    if isinstance(target, (nodes.Tuple, nodes.List)):
        return [name for element in target.elements for name in _owners(element)]
    if isinstance(target, (nodes.Attribute, nodes.Subscript, nodes.Starred)):
        return _owners(target.value)
    return [target.value] if isinstance(target, nodes.Name) else []
