"""A JAX value that behaves as a NumPy array, so that NumPy calls on it are traced."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterator
from types import ModuleType
from typing import Any

import jax
import jax.numpy as jnp
import jax.scipy.special
import numpy as np


class UntraceableError(TypeError):
    """Says what to write instead."""


class Proxy(np.lib.mixins.NDArrayOperatorsMixin):
    """Mutable, and sliced into live views, as a NumPy array is."""

    def __init__(self, value: Any, parent: Proxy | None = None, index: object = None) -> None:
        self._value, self._parent, self._index = value, parent, index

    @property
    def value(self) -> jax.Array:
        return self._value if self._parent is None else self._parent.value[self._index]

    def assign(self, value: jax.Array) -> None:
        if self._parent is None:
            self._value = value
        else:
            self._parent[self._index] = value

    def __getitem__(self, index: object) -> Proxy:
        index = _as_index(index)
        value = self.value[index]
        parts = index if isinstance(index, tuple) else (index,)
        is_view = value.ndim > 0 and all(isinstance(part, int | np.integer | slice) for part in parts)
        return Proxy(None, self, index) if is_view else Proxy(value)

    def __setitem__(self, index: Any, value: Any) -> None:
        index, value = _as_index(index), unwrap(value)
        if isinstance(index, jax.Array) and index.dtype == bool and jnp.ndim(value) == 0:
            self.assign(jnp.where(index, value, self.value))
            return
        positions = np.arange(self.size).reshape(self.shape)[index]
        value = jnp.reshape(value, ()) if positions.ndim == 0 else value
        # A selection rather than a scatter, which compiled loops handle slowly.
        source = np.full(self.size, -1)
        source[positions.ravel()] = np.arange(positions.size)
        new = jnp.broadcast_to(value, positions.shape).ravel()
        new = new[0] if new.size == 1 else new[source].reshape(self.shape)
        self.assign(jnp.where(source.reshape(self.shape) >= 0, new, self.value))

    def __len__(self) -> int:
        return len(self.value)

    def __iter__(self) -> Iterator[Proxy]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> bool:
        raise UntraceableError(
            "it branches on a value (if, and, or, min or max). Write np.where(condition, a, b), "
            "np.minimum(a, b) or np.maximum(a, b) instead"
        )

    def __float__(self) -> float:
        raise UntraceableError(
            "it turns a value into a plain Python number, which has no derivative. Leave out float() and int(), "
            "and build the result with np.array([...])"
        )

    __int__ = __index__ = item = tolist = __float__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if isinstance(getattr(np, name, None), np.ufunc) and not hasattr(np.ndarray, name):
            return functools.partial(getattr(np, name), self)  # NumPy calls element.sin() inside object arrays
        attribute = getattr(self.value, name)
        return lifted(attribute) if callable(attribute) else wrap(attribute)

    def __array_ufunc__(
        self, ufunc: np.ufunc, method: str, *inputs: object, out: Any = None, **options: object
    ) -> object:
        function = _counterpart(ufunc.__name__, jnp, jax.scipy.special)
        if ufunc is np.power and isinstance(inputs[1], float) and inputs[1].is_integer():
            inputs = (inputs[0], int(inputs[1]))  # x**2.0 has a second derivative at 0 only as an integer power
        result = lifted(function if method == "__call__" else getattr(function, method))(*inputs, **options)
        if out is not None and isinstance(out[0], Proxy) and out[0].ndim:
            out[0].assign(result.value)
            return out[0]
        return result

    def __array_function__(self, function: Callable[..., object], _: object, arguments: tuple, options: dict) -> object:
        module = operator.attrgetter(function.__module__)(jax) if function.__module__.count(".") < 2 else jnp
        return lifted(_counterpart(function.__name__, module))(*arguments, **options)


def _as_index(index: object) -> Any:
    if isinstance(index, tuple):
        return tuple(_as_index(part) for part in index)
    return np.array(index) if isinstance(index, list) else unwrap(index)


def _counterpart(name: str, *modules: ModuleType) -> Callable[..., object]:
    for module in modules:
        if hasattr(module, name):
            return getattr(module, name)
    raise UntraceableError(f"{name} has no traceable version. Write it with functions that jax.numpy also has")


def unwrap(value: object) -> Any:
    """JAX's form of a proxy, or of a list or object array that holds some."""
    if isinstance(value, Proxy):
        return value.value
    if isinstance(value, np.ndarray) and value.dtype == object:
        return jnp.array(unwrap(value.tolist()))
    if isinstance(value, list | tuple):
        return [unwrap(item) for item in value] if isinstance(value, list) else tuple(map(unwrap, value))
    return value


def wrap(value: object) -> object:
    if isinstance(value, list | tuple):
        return tuple(wrap(item) for item in value)
    return Proxy(value) if isinstance(value, jax.Array) else value


def lifted(function: Callable[..., object]) -> Callable[..., Any]:
    """A JAX function that takes and returns proxies."""

    def call(*arguments: object, **options: object) -> object:
        arguments, options = unwrap(arguments), {name: unwrap(value) for name, value in options.items()}
        try:
            return wrap(function(*arguments, **options))
        except TypeError:  # NumPy takes a list wherever it takes an array; JAX does not
            return wrap(function(*(_as_array(argument) for argument in arguments), **options))

    return call


def _as_array(argument: object) -> object:
    if not isinstance(argument, list | tuple):
        return argument
    try:
        return jnp.array(argument)
    except (TypeError, ValueError):  # ragged, as the parts given to concatenate are
        return [_as_array(part) for part in argument]
