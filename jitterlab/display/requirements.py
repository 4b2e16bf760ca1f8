"""Health checks such as `max_ns<=200us`, on a result's summary."""

import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.units import parse_option_time
from jitterlab.display.text import cell, is_unknown

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "<=": operator.le,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    ">": operator.gt,
    "=": operator.eq,
}


class Requirement(NamedTuple):
    """A comparison of one summary key with a limit."""

    text: str
    key: str
    comparison: str
    limit: float | str

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        """Read KEY<=VALUE. A time needs its unit, and a fraction may be a percentage."""
        match = re.fullmatch(rf"\s*(\w+)\s*({'|'.join(_COMPARISONS)})\s*([^<>=\s].*?)\s*", text)
        if match is None:
            raise InputError(f"The requirement {shown(text)} cannot be read. Write it like 'max_ns<=200us'.")
        key, comparison, value = match.groups()
        if key.endswith("_ns"):
            with_unit = f"{value}ns" if re.fullmatch(r"[\d.eE+]+", value) else value  # the key names the unit
            return cls(text, key, comparison, parse_option_time(f"The requirement {shown(text)}", with_unit))
        try:
            limit = float(f"{value[:-1].strip()}e-2") if value.endswith("%") else float(value)
        except ValueError:
            return cls(text, key, comparison, value.strip("'\""))
        return cls(text, key, comparison, limit if math.isfinite(limit) else value)

    def failure(self, summary: Mapping[str, Any]) -> str | None:
        """Return why the summary does not meet this, or None if it does. An unknown value does not."""
        if self.key not in summary:
            hint = suggest(self.key, summary, "keys")
            raise InputError(f"The requirement {shown(self.text)} names no key of the summary. {hint}")
        value = summary[self.key]
        if is_unknown(value):
            return f"{self.text} is not met: {self.key} is unknown."
        actual, limit = value, self.limit
        if isinstance(value, bool) and str(limit).lower() in ("true", "false", "yes", "no"):
            limit = str(limit).lower() in ("true", "yes")
        elif isinstance(value, str) or isinstance(limit, str):
            if not isinstance(value, str) or self.comparison not in ("==", "=", "!="):
                kind = "text, so use == or !=" if isinstance(value, str) else "a number, so give a number"
                raise InputError(f"The requirement {shown(self.text)} cannot be checked: {self.key} is {kind}.")
            limit = limit if isinstance(limit, str) else f"{limit:g}"
        if not _COMPARISONS[self.comparison](actual, limit):
            return f"{self.text} is not met: {self.key} is {cell(self.key, value)}."
        return self._failure_above(value, summary)

    def _failure_above(self, value: Any, summary: Mapping[str, Any]) -> str | None:
        """A figure with a key KEY_at_most beside it is the lower end of a range, all of which must meet this."""
        bound = f"{self.key[:-3]}_at_most_ns" if self.key.endswith("_ns") else f"{self.key}_at_most"
        if bound not in summary:
            return None
        most = math.inf if is_unknown(summary[bound]) else summary[bound]
        if _COMPARISONS[self.comparison](most, self.limit) and not value < float(self.limit) < most:
            return None
        if most == math.inf:
            return f"{self.text} is not met: {self.key} is {cell(self.key, value)} or more, with no known bound."
        return f"{self.text} is not met: {self.key} may be up to {cell(self.key, most)}."
