"""What a scenario file may write for a value that a function parses, as JSON Schema."""

import re
from collections.abc import Callable, Iterable
from typing import Any

from jitterlab.base import config, units
from jitterlab.base.config import Config
from jitterlab.base.distributions import Distribution, as_distribution
from jitterlab.cluster.network import with_nanoseconds
from jitterlab.noise import replay
from jitterlab.parts.bus import bandwidth
from jitterlab.parts.schedulers.cfs_kernels import as_kernel
from jitterlab.workloads.profile import Profile, as_profile, built_in_profiles
from jitterlab.workloads.standins import workload as standins
from jitterlab.workloads.traces.trace import Trace, as_trace

Schema = dict[str, Any]

_NUMBER = r"\s*\+?([0-9][0-9_]*\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]{1,3})?\s*"
_ZERO = r"\s*[-+]?(0+\.?0*|\.0+)\s*"
_RANGE = r"\s*[0-9]+\s*(-\s*[0-9]+\s*)?"


def _any_of(spellings: Iterable[str]) -> str:
    """Return a pattern for these units in either case. JSON Schema's patterns have no flag for that."""
    words = "|".join(sorted(spellings))
    return "(" + re.sub(r"\w", lambda letter: f"[{letter[0]}{letter[0].upper()}]", words).replace("μ", "μµ") + ")"


def _quantity(spellings: Iterable[str], example: str) -> Schema:
    pattern = rf"^({_NUMBER}{_any_of(spellings)}\s*|{_ZERO})$"
    return {"type": ["string", "number"], "pattern": pattern, "minimum": 0, "maximum": 0, "examples": [example]}


_CORE = {"type": ["string", "integer"], "pattern": f"^{_RANGE}$", "minimum": 0}
DEFINITIONS: dict[str, Schema] = {
    "time": _quantity(units._TIME_SPELLINGS, "10ms"),
    "frequency": _quantity(units._FREQUENCY_UNITS, "20Hz"),
    "size": {
        "type": ["string", "integer"],
        "pattern": rf"^{_NUMBER}{_any_of(units._SIZE_UNITS)}\s*$",
        "minimum": 0,
        "examples": ["64KiB"],
    },
    "bandwidth": {"type": "string", "pattern": rf"^{_NUMBER}([kmgtKMGT][iI]?)?B/s\s*$", "examples": ["12.8GB/s"]},
    "cores": {
        "type": ["string", "integer", "array"],
        "pattern": f"^{_RANGE}(,{_RANGE})*$",
        "minimum": 0,
        "items": _CORE,
        "minItems": 1,
        "examples": ["0-3,8"],
    },
    "file": {"type": "string", "minLength": 1},
}


def reference(name: str) -> Schema:
    """Return the schema that stands for a definition."""
    return {"$ref": f"#/definitions/{name}"}


def parsed_by(parser: object, table: Callable[[type[Config]], Schema]) -> Schema | None:
    """Return what a field's parser takes, or None if it is unknown here. `table` gives a config's own schema."""
    named: dict[object, str] = {
        units.parse_time: "time",
        units.parse_fractional_time: "time",
        units.parse_frequency: "frequency",
        units.parse_size: "size",
        units.parse_cpu_list: "cores",
        bandwidth._checked: "bandwidth",
        config._absolute: "file",
    }
    if parser in named:
        return reference(named[parser])
    if parser is as_distribution:
        return {"anyOf": [reference("time"), table(Distribution)]}
    if parser is as_kernel:
        release = r"^(2\.6\.(24|32)|[45]\.[0-9]+|6\.[0-5])([^0-9].*)?$"
        return {"anyOf": [{"type": "string", "pattern": release}, {"type": "number", "minimum": 4, "maximum": 6.5}]}
    if parser is as_trace:
        return {"anyOf": [reference("file"), table(Trace)]}
    if parser is as_profile:
        return {"anyOf": [{"enum": sorted(built_in_profiles())}, reference("file"), table(Profile)]}
    if parser is standins._as_program:
        return {"anyOf": [{"enum": sorted(standins.built_in_programs())}, table(standins.Program)]}
    return None


def widened_by(preparer: object, schema: Schema) -> Schema | None:
    """Return what a field takes when a function prepares its value, or None if that is unknown here."""
    if preparer is config._not_boolean:
        return schema
    if preparer is replay._as_list:
        return {"anyOf": [schema["items"], schema]}
    if preparer is with_nanoseconds:
        return {"anyOf": [schema, {"type": ["string", "number"], "pattern": f"^{_NUMBER}$", "minimum": 0}]}
    return None
