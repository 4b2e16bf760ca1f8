"""A factor's levels, in an order that does not depend on the order of the rows."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base.units import parse_frequency, parse_size, parse_time

_WORDS = {
    -1: "off false no n f low lo l - \u2212 \u2013 minus disabled disable without absent none min small slow before "
    "old baseline control",
    0: "medium med mid middle m 0",
    1: "on true yes y t high hi h + plus enabled enable with present max large fast after new",
}
_RANKS = {word: rank for rank, words in _WORDS.items() for word in words.split()} | {"": -1}
_QUANTITIES = (float, parse_time, parse_frequency, parse_size)
_HAS_VERSIONS = re.compile(r"(kernel|linux|version|release|python|gcc|clang|llvm|glibc)s?$", re.IGNORECASE)


@dataclass(frozen=True)
class Factor:
    """`levels` run from low to high, and `codes` holds the position of each row's level."""

    name: str
    levels: list[Any]
    codes: NDArray[np.intp]

    @property
    def size(self) -> int:
        return len(self.levels)

    @property
    def labels(self) -> list[str]:
        return [label(level) for level in self.levels]

    @property
    def has_centre(self) -> bool:
        """Whether there are three levels, with the second half way as far as their values tell."""
        for parse in _QUANTITIES if self.size == 3 else ():
            with suppress(ValueError):
                low, middle, high = map(parse, self.labels)
                return bool(abs(low + high - 2 * middle) <= 0.02 * abs(high - low))
        return self.size == 3

    def at(self, rows: NDArray[Any]) -> "Factor":
        """Return the factor in some rows, without the levels that they lack."""
        present, codes = np.unique(self.codes[rows], return_inverse=True)
        return Factor(self.name, [self.levels[code] for code in present], codes)

    def find(self, wanted: object) -> int | None:
        """Return the position of a level, however its number or its case is written."""
        text = label(wanted).strip()
        for same in (str, str.casefold, float, parse_time):
            for position, written in enumerate(self.labels):
                with suppress(ValueError):
                    if same(written) == same(text):
                        return position
        return None


def label(level: object) -> str:
    """Write a level as a user would type it."""
    return str(level).lower() if isinstance(level, bool | np.bool_) else str(level) or '""'


def of_numbers(name: str, values: NDArray[Any]) -> Factor:
    """Return a factor whose high level is the largest number."""
    levels, codes = np.unique(values, return_inverse=True)
    whole = levels.dtype.kind == "f" and bool(np.all((levels == np.rint(levels)) & (np.abs(levels) < 2**53)))
    return Factor(name, (levels.astype(np.int64) if whole else levels).tolist(), codes)


def of_numerals(name: str, texts: "pd.Series[str]", values: NDArray[np.float64] | None) -> Factor:
    """Return a factor whose levels look like numbers, and stay as typed: 5.10 may be a kernel, and 0,1 two CPUs.

    `values`, the numbers that they would be, put them in order, unless they are versions.
    """
    codes, found = pd.factorize(texts)
    spellings = [str(text) for text in found]
    ordered = sorted(spellings, key=_alphabetical)
    if values is not None and not _are_versions(name, spellings):
        ordered.sort(key=dict(zip(spellings, values[np.unique(codes, return_index=True)[1]], strict=True)).__getitem__)
    position = {text: index for index, text in enumerate(ordered)}
    numbers = [_spelt_back(text) for text in ordered]
    levels: list[Any] = ordered if None in numbers or len(set(numbers)) < len(numbers) else numbers
    return Factor(name, levels, np.array([position[text] for text in spellings], np.intp)[codes])


def _are_versions(name: str, texts: list[str]) -> bool:
    """Tell by the factor's name, or by a last zero that is no padding, as in 5.4 and 5.10."""
    if not all(re.fullmatch(r"[0-9]+(\.(0|[1-9][0-9]*))?", text) for text in texts):
        return False
    minors = [text.partition(".")[2] for text in texts if "." in text and not text.startswith("0")]
    unpadded = len(set(map(len, minors))) > 1 and any(minor.endswith("0") for minor in minors if minor != "0")
    return unpadded or bool(_HAS_VERSIONS.search(name))


def _spelt_back(text: str) -> int | float | None:
    """Return the number that is written just so, if there is one."""
    for kind in (int, float):
        with suppress(ValueError):
            if str(number := kind(text)) == text and abs(number) < 2**53:
                return number
    return None


def renumbered(texts: "pd.Series[str]") -> "pd.Series[str]":
    """Give 1, +1 and 1.0 the shortest spelling that they have."""
    usual: dict[str, str] = {}
    spellings = {}
    for text in sorted(texts.unique(), key=lambda text: (len(text), text)):
        unsigned = text.removeprefix("+")
        spellings[text] = usual.setdefault(re.sub(r"\.0{0,2}$", "", unsigned), unsigned)
    return texts.map(spellings)


def respelt(texts: "pd.Series[str]") -> "pd.Series[str]":
    """Give words that differ only in case, width or a full stop their commonest spelling. -O and -o stay apart."""
    counts = texts.value_counts()
    usual: dict[str, str] = {}
    spellings = {}
    for text in sorted(counts.index, key=lambda text: (-counts[text], text)):
        plain = unicodedata.normalize("NFKC", text).casefold().removesuffix(".")
        spellings[text] = usual.setdefault(plain, text) if re.fullmatch(r"[^\W\d_]{2}[\w ]*", plain) else text
    return texts.map(spellings)


def of_words(name: str, texts: "pd.Series[str]", listed: list[str] | None = None) -> Factor:
    """Return a factor of words. Those that have no order of their own keep that of `listed`, else the alphabet's."""
    codes, found = pd.factorize(texts)
    spellings = [str(text) for text in found]
    ordered = _by_meaning(sorted(set(spellings), key=_alphabetical))
    if ordered is None:
        ordered = [word for word in listed or () if word in spellings] or sorted(set(spellings), key=_alphabetical)
    position = {word: index for index, word in enumerate(ordered)}
    truths = {"false": False, "true": True}
    levels: list[Any] = ordered
    if len(ordered) == len({word.casefold() for word in ordered} & truths.keys()):
        levels = [truths[word.casefold()] for word in ordered]
    return Factor(name, levels, np.array([position[word] for word in spellings], np.intp)[codes])


def _alphabetical(word: str) -> tuple[list[Any], str]:
    """Sort "run2" before "run10"."""
    parts = re.split(r"([0-9]{1,18})", word.casefold())
    return [int(part) if index % 2 else part for index, part in enumerate(parts)], word


def _by_meaning(words: list[str]) -> list[str] | None:
    """Order words such as off and on, and quantities such as 500us and 1ms."""
    known = {word: _RANKS[word.casefold()] for word in words if word.casefold() in _RANKS}
    if len(set(known.values())) == len(words):
        return sorted(words, key=known.__getitem__)
    # A word such as "none" may stand beside quantities, or beside one other word. A lone letter says too little.
    ends = {word: rank for word, rank in known.items() if rank and not (len(word) == 1 and word.isalpha())}
    for parse in _QUANTITIES:
        with suppress(ValueError):
            return sorted(words, key=lambda word: (ends[word], 0) if word in ends else (0, parse(word)))
    if len(words) == 2 and len(ends) == 1:
        return sorted(words, key=lambda word: ends.get(word, 0))
    return None
