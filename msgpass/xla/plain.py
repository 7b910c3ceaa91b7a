"""Compiling with JAX's public interfaces alone."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

import jax

from msgpass.xla.jaxprs import Jaxpr

MOST_DATA_VALUES = MOST_FOR_XLA = sys.maxsize


def compile_function(function: Callable[..., Any], *examples: object, inline: bool = False) -> Callable[..., Any]:
    """Compile for arguments shaped like the examples."""
    return jax.jit(function).lower(*examples).compile()


def prune(program: Jaxpr, outputs: Sequence[bool], inputs: Sequence[bool] | bool = False) -> tuple[Jaxpr, list[bool]]:
    """Leaves the program whole, and so reads every input."""
    return program, [True] * len(program.jaxpr.invars)
