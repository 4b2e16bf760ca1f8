"""What is saved may be sent to others, so it names no folder, argument or environment value unless asked to."""

import copy
import dataclasses
import os
import re
import shlex
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import PurePath
from typing import Any, TypeVar

import numpy as np
import pandas as pd

T = TypeVar("T")

_SEPARATORS = re.escape(os.sep + (os.altsep or ""))
_ROOT = rf"[{_SEPARATORS}]" if os.sep == "/" else rf"[A-Za-z]:[{_SEPARATORS}]"
_START = re.compile(rf"""(?<![^\s'"`(\[{{<>=:,;])(?!/(?:proc|sys|dev)/){_ROOT}(?=[^\s{_SEPARATORS}])""")
_PART = re.compile(rf"([^\n{_SEPARATORS}]+)[{_SEPARATORS}]+(?=[^\s{_SEPARATORS}])")
_NAME = re.compile(rf"[^\s{_SEPARATORS}]+")
_ENDS_A_PATH = re.compile(r"""[\s'",;]|:$""")
_PUNCTUATION = ".,:;)]}'\"`"

_kept: ContextVar[bool] = ContextVar("kept", default=False)


@contextmanager
def keep_private() -> Iterator[None]:
    """Keep full paths, commands' arguments and environment values in all that is made and saved in this block."""
    token = _kept.set(True)
    try:
        yield
    finally:
        _kept.reset(token)


def is_kept() -> bool:
    """Tell whether the user has asked for private text to be kept."""
    return _kept.get()


def command_text(command: str | Sequence[str]) -> str:
    """Return a command as it may be saved: the program's name alone, unless all is to be kept."""
    text = command if isinstance(command, str) else shlex.join(command)
    if is_kept():
        return text
    try:
        words = shlex.split(text)
    except ValueError:  # another tool's note of its command need not be quoted
        words = text.split()
    return next((shlex.quote(os.path.basename(word)) for word in words if not re.match(r"\w+=", word)), "")


def without_folders(value: T, *, inputs: Collection[str] = (), typed: Collection[str] = ()) -> T:
    """Return `value` with each absolute path in its texts cut to the shortest end that tells it from the others.

    `inputs` are the files that were read. The texts in `typed` stay as they are, unless they name one of those.
    """
    if is_kept():
        return value
    known = {str(each) for path in map(PurePath, inputs) for each in (path, *path.parents)}
    typed = set(typed) - known
    staying = {path for text in typed for *_, path in _paths_in(text, known) if str(path) not in known}
    found = {text: list(_paths_in(text, known)) for text in texts_in(value) - typed}
    paths = {path for places in found.values() for *_, path in places} - staying
    if not paths:
        return value
    relative = {path for path in map(_first_word, inputs) if not path.is_absolute()}
    ends = Counter(path.parts[-count:] for path in paths | relative for count in range(1, len(path.parts) + 1))

    def shorten(text: str) -> str:
        for start, end, path in reversed(found.get(text, ())):
            if path in paths:
                parts = path.parts[1:]
                count = next((count for count in range(1, len(parts)) if ends[parts[-count:]] == 1), len(parts))
                text = text[:start] + "".join(part + os.sep for part in parts[-count:-1]) + text[end:]
        return text

    return _map_texts(value, shorten)  # type: ignore[no-any-return]


def _first_word(path: str) -> PurePath:
    """In a sentence a name's end cannot be told, so names are compared by their first word."""
    folder, name = os.path.split(path)
    return PurePath(folder, name.partition(" ")[0].rstrip(_PUNCTUATION))


def _paths_in(text: str, known: Collection[str]) -> Iterator[tuple[int, int, PurePath]]:
    """Yield where the folders of each absolute path begin and end, and the path. Only a real folder has spaces."""
    end = 0
    while root := _START.search(text, end):
        start, end = root.span()
        while part := _PART.match(text, end):
            folder = text[start : part.end(1)]
            if _ENDS_A_PATH.search(part[1]) and folder not in known and not os.path.isdir(folder):
                break
            end = part.end()
        if end > root.end() and (name := _NAME.match(text, end)):
            yield start, end, _first_word(text[start : name.end()])


def texts_in(value: object) -> set[str]:
    """Return the texts in plain data, dataclasses and tables that could hold a path."""
    texts: set[str] = set()

    def note(text: str) -> str:
        if os.sep in text or "/" in text:
            texts.add(text)
        return text

    _map_texts(value, note)
    return texts


def _map_texts(value: Any, change: Callable[[str], str]) -> Any:
    """Return a copy with every text changed. Columns without a change are shared."""
    if isinstance(value, str | PurePath):
        return change(str(value))
    if isinstance(value, pd.DataFrame):
        table = value.copy(deep=False)
        for place, (_, column) in enumerate(value.items()):
            if (changed := _map_texts(column, change)) is not column:
                table.isetitem(place, changed)
        return table.set_axis(_map_texts(value.columns, change), axis=1)
    if isinstance(value, pd.Series | pd.Index | np.ndarray):
        return _map_cells(value, change) if value.dtype.kind in "OU" and value.ndim == 1 else value
    if isinstance(value, Mapping):
        return {_map_texts(key, change): _map_texts(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return getattr(value, "_make", type(value))(_map_texts(item, change) for item in value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        twin = copy.copy(value)
        vars(twin).update(_map_texts(vars(value), change))
        return twin
    return value


def _map_cells(cells: Any, change: Callable[[str], str]) -> Any:
    distinct = cells.dtype.categories if isinstance(cells.dtype, pd.CategoricalDtype) else cells.tolist()
    texts = {cell for cell in distinct if isinstance(cell, str)}
    changes = {text: changed for text in texts if (changed := change(text)) != text}
    if not changes:
        return cells
    column = pd.Series(cells).map(lambda cell: changes.get(cell, cell) if isinstance(cell, str) else cell)
    return column if isinstance(cells, pd.Series) else column.to_numpy()
