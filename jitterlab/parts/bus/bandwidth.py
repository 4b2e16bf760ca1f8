"""Bandwidths, such as "12.8GB/s"."""

from typing import Annotated

from pydantic import PlainValidator

from jitterlab.base import notation
from jitterlab.base.errors import InputError, shown
from jitterlab.base.units import parse_size

MOST_FOR_DETOURS = 0.9  # of a channel: they never wait, so more would stop every task


def bytes_a_nanosecond(bandwidth: object) -> float:
    """Parse a size a second."""
    text = bandwidth.strip() if isinstance(bandwidth, str) else ""
    # Sizes are read without regard to case, so bits would pass for bytes.
    if not text.endswith("B/s") or not (size := parse_size(text.removesuffix("/s"))):
        raise InputError(f'{shown(bandwidth)} is not a bandwidth. Write bytes a second, such as "12.8GB/s".')
    return size / 1e9


def _checked(bandwidth: object) -> str:
    bytes_a_nanosecond(bandwidth)
    return str(bandwidth)


_WRITTEN = notation.defined(
    "bandwidth", type="string", pattern=rf"^{notation.NUMBER}([kmgtKMGT][iI]?)?B/s\s*$", examples=["12.8GB/s"]
)
Bandwidth = Annotated[str, PlainValidator(_checked, _WRITTEN)]
