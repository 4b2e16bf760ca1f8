"""The decorators that compile kernels, with a disk cache that cannot go stale or do harm.

Numba checks only a kernel's own file, not its callees'. Here each module's cache folder is named by a
digest of its source and of all the jitterlab source that it imports, directly or not. Numba also trusts
its files and expects room for them. Here whatever cannot be read back intact, or saved, is just compiled.
"""

import os
import pickle
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import caching, event, serialize

from jitterlab.base.source import PACKAGE, source_digest

_Function = TypeVar("_Function", bound=Callable[..., Any])


def _cache_roots() -> list[Path]:
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    roots = [PACKAGE / "__pycache__" / "kernels", user_cache / "jitterlab"]
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    return [Path(chosen) / "jitterlab", *roots] if chosen else roots


@cache
def _cache_folder(file: Path) -> Path | None:
    for root in _cache_roots():
        folder = root / f"numba{numba.__version__}-numpy{np.__version__}" / f"{file.stem}-{source_digest(file)}"
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError:
            continue
        if os.access(folder, os.W_OK):
            return folder
    return None


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    """Places a kernel's files by the content of its source, wherever that is installed."""

    def __init__(self, function: Any, file: Path) -> None:
        self._py_file, self._line = file, function.__code__.co_firstlineno

    @classmethod
    def from_function(cls, function: Any, source: str) -> "_Locator | None":
        file = Path(source).resolve()
        return cls(function, file) if file.is_file() and _cache_folder(file) else None

    def get_cache_path(self) -> str:
        return str(_cache_folder(self._py_file))

    def get_source_stamp(self) -> str:
        return source_digest(self._py_file)

    def get_disambiguator(self) -> str:
        return str(self._line)


class _CheckedFiles(caching.IndexDataCacheFile):  # type: ignore[misc]
    """Numba's index and data files, in which each entry carries a checksum and its own key.

    Damaged machine code would crash, or compute something else. And Numba numbers data files without a lock,
    so two processes can give one number to code for different CPUs or argument types.
    """

    def save(self, key: Any, data: Any) -> None:
        entry = serialize.dumps((key, data))
        super().save(key, (zlib.crc32(entry), entry))

    def load(self, key: Any) -> Any:
        with suppress(Exception):  # unpickling damaged bytes can raise anything
            checksum, entry = super().load(key)
            if zlib.crc32(entry) == checksum:
                saved_key, data = pickle.loads(entry)
                return data if saved_key == key else None
        return None

    def _load_index(self) -> Any:
        with suppress(Exception):
            return super()._load_index()
        return {}


class _KernelCache(caching.FunctionCache):  # type: ignore[misc]
    class _impl_class(caching.CompileResultCacheImpl):  # type: ignore[misc]
        _locator_classes = (_Locator,)

    def __init__(self, function: Any) -> None:
        super().__init__(function)
        digest = source_digest(Path(function.__code__.co_filename).resolve())
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, digest)

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with suppress(OSError, ValueError):  # no room, or a damaged index that names no possible file
            super().save_overload(signature, compiled)


class _FirstUseNotice(event.Listener):  # type: ignore[misc]
    """Tells a person at a terminal, once, why the first run is slow."""

    said = False

    def on_start(self, started: Any) -> None:
        ours = started.data["dispatcher"].py_func.__module__.startswith("jitterlab.")
        if ours and not self.said and sys.stderr is not None and sys.stderr.isatty():
            self.said = True
            print("Compiling, which takes some seconds the first time only.", file=sys.stderr)

    def on_end(self, ended: Any) -> None:
        pass


def announce_compiling() -> None:
    """From now on, say so on a terminal when a kernel is not in the cache."""
    event.register("numba:compile", _FirstUseNotice())


def _compile(function: _Function, **options: object) -> _Function:
    dispatcher = numba.njit(nogil=True, error_model="numpy", **options)(function)
    with suppress(RuntimeError):  # no folder can be written
        dispatcher._cache = _KernelCache(function)
    return cast(_Function, dispatcher)


def kernel(function: _Function) -> _Function:
    """Compile a function that allocates nothing. It releases the GIL and counts no references.

    Counting references to the arrays in a named tuple would cost more than most kernels' own work.
    """
    return _compile(function, _nrt=False)


def inlined(function: _Function) -> _Function:
    """Compile a small kernel into each of its callers."""
    return _compile(function, _nrt=False, forceinline=True)
