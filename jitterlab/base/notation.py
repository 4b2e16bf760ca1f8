"""How a file writes each quantity, as types for pydantic's `json_schema_input_type`."""

import re
from collections.abc import Callable, Iterable
from typing import Annotated, Any

from pydantic import GetPydanticSchema, WithJsonSchema

from jitterlab.base import units

NUMBER = r"\s*\+?([0-9][0-9_]*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?\s*"
_ZERO = r"\s*[-+]?(0+\.?0*|\.0+)\s*"
_RANGE = r"\s*[0-9]+\s*(-\s*[0-9]+\s*)?"


def defined(name: str, **schema: Any) -> Any:
    """Return a type that the JSON Schema defines once, under `name`."""
    return Annotated[Any, WithJsonSchema({"$anchor": name, **schema})]


def one_of(names: Callable[[], Iterable[str]]) -> Any:
    """Return the type of a word among `names`, which are asked for only when a JSON Schema is made."""
    return Annotated[str, GetPydanticSchema(get_pydantic_json_schema=lambda *_: {"enum": sorted(names())})]


def _with_unit(spellings: Iterable[str]) -> str:
    """Return a pattern for a number and a unit in either case. JSON Schema's patterns have no flag for that."""
    words = re.sub(r"\w", lambda letter: f"[{letter[0]}{letter[0].upper()}]", "|".join(sorted(spellings)))
    return rf"{NUMBER}({words.replace('μ', 'μµ')})\s*"


def _quantity(name: str, spellings: Iterable[str], example: str) -> Any:
    pattern = f"^({_with_unit(spellings)}|{_ZERO})$"
    return defined(name, type=["string", "number"], pattern=pattern, minimum=0, maximum=0, examples=[example])


TIME = _quantity("time", units.TIME_SPELLINGS, "10ms")
FREQUENCY = _quantity("frequency", units.FREQUENCY_UNITS, "20Hz")
SIZE = defined(
    "size", type=["string", "integer"], pattern=f"^{_with_unit(units.SIZE_UNITS)}$", minimum=0, examples=["64KiB"]
)
CORES = defined(
    "cores",
    type=["string", "integer", "array"],
    pattern=f"^{_RANGE}(,{_RANGE})*$",
    minimum=0,
    items={"type": ["string", "integer"], "pattern": f"^{_RANGE}$", "minimum": 0},
    minItems=1,
    examples=["0-3,8"],
)
FILE = defined("file", type="string", minLength=1)
