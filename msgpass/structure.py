"""Split any description into its structure, which is compiled, and its numbers, which are passed in."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.errors import InputError

# Each argument of a compiled call costs about as much as copying this many numbers.
_OWN_ARGUMENT_SIZE = 2048


class Structured:
    """An object whose array attributes are numbers to the compiler, and whose other attributes are structure."""

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(cls, cls._flatten, cls._unflatten)

    def _flatten(self) -> tuple[list[Any], tuple[str, ...]]:
        names = tuple(sorted(name for name in vars(self) if name != "_sealed"))
        return [vars(self)[name] for name in names], names

    @classmethod
    def _unflatten(cls, names: tuple[str, ...], values: Sequence[Any]) -> Self:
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

    def __setattr__(self, name: str, value: Any) -> None:
        if "_sealed" in vars(self):
            raise AttributeError(f"A unit in a circuit cannot be changed. Use circuit.with_values(name, {name}=...).")
        super().__setattr__(name, value)


class Skeleton:
    """A tree without its arrays. Trees with equal skeletons share compiled code.

    Its numbers travel packed: one vector of all the small arrays, then each large array.
    """

    def __init__(self, tree: Any) -> None:
        self._layout: Any
        leaves, self._layout = jax.tree.flatten(tree)
        self._leaves = tuple(
            jax.ShapeDtypeStruct(leaf.shape, leaf.dtype) if isinstance(leaf, np.ndarray | jax.Array) else leaf
            for leaf in leaves
        )
        self._hash = hash((self._layout, self._leaves))
        self.slots = [leaf for leaf in self._leaves if _is_slot(leaf)]

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Skeleton) and (self._layout, self._leaves) == (other._layout, other._leaves)

    @property
    def packed_slots(self) -> list[jax.ShapeDtypeStruct]:
        small = sum(slot.size for slot in self.slots if not _is_large(slot))
        return [jax.ShapeDtypeStruct((small,), np.float64), *filter(_is_large, self.slots)]

    def arrays(self, tree: Any) -> list[Any]:
        """The arrays of a tree that has this skeleton."""
        pairs = zip(self._layout.flatten_up_to(tree), self._leaves)
        arrays = [(leaf, slot) for leaf, slot in pairs if _is_slot(slot)]
        for leaf, slot in arrays:
            if np.shape(leaf) != slot.shape:
                raise InputError(f"A unit's state or message changed shape, from {slot.shape} to {np.shape(leaf)}.")
        return [leaf if isinstance(leaf, np.ndarray) else jnp.asarray(leaf, slot.dtype) for leaf, slot in arrays]

    def fill(self, arrays: Sequence[Any]) -> Any:
        """The tree that holds these arrays."""
        rest = iter(arrays)
        return self._layout.unflatten(next(rest) if _is_slot(leaf) else leaf for leaf in self._leaves)

    def join(self, arrays: Sequence[Any], xp: Any = jnp) -> list[Any]:
        small = [xp.ravel(array).astype(float) for array in arrays if not _is_large(array)]
        return [xp.concatenate([xp.zeros(0), *small]), *filter(_is_large, arrays)]

    def split(self, packed: Sequence[Any]) -> list[Any]:
        small, large, offset, arrays = packed[0], iter(packed[1:]), 0, []
        for slot in self.slots:
            if _is_large(slot):
                arrays.append(next(large))
            else:
                arrays.append(small[offset : offset + slot.size].reshape(slot.shape).astype(slot.dtype))
                offset += slot.size
        return arrays

    def pack(self, tree: Any, xp: Any = jnp) -> list[Any]:
        return self.join(self.arrays(tree), xp)

    def unpack(self, packed: Sequence[Any]) -> Any:
        return self.fill(self.split(packed))


def _is_slot(leaf: Any) -> bool:
    return isinstance(leaf, jax.ShapeDtypeStruct)


def _is_large(array: Any) -> bool:
    return array.size >= _OWN_ARGUMENT_SIZE
