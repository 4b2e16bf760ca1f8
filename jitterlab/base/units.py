"""Parse quantities with units once, at the boundary, and print them for people."""

import re
from collections.abc import Iterable, Mapping
from datetime import timedelta
from decimal import ROUND_HALF_UP, Decimal
from numbers import Integral, Real

from jitterlab.base.errors import InputError, shown
from jitterlab.base.limits import MAX_RANKS, MAX_TIME_NS

TIME_UNITS = {"ns": 1, "us": 10**3, "ms": 10**6, "s": 10**9, "min": 60 * 10**9, "h": 3600 * 10**9}
_TIME_WORDS = {
    "ns": "nsec nanos nanosecond",
    "us": "μs usec μsec micros microsecond",  # case folding turns the micro sign into this mu
    "ms": "msec millis millisecond",
    "s": "sec second",
    "min": "minute",
    "h": "hr hour",
}
TIME_SPELLINGS = TIME_UNITS | {
    word + plural: TIME_UNITS[unit]
    for unit, words in _TIME_WORDS.items()
    for word in words.split()
    for plural in ("", "s")
}
FREQUENCY_UNITS = {"hz": 1, "/s": 1, "khz": 10**3, "mhz": 10**6, "ghz": 10**9}
SIZE_UNITS = (
    {"": 1, "b": 1}
    | {f"{prefix}b": 1000**power for power, prefix in enumerate("kmgt", 1)}
    | {f"{prefix}ib": 1024**power for power, prefix in enumerate("kmgt", 1)}
)
_QUANTITY = re.compile(r"\s*+([-+]?(?>\d[\d_]*\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*+(\S*+)\s*")


class Nanoseconds(int):
    """A time that has been parsed, so it needs no unit when it is passed on."""

    def __repr__(self) -> str:
        return repr(exact_time(self))

    __str__ = int.__repr__


class Hertz(float):
    """A rate or frequency that has been parsed."""


def time_unit(name: str) -> int | None:
    """Return the nanoseconds in a unit however people spell it, or None if it is not one."""
    return TIME_SPELLINGS.get(name.strip().casefold())


def parse_time_unit(name: str) -> int:
    """Return the nanoseconds in a unit that the user named."""
    factor = time_unit(name)
    if factor is None:
        raise InputError(f"{shown(name)} is not a unit of time. Use ns, us, ms or s.")
    return factor


def _amount(value: object, units: Mapping[str, int], noun: str, example: str) -> Decimal:
    number = isinstance(value, Real) and not isinstance(value, bool)
    match = _QUANTITY.fullmatch(str(value)) if number or isinstance(value, str) else None
    if match is None:
        raise InputError(f'{shown(value)} is not a {noun}. Write a number and a unit, such as "{example}".')
    amount, unit = Decimal(match[1]), match[2].casefold()
    if amount < 0:
        raise InputError(f"{shown(value)} is negative. Give a {noun} of zero or more.")
    if not unit and unit not in units:
        if amount == 0:
            return amount
        with_unit = match[1][:40] + example.lstrip("0123456789.")
        raise InputError(f'{shown(value)} has no unit. Write it as "{with_unit}" or so.')
    if unit not in units:
        raise InputError(f'{shown(value)} has the unknown unit {shown(match[2])}. Write a {noun} such as "{example}".')
    return amount * units[unit]


def _exact_time(value: object, example: str) -> Decimal:
    exact = _amount(value, TIME_SPELLINGS, "time", example)
    if exact > MAX_TIME_NS:
        raise InputError(f"{shown(value)} is longer than the limit of 36 years. Give a shorter time.")
    return exact


def parse_time(value: object) -> Nanoseconds:
    """Return whole nanoseconds for "1.5ms" or a timedelta. A bare number, but for 0, is refused."""
    if isinstance(value, Nanoseconds):
        return value
    if isinstance(value, timedelta):
        value = f"{value // timedelta(microseconds=1)}us"
    exact = _exact_time(value, "10ms")
    nanoseconds = int(exact.to_integral_value(ROUND_HALF_UP))
    if exact and not nanoseconds:
        raise InputError(f"{shown(value)} is below the clock's resolution. Give 0 or at least 1ns.")
    return Nanoseconds(nanoseconds)


def parse_fractional_time(value: object) -> float:
    """Return nanoseconds that need not be whole, as for the cost of one byte."""
    return float(_exact_time(value, "0.1ns"))


def parse_option_time(name: str, value: object) -> Nanoseconds:
    """Parse the time given for the argument `name`, which an error then names."""
    try:
        return parse_time(value)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None


def parse_frequency(value: object) -> Hertz:
    """Return hertz for "3GHz" or "20/s"."""
    if isinstance(value, Hertz):
        return value
    if isinstance(value, str) and value.strip().endswith("mHz"):  # case alone tells it from MHz
        return Hertz(parse_frequency(value.replace("mHz", "Hz")) / 1000)
    hertz = _amount(value, FREQUENCY_UNITS, "frequency", "20Hz")
    if hertz > 10**12:
        raise InputError(f"{shown(value)} is above the limit of 1000GHz. Give a lower frequency.")
    return Hertz(hertz)


def parse_size(value: object) -> int:
    """Return bytes for "8B", "64KiB" (1024s), "1MB" (1000s) or a bare number."""
    size = _amount(value, SIZE_UNITS, "size", "64KiB")
    if size != size.to_integral_value() or size > 2**50:
        raise InputError(f"{shown(value)} is not a whole number of bytes up to 1024TiB. Give one that is.")
    return int(size)


def parse_cpu_list(value: object) -> tuple[int, ...]:
    """Return sorted CPU numbers for the kernel's notation ("0-3,8"), one number or a list."""
    problem = InputError(f'{shown(value)} is not a list of CPUs. Write numbers and ranges, such as "0-3,8".')
    if isinstance(value, str | Integral):
        parts = str(value).split(",")
    elif isinstance(value, Iterable):
        parts = [str(part) for part in value]
    else:
        raise problem
    ranges = []
    for part in parts:
        match = re.fullmatch(r"\s*(\d{1,9})\s*(?:-\s*(\d{1,9})\s*)?", part)
        if match is None or not int(match[1]) <= int(match[2] or match[1]) < MAX_RANKS:
            raise problem
        ranges.append((int(match[1]), int(match[2] or match[1])))
    cpus: list[int] = []
    for first, last in sorted(ranges):
        cpus += range(max(first, cpus[-1] + 1) if cpus else first, last + 1)
    if not cpus:
        raise problem
    return tuple(cpus)


def best_time_unit(nanoseconds: float) -> tuple[str, int]:
    """Return the name and length of the largest unit, up to seconds, that a time fills."""
    for name in ("s", "ms", "us"):
        if abs(nanoseconds) >= TIME_UNITS[name]:
            return name, TIME_UNITS[name]
    return "ns", 1


def exact_time(nanoseconds: int) -> str:
    """Write a time so that `parse_time` gives it back exactly."""
    name, factor = best_time_unit(nanoseconds)
    return f"{(Decimal(int(nanoseconds)) / factor).normalize():f}{name}"


def format_time(nanoseconds: float, digits: int = 4) -> str:
    """Write a time for people, such as "14.7 µs"."""
    rounded = float(f"{nanoseconds:.{digits}g}")
    name, factor = best_time_unit(rounded)
    return f"{Decimal(f'{rounded / factor:.{digits}g}'):,f} {name.replace('us', 'µs')}"


def format_percent(fraction: float) -> str:
    """Write a fraction for people, with three significant digits."""
    percent = 100 * fraction
    if abs(percent) >= 999.5:
        return f"{percent:,.0f}%"
    return f"{Decimal(f'{round(percent, 8) + 0.0:.3g}'):f}%"


def format_size(size: int) -> str:
    """Write bytes in the largest binary unit that they fill."""
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return f"{size / 1024**power:.4g} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"


def counted(count: int, noun: str) -> str:
    """Write "1 core" or "1,024 cores"."""
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
