"""One notebook cell as plain Python, line for line."""

import ast
import re
import warnings
from typing import NamedTuple

# Magics that run their statement or body as Python in the notebook's namespace.
_RUNS_PYTHON = ("capture", "debug", "memit", "prun", "px", "time", "timeit")
# Magics that people type without their `%`.
_AUTOMAGICS = (
    "alias autoreload cat cd clear conda cp env history less load load_ext ls mamba man "
    "matplotlib mkdir more mv pip pwd reload_ext reset rm rmdir run set_env store time timeit "
    "uv who whos"
)

# Just enough of Python's tokens to see where a statement ends. Unclosed strings match too.
_TOKEN = re.compile(
    r"""\#[^\n]* | \\\n | [()\[\]{}\n]
    | (?P<long>'''|"{3}) (?:\\.|[^\\])*? (?:(?P=long)|\\?\Z)
    | ' (?:\\.|[^\\'\n])* '? | " (?:\\.|[^\\"\n])* "?""",
    re.VERBOSE | re.DOTALL,
)
_CELL_MAGIC = re.compile(r"%%(\w*)")
_ASSIGNED = re.compile(r"=[ \t]*(?=!(?!=)|%[A-Za-z])")
# What a paste from a Python or an IPython session brings along. A lone `...` is Python.
_PROMPT = re.compile(r"[ \t]*(?:>>>|\.{3,}:)[ \t]?|(?:(?:\[nav\]|\[ins\])? )?In \[\d+\]: ")
_ANY_PROMPT = re.compile(rf"{_PROMPT.pattern}|[ \t]*\.\.\.[ \t]?")
_TIMED = re.compile(r"%(?:time|timeit|prun|memit)(?: +-(?:[nrp] *\d+|[a-z]+)(?= ))* +")
_HELP = re.compile(r"%{0,2}[\w.*\[\]-]+\?\??\s*(?:#.*)?$")
_AUTOMAGIC = re.compile(rf"(?:{'|'.join(_AUTOMAGICS.split())}) ")


class Line(NamedTuple):
    code: str  # ends in \n
    shift: int = 0  # how many columns further right the user's text has it


def to_python(lines: list[str]) -> list[Line]:
    """One line for each line given, up to a cell magic that starts another language."""
    typed = [line.rstrip("\n") + "\n" for line in lines]
    lines = _dedented(_without_prompts(_dedented(typed)))
    shifts = [len(before) - len(after) for before, after in zip(typed, lines, strict=True)]

    text = "".join(lines)
    result: list[Line] = []
    offset = 0
    while len(result) < len(lines):
        first = len(result)
        magic = _CELL_MAGIC.match(lines[first])
        if magic and magic[1] not in _RUNS_PYTHON:
            break
        statement = text[offset : _statement_end(text, offset)]
        replacement = _replace(lines[first], statement)
        if replacement is None:
            result += map(Line, lines[first : first + statement.count("\n")])
        else:
            result.append(replacement)
            while len(result) < len(lines) and lines[len(result) - 1].endswith("\\\n"):
                result.append(Line("\n"))
        offset += sum(map(len, lines[first : len(result)]))
    return [Line(code, shift + more) for (code, shift), more in zip(result, shifts, strict=False)]


def syntax_error(code: str) -> tuple[int, str] | None:
    """The line and the cause, if `code` is not Python."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            ast.parse(code)
    except SyntaxError as error:
        return error.lineno or 1, error.msg
    except ValueError as error:
        return 1, str(error)
    except (RecursionError, MemoryError):
        return 1, "it is nested too deeply"
    return None


def _dedented(lines: list[str]) -> list[str]:
    margin = _indent(next((line for line in lines if line.strip()[:1] not in ("", "#")), ""))
    return [line.removeprefix(margin) for line in lines]


def _without_prompts(lines: list[str]) -> list[str]:
    """A prompt counts only where a statement starts, so a doctest in a string stays."""
    if not any(map(_PROMPT.match, lines)):
        return lines
    text = "".join(lines)
    result: list[str] = []
    offset, prompt = 0, _PROMPT
    while offset < len(text):
        end = _statement_end(text, offset)
        statement = lines[len(result) : len(result) + text.count("\n", offset, end)]
        if prompt.match(statement[0]):
            prompt = _ANY_PROMPT
            statement = [
                line[m.end() :] if (m := prompt.match(line)) else line for line in statement
            ]
        result += statement
        offset = end
    return result


def _assignment(line: str) -> str:
    """What stands before the command in `target = !command` or `target = %magic`."""
    heads = (line[: match.end()] for match in _ASSIGNED.finditer(line))
    # In a string or in brackets no value completes the head, and in a comment it needs none.
    return next((head for head in heads if syntax_error(head) and not syntax_error(head + "0")), "")


def _replace(line: str, statement: str) -> Line | None:
    """Python to stand in for the first line of a statement, or None if it is Python."""
    indent = _indent(line)
    body = line[len(indent) :]
    target = _assignment(body)
    command = body[len(target) :]
    timed = _TIMED.match(command)
    if timed and not syntax_error(target + command[timed.end() :]):
        return Line(indent + target + command[timed.end() :], timed.end())
    if target:
        return Line(f"{indent}{target}get_ipython()\n")
    if (
        body.startswith(("!", "%", "?", "/", ",", ";"))
        or _HELP.match(body)
        or (_AUTOMAGIC.match(body) and syntax_error(statement.lstrip()))
    ):
        return Line(f"{indent}pass\n")
    return None


def _statement_end(text: str, start: int) -> int:
    depth = 0
    for match in _TOKEN.finditer(text, start):
        token = match[0]
        depth += (token in "([{") - (token in ")]}")
        if token == "\n" and depth <= 0:
            return match.end()
    return len(text)


def _indent(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]
