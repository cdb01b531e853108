"""Proves what an expression is on every path and for every caller, or gives up."""

import ast
from collections.abc import Callable

from flake8_torchsync.cures.scopes import Scopes, Variable
from flake8_torchsync.cures.shapes import SOME_FLOAT, ProvenTensor, made_by, meet
from flake8_torchsync.cures.source import LOOPS, number_in
from flake8_torchsync.knowledge import facts, operations
from flake8_torchsync.knowledge.operations.model import Operation

_ORDERINGS = (ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_KEEP_INTEGERS = (ast.Add, ast.Sub, ast.Mult, ast.Mod, ast.FloorDiv)
_BITWISE = (ast.BitAnd, ast.BitOr, ast.BitXor)
_ONLY_READ = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.FormattedValue, ast.Return, ast.Subscript)
_MOVES = ("cpu", "cuda", "pin_memory")
_STREAM_MAKERS = ("torch.cuda.Stream", "torch.cuda.current_stream", "torch.cuda.default_stream")
_MAX_DEPTH = 24
_MAX_STEPS = 2000


class Proof:
    def __init__(self, scopes: Scopes, site: ast.AST | None, is_private: bool) -> None:
        """For the code at `site`. If `is_private`, it assumes that other files name nothing."""
        self._scopes = scopes
        self._is_private = is_private
        self._site = site
        self._parents = scopes.source.parents
        self._assumed: dict[Variable, ProvenTensor | None] = {}
        self._open: list[object] = []
        self._steps = 0
        self.assumed_unnamed: set[str] = set()

    def tensor(self, node: ast.expr | None) -> ProvenTensor | None:
        self._steps += 1
        if self._scopes.is_open or self._steps > _MAX_STEPS:
            return None
        if isinstance(node, ast.Name):
            return self._variable(node)
        if isinstance(node, ast.IfExp):
            return meet(map(self.tensor, (node.body, node.orelse)))
        if isinstance(node, ast.Call):
            return self._call(node)
        if isinstance(node, ast.Subscript):
            return self._item(node)
        if isinstance(node, ast.UnaryOp) and not isinstance(node.op, ast.Not):
            return self.tensor(node.operand)
        if isinstance(node, ast.BinOp) and not isinstance(node.op, ast.MatMult):
            return self._elementwise(node.left, node.right, node.op)
        if isinstance(node, ast.Compare) and all(isinstance(op, _ORDERINGS) for op in node.ops):
            if len(node.ops) > 1:
                return None
            result = self._elementwise(node.left, node.comparators[0], node.ops[0])
            return result and result._replace(dtype="bool", is_constant=True)
        return None

    def is_device(self, node: ast.expr) -> bool:
        if isinstance(node, ast.Attribute):
            return node.attr == "device" and self.tensor(node.value) is not None
        is_text = isinstance(node, ast.JoinedStr) or isinstance(getattr(node, "value", 0), str)
        return is_text or self._is_made_by(node, ("torch.device",), self.is_device)

    def is_cuda_or_host(self, device: ast.expr) -> bool:
        if isinstance(device, ast.Call) and self._scopes.imported(device.func) == "torch.device":
            return bool(device.args) and self.is_cuda_or_host(device.args[0])
        text = device.values[0] if isinstance(device, ast.JoinedStr) and device.values else device
        if isinstance(text, ast.Constant):
            return str(text.value).partition(":")[0] in ("cpu", "cuda")
        return self._is_made_by(device, (), self.is_cuda_or_host)

    def is_stream(self, node: ast.expr) -> bool:
        return self._is_made_by(node, _STREAM_MAKERS, self.is_stream)

    def is_never_scripted(self, node: ast.expr) -> bool:
        """TorchScript gives some builtins and methods another meaning."""
        is_top_level = self._scopes.scope_of(node) is self._scopes.source.tree
        return not self._scopes.source.mentions(r"\bjit\b") and (
            is_top_level or self.is_unnamed("jit.script")
        )

    def is_unnamed(self, *names: str) -> bool:
        """By any other file of the project, which is looked up once the findings are known."""
        self.assumed_unnamed.update(names)
        return self._is_private

    def _is_made_by(
        self, node: ast.expr, makers: tuple[str, ...], test: Callable[[ast.expr], bool]
    ) -> bool:
        if self._scopes.is_open or len(self._open) > _MAX_DEPTH:
            return False
        if isinstance(node, ast.Call):
            return self._scopes.imported(node.func) in makers
        variable = isinstance(node, ast.Name) and self._scopes.variable(node.id, node)
        values = self._values(variable) if variable else []
        if isinstance(node, ast.IfExp):
            values = [node.body, node.orelse]
        self._open.append(node)
        holds = bool(values) and all(value and test(value) for value in values)
        self._open.pop()
        return holds

    def _values(self, variable: Variable) -> list[ast.expr | None]:
        """All that is assigned or passed to it. None stands for something else."""
        values: list[ast.expr | None] = [None] * self._scopes.is_reflective
        for binding in self._scopes.bindings(variable):
            if isinstance(binding, ast.arg):
                values += self._passed_to(variable[0], binding) or [None]
            elif not self._is_update(binding):
                values.append(self._scopes.value_of(binding))
        return values

    def _is_update(self, binding: ast.AST) -> bool:
        """`t += 1` works in place."""
        parent = self._parents[binding]
        return isinstance(parent, ast.AugAssign) and number_in(parent.value) is not None

    def _passed_to(self, function: ast.AST, param: ast.arg) -> list[ast.expr | None]:
        """A method, or a function that is decorated or handed on, has callers out of sight."""
        if not isinstance(function, ast.FunctionDef) or function.decorator_list:
            return []
        home = self._scopes.scope_of(function), function.name
        if not self._scopes.is_only_name(home) or not self.is_unnamed(function.name):
            return []
        positional = [*function.args.posonlyargs, *function.args.args]
        if param not in (*positional, *function.args.kwonlyargs):
            return []
        values: list[ast.expr | None] = []
        for mention in self._scopes.mentions(home):
            call = self._parents[mention]
            if not isinstance(call, ast.Call) or call.func is not mention or _is_unpacked(call):
                return []
            given = {keyword.arg: keyword.value for keyword in call.keywords}
            given |= {p.arg: arg for p, arg in zip(positional, call.args, strict=False)}
            values.append(given.get(param.arg))
        return values

    def _variable(self, node: ast.Name) -> ProvenTensor | None:
        variable = self._scopes.variable(node.id, node)
        # Another file can set a global before a function reads it.
        if variable is None or variable[0] is not self._scopes.scope_of(node):
            return None
        if variable in self._assumed:
            return self._assumed[variable]
        if len(self._assumed) > _MAX_DEPTH:
            return None
        # What it is without its own help, then what holds for all of its values given that.
        values, earlier, site = self._values(variable), None, self._site
        mentions = self._before_site(variable)
        if any(isinstance(binding, ast.arg) for binding in self._scopes.bindings(variable)):
            self._site = None  # a caller may be an earlier run of this very function
        self._assumed[variable] = None
        found = meet(filter(None, map(self.tensor, values)))
        while found and found != earlier:
            earlier = self._assumed[variable] = found
            found = meet([found, *map(self.tensor, values)])
        del self._assumed[variable]
        self._site = site
        is_left_alone = all(map(self._leaves_alone, mentions))
        return (
            found
            if is_left_alone and not self._scopes.reshapes_in_place
            else found and ProvenTensor()
        )

    def _before_site(self, variable: Variable) -> list[ast.Name]:
        """Its mentions, less those that cannot have run yet."""
        scopes, site, mentions = self._scopes, self._site, self._scopes.mentions(variable)
        if site is None:
            return mentions
        around = list(scopes.source.above(site))
        if any(isinstance(each, ast.GeneratorExp) for each in around):
            return mentions  # it runs when it is consumed
        loops = [each for each in around if isinstance(each, LOOPS)]
        end = (loops[-1] if loops else scopes.source.statement(site)).end_lineno or 0
        return [m for m in mentions if m.lineno <= end or scopes.scope_of(m) is not variable[0]]

    def _leaves_alone(self, mention: ast.Name) -> bool:
        """Whether the tensor keeps its shape, its dtype and its lack of a gradient here."""
        parent = self._parents[mention]
        above = self._parents.get(parent)
        if isinstance(parent, ast.Attribute):
            is_in_place = parent.attr.endswith("_") or not isinstance(parent.ctx, ast.Load)
            return not is_in_place
        if isinstance(parent, ast.Subscript) and isinstance(parent.ctx, ast.Store):
            return number_in(getattr(above, "value", parent)) is not None
        if isinstance(parent, ast.Call):
            return self._only_reads(parent, mention)
        is_binding = not isinstance(mention.ctx, ast.Load)
        return is_binding or isinstance(parent, (*_ONLY_READ, ast.For, ast.comprehension))

    def _only_reads(self, call: ast.Call, argument: ast.Name) -> bool:
        name = self._scopes.imported(call.func)
        if name:
            return name in facts.ONLY_READING or bool(operations.lookup(name) and name[-1] != "_")
        home = isinstance(call.func, ast.Name) and self._scopes.variable(call.func.id, call)
        bindings = self._scopes.bindings(home) if home else []
        function = bindings[0] if len(bindings) == 1 else None
        if not isinstance(function, ast.FunctionDef) or function in self._open:
            return False
        if function.decorator_list or _is_unpacked(call):
            return False
        params = dict(
            zip(call.args, (*function.args.posonlyargs, *function.args.args), strict=False)
        )
        self._open.append(function)
        mentions = (
            self._scopes.mentions((function, params[argument].arg)) if argument in params else None
        )
        holds = mentions is not None and all(map(self._leaves_alone, mentions))
        self._open.pop()
        return holds

    def _elementwise(self, left: ast.expr, right: ast.expr, op: ast.AST) -> ProvenTensor | None:
        numbers = [number for side in (left, right) if (number := number_in(side)) is not None]
        tensors = [self.tensor(side) for side in (left, right) if number_in(side) is None]
        result = meet(tensors)
        if result is None:
            return None
        keeps_integers = isinstance(op, _KEEP_INTEGERS) and all(type(n) is int for n in numbers)
        if result.dtype == SOME_FLOAT:
            return result
        keeps = (
            keeps_integers if result.dtype == "int64" else isinstance(op, _BITWISE) and not numbers
        )
        return result if keeps else result._replace(dtype=None)

    def _item(self, node: ast.Subscript) -> ProvenTensor | None:
        base = self.tensor(node.value)
        if base is None:
            return None
        if isinstance(node.slice, ast.Slice):
            return base._replace(is_filled=False)
        if type(number_in(node.slice)) is int:
            return base._replace(rank=base.rank - 1 if base.rank else None)
        mask = self.tensor(node.slice)
        is_selection = mask and mask.dtype == "bool" and base.rank and mask.rank == base.rank
        return base._replace(rank=1 if is_selection else None, is_filled=False)

    def _call(self, call: ast.Call) -> ProvenTensor | None:
        op, operands = operations.lookup(self._scopes.imported(call.func)), call.args
        if op is None and isinstance(call.func, ast.Attribute):
            op, operands = (
                operations.lookup(f"Tensor.{call.func.attr}"),
                [call.func.value, *operands],
            )
        options = {keyword.arg: keyword.value for keyword in call.keywords}
        if op is None or op.result != "tensor" or not facts.CHANGE_THE_KIND.isdisjoint(options):
            return None
        name = op.name.rpartition(".")[2]
        is_single = name not in facts.MAY_GIVE_SEVERAL or (
            name in facts.PAIR_WITH_DIM and len(operands) + len(options) == 1
        )
        if _is_unpacked(call) or not is_single:
            return None
        if op.factory:
            return made_by(self._scopes, name, operands, options)
        first = self.tensor(operands[0]) if operands else None
        if op.name.startswith("Tensor.") and not first:
            return None
        return self._derived(op, name, first or ProvenTensor(), operands[1:], options)

    def _derived(
        self,
        op: Operation,
        name: str,
        first: ProvenTensor,
        rest: list[ast.expr],
        options: dict[str | None, ast.expr],
    ) -> ProvenTensor:
        is_move = name in _MOVES or (name == "to" and all(map(self.is_device, rest)))
        if is_move and set(options) <= {"device", "non_blocking"}:
            return first
        if options:
            return ProvenTensor()
        flattens = name in ("flatten", "ravel") and not rest
        if flattens or (name in ("reshape", "view") and list(map(number_in, rest)) == [-1]):
            return first._replace(rank=1)
        if name in facts.DTYPES:
            return first._replace(dtype=facts.DTYPES[name])
        # `all` and `any` of bytes give a byte.
        dtype = "bool" if op.dtype == "bool" and name not in ("all", "any") else None
        if name in facts.KEEP_SHAPE:
            return first._replace(dtype=first.dtype if name in facts.KEEP_DTYPE else dtype)
        return ProvenTensor(dtype)

    def is_fresh(self, node: ast.expr) -> bool:
        """Nothing else refers to its memory."""
        if isinstance(node, ast.Call):
            op = operations.lookup(self._scopes.imported(node.func))
            if op is None and isinstance(node.func, ast.Attribute):
                op = operations.lookup(f"Tensor.{node.func.attr}")
                if op and op.memory != "copy":
                    return self.is_fresh(node.func.value)
            return bool(op and op.memory == "copy")
        return isinstance(node, (ast.BinOp, ast.Compare))


def _is_unpacked(call: ast.Call) -> bool:
    starred = any(isinstance(arg, ast.Starred) for arg in call.args)
    return starred or not all(keyword.arg for keyword in call.keywords)
