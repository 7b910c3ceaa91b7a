"""The arguments and options that subcommands share. `Job` takes their values."""

import functools
from collections.abc import Callable
from pathlib import Path

import click

INPUT = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)

Decorator = Callable[[Callable[..., None]], Callable[..., None]]


def examples(*commands: str) -> str:
    """An epilog that click does not wrap."""
    return "\b\nExamples:\n" + "\n".join(f"  {command}" for command in commands)


def ending_in(*suffixes: str) -> Callable[[click.Context, click.Parameter, Path | None], Path | None]:
    """A callback that refuses an output of the wrong kind before any work is done."""

    def check(context: click.Context, option: click.Parameter, path: Path | None) -> Path | None:
        if path is not None and path.suffix.lower() not in suffixes:
            raise click.BadParameter(f"{path} must end in one of {', '.join(filter(None, suffixes))}.")
        return path

    return check


def _together(*decorators: Decorator) -> Decorator:
    return lambda function: functools.reduce(lambda inner, outer: outer(inner), reversed(decorators), function)


model = click.argument("model", type=INPUT)

data = _together(
    click.argument("data", type=INPUT),
    click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="[UNIT=]NAME",
        help="A column of DATA for the sensor, or for the named unit. Repeat it for more channels or units. "
        "[default: the columns that are named after the units]",
    ),
    click.option("--time", metavar="NAME", help="The column of sample times: numbers or dates."),
    click.option("--dt", type=float, help="The interval between samples, in the model's unit of time. [default: 1]"),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark, where DATA leaves it open."),
    click.option("--date-format", metavar="FORMAT", help="Such as %d/%m/%Y, where DATA leaves it open."),
    click.option(
        "--empty-rows", type=click.Choice(["skip", "missing"]), help="What an empty row is, where DATA leaves it open."
    ),
    click.option("--encoding", metavar="NAME", help="Of DATA, such as cp1252. [default: Unicode]"),
)

rule = _together(
    click.option(
        "--rule",
        type=click.Choice(["flow", "euler", "kalman"], case_sensitive=False),
        help="How beliefs move. [default: the model file's `rule`, or else the circuit's, or else flow]",
    ),
    click.option("--gain", type=float, help="A fixed rate for flow or euler. Without it, flow finds its own gains."),
)

fitted = click.option("--fit", type=INPUT, help="Use the values that 'msgpass fit --save' found for this model.")

table = click.option(
    "--out",
    type=OUTPUT,
    callback=ending_in(".csv", ".tsv", ".txt", ""),
    help="The table to write, as .csv or .tsv. [default: CSV on standard output]",
)

beliefs = _together(
    table,
    click.option(
        "--plot",
        type=OUTPUT,
        callback=ending_in(".png", ".svg", ".pdf"),
        help="Also plot the beliefs, as .png, .svg or .pdf.",
    ),
)
