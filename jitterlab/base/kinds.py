"""The registry that turns `kind = "poisson"` into a class."""

import pkgutil
import warnings
from collections.abc import Callable, Mapping
from importlib import import_module, metadata, util
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from pydantic import GetCoreSchemaHandler
from pydantic_core import CoreSchema, core_schema

from jitterlab.base.config import Config, ConfigError
from jitterlab.base.errors import InputError, shown, suggest


class Registry:
    """The classes of one family of parts, by kind."""

    def __init__(self, noun: str, built_in: str | None = None) -> None:
        """In the package `built_in`, the module `part` of each folder registers its own kinds."""
        self.noun = noun
        self._built_in = built_in
        self.entry_point_group = f"jitterlab.{noun.lower().replace(' ', '_')}s"
        self.classes: dict[str, type[Any]] = {}
        self._loaded = False

    def add(self, kind: str, part: type[Any]) -> None:
        """Register `part`. A user's kind may be replaced, so that a notebook cell can be run again."""
        if not is_built_in(part):
            self._load_built_in()
        taken = self.classes.get(kind)
        if taken is not None and is_built_in(taken) and not is_built_in(part):
            raise InputError(f"{kind!r} is a built-in {self.noun}. Register yours under another kind.")
        self.classes[kind] = part

    def _load_built_in(self) -> None:
        for folder in pkgutil.iter_modules(import_module(self._built_in).__path__) if self._built_in else ():
            if folder.ispkg and util.find_spec(module := f"{self._built_in}.{folder.name}.part"):
                import_module(module)

    def load_installed(self) -> None:
        """Register the kinds that installed packages offer. Which are loaded never depends on a file."""
        if self._loaded:
            return
        self._loaded = True
        self._load_built_in()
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


def has_plug_in(value: object) -> bool:
    """Tell whether a config, or any within it, is of a user's class."""
    if isinstance(value, Config):
        return not is_built_in(type(value)) or any(has_plug_in(inner) for _, inner in value)
    if isinstance(value, Mapping):
        return any(map(has_plug_in, value.values()))
    return isinstance(value, list | tuple) and any(map(has_plug_in, value))


class Kind(Config):
    """A config that is chosen by its `kind`. The base class of each family sets `registry`.

    A field whose type is a family takes an object of it, or a table that describes one.
    """

    registry: ClassVar[Registry]
    _selector: ClassVar[str] = "kind"  # the key that names the class
    _has_plain_kind: ClassVar[bool] = False  # whether a table that names none means the family's base class
    _bare_word: ClassVar[bool] = False  # whether "lru" may stand for {kind = "lru"}

    if TYPE_CHECKING:
        kind: ClassVar[str | None]
    else:

        def __getattr__(self, name: str) -> Any:
            # As an attribute of the class, None would become the default of a subclass's field `kind`.
            return None if name == "kind" else super().__getattr__(name)

    def __init__(self, /, **fields: Any) -> None:
        if fields.get(self._selector, ...) in (getattr(type(self), "kind", None), type(self)):  # as `to_dict` gives it
            del fields[self._selector]
        super().__init__(**fields)

    @classmethod
    def choose(cls, value: object) -> Any:
        """Return the part that a table describes. A part that is already built passes through."""
        if isinstance(value, cls):
            return value
        if cls._bare_word and isinstance(value, str):
            return cls.registry.get(value).of({})
        if not isinstance(value, Mapping):
            wanted = "keys and values here" if cls._has_plain_kind else "a table with a kind"
            raise InputError(f"{shown(value)} is not a {cls.registry.noun}. Give {wanted}.")
        fields = dict(value)
        kind = fields.pop(cls._selector, cls if cls._has_plain_kind else None)
        if kind is None:
            cls.registry.load_installed()
            raise ConfigError("kind", f"this key is missing. Add one of: {', '.join(cls.registry.classes)}.")
        if isinstance(kind, type) and issubclass(kind, cls):
            return kind.of(fields)
        try:
            chosen = cls.registry.get(kind)
        except InputError as error:
            raise ConfigError(cls._selector, str(error)) from None
        return chosen.of(fields)

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        if "registry" not in vars(cls) or handler.field_name is None:
            return handler(source)
        return core_schema.no_info_plain_validator_function(cls.choose)

    def to_dict(self, *, defaults: bool = False) -> dict[str, Any]:
        """Return the table with its kind. A class that no kind names stands there itself."""
        own, table = type(self), super().to_dict(defaults=defaults)
        if self._has_plain_kind and "registry" in vars(own):
            return table
        name = getattr(own, "kind", "")
        return {self._selector: name if self.registry.classes.get(name) is own else own} | table


_Class = TypeVar("_Class", bound=type[Any])


def register(kind: str) -> Callable[[_Class], _Class]:
    """Make a part, noise source, workload, scheduler, policy or file format usable as `kind = "..."`."""
    if not isinstance(kind, str) or not kind:
        raise InputError('register needs the name of the kind, as in @register("mine").')

    def add(part: _Class) -> _Class:
        registry = getattr(part, "registry", None)
        if not isinstance(registry, Registry):
            raise InputError(
                f"{shown(part)} cannot be registered. Derive it from a family, "
                "such as Part, NoiseSource, Distribution, Workload or Scheduler."
            )
        registry.add(kind, part)
        part.kind = kind
        return part

    return add
