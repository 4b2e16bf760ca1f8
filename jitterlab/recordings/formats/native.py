"""jitterlab's own Parquet files."""

from pathlib import Path
from typing import Any

from jitterlab.base import files
from jitterlab.base.errors import InputError
from jitterlab.base.kinds import register
from jitterlab.recordings import parquet
from jitterlab.recordings.formats.format import Format, InputFile
from jitterlab.recordings.formats.soundness import require_sound_facts
from jitterlab.recordings.formats.tables import AnyTable
from jitterlab.recordings.instructions import clone, store
from jitterlab.recordings.instructions.packing.trace import trace_of
from jitterlab.recordings.recording import Recording


def _clone(path: files.PathLike) -> dict[str, Any]:
    fields, arrays = clone.read(path)
    with parquet.naming_damage(path):
        return fields | {
            "instructions": (trace_of if "words" in arrays else clone.clone_of)(Path(path).absolute(), arrays)
        }


@register("parquet")
class Parquet(Format):
    """A stored recording, or any Parquet table of events, buckets or step times."""

    def recognises(self, file: InputFile) -> bool:
        return file.start_bytes.startswith(files.PARQUET_MAGIC)

    def read(self, file: InputFile) -> Recording:
        columns = parquet.columns_of(file.path)
        fields = (store.read if columns == store.COLUMNS else _clone if columns == clone.COLUMNS else parquet.read)(
            file.path
        )
        if fields is None:
            return AnyTable().read(file)
        require_sound_facts(file.path, fields)
        try:
            return Recording(**fields, path=str(file.path))
        except InputError:
            raise
        except (TypeError, ValueError, AttributeError) as error:
            raise InputError(f"{file.path} has damaged metadata ({error}). Copy it again.") from None
