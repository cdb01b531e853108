"""Writes a candidate into the lines on which a run made its loader, its optimizer or its model."""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path

from flake8_torchsync.cures.scopes import Scopes
from flake8_torchsync.cures.source import CannotRewrite, Source, number_in, require
from flake8_torchsync.findings import Edit
from flake8_torchsync.syntax.limits import Unanalysable
from flake8_torchsync.syntax.reading import read
from flake8_torchsync.tuning.records import Line, Origin, SeenLoader, Survey
from flake8_torchsync.tuning.trials import original

Edits = list[tuple[Path, Edit]]
_LOADER_POSITIONS = {"num_workers": 5, "pin_memory": 7, "persistent_workers": None}


class Rewriter:
    """Its methods raise CannotRewrite where the code has another form than they need."""

    def __init__(
        self,
        text_of: Callable[[Path], str],
        debug_lines: Callable[[set[Path]], Sequence[tuple[Path, int]]],
        survey: Survey,
    ) -> None:
        """`text_of` raises CannotRewrite for a file that is not the project's to change."""
        self._text_of, self._debug_lines = text_of, debug_lines
        self._scopes = cache(self._parse)
        origins = *(each.origin for each in survey.loaders), *survey.unfused, *survey.models
        lines = [*survey.forward, *survey.backward, *(line for each in origins for line in each)]
        self._files = list(dict.fromkeys(original(file) for file, _ in lines))

    def _parse(self, path: Path) -> Scopes:
        try:
            return Scopes(Source(*read(self._text_of(path))))
        except Unanalysable:
            raise CannotRewrite from None

    def _statement(self, line: Line) -> tuple[Path, Scopes, ast.stmt]:
        path = original(line[0])
        scopes = self._scopes(path)
        statements = (node for node in scopes.source.parents if isinstance(node, ast.stmt))
        around = [each for each in statements if each.lineno <= line[1] <= (each.end_lineno or 0)]
        require(around)
        return path, scopes, around[-1]

    def _call(self, origin: Origin, ending: str) -> tuple[Path, Scopes, ast.Call]:
        require(origin)
        path, scopes, statement = self._statement(origin[0])
        calls = [
            node
            for node in ast.walk(statement)
            if isinstance(node, ast.Call) and node.lineno <= origin[0][1] <= (node.end_lineno or 0)
            if (name := scopes.imported(node.func)).startswith("torch.") and ending in name
            if name.rpartition(".")[2][0].isupper()
        ]
        require(len(calls) == 1)
        return path, scopes, calls[0]

    def loader_options(self, loader: SeenLoader, wanted: Mapping[str, str]) -> Edits:
        path, scopes, call = self._call(loader.origin, "DataLoader")
        edits: Edits = []
        for name, value in wanted.items():
            try:
                edits.append(
                    (path, scopes.source.add_keyword(call, name, value, _LOADER_POSITIONS[name]))
                )
            except CannotRewrite:
                if name == "num_workers":
                    edits += self._more_workers(loader, value)
        require(edits)
        return edits

    def _more_workers(self, loader: SeenLoader, value: str) -> Edits:
        """Where the number is written out: in a call on the way, or else as some default."""
        found = []
        for path in dict.fromkeys(original(file) for file, _ in loader.origin):
            source = self._scopes(path).source
            counts = (node for node in _worker_counts(source) if number_in(node) == loader.workers)
            found += [(path, source, node) for node in counts]
        on_the_way = [self._statement(line)[2] for line in loader.origin]
        passed = [each for each in found if each[1].statement(each[2]) in on_the_way]
        require(found)  # or else it comes from the command line or from a file
        return [(path, source.replace(node, value)) for path, source, node in passed or found]

    def fused(self, origins: Sequence[Origin]) -> Edits:
        calls = [self._call(origin, ".optim.") for origin in origins]
        require(not any(k.arg == "foreach" for _, _, call in calls for k in call.keywords))
        return [
            (path, at.source.add_keyword(call, "fused", "True", None)) for path, at, call in calls
        ]

    def without_debug_modes(self) -> Edits:
        edits = []
        for path, line in self._debug_lines(set(self._files)):
            source = self._scopes(path).source
            for node in (each for each in source.parents if getattr(each, "lineno", 0) == line):
                match node:
                    case ast.Constant(True):
                        edits.append((path, source.replace(node, "False")))
                    case ast.Constant("1"):
                        edits.append((path, source.replace(node, source.quoted("0"))))
        return edits

    def setting(self, survey: Survey, line: str) -> Edits:
        """Below the imports of the outermost file that knows torch."""
        for file, _ in reversed(survey.backward or survey.forward):
            try:
                path = original(file)
                scopes = self._scopes(path)
                body, source = scopes.source.tree.body, scopes.source
                is_import = [isinstance(each, (ast.Import, ast.ImportFrom)) for each in body]
                imports = [each for each, is_one in zip(body, is_import, strict=True) if is_one]
                require(imports and imports[-1] is not body[-1])
                torch = scopes.spell("torch", body[body.index(imports[-1]) + 1])
                text = line.format(torch=torch, high=source.quoted("high"))
                return [(path, source.insert_after(imports[-1], "", text))]
            except CannotRewrite:
                continue
        raise CannotRewrite

    def autocast(self, survey: Survey) -> Edits:
        """Around the statements from a model's call to the loss, in the block of `backward()`."""
        forward = {self._statement(line)[2] for line in survey.forward}
        edits: Edits = []
        for path, scopes, backward in map(self._statement, survey.backward):
            block, source = scopes.source.block_of(backward), scopes.source
            earlier = block[: block.index(backward)][::-1]
            since = list(
                takewhile(
                    lambda s: ".step(" not in ast.unparse(s) and "backward(" not in ast.unparse(s),
                    earlier,
                )
            )
            calling = [s for s in since if not forward.isdisjoint(ast.walk(s))]
            if calling and backward not in forward:
                last = next(s for s in since if s in calling or _feeds(s, backward))
                torch = scopes.spell("torch", backward)
                header = f"with {torch}.autocast({source.quoted('cuda')}, {torch}.bfloat16):"
                edits += [(path, edit) for edit in source.put_under(header, calling[-1], last)]
        require(edits)
        return edits

    def compiled(self, origins: Sequence[Origin], mode: str) -> Edits:
        """In place, so that the names in a checkpoint stay."""
        edits = []
        for origin in origins:
            assigned = (
                each for each in map(self._statement, origin) if not isinstance(each[2], ast.Return)
            )
            match next(assigned, None):
                case path, scopes, ast.Assign(
                    [ast.Name() | ast.Attribute() as target]
                ) as statement:
                    option = f"mode={scopes.source.quoted(mode)}" * bool(mode)
                    call = f"{scopes.source.text(target)}.compile({option})"
                    edits.append((path, scopes.source.insert_after(statement, call)))
        require(edits)
        return edits


def _feeds(statement: ast.stmt, later: ast.stmt) -> bool:
    parts = ast.walk(statement)
    assigned = {ast.unparse(p) for p in parts if isinstance(getattr(p, "ctx", None), ast.Store)}
    return not assigned.isdisjoint(map(ast.unparse, ast.walk(later)))


def _worker_counts(source: Source) -> Iterator[ast.expr]:
    """Values that are given to something with `worker` in its name."""
    for node in source.parents:
        pairs: list[tuple[object, ast.expr | None]] = []
        match node:
            case ast.keyword(name, value):
                pairs = [(name, value)]
            case ast.Assign([target], value) | ast.AnnAssign(target, _, value):
                pairs = [(ast.unparse(target), value)]
            case ast.Dict(keys, values):
                pairs = [(getattr(k, "value", ""), v) for k, v in zip(keys, values, strict=True)]
            case ast.arguments(args=args, defaults=defaults):
                pairs = [(a.arg, d) for a, d in zip(args[::-1], defaults[::-1], strict=False)]
            case ast.Call(ast.Attribute(attr="add_argument"), flags, keywords):
                names = [getattr(flag, "value", "") for flag in flags]
                pairs = [(names, each.value) for each in keywords if each.arg == "default"]
        for label, given in pairs:
            if given and any(word in str(label).lower() for word in ("worker", "n_cpu")):
                yield given
