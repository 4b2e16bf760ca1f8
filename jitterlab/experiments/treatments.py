"""Factors, their levels, and the combinations that an experiment runs."""

import json
import os
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence, Set
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.config import Config, ConfigError, dotted
from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.base.units import Nanoseconds, exact_time
from jitterlab.display.privacy import without_folders
from jitterlab.doe.designs import MAX_TREATMENTS
from jitterlab.recordings.recording import Recording

_LONGEST_LABEL = 60


def factors_in(table: object, prefix: str = "") -> dict[str, list[Any]]:
    """Return each factor's levels. TOML makes nested tables of a dotted name without quotes; these are joined again."""
    if not isinstance(table, Mapping) or not table:
        problem = f'{shown(table)} names no factor. Give a table of lists, as in "machine.cores" = [4, 16].'
        raise ConfigError(dotted(prefix) if prefix else "", problem)
    factors: dict[str, list[Any]] = {}
    for key, levels in table.items():
        name = f"{prefix}.{dotted(key)}" if prefix else str(key)
        found = factors_in(levels, name) if isinstance(levels, Mapping) else {name: _levels(name, levels)}
        for twice in found.keys() & factors.keys():
            raise ConfigError(dotted(twice), "this factor is given twice. Put all its levels in one list.")
        factors |= found
    return factors


def _levels(name: str, given: object) -> list[Any]:
    if not isinstance(given, Sequence | np.ndarray | pd.Series | pd.Index) or isinstance(given, str | bytes):
        fix = "Give two or more in brackets, or if it is no factor, move it above [factors]."
        fix = "A set has no order, so give a list." if isinstance(given, Set) else fix
        raise ConfigError(dotted(name), f"{shown(given)} is not a list of levels. {fix}")
    if not 2 <= len(given) <= MAX_TREATMENTS:
        fix = "Give two or more, or set the value outside the factors." if len(given) < 2 else "Give fewer."
        count = "one level" if len(given) == 1 else f"{len(given):,} levels"
        raise ConfigError(dotted(name), f"this factor has {count}. {fix}")
    levels = [level.tolist() if isinstance(level, np.generic | np.ndarray) else level for level in given]
    seen = set()
    for level in levels:
        if (key := _fingerprint(level)) in seen:
            problem = f"the level {level_text(level)} is given twice. Keep one, and add replications."
            raise ConfigError(dotted(name), problem)
        seen.add(key)
    return levels


def _fingerprint(level: object) -> Hashable:
    """Return what equal levels share. To Python alone, true is 1 and a table cannot be in a set."""
    match level:
        case bool() | Nanoseconds():
            return (Ellipsis, repr(level))
        case Config():
            return _fingerprint(level.to_dict())
        case Mapping():
            return frozenset((key, _fingerprint(value)) for key, value in level.items())
        case list() | tuple():
            return tuple(map(_fingerprint, level))
    return level if isinstance(level, Hashable) else (Ellipsis, id(level))


def level_text(level: object) -> str:
    """Write a level as short text, such as poisson(rate=20Hz)."""
    match level:
        case bool() | None:
            return str(level).lower()
        case Nanoseconds():
            return exact_time(level)
        case Config():
            return level_text(level.to_dict())
        case Mapping():
            kind = level_text(level["kind"]) if "kind" in level else ""
            rest = ", ".join(f"{key}={level_text(value)}" for key, value in level.items() if key != "kind")
            return f"{kind}({rest})" if kind and rest else kind or f"{{{rest}}}"
        case list() | tuple():
            return f"[{', '.join(map(level_text, level))}]"
        case Recording():
            return level.path or "recording"
    return str(getattr(level, "__name__", level))


def _abridged(text: str) -> str:
    return text if len(text) <= _LONGEST_LABEL else text[: _LONGEST_LABEL - 3] + "..."


def _labels(levels: list[Any]) -> NDArray[Any]:
    """Return what a table shows for each level: the value where all are of one plain type, or else text."""
    if all(isinstance(level, bool) for level in levels):
        return np.array(levels)
    if all(isinstance(level, Real) and not isinstance(level, bool | Nanoseconds) for level in levels):
        numbers = np.array(levels, None if all(isinstance(level, Integral) for level in levels) else float)
        if numbers.dtype.kind in "if" and np.isfinite(numbers).all() and len(set(numbers)) == len(levels):
            return numbers
    texts = [level_text(level) or '""' for level in levels]  # an empty cell would read as a missing value
    texts = [
        text if isinstance(level, str | os.PathLike) else _abridged(short)
        for level, text, short in zip(levels, texts, without_folders(texts), strict=True)
    ]
    counts = Counter(texts)
    return np.array([text if counts[text] == 1 else f"{text} #{n}" for n, text in enumerate(texts, 1)], object)


@dataclass(frozen=True)
class Treatments:
    """The design's rows that are not excluded. Each keeps its number in the design, from 1."""

    factors: dict[str, list[Any]]
    rows: NDArray[np.int32]
    numbers: NDArray[np.intp]

    @classmethod
    def of(cls, factors: dict[str, list[Any]], rows: NDArray[np.int32], exclude: Sequence[Mapping[str, Any]]) -> Self:
        """Leave out each row that has all the levels of one table in `exclude`."""
        kept = np.ones(len(rows), bool)
        for rule in exclude:
            wanted = _conditions(rule, factors)
            kept &= ~np.all([np.isin(rows[:, list(factors).index(name)], wanted[name]) for name in wanted], axis=0)
        if kept.sum() < 2:
            raise ConfigError("exclude", f"it leaves {kept.sum()} of the {len(rows)} treatments. Exclude fewer.")
        treatments = cls(factors, rows[kept], np.flatnonzero(kept) + 1)
        if exclude:
            treatments._require_distinct()
        return treatments

    def _require_distinct(self) -> None:
        """Refuse exclusions after which a factor's effect cannot be found."""
        seen: dict[bytes, str] = {}
        for name, column in zip(self.factors, self.rows.T, strict=True):
            pattern = pd.factorize(column)[0]
            if not pattern.any():
                problem = f"it leaves {shown(name)} with one level. Exclude fewer, or remove that factor."
                raise ConfigError("exclude", problem)
            if (other := seen.setdefault(pattern.tobytes(), name)) != name:
                problem = f"it leaves {shown(other)} and {shown(name)} changing only together, so they cannot be told"
                raise ConfigError("exclude", f"{problem} apart. Exclude fewer, or make them one factor.")

    def __len__(self) -> int:
        return len(self.rows)

    def levels(self, position: int) -> dict[str, Any]:
        """Return a treatment's level of each factor."""
        chosen = self.rows[position].tolist()
        return {name: levels[index] for (name, levels), index in zip(self.factors.items(), chosen, strict=True)}

    def texts(self) -> list[str]:
        """Return each treatment's levels as one line of JSON."""
        each = (self.levels(position) for position in range(len(self)))
        return [json.dumps({name: level_text(level) for name, level in levels.items()}) for levels in each]

    def refusal(self, position: int, error: InputError) -> InputError:
        """Return an error of one treatment, with the levels that make it."""
        levels = ", ".join(f"{name} = {level_text(level)[:80]}" for name, level in self.levels(position).items())
        return InputError(f"{error} (In treatment {self.numbers[position]}: {levels}.)")

    def table(self) -> pd.DataFrame:
        """Return a row a treatment, with its number and its levels."""
        labels = {name: _labels(levels)[self.rows[:, i]] for i, (name, levels) in enumerate(self.factors.items())}
        return pd.DataFrame({"treatment": self.numbers} | labels)


def _conditions(rule: Mapping[str, Any], factors: dict[str, list[Any]], prefix: str = "") -> dict[str, list[int]]:
    """Return the positions of the levels that a rule names. A list that is not itself a level means any of them."""
    if not rule:
        raise ConfigError("exclude", 'a table is empty. Name levels in it, as in { "machine.cores" = 4 }.')
    conditions: dict[str, list[int]] = {}
    for key, value in rule.items():
        name = f"{prefix}.{dotted(key)}" if prefix else key
        if name not in factors and isinstance(value, Mapping):
            conditions |= _conditions(value, factors, name)
            continue
        if name not in factors:
            raise ConfigError("exclude", f"{shown(name)} is not a factor. {suggest(name, factors, 'factors')}")
        known = [_fingerprint(level) for level in factors[name]]
        several = isinstance(value, list | tuple) and value and _fingerprint(value) not in known
        for level in value if several else [value]:
            if _fingerprint(level) not in known:
                hint = suggest(level_text(level), map(level_text, factors[name]), "levels")
                raise ConfigError("exclude", f"{level_text(level)} is not a level of {shown(name)}. {hint}")
            conditions.setdefault(name, []).append(known.index(_fingerprint(level)))
    return conditions
