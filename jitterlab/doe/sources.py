"""Whatever `analyze` is given, as one table and what is known about its columns."""

import json
import os
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jitterlab.base import files
from jitterlab.base.errors import InputError, shown
from jitterlab.base.table import MISSING, Table, simplified
from jitterlab.base.table_reader import read_table
from jitterlab.base.units import counted
from jitterlab.display.result import Result
from jitterlab.doe import levels
from jitterlab.doe.benchmarks import read_benchmarks
from jitterlab.doe.sweep_folder import CSV, FACTS_KEY, FORMAT_VERSION, OUTDATED, PARQUET

_NO_LEVEL = MISSING - {"-", "none"}  # these two are levels, although they are no responses
_JSON = re.compile(
    r'\A\s*(\[\s*)?\{\s*["}]|\A\s*\[\s*\]\s*\Z|\n\{\s*"(results|context)"'
)  # also below other output, to say what is wrong
_POINT = ["decimal: point"]
_BRACKETS = re.compile(r"\s*[(\[][^()\[\]]*[)\]]$")


@dataclass
class Source:
    """A table whose columns hold text, or numbers and categories where its origin had types."""

    table: Table
    kind: str = "table"  # or sweep, or the name of a benchmark tool
    factors: list[str] | None = None
    paired: bool = False  # by the column `replication`
    warnings: list[str] = field(default_factory=list)
    inputs: dict[str, str] = field(default_factory=dict)
    response: str | None = None  # the one that a benchmark tool reports
    process: str | None = None  # the column that tells which runs shared a process

    def column(self, name: object) -> str:
        """Return the header that `name` means, which may leave out a unit in brackets."""
        cells, text = self.table.cells, str(name).strip()
        bare = [header for header in cells.columns if _bare(header) == simplified(text)]
        return bare[0] if text not in cells and len(bare) == 1 else self.table.column(text)

    def _is_typed(self, column: str) -> bool:
        return pd.api.types.is_numeric_dtype(self.table.cells[column])

    def _is_categorical(self, column: str) -> bool:
        return isinstance(self.table.cells[column].dtype, pd.CategoricalDtype)

    def is_numeric(self, column: str) -> bool:
        return self._is_typed(column) or (not self._is_categorical(column) and self.table.is_numeric(column))

    def rows(self, keep: NDArray[np.bool_]) -> None:
        """Keep only some rows."""
        if not keep.all():
            self.table.cells = self.table.cells[keep]

    def numbers(self, column: str) -> NDArray[np.float64]:
        """Return a column of numbers, with NaN in its gaps."""
        if not self._is_typed(column):
            return self.table.numbers(column, allow_missing=True)
        values = self.table.cells[column].to_numpy(float, na_value=np.nan)
        self.table.reject(column, np.isinf(values), "is not a finite number. Mend it or remove the row.")
        return values

    def gaps(self, column: str) -> NDArray[np.bool_]:
        """Mark the rows in which a factor has no level."""
        cells = self.table.cells[column]
        if self._is_typed(column) or self._is_categorical(column) or self.kind == "sweep":  # which may try ""
            return cells.isna().to_numpy(bool)
        return cells.str.lower().isin(_NO_LEVEL).to_numpy(bool)

    def factor(self, column: str) -> levels.Factor:
        """Return a column without gaps as a factor."""
        cells = self.table.cells[column]
        if self._is_typed(column) and self.kind != "sweep":
            return levels.of_numbers(column, np.asarray(cells.to_numpy(getattr(cells.dtype, "numpy_dtype", None))))
        if self._is_categorical(column) and cells.cat.ordered:
            every = levels.Factor(column, cells.cat.categories.tolist(), np.asarray(cells.cat.codes, np.intp))
            return every.at(np.arange(len(cells)))
        typed_by_hand = self.kind == "table" and not self._is_categorical(column)
        if self._is_typed(column) or self._is_categorical(column):
            table = Table(self.table.path, cells.map(str).astype("string[pyarrow]").to_frame(), preamble=_POINT)
        else:
            table = self.table
            if typed_by_hand and cells.str.contains("[\uff10-\uff19]").any():  # full-width digits
                table.cells[column] = cells.str.normalize("NFKC")
        texts = table.texts(column)
        if table.is_numeric(column) and not table.missing(column).any():
            values = None
            with suppress(InputError):  # they only decide the order
                values = table.numbers(column)
            factor = levels.of_numerals(column, levels.renumbered(texts) if typed_by_hand else texts, values)
            self._note_merged(column, texts, factor)
            return factor
        if self.kind == "sweep":  # the first treatment that has a level tells where the experiment listed it
            listed = texts.iloc[np.argsort(self.numbers("treatment"), kind="stable")].unique()
            return levels.of_words(column, texts, list(listed))
        if not typed_by_hand:
            return levels.of_words(column, texts)
        factor = levels.of_words(column, levels.respelt(texts))
        self._note_merged(column, texts, factor)
        runs = np.bincount(factor.codes)
        if factor.size > 2 and runs.min() == 1 and np.sort(runs)[1] >= 3:
            stray = shown(factor.labels[int(runs.argmin())])
            self.warnings.append(f"Only one run has {stray} as its {column}. Check that this is a level, not a slip.")
        return factor

    def _note_merged(self, column: str, texts: "pd.Series[str]", factor: levels.Factor) -> None:
        spellings = texts.groupby(factor.codes).unique()
        for same in spellings[spellings.map(len) > 1].head(1):
            self.warnings.append(f"{shown(same[0])} and {shown(same[1])} of {column} are taken as one level.")


def load(given: object, response: str | None) -> Source:
    """Return the table in a sweep's result or folder, a DataFrame or a file."""
    if isinstance(given, Result):
        if "results" not in given.tables or "factors" not in given.provenance:
            raise InputError("This result is not a sweep's. Give one of its tables, as in result.tables[name].")
        source = Source(_from_frame("The sweep", given.tables["results"]))
        return _as_sweep(source, given.provenance)
    if isinstance(given, pd.DataFrame):
        return _recognise_sweep(Source(_from_frame("The table", given)))
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"{shown(given)} is not a table. Give a DataFrame, a sweep's result, or a path.")
    path = Path(given)
    return _from_folder(path) if os.path.isdir(path) else _from_file(path, response)


def _from_frame(name: str, frame: pd.DataFrame) -> Table:
    if any(level is not None for level in frame.index.names):  # as groupby leaves its keys
        frame = frame.reset_index(drop=any(level in frame for level in frame.index.names))
    cells = frame.rename(columns=str).set_axis(range(1, len(frame) + 1))
    for header in cells.columns[cells.columns.duplicated()]:
        raise InputError(f"{name} has several columns called {shown(header)}. Rename one.")
    for header in cells.columns:
        column = cells[header]
        if pd.api.types.is_timedelta64_dtype(column):
            cells[header] = column.dt.total_seconds()
        elif not pd.api.types.is_numeric_dtype(column) and not isinstance(column.dtype, pd.CategoricalDtype):
            texts = column.astype(object).map(str).mask(column.isna(), "")
            cells[header] = texts.astype("string[pyarrow]").str.strip()
    return Table(name, cells, preamble=_POINT)


def _from_file(path: Path, response: str | None) -> Source:
    start = files.read_start(path, 4096)
    inputs = {str(path): files.digest(path)}
    if _JSON.search(files.decode(start)):
        found = read_benchmarks(str(path), files.decode(files.read_bytes(path)))
        table = _from_frame(str(path), found.frame)
        return Source(table, found.tool, found.factors, False, found.warnings, inputs, found.response, found.process)
    source = Source(_read(path, response), inputs=inputs)
    source.warnings += [f"Left out of {path}: {what} ({count:,})." for what, count in source.table.skipped.items()]
    if path.name in (PARQUET, CSV) and os.path.exists(path.parent / OUTDATED):
        source.warnings.append(
            f"{path} is from before the latest sweep, which is still running or was interrupted. "
            "Let that end, or run it again, for the current figures."
        )
    stored = _stored_facts(path)
    return _as_sweep(source, stored) if stored else _recognise_sweep(source, _stored_facts(path.parent / PARQUET))


def _read(path: Path, response: str | None) -> Table:
    """Read a table whose header names the response. If none does, the error should list the columns."""
    if response is not None:
        with suppress(InputError):
            return read_table(path, lambda cells: any(_bare(cell) == _bare(response) for cell in cells))
    return read_table(path)


def _bare(header: str) -> str:
    return simplified(_BRACKETS.sub("", header))


def _stored_facts(path: Path) -> dict[str, Any]:
    """Return what a sweep wrote about itself in a Parquet file."""
    if not os.path.isfile(path) or not files.read_start(path, 4).startswith(files.PARQUET_MAGIC):
        return {}
    import pyarrow.parquet

    try:
        facts = json.loads((pyarrow.parquet.read_schema(path).metadata or {}).get(FACTS_KEY, "{}"))
    except (pyarrow.ArrowException, OSError, ValueError):
        return {}  # reading the table itself reports a damaged file
    if not isinstance(facts, dict):
        return {}
    if isinstance(version := facts.get("format_version"), int) and version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this jitterlab reads up to {FORMAT_VERSION}. Upgrade jitterlab."
        )
    return facts if "factors" in facts else {}


def _as_sweep(source: Source, facts: dict[str, Any]) -> Source:
    source.kind, source.factors, source.paired = "sweep", list(facts["factors"]), bool(facts.get("paired"))
    if source.table.delimiter == "," and not source.table.preamble:  # as it was written, whatever its levels look like
        source.table.preamble = _POINT
    return source


def _recognise_sweep(source: Source, beside: dict[str, Any] | None = None) -> Source:
    """Know a sweep's table by its columns. Only simulated trials, which name an engine, are paired."""
    names = list(source.table.cells.columns)
    if names[:2] != ["treatment", "replication"] or "status" not in names[3:] or not source.is_numeric("treatment"):
        return source
    factors = names[2 : names.index("status")]
    known = beside and beside["factors"] == factors
    return _as_sweep(source, beside if beside and known else {"factors": factors, "paired": "engine" in names})


def _from_folder(folder: Path) -> Source:
    shards = {
        (int(match[2]), int(match[1])): path / PARQUET
        for path in folder.iterdir()
        if (match := re.fullmatch(r"shard-([0-9]+)-of-([0-9]+)", path.name)) and (path / PARQUET).is_file()
    }
    whole = next((folder / name for name in (PARQUET, CSV) if (folder / name).is_file()), None)
    if whole is None and not shards:
        raise InputError(f"{folder} holds no {PARQUET} and no shard of one. Give a finished sweep's folder.")
    notes = []
    if whole is not None:
        if len({_stored_facts(path).get("experiment") for path in (whole, *shards.values())}) == 1:
            return _from_file(whole, None)
        whole_is_newer = whole.stat().st_mtime >= max(path.stat().st_mtime for path in shards.values())
        newer = whole.name if whole_is_newer else "the shards"
        notes.append(f"{folder} holds {whole.name} and shards of another experiment. Only the newer is read: {newer}.")
        if whole_is_newer:
            source = _from_file(whole, None)
            source.warnings += notes
            return source
    counts = sorted({count for count, _ in shards})
    if len(counts) > 1:
        raise InputError(f"{folder} holds shards of {counts[0]} and of {counts[1]}. Move the older ones away.")
    source = _join(folder, [_from_file(shards[key], None) for key in sorted(shards)])
    source.warnings += notes
    absent = [str(number) for number in range(1, min(counts[0], 10**6) + 1) if (counts[0], number) not in shards]
    if absent:
        listed = ", ".join(absent[:10]) + (", ..." if len(absent) > 10 else "")
        source.warnings.append(f"Missing: {counted(len(absent), 'shard')} of {counts[0]:,} ({listed}).")
    return source


def _join(folder: Path, parts: list[Source]) -> Source:
    first = parts[0]
    experiments = [_stored_facts(Path(part.table.path)).get("experiment") for part in parts]
    for part, experiment in zip(parts, experiments, strict=True):
        if part.kind != "sweep":
            raise InputError(f"{part.table.path} is not a sweep's table. Run that shard again.")
        if (part.factors, part.paired, experiment) != (first.factors, first.paired, experiments[0]):
            raise InputError(
                f"{part.table.path} and {first.table.path} come from different experiments, or from different "
                "versions of jitterlab. Run the older one again."
            )
    cells = pd.concat([part.table.cells for part in parts], ignore_index=True).fillna("")
    trials = Counter(zip(cells["treatment"], cells["replication"], strict=True))
    for (treatment, replication), count in trials.most_common(1):
        if count > 1:
            raise InputError(
                f"{folder}: treatment {treatment}, replication {replication} is in {count} shards, so they come "
                "from different experiments. Run all the shards again."
            )
    table = Table(str(folder), cells.set_axis(range(1, len(cells) + 1)), preamble=first.table.preamble)
    inputs = {path: digest for part in parts for path, digest in part.inputs.items()}
    warnings = [warning for part in parts for warning in part.warnings]
    return Source(table, "sweep", first.factors, first.paired, warnings, inputs)
