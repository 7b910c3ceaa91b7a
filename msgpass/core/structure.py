"""Split any description into its structure, which is compiled, and its numbers, which are passed in."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any, ClassVar, Self, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core.errors import InputError
from msgpass.core.types import Array

# Each argument of a compiled call costs about as much as copying this many numbers.
_OWN_ARGUMENT_SIZE = 2048
_NOTHING = np.zeros(0)
Item = TypeVar("Item")


class Structured:
    """A JAX pytree of its attributes. Arrays are arguments of compiled code, and all others are compiled in."""

    identified_by: ClassVar[list[str]] = []  # adds to those of its base classes. Files store these names
    derived: ClassVar[list[str]] = []  # attributes that follow from the others, and so never identify it

    def identity(self) -> dict[str, object]:
        """The values that must be the same for a saved run to resume, by the names under which files store them.

        A class with no `identified_by` of its own is identified by all its attributes but the `derived` ones.
        """
        if "identified_by" not in vars(type(self)):
            return {name: value for name, value in vars(self).items() if name not in (*self.derived, "_sealed")}
        declared = {name for base in type(self).__mro__ for name in vars(base).get("identified_by", ())}
        return {name: value for name, value in vars(self).items() if name in declared}

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    def _flatten(self) -> tuple[list[Any], tuple[str, ...]]:
        attributes = vars(self)
        names = tuple(sorted(attributes.keys() - {"_sealed"}))
        return [attributes[name] for name in names], names

    @classmethod
    def _unflatten(cls, names: tuple[str, ...], values: Sequence[object]) -> Self:
        instance = object.__new__(cls)
        vars(instance).update(zip(names, values))
        return instance

    def copy(self) -> Self:
        """A copy that may be changed, with arrays of its own."""
        return jax.tree.map(lambda leaf: np.array(leaf) if isinstance(leaf, np.ndarray) else leaf, self)

    def seal(self) -> Self:
        """Forbid changes, which compiled runs would not see."""
        for leaf in jax.tree.leaves(self):
            if isinstance(leaf, np.ndarray):
                leaf.flags.writeable = False
        vars(self)["_sealed"] = True
        return self

    def __setattr__(self, name: str, value: object) -> None:
        if "_sealed" in vars(self):
            raise AttributeError(f"A unit in a circuit cannot be changed. Use circuit.with_values(name, {name}=...).")
        super().__setattr__(name, value)


class Skeleton:
    """A pytree without the values of its arrays. Trees with equal skeletons share compiled code.

    Its numbers travel packed: one vector of all the small arrays, then each large array.
    """

    def __init__(self, tree: object) -> None:
        self._layout: Any
        leaves, self._layout = jax.tree.flatten(tree)
        self._places = [index for index, leaf in enumerate(leaves) if isinstance(leaf, np.ndarray | jax.Array)]
        for index in self._places:
            leaves[index] = _slot(leaves[index].shape, leaves[index].dtype)
        self._leaves = tuple(leaves)
        self._hash = hash((self._layout, self._leaves))
        self.slots = [leaves[index] for index in self._places]
        self._sizes = [math.prod(slot.shape) for slot in self.slots]

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Skeleton) and (self._layout, self._leaves) == (other._layout, other._leaves)

    @property
    def packed_slots(self) -> list[jax.ShapeDtypeStruct]:
        small = sum(size for size in self._sizes if size < _OWN_ARGUMENT_SIZE)
        return [jax.ShapeDtypeStruct((small,), np.float64), *self._large(self.slots)]

    def arrays(self, tree: object) -> list[Array]:
        """The arrays of a tree that has this skeleton."""
        leaves, arrays = self._layout.flatten_up_to(tree), []
        for index, slot in zip(self._places, self.slots):
            arrays.append(
                leaves[index] if type(leaves[index]) is np.ndarray else jnp.asarray(leaves[index], slot.dtype)
            )
            if arrays[-1].shape != slot.shape:
                raise InputError(f"A unit's state or message changed shape, from {slot.shape} to {arrays[-1].shape}.")
        return arrays

    def fill(self, arrays: Sequence[Array]) -> Any:
        """The tree that holds these arrays."""
        leaves = list(self._leaves)
        for index, array in zip(self._places, arrays):
            leaves[index] = array
        return self._layout.unflatten(leaves)

    def join(self, arrays: Sequence[Array], xp: ModuleType = jnp) -> list[Any]:
        small = [array.ravel() for array, size in zip(arrays, self._sizes) if size < _OWN_ARGUMENT_SIZE]
        return [xp.concatenate([_NOTHING, *small], dtype=float), *self._large(arrays)]

    def split(self, packed: Sequence[Array]) -> list[Array]:
        small, large, offset, arrays = packed[0], iter(packed[1:]), 0, []
        for slot, size in zip(self.slots, self._sizes):
            if size >= _OWN_ARGUMENT_SIZE:
                arrays.append(next(large))
            else:
                arrays.append(small[offset : offset + size].reshape(slot.shape).astype(slot.dtype))
                offset += size
        return arrays

    def pack(self, tree: object, xp: ModuleType = jnp) -> list[Any]:
        return self.join(self.arrays(tree), xp)

    def unpack(self, packed: Sequence[Array]) -> Any:
        return self.fill(self.split(packed))

    def _large(self, arrays: Sequence[Item]) -> list[Item]:
        return [array for array, size in zip(arrays, self._sizes) if size >= _OWN_ARGUMENT_SIZE]


_slot = functools.lru_cache(1024)(jax.ShapeDtypeStruct)


def end_to_end(sizes: Mapping[Item, int]) -> dict[Item, slice]:
    """Where each of some parts lies, once they are joined into one vector."""
    return {key: slice(end - sizes[key], end) for key, end in zip(sizes, itertools.accumulate(sizes.values()))}
