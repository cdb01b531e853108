"""Writes a candidate into the lines on which a run made its loader, its optimizer or its model."""

import ast
import contextlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from flake8_torchsync.cures.scopes import Scopes
from flake8_torchsync.cures.source import CannotRewrite, Source, number_in, require
from flake8_torchsync.findings import Edit
from flake8_torchsync.knowledge import facts
from flake8_torchsync.syntax.limits import Unanalysable
from flake8_torchsync.syntax.reading import read
from flake8_torchsync.tuning.records import Line, Origin, SeenLoader, Survey
from flake8_torchsync.tuning.trials import original

Edits = list[tuple[Path, Edit]]
_LOADER_POSITIONS = {"num_workers": 5, "pin_memory": 7, "persistent_workers": None}
_COUNT = re.compile(r"\w*(workers?|n_cpus?)|nw", re.IGNORECASE)
_STREAM = r"class .*IterableDataset|streaming *= *True"
_CHANGING = r"(add|append|clear|extend|insert|pop|remove|sort|update)\("


class _Place(NamedTuple):
    """A statement after which the expression `model` gives a model."""

    path: Path
    scopes: Scopes
    statement: ast.stmt
    model: str

    def following(self) -> list[ast.stmt]:
        block = self.scopes.source.block_of(self.statement)
        later = block[block.index(self.statement) + 1 :]
        return [each for each in later if not isinstance(each, (ast.FunctionDef, ast.ClassDef))]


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
        self._survey = survey
        self._texts: dict[Path, str] = {}
        for path in map(original, survey.files):
            with contextlib.suppress(CannotRewrite):
                self._texts[path] = text_of(path)

    def _spelling(self, pattern: str) -> set[Path]:
        return {path for path, text in self._texts.items() if re.search(pattern, text)}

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

    def may_add_workers(self) -> bool:
        """A stream that is only loaded later, as for a validation, shows in the text."""
        return not (self._survey.workers_would_clash or self._spelling(_STREAM))

    def may_replicate(self) -> bool:
        """By the text, since many a program wraps its model only if it finds several GPUs."""
        return bool(self._spelling(r"\bDataParallel\("))

    def may_persist(self, loader: SeenLoader) -> bool:
        """No other code changes the data set, nor that of a loader from the same line."""
        same = [each for each in self._survey.loaders if each.origin[:1] == loader.origin[:1]]
        attributes = "|".join(re.escape(name) for each in same for name in each.attributes)
        methods = "|".join(re.escape(name) for each in same for name in each.methods)
        changes = (
            rf"({attributes})(\[.*\])? *[-+*/]?=(?!=)|({attributes})\.{_CHANGING}|({methods})\("
        )
        return not self._spelling(rf"(?<!\bself)\.({changes})|shuffle\(.*\.({attributes})\)")

    def loader_options(self, loader: SeenLoader, wanted: Mapping[str, str]) -> Edits:
        path, scopes, call = self._call(loader.origin, "DataLoader")
        count = next((k.value for k in call.keywords if k.arg == "num_workers"), None)
        edits: Edits = []
        for name, value in wanted.items():
            if name == "persistent_workers" and count and number_in(count) is None:
                value = f"{scopes.source.operand(count)} > 0"  # without workers it raises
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
        """Where the number is written out: in a call on the way, or else as a name's default."""
        on_the_way = [self._statement(line) for line in loader.origin]
        parts = [part for _, _, statement in on_the_way for part in ast.walk(statement)]
        used = (
            getattr(p, "attr", 0) or getattr(p, "id", 0) or getattr(p, "value", 0) for p in parts
        )
        names = {name for name in used if isinstance(name, str) and _COUNT.fullmatch(name)}
        passed, defaults = [], []
        for path in dict.fromkeys(path for path, _, _ in on_the_way):
            source = self._scopes(path).source
            for name, node in _named_values(source):
                if ast.unparse(node) == str(loader.workers) and _COUNT.fullmatch(name):
                    if node in parts:
                        passed.append((path, source.replace(node, value)))
                    elif name in (names or ["num_workers"]) and _is_setting(source, node):
                        defaults.append((path, source.replace(node, value)))
        require(passed or defaults)  # or else it comes from the command line or from a file
        return passed or defaults

    def fused(self, origins: Sequence[Origin]) -> Edits:
        calls = [self._call(origin, ".optim.") for origin in origins]
        require(not any(k.arg == "foreach" for _, _, call in calls for k in call.keywords))
        return [
            (path, at.source.add_keyword(call, "fused", "True", None)) for path, at, call in calls
        ]

    def without_debug_modes(self) -> Edits:
        edits = []
        for path, line in self._debug_lines(self._spelling(f"anomaly|{facts.LAUNCH_BLOCKING}")):
            _, scopes, statement = self._statement((str(path), line))
            source = scopes.source
            blocks = [item.context_expr for item in getattr(statement, "items", ())]
            edits += [(path, edit) for each in blocks for edit in _without_anomalies(scopes, each)]
            lines = range(statement.lineno, ([statement, *blocks][-1].end_lineno or 0) + 1)
            for name, node in _named_values(source):
                if node.lineno in lines and name.endswith("detect_anomaly"):
                    edits.append((path, source.replace(node, "False")))
                elif node.lineno in lines and name == facts.LAUNCH_BLOCKING:
                    edits.append((path, source.replace(node, source.quoted("0"))))
        require(edits)
        return list(dict.fromkeys(edits))

    def setting(self, survey: Survey, line: str) -> Edits:
        """Below the imports of the outermost file that knows torch."""
        for file, number in reversed(survey.backward or survey.forward):
            try:
                path = original(file)
                scopes = self._scopes(path)
                body, source = scopes.source.tree.body, scopes.source
                above = (each for each in body if each.lineno < number)
                imports = [each for each in above if isinstance(each, (ast.Import, ast.ImportFrom))]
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
            if not (places := list(self._places(origin))):
                continue
            sure = [places[0], *filter(_holds_a_module, places[1:])]
            path, scopes, last, model = next(filter(None, map(self._end_of_set_up, sure)), sure[0])
            option = f"mode={scopes.source.quoted(mode)}" * bool(mode)
            lines = [f"{model}.compile({option})"]
            if self.may_replicate():  # each copy would call the first GPU's model
                count = f"{scopes.spell('torch', last)}.cuda.device_count()"
                lines = [f"if {count} == 1:  # not with DataParallel", f"\t{lines[0]}"]
            edits.append((path, scopes.source.insert_after(last, *lines)))
        require(edits)
        return edits

    def _places(self, origin: Origin) -> Iterator[_Place]:
        """Where a model gets its name, then outwards through branches and `return`s."""
        for line in origin:
            try:
                path, scopes, statement = self._statement(line)
            except CannotRewrite:
                return
            match statement:
                case ast.Return():
                    continue
                case ast.Assign([ast.Name() | ast.Attribute() as target]):
                    place = _Place(path, scopes, statement, ast.unparse(target))
                case _:
                    return
            yield place
            while isinstance(outer := scopes.source.parents[place.statement], (ast.If, ast.With)):
                place = place._replace(statement=outer)
                yield place
            if f"return {place.model}" not in map(ast.unparse, place.following()):
                return

    def _end_of_set_up(self, place: _Place) -> _Place | None:
        """Its last use before it trains. Once compiled it cannot be traced, as by TensorBoard."""
        training = {line for file, line in self._survey.backward if original(file) == place.path}
        for statement in place.following():
            lines = range(statement.lineno, (statement.end_lineno or 0) + 1)
            if training.intersection(lines) or _wraps(statement, place.model):
                return place
            if place.model in map(ast.unparse, ast.walk(statement)):
                place = place._replace(statement=statement)
        return None  # it trains elsewhere


def _holds_a_module(place: _Place) -> bool:
    """Whatever the options. A branch that this run did not take may leave None, or nothing."""
    always = (each for each in place.following() if not hasattr(each, "body"))
    parts = (part for statement in always for part in ast.walk(statement))
    return f"{place.model}.parameters()" in map(ast.unparse, parts)


def _without_anomalies(scopes: Scopes, block: ast.expr) -> Iterator[Edit]:
    """The block stays, so that one word turns it on again."""
    match block:
        case ast.Call(called) if scopes.imported(called) in facts.ANOMALY_BLOCKS:
            if isinstance(called, ast.Attribute):
                module = scopes.source.text(called.value)
            else:
                module = f"{scopes.spell('torch', block)}.autograd"
            yield scopes.source.replace(block, f"{module}.set_detect_anomaly(False)")


def _wraps(statement: ast.stmt, model: str) -> bool:
    """It gives the name another object, which `model = model.to(device)` does not."""
    return any(
        model in map(ast.unparse, node.targets)
        and not ast.unparse(node.value).startswith(f"{model}.")
        for node in ast.walk(statement)
        if isinstance(node, ast.Assign)
    )


def _feeds(statement: ast.stmt, later: ast.stmt) -> bool:
    parts = ast.walk(statement)
    assigned = {ast.unparse(p) for p in parts if isinstance(getattr(p, "ctx", None), ast.Store)}
    return not assigned.isdisjoint(map(ast.unparse, ast.walk(later)))


def _named_values(source: Source) -> Iterator[tuple[str, ast.expr]]:
    """Each value that is given to a variable, a key, an option or a switch, with its name."""
    for node in source.parents:
        pairs: Iterable[tuple[object, ast.expr | None]] = ()
        match node:
            case ast.keyword(name, value):
                pairs = [(name, value)]
            case ast.Assign([target], value) | ast.AnnAssign(target, _, value):
                key = getattr(getattr(target, "slice", None), "value", None)
                pairs = [(key or getattr(target, "attr", getattr(target, "id", None)), value)]
            case ast.Dict(keys, values):
                pairs = zip((getattr(key, "value", None) for key in keys), values, strict=True)
            case ast.arguments(args=args, defaults=defaults):
                pairs = [(a.arg, d) for a, d in zip(args[::-1], defaults[::-1], strict=False)]
            case ast.Call(ast.Attribute(attr="add_argument"), flags, keywords):
                options = {each.arg: each.value for each in keywords}
                names = [str(getattr(each, "value", "")) for each in (*flags, options.get("dest"))]
                pairs = [(n.lstrip("-").replace("-", "_"), options.get("default")) for n in names]
            case ast.Call(ast.Attribute(attr="putenv" | "setdefault"), [ast.Constant(key), value]):
                pairs = [(key, value)]
            case ast.Call(function, given, keywords) if "set_detect_anomaly" in ast.unparse(
                function
            ):
                pairs = [
                    ("detect_anomaly", each) for each in [*given, *(k.value for k in keywords)][:1]
                ]
        yield from ((name, value) for name, value in pairs if value and isinstance(name, str))


def _is_setting(source: Source, value: ast.expr) -> bool:
    """It is not handed straight to some other loader."""
    call = source.parents.get(source.parents[value])
    return not (isinstance(call, ast.Call) and "loader" in ast.unparse(call.func).lower())
