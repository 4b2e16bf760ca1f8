"""Compile a cache module's hooks, and say where they went wrong. It works on bytecode, so it needs no source file."""

import dis
import inspect
import linecache
import os
import re
import sys
from collections.abc import Hashable
from functools import cache
from itertools import count, pairwise
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Annotated, Any

import numba
import numpy as np
from numba import types

from jitterlab.base.errors import PlugInError, suggest
from jitterlab.base.plug_ins import naming_plug_ins
from jitterlab.base.structs import Struct, StructType, lay_out
from jitterlab.parts.memory import modules
from jitterlab.parts.memory.kernels.hooks import NoSuchWay
from jitterlab.parts.memory.kernels.layout import CacheAccess, Hooks
from jitterlab.parts.memory.lowering import LINE_BITS, MOST_TURNS, EndlessLoop, guarded
from jitterlab.parts.memory.modules import CacheModule, CacheShape, names_in

_PLACE = "place of"  # the first field of a state, under a name that no attribute has
_LIBRARIES = {"jitterlab", "numpy", "numba", *sys.stdlib_module_names} - {"__main__"}
_MISSING = (  # Numba's words for an attribute that is read, and for one that is written
    r"Unknown attribute '(?P<attribute>\w+)' of type (?P<kind>\w+)",
    r"setattr: \((?P<kind>\w+)\)\.(?P<attribute>\w+)",
)
_ADVICE = {  # by Numba's words
    "Cannot capture|yield in a closure": "lambdas and generators are beyond Numba, so write a loop or use np.argmin",
    "'(append|pop|remove|insert)' of type array": "a list in self becomes an array, so give it its length in setup()",
    "STORE_GLOBAL|readonly array": "globals cannot change, so keep state in self",
    "IMPORT_NAME": "a hook cannot import, so do that above the class",
}
_compiled: dict[Hashable, tuple[list[int], list[Any]]] = {}  # addresses, and what keeps their code alive
_numbers = count()  # Numba tells types apart by name


def _fingerprint(value: object, attributes: list[str]) -> Hashable:
    """Return what Numba would freeze of a global."""
    if isinstance(value, ModuleType):
        return value, *(_fingerprint(vars(value).get(name), []) for name in attributes)
    if isinstance(value, tuple):
        return type(value), *(_fingerprint(each, attributes) for each in value)
    if callable(value) and isinstance(value, Hashable):  # an enum or a ufunc prints the same whatever is in it
        return value
    return (value.dtype, value.shape, value.tobytes()) if isinstance(value, np.ndarray) else repr(value)


def _as_field(value: object) -> tuple[Any, Any] | None:
    """Return the annotation and the value with which hooks see an attribute, if they can."""
    for kind, classes in ((bool, (bool, np.bool_)), (int, (int, np.integer)), (float, (float, np.floating))):
        if isinstance(value, classes):
            return kind, kind(value)
    if isinstance(value, CacheShape):
        shape = _state_class(tuple((name, int) for name in value._fields))
        return shape, shape(**value._asdict())
    if isinstance(value, np.ndarray | list | tuple):
        try:
            array = np.require(np.asarray(value), requirements=["C", "W"])
        except ValueError:  # its rows differ in length
            return None
        if array.dtype.kind in "biufV" and not array.dtype.hasobject and array.ndim:
            return Annotated[np.ndarray, types.Array(numba.from_dtype(array.dtype), array.ndim, "C")], array
    return None


@cache
def _state_class(fields: tuple[tuple[str, Any], ...]) -> type[Struct]:
    state = type(f"self{next(_numbers)}", (Struct,), {"__annotations__": {_PLACE: int, **dict(fields)}})
    lay_out([state])
    return state


def _static(function: Any) -> Any:
    return guarded(lambda _, *arguments: function(*arguments), None)


class CompiledModule:
    """A policy or a prefetcher, made ready for the kernels. The same code is compiled once in a process."""

    def __init__(self, module: CacheModule) -> None:
        self._module, self._class = module, type(module)
        self._codes: list[CodeType] = []  # of all that the hooks reach, by number
        self._translated: dict[FunctionType, Any] = {}
        self._frozen: list[Hashable] = []
        self._instances: list[Hooks] = []
        methods = (getattr(self._class, name) for name in module.hooks)
        self._hooks = [each.__module__ != modules.__name__ and self._translate(each, True) for each in methods]
        self._frozen += map(bool, self._hooks)
        self._attributes = sorted({name for code in self._codes for name in names_in(code)})

    def instantiate(self, shape: CacheShape, seed: int) -> Hooks:
        """Return the hooks of one more cache, with its own state."""
        with naming_plug_ins():
            own = self._module.copy_for_cache(shape, seed)
        found = {name: _as_field(inspect.getattr_static(own, name, None)) for name in self._attributes}
        fields = {name: field for name, field in found.items() if field}
        state = _state_class(tuple((name, hint) for name, (hint, _) in fields.items()))
        if (key := (state, *self._frozen)) not in _compiled:
            names = zip(self._module.hooks, self._hooks, strict=True)
            built = [self._compile(name, hook, state, own) if hook else (0, None) for name, hook in names]
            _compiled[key] = [address for address, _ in built], built
        hooks = Hooks(state=state(**{name: value for name, (_, value) in fields.items()}), wanted=own._wanted)
        hooks.cross_pages = getattr(own, "cross_pages", False)
        hooks.functions[: len(self._hooks)] = _compiled[key][0]
        self._instances.append(hooks)
        return hooks

    def blame(self, error: Exception, access: CacheAccess) -> None:
        """Raise an error that names the hook and its line, if it was one of these that raised."""
        for hooks in self._instances:
            if hooks.is_running:
                number, line = divmod(getattr(hooks.state, _PLACE), 1 << LINE_BITS)
                problem = f"raised {type(error).__name__}: {error}"
                if isinstance(error, EndlessLoop):
                    problem = f"keeps looping: one call has passed the limit of {MOST_TURNS:,} turns"
                elif isinstance(error, NoSuchWay):
                    allowed = f"from {access.first_way} to {access.end_way - 1}"
                    problem = (
                        f"chose way {access.way}, and must choose one {allowed} (access.first_way, access.end_way)"
                    )
                raise self._error(self._codes[number], line, problem) from None

    def _error(self, code: CodeType, line: int | None, problem: str) -> PlugInError:
        name, owner, line = (
            code.co_qualname.rpartition("<locals>.")[2],
            self._class.__name__,
            line or code.co_firstlineno,
        )
        text = linecache.getline(code.co_filename, line).strip()
        where = f"{os.path.basename(code.co_filename)}, line {line}" + (f": {text}" if text else "")
        return PlugInError(f"{name if name.startswith(f'{owner}.') else f'{name}, in {owner},'} {problem} ({where})")

    def _translate(self, function: FunctionType, is_method: bool) -> Any:
        """Return a function for Numba, in which all that it calls is one too."""
        code = function.__code__
        if function in self._translated:
            if self._translated[function] is None:
                raise self._error(code, None, "calls itself, which hooks cannot. Write it as a loop")
            self._frozen.append([*self._translated].index(function))
            return self._translated[function]
        self._translated[function], number, names = None, len(self._codes), [*names_in(code)]
        self._codes.append(code)

        def frozen(value: Any) -> Any:
            if _draws_from(value, code):
                raise self._error(code, None, "draws random numbers that no seed decides. Call self.random()")
            plain = value.py_func if getattr(value, "_can_compile", False) else value  # @njit alone checks no index
            if type(plain) is FunctionType and str(plain.__module__).partition(".")[0] not in _LIBRARIES:
                return self._translate(plain, False)
            self._frozen.append(_fingerprint(value, names))
            return value

        cells = dict(zip(code.co_freevars, function.__closure__ or (), strict=True))
        closure = [CellType(0 if name == "__class__" else frozen(cell.cell_contents)) for name, cell in cells.items()]
        scope = {name: frozen(function.__globals__[name]) for name in _globals_in(code) if name in function.__globals__}
        scope |= {"__name__": function.__module__, "__builtins__": __builtins__}
        defined_in = cells["__class__"].cell_contents if "__class__" in cells else None
        bound = self._bind(code, code.co_varnames[0], defined_in) if is_method else code
        # Numba would give a keyword-only parameter the last positional argument.
        keywords = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
        bound = bound.replace(co_argcount=code.co_argcount + len(keywords), co_kwonlyargcount=0)
        defaults = (*(function.__defaults__ or ()), *map((function.__kwdefaults__ or {}).get, keywords))
        self._frozen.append((number, code, code.co_filename, _fingerprint(defaults, [])))
        copy = FunctionType(bound, scope, code.co_name, defaults, tuple(closure))
        # A mistake in `prefetch` is its caller's.
        self._translated[function] = guarded(
            copy, number if is_method and function.__module__ != modules.__name__ else None
        )
        return self._translated[function]

    def _bind(self, code: CodeType, own: str, defined_in: type | None) -> CodeType:
        """Turn `self.method(...)` and `super().method(...)` into `function(self, ...)`: Numba knows no classes."""
        steps, bytecode = [*dis.get_instructions(code)], bytearray(code.co_code)
        constants = [  # a comprehension has code of its own
            self._bind(each, own, defined_in) if own in getattr(each, "co_freevars", ()) else each
            for each in code.co_consts
        ]
        order, first_of_super = self._class.__mro__, None
        for before, step, after in zip(steps, steps[1:], steps[2:], strict=False):
            if before.opname == "LOAD_GLOBAL" and before.argval == "super":
                first_of_super = before.offset
            loads_attribute = step.opname == "LOAD_ATTR" and sys.version_info >= (3, 12) and (step.arg or 0) & 1
            if not (loads_attribute or step.opname in ("LOAD_METHOD", "LOAD_SUPER_ATTR")):
                continue
            loaded = before.argval[-1] if isinstance(before.argval, tuple) and before.argval else before.argval
            if first_of_super is not None:
                start, classes, new = first_of_super, order[order.index(defined_in) + 1 :], [("LOAD_FAST", 0)]
            elif loaded == own and ("FAST" in before.opname or before.opname == "LOAD_DEREF"):
                start, classes, new = step.offset, order, []
            else:
                continue
            first_of_super = None
            method = next((vars(each)[step.argval] for each in classes if step.argval in vars(each)), None)
            function = getattr(method, "__func__", method)
            if isinstance(method, staticmethod) and isinstance(function, FunctionType):
                constants.append(_static(self._translate(function, False)))
            elif isinstance(method, FunctionType):
                constants.append(self._translate(method, True))
            else:
                known = [name for each in classes for name in vars(each) if issubclass(each, CacheModule)]
                problem = (
                    f"calls {step.argval}, which is no plain method of it. {suggest(step.argval, known, 'methods')}"
                )
                raise self._error(code, (step.positions and step.positions.lineno) or None, problem)
            self._frozen.append(isinstance(method, staticmethod))
            new += [("LOAD_CONST", len(constants) - 1), ("SWAP", 2)]
            new += [("NOP", 0)] * ((after.offset - start) // 2 - len(new))
            bytecode[start : after.offset] = bytes(byte for name, operand in new for byte in (dis.opmap[name], operand))
        return code.replace(co_code=bytes(bytecode), co_consts=tuple(constants))

    def _compile(self, name: str, hook: Any, state: type[Struct], own: CacheModule) -> tuple[int, Any]:
        code, arguments = hook.py_func.__code__, (StructType(state), StructType(CacheAccess))
        try:
            hook.compile(arguments)
        except Exception as error:  # besides its own errors, Numba raises many of Python's
            raise self._explain(error, code, own) from None
        returned = types.unliteral(hook.overloads[arguments].signature.return_type)
        if name != "victim" and returned != types.none:
            raise self._error(code, None, "returns a value, which nothing would read. Remove it")
        if name == "victim" and not isinstance(returned, types.Integer):
            given = "nothing on some path" if isinstance(returned, types.Optional | types.NoneType) else returned
            raise self._error(code, None, f"must return a way, as a whole number, and returns {given}")
        if name == "victim" and returned.bitwidth != 64:
            hook = guarded(hook.py_func, hook.py_func.method_number)
            hook.compile(types.int64(*arguments))
        built = hook.overloads[arguments]
        return built.library.get_pointer_to_function(built.fndesc.llvm_func_name), hook

    def _explain(self, error: Exception, hook: CodeType, own: CacheModule) -> PlugInError:
        """Reduce Numba's message to its cause, and the innermost line of the user's that it names."""
        text = re.sub(r"\x1b\[\d*m", "", str(error))
        places = (
            (code, int(line))
            for file, line in re.findall(r'([^\s"/\\]+)(?:", line | \()(\d+)', text)
            for code in self._codes
            if code.co_filename.endswith(file) and any(int(line) == each for *_, each in code.co_lines())
        )
        code, line = next(places, (hook, None))
        lines = [each.strip() for each in text.splitlines() if each.strip() and not each.startswith("Failed in")]
        cause = lines[0].partition(". Raised from")[0] if lines else type(error).__name__
        if missing := next(filter(None, (re.search(each, text) for each in _MISSING)), None):
            attribute, kind = missing["attribute"], missing["kind"]
            if kind == CacheAccess.__name__:
                cause = f"an access has no {attribute}. {suggest(attribute, CacheAccess._layout, 'fields')}"
            elif re.fullmatch(r"self\d+", kind):
                known = [name for name in vars(own) if not name.startswith("_") and name != attribute]
                hint = "" if hasattr(own, attribute) else suggest(attribute, known, "attributes")
                cause = f"self.{attribute} is no number or array of numbers that setup() has stored. {hint}"
        elif call := re.match(r"No implementation of function.*?\n\s*>>> ([^\n]*)", "\n".join(lines), re.DOTALL):
            cause = f"Numba has no {call[1]}"
        cause = next((advice for words, advice in _ADVICE.items() if re.search(words, cause)), cause)
        return self._error(code, line, f"cannot be compiled: {cause.strip()[:300]}")


def _globals_in(code: CodeType) -> list[str]:
    inner = [name for each in code.co_consts if isinstance(each, CodeType) for name in _globals_in(each)]
    return [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"] + inner


def _draws_from(library: object, code: CodeType) -> bool:
    """Tell whether a global is, or is used as, a generator of random numbers."""
    if library is np:
        steps = pairwise(dis.get_instructions(code))
        return any(first.opname == "LOAD_GLOBAL" and second.argval == "random" for first, second in steps)
    name = library.__name__ if isinstance(library, ModuleType) else type(getattr(library, "__self__", None)).__module__
    return name.startswith(("random", "numpy.random"))
