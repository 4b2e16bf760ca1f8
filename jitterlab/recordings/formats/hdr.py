"""HdrHistogram's interval logs, and the percentile tables that it prints."""

import base64
import re
import struct
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterator

from jitterlab.base.errors import InputError, shown
from jitterlab.base.kinds import register
from jitterlab.base.limits import MAX_TIME_NS
from jitterlab.recordings.completeness import UNCOUNTED_OVERFLOWS
from jitterlab.recordings.formats.format import Format, InputFile
from jitterlab.recordings.formats.text import Bucket, Text, histogram_table, starts_a_line, totals_table
from jitterlab.recordings.recording import Recording

_INTERVAL = re.compile(r"(?:Tag=([^,\s]*),)?-?[\d.]+,([\d.]+),[\d.]+,([A-Za-z0-9+/]+=*)")
_TABLE_HEADER = r'"?Value"?[ ,]+"?Percentile"?[ ,]+"?TotalCount'
_TABLE_ROW = re.compile(r"(\d+(?:[.,]\d+)?) +([01][.,]\d+) +(\d+)(?: +\S+)?|([\d.]+),([01]\.\d+),(\d+)(?:,\S+)?")
# Version 2 of the encoding. A cookie's bits 4 to 7 give a word size, which it does not use.
_PACKED, _PLAIN, _WORD_SIZE = 0x1C849304, 0x1C849303, 0xF0
_HEADER = struct.Struct(">IIiiqqd")  # cookie, length, index offset, digits, lowest, highest and ratio
_MOST_BYTES = 2**26  # five digits over 63 bits take less


@register("hdrhistogram")
class HdrHistogram(Format):
    """Latencies, as from jHiccup or wrk2. A log's intervals are added up, and its tags stand in for CPUs."""

    def recognises(self, file: InputFile) -> bool:
        own = rf'#\[Histogram log format|"StartTimestamp",|(?:Tag=\S*,)?[\d.]+,[\d.]+,[\d.]+,HIST|{_TABLE_HEADER}'
        return starts_a_line(own, file)

    def read(self, file: InputFile) -> Recording:
        text = Text(file)
        return _from_table(text) if starts_a_line(_TABLE_HEADER, file) else _from_log(text)


def _unit(file: InputFile, of_jhiccup: int | None = None) -> int:
    unit = of_jhiccup if of_jhiccup and starts_a_line(r"#\[Logged with jHiccup", file) else file.unit_ns
    if unit is None:
        raise InputError(f"{file.path} is a file of HdrHistogram, which names no unit. Pass one, as in --unit us.")
    return unit


def _numbers(data: bytes) -> Iterator[int]:
    """Decode ZigZag LEB128, in which a ninth byte has all 8 of its bits."""
    value = shift = 0
    for byte in data:
        last = byte < 128 or shift == 56
        value |= (byte if last else byte - 128) << shift
        shift += 7
        if last:
            yield (value >> 1) ^ -(value & 1)
            value = shift = 0


def _buckets(encoded: str) -> Iterator[tuple[int, int, int]]:
    """Yield the lower edge, the width and the count of each occupied bucket of one interval."""
    packed = base64.b64decode(encoded, validate=True)
    if struct.unpack_from(">I", packed)[0] & ~_WORD_SIZE != _PACKED:
        raise ValueError("only version 2 of the encoding, of whole numbers, is read")
    inflater = zlib.decompressobj()
    data = inflater.decompress(packed[8:], _MOST_BYTES)
    cookie, length, _, digits, lowest, _, _ = _HEADER.unpack_from(data)
    whole = inflater.eof and len(data) >= _HEADER.size + length
    if not (whole and cookie & ~_WORD_SIZE == _PLAIN and 0 <= digits <= 5 and lowest > 0):
        raise ValueError("it is cut short or damaged")
    # The first 2 * half buckets have the least width, and each further half has twice that of the one before.
    half, index = 1 << max((2 * 10**digits - 1).bit_length() - 1, 0), 0
    for count in _numbers(data[_HEADER.size : _HEADER.size + length]):
        if count > 0:
            doublings = max(index // half - 1, 0)
            if doublings > 63:
                raise ValueError("it has a value that is too large")
            width = 1 << (lowest.bit_length() - 1 + doublings)
            yield (index - half * doublings) * width, width, count
        index += max(-count, 1)  # a negative number stands for so many empty buckets


def _from_log(text: Text) -> Recording:
    path, unit = text.file.path, _unit(text.file, of_jhiccup=1)
    counts: dict[str, Counter[tuple[int, int]]] = defaultdict(Counter)
    spans: Counter[str] = Counter()
    for line in text:
        if interval := _INTERVAL.fullmatch(line):
            try:
                found = list(_buckets(interval[3]))
            except (ValueError, struct.error, zlib.error) as error:
                text.reject(f"a histogram that can be read ({error})")
                continue
            if found and (found[-1][0] + found[-1][1]) * unit > MAX_TIME_NS:
                raise text.error("has a value that is too large. Check --unit.")
            counts[tag := interval[1] or ""].update({(low, width): count for low, width, count in found})
            spans[tag] += text.scaled(interval[2], 10**9)
        elif not line.startswith(("#", '"')):
            text.reject("an interval of an HdrHistogram log")
    if not counts:
        raise InputError(f"{path} holds no intervals. Let the program log for longer.")
    if len(counts) > 1:
        tags = ", ".join(f"{number} is {shown(tag) if tag else 'untagged'}" for number, tag in enumerate(counts))
        text.notes.append(f"{path}: its tags are listed as CPUs ({tags}), and the summary pools them.")
    buckets: list[Bucket] = [
        (number, low * unit, (low + width) * unit, count)
        for number, own in enumerate(counts.values())
        for (low, width), count in own.items()
    ]
    # As in HdrHistogram, the maximum is the highest value of its bucket.
    maxima = [max(((low + width - 1) * unit for low, width in own), default=None) for own in counts.values()]
    return text.recording(
        "hdrhistogram",
        quantity="wakeup",
        span_ns=max(spans.values()) or None,
        histogram=histogram_table(buckets),
        totals=totals_table(range(len(counts)), {"max_ns": maxima}),
    )


def _from_table(text: Text) -> Recording:
    """A row gives the value at a percentile, and the number of samples up to that value."""
    unit, buckets, totals = _unit(text.file), list[Bucket](), {}
    headers = reached = above = 0
    for line in text:
        if re.match(_TABLE_HEADER, line):
            if (headers := headers + 1) > 1:
                raise text.error("begins a second table. Put each in a file of its own.")
        elif headers and (row := _TABLE_ROW.fullmatch(line)) and not text.cut():
            value_word, part, count_word = (word.replace(",", ".") for word in row.groups() if word)
            value, count = text.scaled(value_word, unit), text.scaled(count_word)
            if value < above or count < reached:
                raise text.error("is less than the row above. Mend it.")
            if count > reached:  # one sample has this very value
                buckets += [(0, above if reached else value, value + 1, count - reached - 1), (0, value, value + 1, 1)]
            reached, above = count, value
            if name := {0.5: "p50_ns", 1: "max_ns"}.get(float(part)):
                totals[name] = [value]
        elif headers and "max_ns" not in totals and line[0].isdigit():
            text.reject("a row of value, percentile and count")
    if not buckets:
        raise InputError(f"{text.file.path} holds no rows of percentiles. Let the program run for longer.")
    if "max_ns" not in totals:
        text.lost[UNCOUNTED_OVERFLOWS] = 1
        text.notes.append(f"{text.file.path} ends before the 100th percentile, so its longest samples are missing.")
    return text.recording(
        "hdrhistogram", quantity="wakeup", histogram=histogram_table(buckets), totals=totals_table([0], totals)
    )
