"""The chip area of jitter units and OS caches, from the synthesis by Chandran et al. (2014)."""

import pandas as pd

from jitterlab.base.config import Config, Count, Positive
from jitterlab.base.errors import InputError, shown

_NODES_NM = (90, 65, 45, 32)
_AREA_A_NODE, _DELAY_A_NODE = 0.57, 0.9
_UNIT_UM2, _UNIT_DELAY_PS = 46166.0, 850.0  # at 90 nm, with buffers of 8 entries
_OS_CACHE_MM2 = 0.975  # 64 KiB at 32 nm


class _Block(Config):
    area_um2: Positive
    delay_ps: Positive


class _Chip(Config):
    cores: Count
    die_mm2: Positive


def scale_technology(area_um2: float = _UNIT_UM2, delay_ps: float = _UNIT_DELAY_PS) -> pd.DataFrame:
    """Return the `area_um2` and `delay_ps` at each `node_nm` down to 32, of logic that has these at 90 nm.

    Each generation takes 43% off the area and 10% off the delay. The defaults are a jitter unit's.
    """
    block = _Block(area_um2=area_um2, delay_ps=delay_ps)
    rows = [
        (node, block.area_um2 * _AREA_A_NODE**generation, block.delay_ps * _DELAY_A_NODE**generation)
        for generation, node in enumerate(_NODES_NM)
    ]
    return pd.DataFrame(rows, columns=["node_nm", "area_um2", "delay_ps"])


def area_overhead(cores: int = 16, node_nm: int = 32, die_mm2: float = 400.0) -> pd.DataFrame:
    """Return, for a jitter unit and a 64 KiB OS cache on every core, `each_mm2`, `total_mm2` and `die_share`."""
    chip = _Chip(cores=cores, die_mm2=die_mm2)
    if node_nm not in _NODES_NM:
        raise InputError(f"node_nm: {shown(node_nm)} is not a known node. Give 90, 65, 45 or 32.")
    generation = _NODES_NM.index(node_nm)
    each = [
        _UNIT_UM2 / 1e6 * _AREA_A_NODE**generation,
        _OS_CACHE_MM2 * _AREA_A_NODE ** (generation - _NODES_NM.index(32)),
    ]
    table = pd.DataFrame({"part": ["jitter unit", "OS cache"], "each_mm2": each})
    total = table["each_mm2"] * chip.cores
    return table.assign(total_mm2=total, die_share=total / chip.die_mm2)
