"""Results go to standard output: a table on a terminal, tab-separated lines elsewhere, or JSON."""

import json
import sys
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

Row = Mapping[str, object]


def note(message: str) -> None:
    """One line on standard error."""
    print(f"tunery: {_printable(message)}", file=sys.stderr, flush=True)


def print_json(document: object) -> None:
    print(json.dumps(document, indent=2, default=datetime.isoformat))


def print_rows(rows: Sequence[Row], *, numbers: Collection[str] = (), details: Collection[str] = ()) -> None:
    """Every row has the same columns. A table aligns `numbers` right, and leaves out `details` and empty columns."""
    cells = [{column: _cell(value) for column, value in row.items()} for row in rows]
    if not cells:
        return
    if sys.stdout.isatty():
        shown = [column for column in cells[0] if column not in details and any(row[column] for row in cells)]
        _print_table(cells, shown, numbers)
    else:
        print("\t".join(cells[0]))
        for row in cells:
            print("\t".join(row.values()))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _print_table(rows: Sequence[Mapping[str, str]], columns: Sequence[str], numbers: Collection[str]) -> None:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False, header_style="bold")
    for column in columns:
        table.add_column(column, justify="right" if column in numbers else "left", overflow="fold")
        table.columns[-1].no_wrap = column in numbers
    for row in rows:
        table.add_row(*(Text(row[column]) for column in columns))
    Console().print(table)


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M:%S}"
    return "" if value is None else _printable(str(value))


def _printable(text: str) -> str:
    """Names come from files and other users, and must neither break a line nor drive the terminal."""
    return text if text.isprintable() else "".join(char if char.isprintable() else " " for char in text)
