"""A sweep's folder: claimed before the first trial, and never left with old files that could pass for new."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from jitterlab.base import files, guard
from jitterlab.base.errors import InputError
from jitterlab.display.export import csv_text
from jitterlab.display.folder import remove_result, require_folder, reserve_folder
from jitterlab.doe.sweep_folder import CSV, FACTS_KEY, FORMAT_VERSION, OUTDATED, PARQUET
from jitterlab.experiments.store import STORE_NAME, lock

_OWN_FILES = (CSV, PARQUET, OUTDATED, STORE_NAME)
_ROWS_AT_ONCE = 5000  # rows are text only a slice at a time


@contextmanager
def claim(folder: Path, *, shared: bool = False) -> Iterator[None]:
    """Hold a folder, unless a sweep would replace something there that no sweep wrote."""
    require_folder(folder, "sweep")
    if not (folder / STORE_NAME).exists():
        for path in (folder / CSV, folder / PARQUET):
            if path.exists() and not _is_table_of_trials(path):
                raise InputError(f"{path} is no sweep's table, and would be replaced. Move it, or give another folder.")
    with lock(folder, shared=shared):
        reserve_folder(folder, "sweep", _OWN_FILES)
        yield


def require_no_input(folder: Path, inputs: Collection[str]) -> None:
    """Refuse a sweep that reads one of the files that it would write."""
    for name in _OWN_FILES:
        guard.require_not_input(folder / name, inputs)


def _is_table_of_trials(path: Path) -> bool:
    if path.name == PARQUET:
        return _experiment_of(path) is not None
    with suppress(OSError), path.open("rb") as stream:
        return stream.read(100).startswith(b"treatment,replication,")
    return False


def _experiment_of(table: Path) -> str | None:
    import pyarrow.parquet as pq

    with suppress(pa.ArrowException, OSError, ValueError, KeyError, TypeError):
        return str(json.loads(pq.read_schema(table).metadata[FACTS_KEY])["experiment"])
    return None


def mark_outdated(folder: Path, unless_of: str | None = None) -> None:
    """Note that the table is an earlier sweep's, so that it is not taken for this one's, even after a kill."""
    has_table = (folder / PARQUET).exists() or (folder / CSV).exists()
    if has_table and (unless_of is None or _experiment_of(folder / PARQUET) != unless_of):
        files.write_text(folder / OUTDATED, "A later sweep has begun here. The results are from the one before it.\n")


def write_table(table: pd.DataFrame, folder: Path, about: Mapping[str, Any]) -> None:
    """Write results.parquet, with `about` in its metadata, and results.csv. An outdated overview goes."""
    import pyarrow.parquet as pq

    if (folder / OUTDATED).exists():
        remove_result(folder)
    arrow = pa.Table.from_pandas(table, preserve_index=False)
    note = json.dumps({"format_version": FORMAT_VERSION} | dict(about)).encode()
    arrow = arrow.replace_schema_metadata(arrow.schema.metadata | {FACTS_KEY: note})
    with files.atomic_path(folder / PARQUET) as parquet, files.atomic_path(folder / CSV) as csv:
        pq.write_table(arrow, parquet, write_page_checksum=True)
        header, step = len(csv_text(table.head(0))), _ROWS_AT_ONCE
        with csv.open("w", encoding="utf-8", errors="backslashreplace", newline="") as stream:
            for start in range(0, max(len(table), 1), step):
                stream.write(csv_text(table.iloc[start : start + step])[header if start else 0 :])
    (folder / OUTDATED).unlink(missing_ok=True)
