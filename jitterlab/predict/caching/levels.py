"""Caches as `cache` takes them: `size,ways,line[,POLICY][,PREFETCHER][,write-through][,no-allocate]`."""

import re
from collections.abc import Mapping
from typing import Any

from jitterlab.base.errors import InputError, shown, suggest
from jitterlab.parts.memory.config import Cache, Holds
from jitterlab.parts.memory.modules import Prefetcher, ReplacementPolicy

USUAL = {"l1i": "32KiB,8,64", "l1d": "32KiB,8,64", "l2": "1MiB,16,64"}
_WORDS: dict[str, tuple[str, object]] = {
    "write-back": ("write", "back"),
    "write-through": ("write", "through"),
    "allocate": ("allocate", True),
    "no-allocate": ("allocate", False),
}
_HOLDS: dict[str, Holds] = {"l1": "both", "l1i": "instructions", "l1d": "data"}


def _words() -> dict[str, tuple[str, object]]:
    """Return the key and the value that each word stands for."""
    words: dict[str, tuple[str, object]] = {}
    for key, family in (("prefetcher", Prefetcher), ("replacement", ReplacementPolicy)):
        family.registry.load_installed()
        words |= {kind.lower(): (key, kind) for kind in family.registry.classes}
    return words | _WORDS


def _keys(spec: object) -> dict[str, Any]:
    if isinstance(spec, Mapping):
        for key in spec.keys() & {"level", "holds", "shared_by", "latency", "partitions"}:
            raise InputError(f"`{key}` has no place in the cache of one trace. Remove it.")
        return dict(spec)
    fields = [field.strip() for field in spec.split(",")] if isinstance(spec, str) else []
    if len(fields) < 3 or not fields[1].isdecimal() or len(fields[1]) > 18:
        raise InputError("this is not size,ways,line. Write a cache as 32KiB,8,64.")
    size = re.sub(r"(?i)(?<=[\d\s][kmg])$", "iB", fields[0])  # 32K, as lscpu and Dinero IV write it
    keys: dict[str, Any] = {"size": size, "ways": int(fields[1]), "line": fields[2]}
    words = _words() if fields[3:] else {}
    for word in fields[3:]:
        if word.lower() not in words:
            raise InputError(f"{shown(word)} is not a policy. {suggest(word, words, 'policies')}")
        key, value = words[word.lower()]
        if keys.setdefault(key, value) != value:
            raise InputError(f"{shown(word)} contradicts a policy before it. Keep one of the two.")
    return keys


def caches_of(specs: Mapping[str, object]) -> dict[str, Cache]:
    """Return the caches for specs named l1, l1i, l1d, l2 and l3. Lower levels hold what the first does."""
    firsts = [name for name in _HOLDS if name in specs]
    if "l1" in firsts and len(firsts) > 1:
        raise InputError(f"l1 holds instructions and data, so there can be no {firsts[1]}. Give l1, or l1i and l1d.")
    if not firsts:
        raise InputError(f"There is no first level above {min(specs)}. Give l1, or l1i and l1d.")
    if "l3" in specs and "l2" not in specs:
        raise InputError("There is no l2 above l3. Give one, or call this cache l2.")
    below: Holds = _HOLDS[firsts[0]] if len(firsts) == 1 else "both"
    caches = {}
    for name, spec in specs.items():
        try:
            caches[name] = Cache(**_keys(spec), level=int(name[1]), holds=_HOLDS.get(name, below))
        except InputError as error:
            raise InputError(f"{name} {shown(spec)}: {error}") from None
    return caches
