"""The registry that turns `kind = "poisson"` into a class."""

import warnings
from collections.abc import Callable, Mapping
from importlib import metadata
from typing import Any, ClassVar, TypeVar

from jitterlab.base.config import Config, ConfigError
from jitterlab.base.errors import InputError, shown, suggest


class Registry:
    """The classes of one family of parts, by kind."""

    def __init__(self, noun: str) -> None:
        self.noun = noun
        self.entry_point_group = f"jitterlab.{noun.lower().replace(' ', '_')}s"
        self.classes: dict[str, type[Any]] = {}
        self._loaded = False

    def add(self, kind: str, part: type[Any]) -> None:
        """Register `part`. A user's kind may be replaced, so that a notebook cell can be run again."""
        taken = self.classes.get(kind)
        if taken is not None and is_built_in(taken) and not is_built_in(part):
            raise InputError(f"{kind!r} is a built-in {self.noun}. Register yours under another kind.")
        self.classes[kind] = part

    def load_installed(self) -> None:
        """Register the kinds that installed packages offer. Which are loaded never depends on a file."""
        if self._loaded:
            return
        self._loaded = True
        for entry in metadata.entry_points(group=self.entry_point_group):
            try:
                register(entry.name)(entry.load())
            except Exception as error:  # one broken package must not take the other kinds with it
                warnings.warn(f"The plug-in {entry.value} could not be loaded: {error}", stacklevel=1)

    def get(self, kind: object) -> type[Any]:
        """Return the class of a kind."""
        if str(kind) not in self.classes:
            self.load_installed()
        if str(kind) not in self.classes:
            raise InputError(f"{shown(kind)} is not a known {self.noun}. {suggest(kind, self.classes, 'kinds')}")
        return self.classes[str(kind)]


def is_built_in(part: type[Any]) -> bool:
    """Tell jitterlab's own classes from plug-ins, whose behaviour an engine cannot take for granted."""
    return part.__module__.startswith("jitterlab.")


class Kind(Config):
    """A config that is chosen by its `kind`. The base class of each family sets `registry`."""

    registry: ClassVar[Registry]
    kind: ClassVar[str | None] = None

    def __init__(self, /, **fields: Any) -> None:
        if fields.get("kind", ...) in (self.kind, type(self)):  # as `to_dict` gives it
            del fields["kind"]
        super().__init__(**fields)

    @classmethod
    def choose(cls, value: object) -> Any:
        """Return the part that a table describes. A part that is already built passes through."""
        if isinstance(value, cls):
            return value
        if not isinstance(value, Mapping):
            raise InputError(f"{shown(value)} is not a {cls.registry.noun}. Give a table with a kind.")
        fields = dict(value)
        kind = fields.pop("kind", None)
        if kind is None:
            raise ConfigError("kind", f"this key is missing. Add one of: {', '.join(cls.registry.classes)}.")
        if isinstance(kind, type) and issubclass(kind, cls):
            return kind.of(fields)
        try:
            chosen = cls.registry.get(kind)
        except InputError as error:
            raise ConfigError("kind", str(error)) from None
        return chosen.of(fields)

    def to_dict(self, *, defaults: bool = False) -> dict[str, Any]:
        """Return the table with its kind. A class that no kind names stands there itself."""
        registered = self.registry.classes.get(self.kind or "") is type(self)
        return {"kind": self.kind if registered else type(self)} | super().to_dict(defaults=defaults)


_Class = TypeVar("_Class", bound=type[Any])


def register(kind: str) -> Callable[[_Class], _Class]:
    """Make a noise source, distribution, workload, scheduler or file format usable as `kind = "..."`."""
    if not isinstance(kind, str) or not kind:
        raise InputError('register needs the name of the kind, as in @register("mine").')

    def add(part: _Class) -> _Class:
        registry = getattr(part, "registry", None)
        if not isinstance(registry, Registry):
            raise InputError(
                f"{shown(part)} cannot be registered. Derive it from a family of parts, "
                "such as NoiseSource, Distribution, Workload or Scheduler."
            )
        registry.add(kind, part)
        part.kind = kind
        return part

    return add
