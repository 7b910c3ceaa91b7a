"""The `msgpass` command. Each subcommand is the `command` of a module in this package."""

from __future__ import annotations

import importlib
import pkgutil
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

import msgpass.cli
from msgpass.cli.model import located, model_file_behind
from msgpass.cli.options import examples
from msgpass.core.errors import MsgpassError


class Commands(click.Group):
    """Loads a subcommand when it is asked for, and ends every expected failure with one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in _modules() if self.get_command(ctx, name)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _modules():
            return None
        return getattr(importlib.import_module(f"msgpass.cli.{cmd_name}"), "command", None)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _in_one_line(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _in_one_line(ctx), warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: click.echo(f"Warning: {_line(message)}", err=True)
            return super().invoke(ctx)


@contextmanager
def _in_one_line(context: click.Context) -> Iterator[None]:
    try:
        yield
    except (click.exceptions.NoArgsIsHelpError, BrokenPipeError):
        raise  # click shows the help, or ends quietly as `| head` expects
    except click.UsageError as error:
        command = (error.ctx or context).command_path
        raise click.UsageError(f"{_line(error.format_message())} See '{command} --help'.") from None
    except (MsgpassError, OSError) as error:
        raise click.ClickException(_line(error)) from None
    except MemoryError:
        raise click.ClickException("Out of memory. Use a shorter record or a smaller circuit.") from None
    except Exception as error:
        if path := model_file_behind(error):  # such as in a user's own kind of unit
            raise click.ClickException(_line(located(error, path))) from None
        raise


def _modules() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(msgpass.cli.__path__)]


def _line(message: object) -> str:
    """Without line breaks or control characters that a file could aim at the terminal."""
    return " ".join(filter(None, map(str.strip, re.split(r"[\x00-\x1f\x7f-\x9f]", str(message)))))


@click.group(
    "msgpass",
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    epilog=examples(
        "msgpass run model.py nile.csv --column volume --time year --out beliefs.csv --plot beliefs.png",
        "msgpass fit model.py nile.csv --column volume --time year",
        "msgpass draw model.py --out circuit.svg",
        "msgpass run --help",
    ),
)
@click.version_option(msgpass.__version__, prog_name="msgpass", message="%(prog)s %(version)s")
def main() -> None:
    """Run, fit and draw message-passing circuits.

    MODEL is a Python file that defines `circuit`, and optionally `rule`. DATA is a table with a header row.
    """
