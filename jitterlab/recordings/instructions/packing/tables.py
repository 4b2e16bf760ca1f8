"""A system's tables and code, as arrays of mostly small numbers."""

import json

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.recordings.instructions.clone import Arrays
from jitterlab.recordings.instructions.encoding import CODE, LONGEST_BLOCK, OPERATIONS
from jitterlab.recordings.instructions.system import COLUMNS, NOBODY, OUTSIDE, System

Integers = NDArray[np.int64]
_KIND = ["size", "operation", "reads", "addresses_by", "writes"]
_BRANCH = OPERATIONS.index("branch")
_COMMON = 208  # kinds that take one byte
_MOST_ROWS = 2**24


def _folded(numbers: Integers) -> Integers:
    """0, -1, 1, -2 and so on become 0, 1, 2, 3."""
    return numbers << 1 ^ numbers >> 63


def _unfolded(numbers: Integers) -> Integers:
    return (numbers >> 1 & 2**63 - 1) ^ -(numbers & 1)


def _earlier(values: Integers) -> Integers:
    return np.append(0, values[:-1])


def _grouped(values: Integers, groups: Integers) -> Integers:
    return values[np.argsort(groups, kind="stable")]


def _ungrouped(grouped: Integers, groups: Integers) -> Integers:
    values = np.empty(len(groups), np.int64)
    values[np.argsort(groups, kind="stable")] = grouped
    return values


def _steps(values: Integers) -> Integers:
    return _folded(np.diff(values, prepend=0))


def _walked(steps: Integers) -> Integers:
    return _unfolded(steps).cumsum()


def _exits(operations: Integers) -> Integers:
    """Return the instructions that can end a block, and the last."""
    return np.append(np.flatnonzero(operations[:-1] >= _BRANCH), len(operations) - 1)


def _gap_groups(operations: Integers) -> Integers:
    return _earlier(operations.clip(_BRANCH - 1))


def code_arrays(code: pd.DataFrame) -> Arrays:
    """Blocks overlap, so each instruction is kept once, and a block as the exit that it runs up to."""
    columns = {name: code[name].to_numpy(np.uint64).view(np.int64) for name in CODE}
    kinds, addresses = code.groupby(_KIND).ngroup().to_numpy(), columns["address"]
    order = np.lexsort((kinds, addresses))
    is_new = np.append(True, (np.diff(addresses[order]) != 0) | (np.diff(kinds[order]) != 0))
    rows, numbers = order[is_new], np.empty(len(code), np.int64)
    numbers[order] = is_new.cumsum() - 1
    _, examples, counts = np.unique(kinds[rows], return_index=True, return_counts=True)
    by_use = np.argsort(counts < np.sort(counts)[::-1][:_COMMON][-1], kind="stable")
    ranks, operations = np.argsort(by_use)[kinds[rows]], columns["operation"][rows]
    gaps = _folded(addresses[rows] - _earlier(addresses[rows] + columns["size"][rows]))

    is_first, exits = np.diff(columns["block"], prepend=-1) > 0, _exits(operations)
    firsts = numbers[is_first]
    runs = np.searchsorted(exits, firsts)
    return {
        **{f"kinds.{name}": columns[name][rows[examples[by_use]]] for name in _KIND},
        "code.kinds": np.where(ranks < _COMMON, ranks, _COMMON + (ranks - _COMMON) // 256),
        "code.rare_kinds": _grouped((rare := ranks[ranks >= _COMMON] - _COMMON) % 256, rare // 256),
        "code.gaps": _grouped(gaps, _gap_groups(operations)),
        "blocks.runs": _steps(runs),
        "blocks.entries": firsts - _earlier(exits + 1)[runs],
        "blocks.lengths": _folded(np.bincount(columns["block"]) - (exits[runs] + 1 - firsts)),
        "blocks.leaps": _folded(np.diff(numbers, prepend=0) - 1)[~is_first],
    }


def code_of(arrays: Arrays) -> pd.DataFrame:
    """Return the code that these arrays hold."""
    ranks = arrays["code.kinds"].copy()
    high = ranks[ranks >= _COMMON] - _COMMON
    ranks[ranks >= _COMMON] = _COMMON + 256 * high + _ungrouped(arrays["code.rare_kinds"], high)
    sizes, operations = arrays["kinds.size"][ranks], arrays["kinds.operation"][ranks]
    addresses = (_unfolded(_ungrouped(arrays["code.gaps"], _gap_groups(operations))) + sizes).cumsum() - sizes

    runs, exits = _walked(arrays["blocks.runs"]), _exits(operations)
    firsts = arrays["blocks.entries"] + _earlier(exits + 1)[runs]
    lengths = _unfolded(arrays["blocks.lengths"]) + exits[runs] + 1 - firsts
    if lengths.min() < 1 or lengths.max() > LONGEST_BLOCK or lengths.sum() > _MOST_ROWS:
        raise ValueError("it has a block of an impossible length")
    blocks, leaps = np.repeat(np.arange(len(lengths)), lengths), np.zeros(lengths.sum(), np.int64)
    leaps[np.diff(blocks, prepend=-1) == 0] = _unfolded(arrays["blocks.leaps"]) + 1
    numbers = leaps.cumsum()
    numbers += (firsts - numbers[lengths.cumsum() - lengths])[blocks]
    kinds = {name: arrays[f"kinds.{name}"].astype(CODE[name])[ranks[numbers]] for name in _KIND}
    return pd.DataFrame({"block": blocks, "address": addresses[numbers], **kinds}).astype(CODE)


def system_arrays(system: System) -> Arrays:
    """Each column is kept as its difference from what the others make likely. Functions are numbered as they begin."""
    stints = {str(name): column.to_numpy(np.int64) for name, column in system.stints.items()}
    types, starts, functions, parents = (stints[name] for name in ("type", "start_ns", "function", "parent"))
    is_new = functions == _earlier(np.maximum.accumulate(functions) + 1)
    is_called, is_woken = parents == _earlier(functions), stints["woken_by"] != NOBODY
    owners, wakers = stints["thread"] * len(system.types) + types, stints["woken_by"][is_woken]
    names = {"types": system.types.to_dict("list"), "threads": system.threads.to_dict("list")}
    return {
        "names": np.frombuffer(json.dumps(names).encode(), np.uint8).astype(np.int64),
        "pages.frame": _steps(system.pages["frame"].to_numpy()),
        "pages.space": system.pages["space"].to_numpy(),
        "stints.cpu": stints["cpu"],
        "stints.type": types,
        "stints.thread": stints["thread"] - NOBODY,
        "stints.instructions": _grouped(stints["instructions"], types * len(system.types) + _earlier(types)),
        "stints.start_ns": _folded(starts - _earlier(starts + stints["instructions"])),
        "stints.flags": is_new + 2 * is_called + 4 * is_woken,
        "stints.function": _steps(_grouped(functions[~is_new], owners[~is_new])),
        "stints.parent": _steps(_grouped(parents[~is_called], owners[~is_called])),
        "stints.woken_by": np.where(wakers < 0, 0, np.flatnonzero(is_woken) - wakers),
        "stints.woken_ns": _folded(stints["woken_ns"][is_woken] - starts[wakers.clip(0)] * (wakers >= 0)),
    }


def system_of(arrays: Arrays) -> System:
    """Return the tables that these arrays hold."""
    names = json.loads(arrays["names"].astype(np.uint8).tobytes())
    types, threads = (pd.DataFrame(names[table], columns=[*COLUMNS[table]]) for table in ("types", "threads"))
    kinds, owners = arrays["stints.type"], arrays["stints.thread"] + NOBODY
    is_new, is_called, is_woken = (arrays["stints.flags"] & flag > 0 for flag in (1, 2, 4))
    counts = _ungrouped(arrays["stints.instructions"], kinds * len(types) + _earlier(kinds))
    starts = (_unfolded(arrays["stints.start_ns"]) + counts).cumsum() - counts
    groups, functions = owners * len(types) + kinds, is_new.cumsum() - 1
    functions[~is_new] = _ungrouped(_walked(arrays["stints.function"]), groups[~is_new])
    parents, woken_by, woken_ns = _earlier(functions), np.full(len(kinds), NOBODY), np.zeros(len(kinds), np.int64)
    parents[~is_called] = _ungrouped(_walked(arrays["stints.parent"]), groups[~is_called])
    back = arrays["stints.woken_by"]
    woken_by[is_woken] = wakers = np.where(back, np.flatnonzero(is_woken) - back, OUTSIDE)
    woken_ns[is_woken] = _unfolded(arrays["stints.woken_ns"]) + starts[wakers.clip(0)] * (wakers >= 0)
    columns = (arrays["stints.cpu"], counts, kinds, owners, functions, parents, starts, woken_by, woken_ns)
    stints = pd.DataFrame(dict(zip(COLUMNS["stints"], columns, strict=True)))
    pages = pd.DataFrame({"frame": _walked(arrays["pages.frame"]), "space": arrays["pages.space"]})
    return System(stints, types, threads, pages).tidy()
