"""A digest of everything that decides a trial's result: values, the content of files, our code and users'."""

import dis
import enum
import functools
import hashlib
import inspect
import json
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import suppress
from importlib.machinery import ModuleSpec
from importlib.util import find_spec
from pathlib import Path, PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
from pydantic import BaseModel

from jitterlab.base import files, source, version
from jitterlab.base.errors import InputError, JitterlabError
from jitterlab.base.kinds import Kind, is_built_in
from jitterlab.recordings.recording import Recording

_INSTALLED = tuple({sysconfig.get_path(name) + os.sep for name in ("stdlib", "purelib", "platlib")})
_BOOKKEEPING = ("_abc_impl", "model_config", "model_post_init")


def _sha(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def identity(description: object) -> str:
    """Return the name under which the trials of what `Describer.describe` returned are stored."""
    return _sha(json.dumps([version.__version__, description]).encode())


def is_users(module: ModuleType | None) -> bool:
    """Tell a script, a notebook or a module beside one from what is installed."""
    if module is None or module.__name__ == "__main__":
        return True
    return _is_users_file(module.__name__, getattr(module, "__file__", None))


def _is_users_file(module: str, file: str | None) -> bool:
    if not file or module.partition(".")[0] == "jitterlab":
        return False
    return not file.startswith(_INSTALLED) and "site-packages" not in Path(file).parts


class Describer:
    """Turns configs into JSON values that change whenever their behaviour could. Each file is read once."""

    def __init__(self) -> None:
        self.files: dict[Path, str | None] = {}  # the digest of each file or folder that a value named
        self._stamps: dict[Path, tuple[int, int] | None] = {}
        self.modules: dict[str, ModuleType] = {}  # users' modules, which a worker may be unable to import
        self.packages: dict[str, str] = {}  # the digest of each installed plug-in, which a worker must have too
        self._on_disk = source.Snapshot()
        self._known: dict[int, tuple[object, Any]] = {}  # holding the object keeps its id from being used again
        self._open: list[int] = []
        self._reached: dict[int, tuple[object, int]] | None = None  # while code is described, all that it has led to

    def content(self, path: Path) -> str | None:
        """Return the digest of a file, or of the visible files in a folder, or None if there is neither."""
        if path not in self.files:
            self._stamps[path], self.files[path] = stamp(path), content_digest(path)
        return self.files[path]

    def require_unchanged(self, paths: Iterable[Path]) -> None:
        """Stop, before a trial is stored under the digest of a file that it may not have read."""
        for path in paths:
            if (now := stamp(path)) != self._stamps[path]:
                if content_digest(path) != self.files[path]:
                    raise JitterlabError(f"{path} changed during the sweep. Run the sweep again to use the new one.")
                self._stamps[path] = now

    def own_code(self, part: str) -> str:
        """Return the digest of a part of jitterlab and all behind it.

        If that was edited after it was loaded, either may run, so the digest is that of neither.
        """
        loaded, now = source.LOADED.digest(part), self._on_disk.digest(part)
        return loaded if loaded == now else f"{loaded}+{now}"

    def _code_behind(self, module: str) -> str:
        return self.own_code(f"{module}.".split(".")[1])

    def describe(self, value: object) -> Any:
        """Return the description. The order of a table's keys is kept, since it breaks ties in a simulation."""
        match value:
            case None | bool() | str():
                return value
            case enum.Enum():
                return [self.describe(type(value)), value.name]
            case int() | float():
                return int(value) if isinstance(value, int) else float(value)
            case PurePath() if self._reached is not None and os.path.isdir(value):
                return str(value)  # a folder in code is a place to look in, such as the script's own
            case PurePath():
                return {"content": self.content(Path(value))}
            case Recording() | type() | FunctionType() | ModuleType():
                return self._once(value)
        if id(value) in self._open:
            return "itself"
        self._open.append(id(value))
        try:
            return self._compound(value)
        finally:
            self._open.pop()

    def _compound(self, value: object) -> Any:
        match value:
            case BaseModel():
                return self._config(value)
            case Mapping():
                return {str(key): self.describe(item) for key, item in value.items()}
            case list() | tuple():
                return [self.describe(item) for item in value]
            case Set():
                return sorted(json.dumps(self.describe(item)) for item in value)
            case np.ndarray() if value.dtype != object:
                return [str(value.dtype), value.shape, _sha(value.tobytes())]
            case functools.partial():
                return self.describe([value.func, value.args, value.keywords])
            case MethodType():
                return self.describe([value.__func__, value.__self__])
            case property():
                return self.describe([value.fget, value.fset])
            case functools.cached_property():
                return self.describe(value.func)
        if wrapped := getattr(value, "__wrapped__", None):  # static, class, cached and compiled functions
            return self.describe(wrapped)
        if is_users(sys.modules.get(type(value).__module__)):
            slots = {name: getattr(value, name, None) for name in getattr(value, "__slots__", ())}
            return self.describe([type(value), getattr(value, "__dict__", slots)])
        try:
            return _sha(cloudpickle.dumps(value))
        except Exception:  # a lock, an open file or the like, which has no value to speak of
            return type(value).__qualname__

    def _config(self, config: BaseModel) -> dict[str, Any]:
        kind = type(config)
        values = {name: getattr(config, name) for name in kind.model_fields}
        described = {name: self.describe(value) for name, value in values.items()}
        if is_built_in(kind):
            return {"kind": [kind.__module__, kind.__qualname__, self._code_behind(kind.__module__)]} | described
        # A plug-in may name its input in a plain string.
        named = [Path(value) for value in values.values() if isinstance(value, str) and os.path.isfile(value)]
        return {"kind": [kind.__qualname__, self._once(kind), self.describe(named)]} | described

    def _once(self, value: Any) -> Any:
        """Describe a recording or code. Code can lead back to itself, so only a whole walk is remembered."""
        if self._reached is not None and not isinstance(value, Recording):
            if id(value) in self._reached:
                return {"as before": self._reached[id(value)][1]}
            self._reached[id(value)] = value, len(self._reached)
            return self._code(value)
        if id(value) not in self._known:
            self._known[id(value)] = value, value.digest() if isinstance(value, Recording) else self._walk(value)
        return self._known[id(value)][1]

    def _walk(self, code: object) -> str:
        outer, self._open, self._reached = self._open, [], {}
        try:
            return _sha(json.dumps(self._once(code)).encode())
        finally:
            self._open, self._reached = outer, None

    def _code(self, value: Any) -> Any:
        """Describe a module, class or function. Source is not always to be had, so the loaded code counts too."""
        module = value if isinstance(value, ModuleType) else sys.modules.get(value.__module__)
        name = getattr(value, "__qualname__", value.__name__)
        is_plug_in = isinstance(value, type) and issubclass(value, Kind) and not is_built_in(value)
        if module is not None and not is_users(module) and (hasattr(module, "__file__") or not is_plug_in):
            package = module.__name__.partition(".")[0]
            code = None
            if package == "jitterlab":
                code = self._code_behind(module.__name__)
            elif is_plug_in:
                code = self.packages[package] = package_digest(package)
            return [module.__name__, name, str(getattr(sys.modules.get(package), "__version__", "")), code]
        if module is not None and module.__name__ != "__main__" and is_users(module):
            self.modules[module.__name__] = module
        if isinstance(value, FunctionType):
            return self._function(value)
        members = {key: member for key, member in vars(value).items() if _is_own(key, member)}
        bases = value.__bases__ if isinstance(value, type) else ()
        if isinstance(value, type) and issubclass(value, BaseModel):
            members |= {key: private.default for key, private in value.__private_attributes__.items()}
        if isinstance(value, enum.EnumMeta):
            members = {key: member.value for key, member in value.__members__.items()}  # type: ignore[var-annotated]
        return [name, _source(value), self.describe(bases), self.describe(dict(sorted(members.items())))]

    def _function(self, function: FunctionType) -> Any:
        codes = list(_nested(function.__code__))
        steps = [step for code in codes for step in dis.get_instructions(code)]
        names = sorted({step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")})
        used = {name: function.__globals__[name] for name in names if name in function.__globals__}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # an empty cell
                used[name] = cell.cell_contents
        constants = [[c for c in code.co_consts if not isinstance(c, CodeType)] for code in codes]
        named = [v for v in (*used.values(), *(c for each in constants for c in each)) if isinstance(v, str)]
        imported = sorted({step.argval for step in steps if step.opname == "IMPORT_NAME"})
        folders = [Path(), *(v for v in used.values() if isinstance(v, Path) and os.path.isdir(v))]
        return [
            [[code.co_code.hex(), code.co_names, code.co_varnames] for code in codes],
            [_imported_source(name.partition(".")[0]) for name in imported],
            self.describe([constants, function.__defaults__, function.__kwdefaults__, used]),
            self.describe([folder / text for folder in folders for text in named if os.path.isfile(folder / text)]),
        ]


def _is_own(key: str, member: object) -> bool:
    """Tell what the author wrote from what Python and pydantic keep in a class or a module."""
    if key in _BOOKKEEPING or key.startswith("__"):
        return isinstance(member, FunctionType)
    return not inspect.ismemberdescriptor(member)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def package_digest(package: str) -> str:
    """Return the digest of a package's source."""
    spec = _spec(package)
    folders = (spec and spec.submodule_search_locations) or ()
    sources = sorted(file for folder in folders for file in Path(folder).rglob("*.py"))
    digests = [files.digest(file) for file in sources or [Path((spec and spec.origin) or "")] if file.is_file()]
    return _sha("".join(digests).encode())


def _imported_source(package: str) -> str | None:
    """Return the digest of a user's package that a function imports only when it runs."""
    spec = _spec(package)
    return package_digest(package) if spec and spec.has_location and _is_users_file(package, spec.origin) else None


def _spec(package: str) -> ModuleSpec | None:
    try:
        return find_spec(package)
    except (ImportError, ValueError):
        return None


def _source(value: Any) -> str | None:
    try:
        return inspect.getsource(value)
    except (OSError, TypeError, SyntaxError):
        return None


def visible_files(folder: Path) -> list[Path]:
    """Return the files below a folder, without hidden ones, relative to it."""
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return sorted(path for path in found if not any(part.startswith(".") for part in path.parts))


def stamp(path: Path) -> tuple[int, int] | None:
    """Return what changes when a file is written, or None if there is no such file."""
    return ((status := path.stat()).st_mtime_ns, status.st_size) if os.path.isfile(path) else None


def content_digest(path: Path) -> str | None:
    """Return the digest of a file, or of the visible files below a folder, or None if there is neither."""
    try:
        if os.path.isdir(path):
            listing = [[inner.as_posix(), files.digest(path / inner)] for inner in visible_files(path)]
            return _sha(json.dumps(listing).encode())
        return files.digest(path) if os.path.isfile(path) else None
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read: {error.strerror}. Check its permissions.") from None
