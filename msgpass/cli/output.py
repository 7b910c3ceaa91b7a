"""What subcommands write."""

from __future__ import annotations

import itertools
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from msgpass.core.errors import InputError
from msgpass.results.trace import Trace
from msgpass.storage.atomic import whole_file

if TYPE_CHECKING:
    import pandas as pd


@contextmanager
def drafts(*paths: Path | None, inputs: Iterable[Path]) -> Iterator[list[Any]]:
    """A draft for each path that is not None. They are checked before the work, and filled if it all succeeds."""
    for first, second in itertools.combinations(filter(None, paths), 2):
        if first.resolve() == second.resolve():
            raise InputError(f"Two outputs are both named {first}. Give each its own file.")
    sources = list(inputs)
    with ExitStack() as stack:
        yield [path and stack.enter_context(whole_file(path, sources)) for path in paths]


def write_table(frame: pd.DataFrame, path: Path | None) -> None:
    """As CSV, or with tabs in a .tsv file; to standard output for None."""
    frame = frame.reset_index(allow_duplicates=True)
    for place, dtype in enumerate(frame.dtypes):
        if dtype.kind == "O":
            frame.isetitem(place, frame.iloc[:, place].map(_as_text))
    separator = "\t" if path and path.suffix.lower() == ".tsv" else ","
    frame.rename(columns=_as_text).to_csv(path or sys.stdout.buffer, sep=separator, index=False, lineterminator="\n")


def write_beliefs(trace: Trace, out: Path | None, plot: Path | None) -> None:
    """The table and the plot, with the summary on standard error."""
    if plot is not None:
        import viz

        viz.plot_trace(trace, plot)
    table = trace.to_pandas()
    if not trace.dates and (trace.times % 1 == 0).all() and (abs(trace.times) < 2**53).all():
        table.index = table.index.astype("int64")  # the year 1871, not 1871.0
    write_table(table, out)
    click.echo(trace.summary(), err=True)


def _as_text(cell: object) -> object:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first."""
    return re.sub(r"(^|(?<=[;\t\r\n]))(?=\s*[=+\-@])", "'", cell) if isinstance(cell, str) else cell
