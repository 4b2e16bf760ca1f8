"""What can be plugged into a cache: a replacement policy and a prefetcher, which ChampSim calls modules."""

import difflib
import inspect
import os
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import model_validator

from jitterlab.base.errors import InputError, suggest
from jitterlab.base.kinds import Kind, Registry, is_built_in
from jitterlab.base.streams import fold, uniform
from jitterlab.parts.memory.kernels.layout import CacheAccess

MOST_PREFETCHES = 64  # for one access


class CacheShape(NamedTuple):
    """One cache as it is simulated: its `sets` and `ways`, the bytes of a `line`, and the machine's `cores`."""

    sets: int
    ways: int
    line: int
    cores: int


def names_in(code: CodeType) -> Iterator[str]:
    """Yield the globals and attributes that a function names."""
    yield from code.co_names
    for inner in code.co_consts:
        yield from names_in(inner) if isinstance(inner, CodeType) else ()


class CacheModule(Kind):
    """A class whose fields are its keys, and whose `hooks` Numba compiles.

    Hooks see the numbers and NumPy arrays in `self`, and can call its other methods, `super()`'s and plain functions.
    """

    hooks: ClassVar[tuple[str, ...]]  # of which the last is required
    _bare_word = True

    def setup(self, cache: CacheShape) -> None:
        """Store the state of one cache in `self`, which is that cache's own copy. This is ordinary Python."""

    def random(self) -> float:
        """Return a number between 0 and 1, which follows from the run's seed."""
        self._draws += 1
        return uniform(fold(self._seed, self._draws))

    def copy_for_cache(self, cache: CacheShape, seed: int) -> Self:
        """Return a copy that is set up."""
        own = self.model_copy(deep=True)
        own._seed, own._draws, own._wanted = seed, 0, np.zeros(1 + MOST_PREFETCHES, np.int64)
        own.setup(cache)
        return own

    @model_validator(mode="after")
    def _check_hooks(self) -> Self:
        own, wanted = type(self), {"setup": "self, cache"} | dict.fromkeys(self.hooks, "self, access")
        users = [base for base in own.__mro__ if issubclass(base, CacheModule) and not is_built_in(base)]
        methods = [(name, each) for base in users for name, each in vars(base).items() if type(each) is FunctionType]
        called = {name for _, each in methods for name in names_in(each.__code__)}
        for name, method in methods:
            code, count = method.__code__, len(inspect.signature(method).parameters)
            where = f"({os.path.basename(code.co_filename)}, line {code.co_firstlineno})"
            if name in wanted and (count, code.co_argcount) != (2, 2):
                raise InputError(
                    f"{own.__name__}.{name} has other arguments than ({wanted[name]}). Give those. {where}"
                )
            is_known = name in wanted or name in called or name.startswith("_") or hasattr(CacheModule, name)
            if not is_known and (count > 1 or difflib.get_close_matches(name, wanted)):
                problem = f"{own.__name__}.{name} is no hook, and nothing calls it."
                raise InputError(f"{problem} {suggest(name, wanted, 'hooks')} {where}")
        if getattr(own, self.hooks[-1]).__module__ == __name__:
            raise InputError(f"{own.__name__} has no {self.hooks[-1]}(self, access). Add one.")
        return self

    if TYPE_CHECKING:
        _seed: int = 0
        _draws: int = 0
        _wanted = np.zeros(0, np.int64)
    else:

        def __setattr__(self, name: str, value: object) -> None:
            if name in self.__pydantic_fields__:
                super().__setattr__(name, value)  # which refuses
            self.__dict__[name] = value


class ReplacementPolicy(CacheModule):
    """Chooses the line that leaves a full set. Empty ways are filled first, without asking it."""

    registry: ClassVar[Registry] = Registry("replacement policy")
    hooks = ("on_hit", "on_fill", "victim")

    def on_hit(self, access: CacheAccess) -> None:
        """Note that `access.way` had the line."""

    def on_fill(self, access: CacheAccess) -> None:
        """Note that `access.way` takes the line."""

    def victim(self, access: CacheAccess) -> int:
        """Return the way to evict, from `access.first_way` to before `access.end_way`."""
        raise NotImplementedError


class Prefetcher(CacheModule):
    """Asks for lines before they are needed. It stays in the page of the access, unless `cross_pages`."""

    registry: ClassVar[Registry] = Registry("prefetcher")
    hooks = ("on_access",)

    cross_pages: bool = False

    def on_access(self, access: CacheAccess) -> None:
        """See a hit or a miss, and maybe call `prefetch`. Write-backs and its own prefetches are not shown."""
        raise NotImplementedError

    def prefetch(self, line: int) -> None:
        """Ask for a line by its number. One that the cache has, or beyond its reach, is dropped."""
        if self._wanted[0] == MOST_PREFETCHES:
            raise ValueError("one access can ask for at most 64 prefetches")
        self._wanted[0] += 1
        self._wanted[self._wanted[0]] = line


ReplacementPolicy.registry.entry_point_group = "jitterlab.replacement_policies"
