"""Results go to standard output: a table on a terminal, tab-separated lines elsewhere, or JSON."""

import json
import shutil
import sys
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime

Row = Mapping[str, object]

_GAP = "  "
_NARROW = 20  # a column this narrow always stays in the table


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
    """Text that does not fit gets a line of its own rather than being folded, so that it can be copied whole."""
    widths = {column: max(len(column), *(len(row[column]) for row in rows)) for column in columns}
    for widest in sorted(columns, key=widths.__getitem__, reverse=True):
        if sum(widths.values()) + len(_GAP) * (len(widths) - 1) <= shutil.get_terminal_size().columns:
            break
        if widths[widest] > _NARROW:
            del widths[widest]
    heading = columns[0] if columns[0] not in widths else None
    indent = _GAP if heading else ""

    def line(row: Mapping[str, str]) -> str:
        cells = ((row[name].rjust if name in numbers else row[name].ljust)(width) for name, width in widths.items())
        return (indent + _GAP.join(cells)).rstrip()

    print(line({column: column for column in columns}))
    for row in rows:
        if heading:
            print(row[heading])
        print(line(row))
        for column in columns:
            if column not in widths and column != heading and row[column]:
                print(f"{indent}{_GAP}{column}: {row[column]}")


def _cell(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value.astimezone():%Y-%m-%d %H:%M:%S}"
    return "" if value is None else _printable(str(value))


def _printable(text: str) -> str:
    """Names come from files and other users, and must neither break a line nor drive the terminal."""
    return text if text.isprintable() else "".join(char if char.isprintable() else " " for char in text)
