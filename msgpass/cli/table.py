"""Named columns from a table of text. The header is the first row that holds every name asked for."""

import array
import contextlib
import csv
import io
import itertools
import json
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from msgpass.core.errors import InputError, listing, unknown_name

MOST_BYTES = 512 * 2**20
_MOST_TITLE_LINES = 200
_MOST_NOTES = 10  # rows
_SEPARATORS = ",;\t|"
_DIGIT, _TOTAL = re.compile(r"\d"), re.compile(r"(grand )?(totals?|sum|mean|average):?")


def plain(text: str) -> str:
    """The form in which names and labels are compared: without case, or stray and invisible spaces."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\u200b", "").replace("\ufeff", "").casefold().split())


@dataclass(frozen=True)
class Column:
    path: Path
    name: str
    cells: list[str]  # without the spaces around them
    lines: Sequence[int]
    separator: str  # empty in a table of one column

    def fault(self, row: int, reason: str) -> InputError:
        return InputError(f"{self.path}, line {self.lines[row]}, column {self.name!r}: {self.cells[row]!r} {reason}")


def read_columns(
    path: Path,
    names: Sequence[str],
    time: str | None = None,
    encoding: str | None = None,
    empty_rows: str | None = None,
) -> dict[str, Column]:
    """The columns `names` and `time`. `empty_rows` is "skip" or "missing", for a table that leaves that open."""
    wanted = list(dict.fromkeys([*names, *([] if time is None else [time])]))
    text = _text(path, encoding)
    try:
        separator, start, header = _find_header(path, text, wanted)
        places = [_place(path, header, name) for name in wanted]
        width = max(place for place, cell in enumerate(header) if cell.strip()) + 1
        separator = separator if len(header) > 1 else ""
        # Beside a time or any other column, a missing sample still leaves something in its row.
        if empty_rows is None and (time is not None or len(set(places)) < width):
            empty_rows = "skip"
        cells: list[list[str]] = [[] for _ in wanted]
        lines = array.array("q")
        unnumbered = {}  # by row, the first cell if it holds no digit
        for line, row in _samples(path, _rows(text, separator or "\t", start), width, empty_rows):
            if 0 not in places and not _DIGIT.search(row[0]):
                unnumbered[len(lines)] = row[0]
            lines.append(line)
            for column, place in zip(cells, places):
                column.append(row[place].strip())
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a table: {error}.") from None
    if not lines:
        raise InputError(f"{path} has a header, but no rows below it.")
    _refuse_notes(path, unnumbered, lines)
    return {
        name: Column(path, header[place].strip(), column, lines, separator)
        for name, place, column in zip(wanted, places, cells)
    }


def _text(path: Path, encoding: str | None) -> io.TextIOWrapper:
    if path.stat().st_size > MOST_BYTES or len(raw := _at_most(path)) > MOST_BYTES:
        raise InputError(
            f"{path} is past the limit of {MOST_BYTES // 2**20} MiB. Keep only the columns that you need, or pass "
            "arrays to mp.run in Python."
        )
    try:
        # Bytes that cannot be decoded match no name, label or number, so they matter only in the cells that are read.
        return io.TextIOWrapper(io.BytesIO(raw), encoding or json.detect_encoding(raw), errors="replace")
    except LookupError:
        raise InputError(f"There is no text encoding {encoding!r}. Examples are utf-8 and cp1252.") from None


def _at_most(path: Path) -> bytes:
    """A pipe has no size until it is read."""
    with path.open("rb") as file:
        return b"".join(itertools.islice(iter(lambda: file.read(2**20), b""), MOST_BYTES // 2**20 + 1))


def _rows(text: io.TextIOWrapper, separator: str, start: int) -> Iterator[tuple[int, list[str]]]:
    """The rows below line `start`, each with the line on which it begins."""
    text.seek(0)
    lines = (line if line.strip(" \n") else "\n" for line in itertools.islice(text, start, None))
    reader = csv.reader(itertools.chain(lines, ["\n"]), delimiter=separator, skipinitialspace=True)
    line = start + 1
    held = None  # the last row is the added empty line, unless an open quote has swallowed that
    try:
        for row in reader:
            if held:
                yield held
            held, line = (line, row), start + reader.line_num + 1
    except csv.Error as error:
        raise csv.Error(f"{error}; look for a quote on line {line} that is not closed") from None
    if held and held[1]:
        raise csv.Error(f"a quote on line {held[0]} is not closed")


def _find_header(path: Path, text: io.TextIOWrapper, names: Sequence[str]) -> tuple[str, int, list[str]]:
    """The separator, the last line and the cells of the header."""
    top = []
    for separator in _SEPARATORS:
        with contextlib.suppress(csv.Error):  # under the wrong separator, quotes and long lines make no sense
            for line, row in itertools.islice(_rows(text, separator, 0), _MOST_TITLE_LINES):
                top.append((separator, line, row))
    if not any(cell.strip() for _, _, row in top for cell in row):
        raise InputError(f"{path} holds no table.")
    keys = set(map(plain, names))
    # Failing a row with every name, the widest of those with the most is the likeliest header to complain about.
    separator, line, header = max(
        top, key=lambda found: (len(keys & set(map(plain, found[2]))), sum(map(_is_name, found[2])), -found[1])
    )
    if absent := [name for name in names if plain(name) in keys - set(map(plain, header))]:
        if any("\ufffd" in cell or "\0" in cell for cell in header):
            raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8, or give --encoding, such as cp1252.")
        if not any(map(_is_name, header)):
            raise InputError(f"{path} has no header. Add a first row that names the columns, such as {absent[0]!r}.")
        raise unknown_name(f"column in {path} named", absent[0], [cell.strip() for cell in header])
    return separator, line + "".join(header).count("\n"), header


def _is_name(cell: str) -> bool:
    return any(character.isalpha() for character in cell)


def _place(path: Path, header: list[str], name: str) -> int:
    places = [place for place, cell in enumerate(header) if cell.strip() == name]
    places = places or [place for place, cell in enumerate(header) if plain(cell) == plain(name)]
    if len(places) > 1:
        raise InputError(f"In {path}, columns {listing(p + 1 for p in places)} are all named {name!r}. Rename them.")
    return places[0]


def _samples(
    path: Path, rows: Iterator[tuple[int, list[str]]], width: int, empty_rows: str | None
) -> Iterator[tuple[int, list[str]]]:
    """The rows that are samples, with a cell for every column."""
    waiting: list[int] = []  # empty rows, which count only if a sample follows
    for line, row in rows:
        is_empty_cell = row == [""] and width == 1  # as pandas writes one: ""
        if not "".join(row).strip() and not is_empty_cell:
            if empty_rows == "missing" and len(row) >= width:
                yield line, row
            elif empty_rows != "skip" and (width == 1 or len(row) >= width):
                waiting.append(line)
            continue
        if waiting and empty_rows is None:
            raise InputError(
                f"{path}, line {waiting[0]} is empty, and could be a missing sample or just a gap in the layout. "
                "Give --empty-rows missing or --empty-rows skip."
            )
        yield from ((empty, [""] * width) for empty in waiting)
        waiting = []
        if len(row) > width and "".join(row[width:]).strip():
            raise InputError(
                f"{path}, line {line} has {len(row)} cells, but the header has {width}. Quote any cell that holds the "
                "separator, such as a number with a decimal comma."
            )
        yield line, row + [""] * (width - len(row))


def _refuse_notes(path: Path, unnumbered: dict[int, str], lines: Sequence[int]) -> None:
    """Units above the data, or a total or a note below, would otherwise pass for samples."""
    are_few = len(unnumbered) <= min(_MOST_NOTES, len(lines) / 3)
    for row in (0, len(lines) - 1):
        if row in unnumbered and (are_few or (row and _TOTAL.fullmatch(plain(unnumbered[row])))):
            raise InputError(
                f"{path}, line {lines[row]} begins with {unnumbered[row]!r}, so it seems to hold units, a total or a "
                "note. Delete it, or if it is a sample, write its first cell like the others."
            )
