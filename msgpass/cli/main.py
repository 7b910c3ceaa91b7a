"""The `msgpass` command."""

import importlib
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import click

import msgpass
from msgpass.cli.model import located, model_file_behind
from msgpass.cli.options import examples
from msgpass.core.errors import MsgpassError

# The subcommands in each module. A module is imported only when used, since those that draw are slow to import.
_SUBCOMMANDS = {"inference": "run smooth fit", "pictures": "draw replay", "figures": "figures", "step": "step"}
_MODULES = {name: module for module, names in _SUBCOMMANDS.items() for name in names.split()}


class Commands(click.Group):
    """Loads a subcommand when it is asked for, and ends every expected failure with one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        return getattr(importlib.import_module(f"msgpass.cli.{_MODULES[cmd_name]}"), cmd_name)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _in_one_line(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> object:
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
