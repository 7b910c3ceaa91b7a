"""A quick proof that nothing a function reads from outside has changed, so that each step need not call it again."""

from __future__ import annotations

import functools
import types
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from msgpass.tracing.namespace import LIBRARIES, library_of, names_read


class Surroundings:
    def __init__(self, function: Any) -> None:
        self._bindings: list[tuple[Callable[[], Any], Any]] = []  # how to look a name up, and what it held
        self._arrays: list[tuple[np.ndarray, bytes]] = []
        self._complete = self._follow(function, set())

    def is_unchanged(self) -> bool:
        """False also where the function reads something that cannot be watched, such as an object's attributes."""
        for look_up, value in self._bindings:
            if look_up() is not value:
                return False
        for array, content in self._arrays:
            if array.tobytes() != content:
                return False
        return self._complete

    def _follow(self, value: Any, seen: set[int]) -> bool:
        if isinstance(value, np.ndarray):
            self._arrays.append((value, value.tobytes()))
            return value.dtype != object
        if isinstance(value, int | float | str | np.number | jax.Array | None):
            return True
        if isinstance(value, tuple):
            return all(self._follow(item, seen) for item in value)
        if isinstance(value, types.ModuleType | types.FunctionType | np.ufunc) and library_of(value) in LIBRARIES:
            return True
        if not isinstance(value, types.FunctionType) or vars(value) or value.__kwdefaults__:
            return False
        if id(value) in seen:
            return True
        seen.add(id(value))
        scope = value.__globals__
        look_ups = [functools.partial(scope.get, name) for name in names_read(value.__code__) & scope.keys()]
        look_ups += [functools.partial(getattr, cell, "cell_contents") for cell in value.__closure__ or ()]
        try:
            bindings = [(look_up, look_up()) for look_up in look_ups]
        except ValueError:  # a variable of the enclosing function that has no value yet
            return False
        self._bindings += bindings
        return self._follow((value.__defaults__, *(held for _, held in bindings)), seen)
