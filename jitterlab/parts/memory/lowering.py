"""A Numba pipeline for users' code, which cannot be interrupted and leaves no traceback once it is compiled.

So each method stores the line that it is at in the first word of `self`, and each function counts its loops' turns.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numba
from llvmlite.ir import IntType
from numba import types
from numba.core import cgutils, compiler, compiler_machinery, errors, ir, ir_utils, lowering, typed_passes

from jitterlab.base.structs import StructType
from jitterlab.parts.memory.kernels.layout import CacheAccess

MOST_TURNS = 10**6  # of the loops in one call
LINE_BITS = 32
_WORD = IntType(64)


class EndlessLoop(Exception):
    """A call has passed `MOST_TURNS`."""


class _Lower(lowering.Lower):  # type: ignore[misc]
    @cached_property
    def _turns(self) -> Any:
        return cgutils.alloca_once(self.builder, _WORD)

    @cached_property
    def _jumps_back(self) -> set[int]:
        """Every loop has one of these."""
        ends = ((label, block.terminator) for label, block in self.blocks.items())
        return {id(end) for label, end in ends if min(end.get_targets(), default=label + 1) <= label}

    def lower_block(self, block: Any) -> None:
        self._stored_line = None
        super().lower_block(block)

    def lower_inst(self, inst: Any) -> None:
        builder, method = self.builder, self.func_ir.func_id.func.method_number
        if method is not None and inst.loc.line != self._stored_line and not isinstance(inst, ir.Del):
            self._stored_line = inst.loc.line
            place = _WORD(method << LINE_BITS | inst.loc.line)
            builder.store(place, builder.bitcast(self.fnargs[0], _WORD.as_pointer()))
        if id(inst) in self._jumps_back:
            turns = builder.add(builder.load(self._turns), _WORD(1))
            builder.store(turns, self._turns)
            with cgutils.if_unlikely(builder, builder.icmp_signed(">", turns, _WORD(MOST_TURNS))):
                self.return_exception(EndlessLoop)
        if isinstance(inst, ir.SetAttr) and isinstance(target := self.typeof(inst.target.name), StructType):
            if self._is_changed_in_place(inst):
                return
            self._check_store(inst, target)
        self._check_use(inst)
        super().lower_inst(inst)
        if isinstance(inst, ir.Assign) and getattr(inst.value, "op", None) == "call":
            self._stored_line = None

    def _is_changed_in_place(self, inst: Any) -> bool:
        """Tell whether a store only ends `self.array += ...`."""
        define = partial(ir_utils.guard, ir_utils.get_definition, self.func_ir)
        change = define(inst.value)
        if not isinstance(self.typeof(inst.value.name), types.Array) or getattr(change, "op", "") != "inplace_binop":
            return False
        return bool(getattr(define(change.lhs), "attr", None) == inst.attr)

    def _check_use(self, inst: Any) -> None:
        """Refuse what Numba would accept, and then crash on."""
        step = getattr(inst, "value", None)
        if isinstance(inst, ir.Print) and any(isinstance(self.typeof(each.name), StructType) for each in inst.args):
            raise errors.TypingError("only numbers and arrays can be printed, such as access.line", loc=inst.loc)
        if isinstance(step, ir.Expr) and step.op in ("getattr", "getitem", "static_getitem"):
            of = self.typeof(step.value.name)
            if step.op == "getattr" and step.attr == "flat" and isinstance(of, types.Array):
                raise errors.TypingError("Numba checks no index of .flat, so use .ravel()", loc=inst.loc)
            if step.op != "getattr" and isinstance(of, StructType):
                raise errors.TypingError("this has named fields, and cannot be indexed", loc=inst.loc)

    def _check_store(self, inst: Any, target: StructType) -> None:
        """Refuse what would silently differ from Python."""
        holds = self.context.typing_context.resolve_getattr(target, inst.attr)
        given = types.unliteral(self.typeof(inst.value.name))
        if target.struct is CacheAccess:
            problem = "an access cannot be changed"
        elif isinstance(holds, types.Array):
            problem = f"self.{inst.attr} is an array, so assign to its items, as in self.{inst.attr}[:] = 0"
        elif holds not in (given, types.float64) and (holds == types.boolean or isinstance(given, types.Float)):
            problem = f"self.{inst.attr} began as {holds} and cannot hold {given}, so start it as such in setup()"
        else:
            return
        raise errors.TypingError(problem, loc=inst.loc)


@compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
    _name = "jitterlab_guarded_lowering"
    lowering_class = _Lower


class _Compiler(compiler.CompilerBase):  # type: ignore[misc]
    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        pipeline.passes = [
            (_Lowering if each is typed_passes.NativeLowering else each, n) for each, n in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


def guarded(function: Callable[..., Any], method_number: int | None) -> Any:
    """Return a function that checks indices and loops. With a `method_number` it also stores that, and its line."""
    function.method_number = method_number  # type: ignore[attr-defined]
    options = {"boundscheck": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return numba.njit(pipeline_class=_Compiler, **options)(function)
