"""The file of a clone: Parquet, with a row for each of its arrays, and the metadata of any recording."""

import json
import lzma
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base import files
from jitterlab.display.export import jsonable
from jitterlab.recordings import parquet
from jitterlab.recordings.instructions.encoding import CODE, require_sound_code

Arrays = Mapping[str, NDArray[np.int64]]
COLUMNS = ["array", "width", "content"]
_MOST_BYTES = 2**28  # of one array
_FILTERS = [{"id": lzma.FILTER_LZMA2, "preset": 6, "pb": 0, "lc": 4}]


@dataclass(frozen=True, eq=False)
class Clone:
    """A small model of a recorded program (docs/clones.md). Its `arrays` hold its code, excerpts and scripts.

    `by_thread` has each thread's count of instructions, and `facts` what else is known of the recording.
    """

    path: Path
    by_thread: dict[int, int]
    code: pd.DataFrame
    arrays: Arrays
    facts: Mapping[str, Any]


def _packed(values: NDArray[np.int64]) -> tuple[int, bytes]:
    """Each number's low bytes go first, then all the next ones, as far as any is not 0."""
    numbers = values.astype("<i8")
    width = max(-(-int(numbers.view("<u8").max(initial=0)).bit_length() // 8), 1)
    planes = numbers.view(np.uint8).reshape(-1, 8)[:, :width].T
    return width, lzma.compress(planes.tobytes(), filters=_FILTERS)


def _unpacked(width: int, content: bytes) -> NDArray[np.int64]:
    reader = lzma.LZMADecompressor()
    try:
        planes = np.frombuffer(reader.decompress(content, _MOST_BYTES), np.uint8).reshape(width, -1)
    except lzma.LZMAError as error:
        raise ValueError(error) from None
    if not reader.eof:
        raise ValueError("an array has no end")
    numbers = np.zeros((planes.shape[1], 8), np.uint8)
    numbers[:, :width] = planes.T
    return numbers.view("<i8").ravel()


def size_of(arrays: Arrays) -> int:
    """Return the bytes that these take in the file."""
    return sum(len(_packed(values)[1]) for values in arrays.values())


def code_arrays(code: pd.DataFrame) -> Arrays:
    """Return the arrays that hold a table of code."""
    arrays = {name: code[name].to_numpy(np.uint64).view(np.int64) for name in CODE}
    ends = np.append(0, (arrays["address"] + arrays["size"])[:-1])
    arrays |= {"block": np.diff(arrays["block"], prepend=0), "address": arrays["address"] - ends}
    return {f"code.{name}": values for name, values in arrays.items()}


def facts_array(facts: Mapping[str, Any]) -> Arrays:
    """Return the array that holds the facts."""
    return {"facts": np.frombuffer(json.dumps(jsonable(facts)).encode(), np.uint8).astype(np.int64)}


def clone_of(path: Path, arrays: Arrays) -> Clone:
    """Return the clone that these arrays hold."""
    columns = {name: arrays[f"code.{name}"] for name in CODE}
    columns |= {"block": columns["block"].cumsum(), "address": (columns["address"] + columns["size"]).cumsum()}
    code = pd.DataFrame(columns | {"address": columns["address"] - columns["size"]}).astype(CODE)
    require_sound_code(code)
    by_thread = dict(zip(arrays["threads"].tolist(), arrays["instructions"].tolist(), strict=True))
    if min(by_thread.values()) < 0 or arrays["segment"][0] < 1:
        raise ValueError("it has an impossible count of instructions")
    return Clone(path, by_thread, code, arrays, json.loads(arrays["facts"].astype(np.uint8).tobytes()))


def write(path: files.PathLike, metadata: Mapping[str, Any], arrays: Arrays) -> None:
    """Store the arrays of a clone or of a packed system, whole or not at all."""
    import pyarrow.parquet

    rows = [(name, *_packed(values)) for name, values in arrays.items()]
    header = parquet.header_of(
        metadata, parquet.OF_A_SYSTEM if "words" in arrays else parquet.OF_A_CLONE, rows="arrays"
    )
    table = pyarrow.table([*zip(*rows, strict=True)], COLUMNS)
    options = {"compression": None, "use_dictionary": False, "write_statistics": False, "store_schema": False}
    with (
        files.atomic_path(path) as partial,
        pyarrow.parquet.ParquetWriter(partial, table.schema, write_page_checksum=True, **options) as writer,
    ):
        writer.write_table(table)
        writer.add_key_value_metadata(header)


def read(path: files.PathLike) -> tuple[dict[str, Any], Arrays]:
    """Return the stored recording's metadata, and its arrays."""
    import pyarrow.parquet

    with parquet.naming_damage(path), pyarrow.parquet.ParquetFile(path, page_checksum_verification=True) as stored:
        fields = parquet.fields_in(path, stored.metadata.metadata)
        arrays = {row["array"]: _unpacked(row["width"], row["content"]) for row in stored.read().to_pylist()}
        del fields["rows"], fields["tables"]
        return fields, arrays
