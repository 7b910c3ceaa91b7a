"""What the text in a column means: numbers, labels or dates. Text with two readings is refused."""

from __future__ import annotations

import contextlib
import re
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from msgpass.cli.table import Column, plain
from msgpass.core.errors import InputError, listing

if TYPE_CHECKING:
    import pandas as pd

_MISSING = {"", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"}
_PACKED_DATE = re.compile(r"(18|19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])")


def _number_pattern(decimal: str, groups: str) -> re.Pattern[str]:
    whole = rf"(\d*|[1-9]\d{{0,2}}([{groups} '’]\d{{3}})+)"
    return re.compile(rf"[+-]?(?=[{decimal}]?\d){whole}([{decimal}]\d*)?(e[+-]?\d+)?")


_NUMBER = {".": _number_pattern(".", ","), ",": _number_pattern(",", ".")}  # by decimal mark


def numbers(column: Column, decimal: str | None = None) -> np.ndarray:
    """Floats, with NaN for missing values. One decimal mark holds for the whole column."""
    values = _floats(column, decimal)
    if np.isinf(values).any():
        raise column.fault(int(np.isinf(values).argmax()), "is infinite. Leave the cell empty if the value is missing.")
    return values


def _floats(column: Column, decimal: str | None) -> np.ndarray:
    usual = decimal or ("," if column.separator == ";" else ".")
    if decimal is None and column.separator != "," and (row := _among_hundreds(column.cells, usual)) is not None:
        raise _ambiguous(column, row, usual)
    if usual == ".":
        with contextlib.suppress(ValueError):
            return np.array([cell or "nan" for cell in column.cells], float)
    cells = [plain(cell).replace("−", "-") for cell in column.cells]
    present = [row for row, cell in enumerate(cells) if cell not in _MISSING]
    misfits = {
        mark: next((row for row in present if not _NUMBER[mark].fullmatch(cells[row])), None)
        for mark in decimal or ".,"
    }
    marks = [mark for mark, row in misfits.items() if row is None]
    if not marks:
        row = max(row for row in misfits.values() if row is not None)
        if any(pattern.fullmatch(cells[row]) for pattern in _NUMBER.values()):
            raise column.fault(row, "has another decimal mark than " + ("--decimal." if decimal else "the rows above."))
        raise column.fault(row, "is not a number. Leave the cell empty if the value is missing.")
    unusual = ",."[usual == ","]
    if len(marks) > 1 and (rows := [row for row in present if unusual in cells[row]]):
        raise _ambiguous(column, rows[0], unusual)
    mark = usual if usual in marks else marks[0]
    digits = str.maketrans(dict.fromkeys(".,'’ ") | {mark: "."})
    return np.array(["nan" if cell in _MISSING else cell.translate(digits) for cell in cells], float)


def _among_hundreds(cells: Sequence[str], mark: str) -> int | None:
    """The first row like 1.120, in a column where such cells stand beside ones like 963 and no others."""
    if all(re.fullmatch(rf"(-?[1-9]\d{{0,2}}([{mark}]\d{{3}})?|0)?", cell) for cell in cells) and any(
        re.fullmatch(r"-?\d{3}", cell) for cell in cells
    ):
        return next((row for row, cell in enumerate(cells) if mark in cell), None)
    return None


def _ambiguous(column: Column, row: int, mark: str) -> InputError:
    return column.fault(
        row, f"is ambiguous: {mark!r} could mark decimals or thousands. Give --decimal . or --decimal ,"
    )


def labels(column: Column, known: Sequence[object]) -> list[object]:
    """One of `known` for each cell, or None where it is missing."""
    meanings: dict[str, object] = {}
    for row, cell in enumerate(column.cells):
        if cell in meanings:
            continue
        found = [label for label in known if str(label) == cell] or [label for label in known if _spells(cell, label)]
        if len(found) > 1:
            raise column.fault(row, f"could be any of the outcomes {listing(found)}. Spell it as the model does.")
        if not found and plain(cell) not in _MISSING:
            raise column.fault(row, f"is not an outcome. The outcomes are {listing(known)}; an empty cell is missing.")
        meanings[cell] = found[0] if found else None
    return [meanings[cell] for cell in column.cells]


def _spells(cell: str, label: object) -> bool:
    if isinstance(label, int | float) and re.fullmatch(r"[+-]?\d+(\.\d+|,(\d{1,2}|\d{4,}))?", cell):
        return float(cell.replace(",", ".")) == label
    return plain(cell) == plain(str(label))


def times(column: Column, decimal: str | None = None, date_format: str | None = None) -> pd.Index:
    """Increasing numbers, or dates."""
    import pandas as pd

    for row, cell in enumerate(column.cells):
        if not cell:
            raise column.fault(row, "is empty, but every sample needs a time. Fill it in, or delete the row.")
    first = plain(column.cells[0]).replace("−", "-")
    if date_format is None and all(map(_PACKED_DATE.fullmatch, column.cells)):
        date_format = "%Y%m%d"
    if date_format is None and any(pattern.fullmatch(first) for pattern in _NUMBER.values()):
        index = pd.Index(numbers(column, decimal))
    else:
        index = _dates(column, date_format)
    if index.hasnans:
        raise column.fault(int(index.isna().argmax()), "is not a time, but every sample needs one.")
    if (early := index[1:] <= index[:-1]).any():
        row = int(early.argmax()) + 1
        raise column.fault(row, f"does not come after {column.cells[row - 1]!r}. Sort the rows, and merge repeats.")
    return index.rename(column.name)


def _dates(column: Column, date_format: str | None) -> pd.Index:
    import pandas as pd
    from pandas.tseries.api import guess_datetime_format

    first = column.cells[0]
    if date_format is not None:
        formats = [date_format]
    elif re.match(r"\d{4}[-/.]\d", first):  # no country writes year, day, month
        formats = ["ISO8601"]
    elif re.fullmatch(r"\d+:\d\d:\d\d(\.\d+)?", first):
        return pd.to_timedelta(column.cells, errors="coerce")
    elif short := re.fullmatch(r"\d\d?([-/.])\d\d?\1\d\d", first):  # pandas does not guess at years of two digits
        formats = [short[1].join(order) for order in (("%d", "%m", "%y"), ("%m", "%d", "%y"), ("%y", "%m", "%d"))]
    else:
        with warnings.catch_warnings(action="ignore"):
            guesses = [guess_datetime_format(first, dayfirst=dayfirst) for dayfirst in (True, False)]
        formats = [guess for guess in guesses if guess] or ["ISO8601"]
    try:
        readings = {form: pd.to_datetime(column.cells, format=form, errors="coerce", utc=True) for form in formats}
    except ValueError as error:
        raise InputError(f"--date-format cannot be used: {error}.") from None
    whole = {form: dates for form, dates in readings.items() if not dates.hasnans}
    if not whole:
        raise column.fault(
            max(int(dates.isna().argmax()) for dates in readings.values()),
            "is not a number or a date written like the others. Mend it, or give --date-format, such as %d/%m/%Y.",
        )
    dates, *others = whole.values()
    for other in others:
        if (differ := dates != other).any():
            choices = " or ".join(f"'{form}'" for form in whole)
            raise column.fault(int(differ.argmax()), f"is an ambiguous date. Give --date-format {choices}.")
    has_zone = re.search(r":\d\d(\.\d+)?\s*(Z|UTC|[+-]\d\d(:?\d\d)?)$", first)
    return dates if has_zone else dates.tz_localize(None)
