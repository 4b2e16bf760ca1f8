"""The native file of a recording: its main table as Parquet rows, and the rest in the file's metadata."""

import io
import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd

from jitterlab.base import files
from jitterlab.base.errors import InputError
from jitterlab.base.limits import require_memory
from jitterlab.display import privacy
from jitterlab.display.export import jsonable

# A recording is written in the first version that can hold it, so that older releases read all they can.
PLAIN, WITH_MPI, WITH_INSTRUCTIONS, OF_A_CLONE, OF_A_SYSTEM = 1, 2, 3, 4, 5
FORMAT_VERSION = OF_A_SYSTEM
_KEY = b"jitterlab.recording"
_BYTES_A_CELL = 28  # Arrow's copy, pandas' and the checks'


def write(path: files.PathLike, metadata: Mapping[str, Any], tables: Mapping[str, pd.DataFrame]) -> None:
    """Store the first table as rows, so that any Parquet reader sees it, and the others as JSON columns."""
    import pyarrow.parquet

    tables = privacy.without_folders(tables)
    main, *others = tables or [None]
    side_tables = {
        name: {
            column: {"type": str(values.dtype), "values": values.tolist()}
            for column, values in tables[str(name)].items()
        }
        for name in others
    }
    header = header_of(metadata, WITH_MPI if "mpi" in tables else PLAIN, main, side_tables)
    stored = pyarrow.Table.from_pandas(tables[main] if main else pd.DataFrame(), preserve_index=False)
    stored = stored.replace_schema_metadata(stored.schema.metadata | header)
    with files.atomic_path(path) as partial:
        pyarrow.parquet.write_table(stored, partial, compression="zstd", write_page_checksum=True)


def header_of(
    metadata: Mapping[str, Any], version: int, rows: str | None, tables: Mapping[Any, Any] | None = None
) -> dict[bytes, str]:
    """Return the file's own metadata, without the folders and arguments that a recording's may name."""
    public = privacy.without_folders(_without_arguments(metadata))
    return {_KEY: json.dumps(jsonable({"format_version": version, "rows": rows, "tables": tables or {}, **public}))}


def _without_arguments(metadata: Mapping[str, Any]) -> Mapping[str, Any]:
    details = metadata.get("details", {})
    if not isinstance(command := details.get("command"), str):
        return metadata
    return {**metadata, "details": {**details, "command": privacy.command_text(command)}}


def fields_in(path: files.PathLike, stored: Mapping[bytes, bytes]) -> dict[str, Any]:
    """Return what `header_of` was given."""
    fields: dict[str, Any] = json.loads(stored[_KEY])
    version = fields.pop("format_version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this jitterlab reads up to {FORMAT_VERSION}. Upgrade jitterlab."
        )
    return fields | {"cpus": tuple(fields["cpus"]), "notes": tuple(fields["notes"])}


@contextmanager
def naming_damage(path: files.PathLike) -> Iterator[None]:
    """Turn whatever a damaged file makes a reader raise into one error."""
    import pyarrow

    try:
        yield
    except InputError:
        raise
    except (
        pyarrow.ArrowException,
        OSError,
        ValueError,
        LookupError,
        OverflowError,
        TypeError,
        AttributeError,
        RecursionError,
    ) as error:
        raise InputError(f"{path} is cut short or damaged ({str(error).strip()}). Copy it again.") from None


def columns_of(path: files.PathLike) -> list[str]:
    """Return the names of a file's columns, which its end has, or none if it cannot be read in place."""
    import pyarrow.parquet

    try:
        return list(pyarrow.parquet.read_metadata(path).schema.names) if os.path.isfile(path) else []
    except (pyarrow.ArrowException, OSError):
        return []


def read(path: files.PathLike) -> dict[str, Any] | None:
    """Return the fields of the stored recording, or None for a Parquet file that holds something else."""
    import pyarrow.parquet

    with naming_damage(path):
        stored = pyarrow.parquet.ParquetFile(io.BytesIO(files.read_bytes(path)), page_checksum_verification=True)
        if _KEY not in (header := stored.schema_arrow.metadata or {}):
            return None
        fields = fields_in(path, header)
        if fields["rows"] in ("chunks", "arrays"):
            raise InputError(f"{path} holds a program's instructions, which are read in place. Unpack it first.")
        cells = stored.metadata.num_rows * stored.metadata.num_columns
        require_memory(_BYTES_A_CELL * cells, f"Reading {path}", "Use fewer or shorter recordings.")
        if main := fields.pop("rows"):
            fields[main] = stored.read().to_pandas()
        for name, columns in fields.pop("tables").items():
            with np.errstate(invalid="ignore"):  # pandas refuses a value that does not fit, after this warning
                series = {column: pd.Series(held["values"], dtype=held["type"]) for column, held in columns.items()}
            fields[name] = pd.DataFrame(series)
        return fields
