"""A machine as nested boxes, in the manner of hwloc's lstopo: as SVG, and as plain text."""

import base64
import html
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from rich.cells import cell_len

from jitterlab.base import files
from jitterlab.base.errors import InputError
from jitterlab.display.boxes import Box
from jitterlab.display.text import printable
from jitterlab.display.topology import Node, nest

_LETTER, _LINE, _GAP = 6.7, 14, 5  # in pixels, for a monospaced font of 11
_WIDE, _NARROW = 960, 520
_LONGEST_LINE, _MOST_DETAILS = 44, 7
# Every box is opaque and its text is dark, so the picture looks the same on a dark page.
_FILLS = ((30, "#F6D9E6"), (20, "#FBE3C9"), (10, "#FAF0C2"), (1, "#D6E9F8"), (-1e9, "#D5EEE3"))  # from each level up
_CORE, _BESIDE, _SET, _BACKING = "#DDDDDD", "#E8E4F4", "#FFFFFF", "#F4F4F4"


def _short(text: object, limit: int = _LONGEST_LINE) -> str:
    plain = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in printable(text))
    return plain if len(plain) <= limit else f"{plain[: limit - 1]}…"


def _lines(box: Box) -> list[str]:
    details = [*box.details]
    if len(details) > _MOST_DETAILS:
        details[_MOST_DETAILS - 1 :] = [f"and {len(details) - _MOST_DETAILS + 1:,} more"]
    return [_short(line) for line in (box.title, *details)]


class _Shape(NamedTuple):
    """The least size of something, and what draws it at a place in a size that may be larger."""

    width: float
    height: float
    draw: Callable[[float, float, float, float], str]


def _rectangle(x: float, y: float, width: float, height: float, fill: str) -> str:
    return (
        f'<rect x="{x:.1f}" y="{y:.1f}" width="{width:.1f}" height="{height:.1f}" rx="3" fill="{fill}" stroke="#888"/>'
    )


def _label(lines: Sequence[str], fill: str | None, centred: bool = True) -> _Shape:
    def draw(x: float, y: float, width: float, height: float) -> str:
        place = f'x="{x + width / 2:.1f}" text-anchor="middle"' if centred else f'x="{x + _GAP:.1f}"'
        top = y + ((height - len(lines) * _LINE) / 2 if centred else _GAP - 1) + 11
        weights = ["bold", *["normal"] * (len(lines) - 1)]
        return (_rectangle(x, y, width, height, fill) if fill else "") + "".join(
            f'<text {place} y="{top + row * _LINE:.1f}" font-weight="{weight}">{html.escape(line)}</text>'
            for row, (line, weight) in enumerate(zip(lines, weights, strict=True))
        )

    return _Shape(max(map(cell_len, lines)) * _LETTER + 2 * _GAP, len(lines) * _LINE + 2 * _GAP - 2, draw)


def _row(shapes: Sequence[_Shape]) -> _Shape:
    least = sum(shape.width for shape in shapes)

    def draw(x: float, y: float, width: float, height: float) -> str:
        drawn, stretch = "", (width - _GAP * (len(shapes) - 1)) / least
        for shape in shapes:
            drawn += shape.draw(x, y, shape.width * stretch, height)
            x += shape.width * stretch + _GAP
        return drawn

    return _Shape(least + _GAP * (len(shapes) - 1), max(shape.height for shape in shapes), draw)


def _column(shapes: Sequence[_Shape], fill: str | None = None) -> _Shape:
    """Stack shapes, of which the last takes any spare height. With a `fill` they are framed."""
    margin = _GAP if fill else 0
    least = sum(shape.height + _GAP for shape in shapes) - _GAP + 2 * margin

    def draw(x: float, y: float, width: float, height: float) -> str:
        drawn = _rectangle(x, y, width, height, fill) if fill else ""
        for shape in shapes:
            drawn += shape.draw(
                x + margin, y + margin, width - 2 * margin, shape.height + (height - least) * (shape is shapes[-1])
            )
            y += shape.height + _GAP
        return drawn

    return _Shape(max(shape.width for shape in shapes) + 2 * margin, least, draw)


class Picture:
    """A machine's cores under the boxes that they share, and its other parts. `print` gives the same as text."""

    def __init__(self, title: str, cores: int, boxes: Sequence[Box], noun: str = "core") -> None:
        self._title, self._noun = _short(title, 110), noun
        self._beside = [box for box in boxes if box.shared_by is None and box.cores is None]
        self._machine = nest([box for box in boxes if not (box.shared_by is None and box.cores is None)], cores)

    def _cores(self, first: int, count: int) -> str:
        return f"{self._noun} {first}" if count == 1 else f"{self._noun}s {first}-{first + count - 1}"

    def _shape(self, node: Node, first: int, most: int, framed: bool = True) -> _Shape:
        """Of a set that repeats more than `most` times, only the first is drawn, and if there is room the last."""
        rows = [
            _row([_label(_lines(box), next(fill for least, fill in _FILLS if level >= least)) for box in boxes])
            for level, boxes in groupby(node.boxes, lambda box: box.level)
        ]
        within: list[_Shape] = []
        core = first
        for child, count in node.children:
            drawn = range(count) if count <= most else [0, count - 1][:most]
            shapes = [self._shape(child, core + index * child.size, most) for index in drawn]
            if count > most:
                shapes.insert(1, _label(["· · ·", f"{count:,}", "in all"], None))
            within, core = within + shapes, core + count * child.size
        if node.left_out:
            within.append(_label(["· · ·", f"{node.left_out:,} more", f"{self._noun}s"], None))
        bottom = _row(within) if within else _label([self._cores(first, 1)], _CORE)
        return _column([*rows, bottom], _SET if framed and node.size > 1 else None)

    def to_svg(self) -> str:
        """Return the picture as an SVG document."""
        shapes = (self._shape(self._machine, 0, most, framed=False) for most in (16, 8, 4, 2))
        machine = next((shape for shape in shapes if shape.width <= _WIDE), None) or self._shape(
            self._machine, 0, 1, False
        )
        rows: list[list[_Shape]] = []
        for box in self._beside:
            shape = _label(_lines(box), _BESIDE, centred=False)
            if not rows or _row([*rows[-1], shape]).width > max(machine.width, _NARROW):
                rows.append([])
            rows[-1].append(shape)
        whole = _column([_label([self._title], None, centred=False), machine, *map(_row, rows)], _BACKING)
        width, height = round(whole.width) + 2, round(whole.height) + 2
        return (
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
            'font-family="DejaVu Sans Mono, Menlo, Consolas, monospace" font-size="11" fill="#1c1c1c">'
            f"{whole.draw(1, 1, whole.width, whole.height)}</svg>\n"
        )

    def _text(self, node: Node, first: int, count: int, indent: str) -> Iterator[str]:
        each = "" if count == 1 else ", each" if node.size == 1 else f", in {count:,} sets of {node.size:,}, each"
        yield indent + self._cores(first, count * node.size) + (f"{each} with" if node.boxes else "")
        yield from (f"{indent}  {_sentence(box)}" for box in node.boxes)
        for child, repeats in node.children:
            if child.boxes or child.children or len(node.children) > 1:
                yield from self._text(child, first, repeats, f"{indent}  ")
            first += repeats * child.size
        if node.left_out:
            yield f"{indent}  and {node.left_out:,} more {self._noun}s"

    def __repr__(self) -> str:
        return "\n".join([self._title, *self._text(self._machine, 0, 1, ""), *map(_sentence, self._beside)])

    def _repr_html_(self) -> str:
        source = base64.b64encode(self.to_svg().encode()).decode()  # as an image, it shows in untrusted notebooks too
        return f'<img alt="{html.escape(repr(self))}" style="max-width: 100%" src="data:image/svg+xml;base64,{source}">'

    def save(self, path: files.PathLike) -> None:
        """Write it to a file whose name ends in .svg or .txt."""
        if (suffix := Path(path).suffix.lower()) not in (".svg", ".txt"):
            raise InputError(f"{path}: a picture is saved as SVG or as text. End the name in .svg or .txt.")
        files.write_text(path, self.to_svg() if suffix == ".svg" else f"{self!r}\n")


def _sentence(box: Box) -> str:
    title, *details = _lines(box)
    return f"{title} ({'; '.join(details)})" if details else title
