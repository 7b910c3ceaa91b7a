"""Run a copy of a function in which `np.zeros`, `np.array`, `math.sin` and the like accept proxies.

NumPy hands most calls over to a proxy by itself, but not those that create an array. The copy sees stand-ins for
the modules that it names; the modules themselves and the user's function are left as they are.
"""

import functools
import math
import types
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.tracing.proxy import lifted, unwrap, wrap

LIBRARIES = ("numpy", "scipy", "jax", "math")
_CREATORS = (np.array, np.asarray, np.asanyarray, np.zeros, np.ones, np.empty, np.full, np.eye, np.identity)


def library_of(value: object) -> str:
    name = value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", None)
    return "numpy" if isinstance(value, np.ufunc) else str(name).partition(".")[0]


def names_read(code: types.CodeType) -> set[str]:
    inner = (names_read(constant) for constant in code.co_consts if isinstance(constant, types.CodeType))
    return set(code.co_names).union(*inner)


def stand_in(value: Any, copies: dict[int, object] | None = None) -> Any:
    """What the copy sees in place of `value`."""
    copies = {} if copies is None else copies
    if isinstance(value, types.ModuleType):
        return _Module(value) if library_of(value) in LIBRARIES else value
    if not callable(value):
        return value
    if any(value is creator for creator in _CREATORS):
        return functools.partial(_create, value)
    if isinstance(value, functools.partial):
        return functools.partial(stand_in(value.func, copies), *value.args, **value.keywords)
    if isinstance(value, types.MethodType):
        return types.MethodType(stand_in(value.__func__, copies), value.__self__)
    if library_of(value) == "math":
        return functools.partial(_math, value)
    if library_of(value) == "jax" and not isinstance(value, type):
        return lifted(value)
    if library_of(value) == "scipy" and hasattr(jax.scipy.special, value.__name__):
        return lifted(getattr(jax.scipy.special, value.__name__))
    if isinstance(value, types.FunctionType) and library_of(value) not in LIBRARIES:
        return copies.get(id(value)) or _copy(value, copies)
    return value


class _Module:
    def __init__(self, module: types.ModuleType) -> None:
        self._module = module

    def __getattr__(self, name: str) -> object:
        return stand_in(getattr(self._module, name))


def _copy(function: types.FunctionType, copies: dict[int, object]) -> Callable[..., object]:
    scope = dict(function.__globals__)
    cells = tuple(types.CellType() for _ in function.__closure__ or ())
    copy = copies[id(function)] = types.FunctionType(function.__code__, scope, None, function.__defaults__, cells)
    copy.__kwdefaults__ = function.__kwdefaults__
    scope.update({name: stand_in(scope[name], copies) for name in names_read(function.__code__) & scope.keys()})
    for cell, original in zip(cells, function.__closure__ or ()):
        cell.cell_contents = stand_in(original.cell_contents, copies)
    return copy


def _holds_proxy(value: object) -> bool:
    return any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(unwrap(value)))


def _create(creator: Callable[..., np.ndarray], *arguments: object, **options: object) -> object:
    if _holds_proxy(arguments):
        return lifted(getattr(jnp, creator.__name__, jnp.array))(*arguments, **options)
    array = creator(*arguments, **options)
    if creator is np.empty:
        array.fill(0)
    # Float arrays may be filled with traced values later; others serve as indices and masks.
    return wrap(jnp.asarray(array)) if array.dtype == float else array


def _math(function: Callable[..., object], *arguments: Any) -> object:
    if not _holds_proxy(arguments):
        return function(*arguments)
    if function is math.log and len(arguments) == 2:
        return np.log(arguments[0]) / np.log(arguments[1])
    for module in (jnp, jax.scipy.special):
        if hasattr(module, function.__name__):
            return lifted(getattr(module, function.__name__))(*arguments)
    return function(*arguments)
