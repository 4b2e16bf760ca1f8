"""A result in the terminal."""

import shutil
from typing import TextIO

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from jitterlab.display.layout import Contents
from jitterlab.display.text import UNKNOWN, heading, printable, written_row, written_table

_ROWS = 25


def show(result: Contents, stream: TextIO, *, plain: bool = False) -> None:
    """Print the headline, the summary, the tables and the warnings. All text is printed as it is.

    `plain` leaves out the styles even where the environment forces them, as Jupyter's does.
    """
    width = None if stream.isatty() else max(shutil.get_terminal_size().columns, 160)
    console = Console(
        file=stream,
        width=width,
        markup=False,
        emoji=False,
        highlight=False,
        force_jupyter=False,
        color_system=None if plain else "auto",
    )
    layout = result._layout
    if result.headline:
        console.print(Text(printable(result.headline), "bold"), end="\n\n")

    summary = Table.grid(padding=(0, 2))
    summary.add_column(style="dim")
    summary.add_column(overflow="fold")
    for key, value in written_row(result.summary, layout).items():
        if value != UNKNOWN:
            summary.add_row(Text(heading(key)), Text(value))
    console.print(summary)

    shortened = [name for name in result.tables if name in layout.details and len(result.tables[name])]
    for name, frame in result.tables.items():
        if name in layout.details or frame.empty:
            continue
        headings, numeric, rows = written_table(frame.drop(columns=list(layout.hidden), errors="ignore"), _ROWS, layout)
        table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
        for title, is_numeric in zip(headings, numeric, strict=True):
            table.add_column(Text(title), justify="right" if is_numeric else "left", overflow="fold")
        for row in rows:
            table.add_row(*map(Text, row))
        count = f" (first {_ROWS} of {len(frame):,} rows)" if len(frame) > _ROWS else ""
        console.print(Text(f"\n{name}", "bold") + Text(count, "dim"))
        console.print(table)
    if shortened:
        console.print(Text(f"\nMore tables, in --json, --html and --out: {', '.join(shortened)}.", "dim"))
    if result.warnings:
        console.print()
    for warning in result.warnings:
        console.print(Text("warning: ", "yellow") + Text(printable(warning)), soft_wrap=True)
