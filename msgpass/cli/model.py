"""The user's model file."""

import contextlib
import sys
import traceback
import types
from pathlib import Path
from typing import NamedTuple

from msgpass.api.running import rule_for
from msgpass.circuit import Circuit
from msgpass.core.errors import InputError, MsgpassError
from msgpass.engine.rule import Rule

_MODULE = "msgpass_model"


class ModelFile(NamedTuple):
    circuit: Circuit
    rule: Rule  # the file's `rule`, or else the circuit's, or else the default


def load_model(path: Path) -> ModelFile:
    """Run a Python file that defines `circuit`, and optionally `rule`. Its `__main__` block is left out."""
    if path.suffix.lower() != ".py":
        raise InputError(f"{path} is not a .py file. The model, a Python file that defines `circuit`, comes first.")
    module = sys.modules[_MODULE] = types.ModuleType(_MODULE)
    module.__file__ = str(path)
    sys.path.insert(0, str(path.resolve().parent))  # as for a script, so that it can import its neighbours
    try:
        with contextlib.redirect_stdout(sys.stderr):  # standard output is for the table
            exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise InputError(located(error, path)) from error
    circuit, rule = getattr(module, "circuit", None), getattr(module, "rule", None)
    if not isinstance(circuit, Circuit):
        found = "defines no `circuit`" if circuit is None else f"makes `circuit` a {type(circuit).__name__}"
        raise InputError(f"{path} {found}. It needs a line such as: circuit = graphs.hierarchy([level])")
    if not isinstance(rule, Rule | None):
        raise InputError(f"{path} makes `rule` {rule!r}. Leave it out, or write for example: rule = mp.Flow()")
    return ModelFile(circuit, rule_for(circuit, rule))


def model_file_behind(error: BaseException) -> Path | None:
    """The model file, if the error passed through its code."""
    scopes = (frame.f_globals for frame, _ in traceback.walk_tb(error.__traceback__))
    return next((Path(scope["__file__"]) for scope in scopes if scope.get("__name__") == _MODULE), None)


def located(error: BaseException, path: Path) -> str:
    """The error, after the last line of the model file that led to it."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    reason = str(error)
    if isinstance(error, SyntaxError) and error.filename == str(path):
        lines, reason = [error.lineno], error.msg
    place = f"{path}, line {lines[-1]}" if lines else str(path)
    return f"{place}: {reason}" if isinstance(error, MsgpassError) else f"{place}: {type(error).__name__}: {reason}"
