"""A quick proof that nothing a function reads from outside has changed, so that each step need not call it again."""

import functools
import types
from collections.abc import Callable

import jax
import numpy as np

from msgpass.tracing.namespace import LIBRARIES, library_of, names_read


class Surroundings:
    """The globals, closure variables and defaults that a function reads, followed through the functions it calls."""

    def __init__(self, function: object) -> None:
        self._bindings: list[tuple[Callable[[], object], object]] = []  # how to look a name up, and what it held
        self._arrays: list[tuple[np.ndarray, bytes]] = []
        self._complete = self._follow(function, set())
        # Whether the answer could depend on anything but the arguments and the numerical libraries.
        held = (value for _, value in self._bindings)
        self.may_change = not self._complete or bool(self._arrays) or not all(map(_is_library, held))

    def is_unchanged(self) -> bool:
        """False also where the function reads something that cannot be watched, such as an object's attributes."""
        for look_up, value in self._bindings:
            if look_up() is not value:
                return False
        for array, content in self._arrays:
            if array.tobytes() != content:
                return False
        return self._complete

    def _follow(self, value: object, seen: set[int]) -> bool:
        if isinstance(value, np.ndarray):
            self._arrays.append((value, value.tobytes()))
            return value.dtype != object
        if isinstance(value, int | float | str | np.number | jax.Array | None) or _is_library(value):
            return True
        if isinstance(value, tuple):
            return all(self._follow(item, seen) for item in value)
        if not isinstance(value, types.FunctionType) or vars(value):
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
        defaults = value.__defaults__, *(value.__kwdefaults__ or {}).values()
        return self._follow((defaults, *(held for _, held in bindings)), seen)


def _is_library(value: object) -> bool:
    """Whether it is a module, function or class of a numerical library, and not an object that may hold numbers."""
    return library_of(value) in LIBRARIES and hasattr(value, "__name__") and not isinstance(value, types.MethodType)
