"""Immutable, validated descriptions, and the field types that parse units."""

import json
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeAlias, TypeVar, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, PlainValidator, ValidationError

from jitterlab.base import notation, units
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.limits import MAX_NESTING

_folder: ContextVar[Path] = ContextVar("folder", default=Path())


class _Parsed:
    """The mark by which a config knows its `Parsed` fields."""


# `Parsed[int]` is a field that is read as an int, but may be given in another form, such as text or a table.
_Read = TypeVar("_Read")
if TYPE_CHECKING:
    Parsed: TypeAlias = _Read | Any  # lets anything in, and checks every use of what comes out
else:
    Parsed = Annotated[_Read, _Parsed]


def _is_parsed(annotation: object) -> bool:
    return annotation is _Parsed or any(map(_is_parsed, get_args(annotation)))


class ConfigError(InputError):
    """A bad value, at a dotted path that grows as the error passes up through the tables."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(path, problem)
        self.path = path
        self.problem = problem

    def _message(self) -> str:
        return f"{self.path}: {self.problem}" if self.path else self.problem


def dotted(*keys: object) -> str:
    """Join keys into a path, quoting those that `split_path` would take apart."""
    return ".".join(json.dumps(key) if re.search(r'[."=]', str(key)) else str(key) for key in keys)


def split_path(path: str) -> list[str]:
    """Split `noise."a.b".rate` into its keys."""
    key = r'"(?:[^"\\]|\\["\\]|\\u[0-9a-f]{4})*"|[^."]+'
    if not re.fullmatch(rf"(?:{key})(?:\.(?:{key}))*", path):
        raise InputError(f"{shown(path)} is not a key. Write a dotted path, such as machine.cores.")
    parts = re.findall(key, path)
    if len(parts) > MAX_NESTING:
        raise InputError(f"{shown(path)} is nested over {MAX_NESTING} deep, which is the limit. Give a shorter key.")
    return [json.loads(part, strict=False) if part[0] == '"' else part.strip() for part in parts]


class Config(BaseModel):
    """A frozen description. Fields are checked when it is made, and a bad one raises `InputError`."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True, defer_build=True
    )

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        # A default such as "1ms" is parsed. Others are left unchecked, as in a plug-in's `state: list = None`.
        for field in cls.model_fields.values():
            if field.default is not None and any(map(_is_parsed, (field.annotation, *field.metadata))):
                field.validate_default = True

    def __init__(self, /, **fields: Any) -> None:
        try:
            super().__init__(**fields)
        except ValidationError as error:
            raise _explain(type(self), error) from None

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> Self:
        """Build one from a table as a scenario file holds it."""
        return cls(**fields)

    def to_dict(self, *, defaults: bool = False) -> dict[str, Any]:
        """Return the table that builds this again: the fields that were given, or all of them."""
        given = self.model_fields_set
        values = {name: getattr(self, name) for name in type(self).model_fields if defaults or name in given}
        return {name: as_written(value, defaults) for name, value in values.items() if value is not None}

    def _as_value(self, defaults: bool) -> object:
        return self.to_dict(defaults=defaults)


def as_written(value: object, defaults: bool = False) -> object:
    """Return a value as a file would hold it."""
    match value:
        case Config():
            return value._as_value(defaults)
        case units.Nanoseconds():
            return units.exact_time(value)
        case units.Hertz():
            return f"{float(value)!r}".removesuffix(".0") + "Hz"
        case Path():
            return str(value)
        case Mapping():
            return {key: as_written(item, defaults) for key, item in value.items()}
        case tuple() | list():
            return [as_written(item, defaults) for item in value]
    return value


def _explain(config: type[Config], error: ValidationError) -> ConfigError:
    # A misspelt key also makes the right one go missing, and the misspelling is the cause.
    first = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    path, cause = dotted(*first["loc"]), first.get("ctx", {}).get("error")
    if isinstance(cause, ConfigError):
        return ConfigError(".".join(filter(None, (path, cause.path))), cause.problem)
    if cause is not None:
        return ConfigError(path, str(cause))
    if first["type"] == "extra_forbidden":
        return ConfigError(path, f"unknown key. {suggest(first['loc'][-1], config.model_fields, 'keys')}")
    if first["type"] == "missing":
        return ConfigError(path, "this key is missing. Add it.")
    if first["type"] in ("model_type", "dict_type"):
        return ConfigError(path, f"{shown(first['input'])} is not a table. Give keys and values here.")
    wanted = first["msg"].replace("Input should", "It should").replace("tuple", "list").replace("Tuple", "The list")
    return ConfigError(path, f"{shown(first['input'])} is not allowed. {wanted}.")


@contextmanager
def paths_relative_to(folder: Path) -> Iterator[None]:
    """Make the `FilePath` fields of configs built in this block relative to `folder`."""
    token = _folder.set(folder)
    try:
        yield
    finally:
        _folder.reset(token)


def absolute_path(value: object) -> Path:
    """Return the path that a `FilePath` field holds."""
    if not isinstance(value, str | os.PathLike) or "\0" in str(value) or not str(value):
        raise InputError(f"{shown(value)} is not a file name. Give a path as text.")
    return Path(os.path.abspath(_folder.get() / os.path.expanduser(value)))


def _not_zero(value: float) -> float:
    if value == 0:
        raise InputError("0 is not allowed. Give a value above zero.")
    return value


def _not_boolean(value: object) -> object:
    if isinstance(value, bool):
        raise InputError(f"{str(value).lower()} is not a number. Give a number.")
    return value


Time = Annotated[Parsed[int], PlainValidator(units.parse_time, notation.TIME)]
PositiveTime = Annotated[Time, AfterValidator(_not_zero)]
Rate = Annotated[Parsed[float], PlainValidator(units.parse_frequency, notation.FREQUENCY)]
Frequency = Annotated[Rate, AfterValidator(_not_zero)]
Size = Annotated[Parsed[int], PlainValidator(units.parse_size, notation.SIZE)]
CoreList = Annotated[Parsed[tuple[int, ...]], PlainValidator(units.parse_cpu_list, notation.CORES)]
FilePath = Annotated[Parsed[Path], PlainValidator(absolute_path, notation.FILE)]
Integer = Annotated[int, BeforeValidator(_not_boolean)]
Count = Annotated[Integer, Field(ge=1, le=2**62)]
Number = Annotated[float, BeforeValidator(_not_boolean)]
Positive = Annotated[Number, Field(gt=0)]
