"""What categorical states and factors share: a place in the graph, which they are given before a run."""

from __future__ import annotations

import functools
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Self

import jax

from msgpass.core import Context, Edge, Fields, Inbox, Unit
from msgpass.core.errors import InputError
from msgpass.units.categorical.algebra import Arithmetic, Axis, Scope, arithmetic_of

LARGEST_TABLE = 2**26  # entries: half a gigabyte


@dataclass(frozen=True)
class Propagation:
    """Whether inference is exact, and the settings of loopy belief propagation where it is not."""

    exact: bool | None = None
    damping: float = 0.3
    tolerance: float = 1e-8
    rounds: int = 300


@dataclass(frozen=True)
class Place:
    """A unit's links are named by port in a factor, and by (factor, port) in a state."""

    loopy: Propagation | None  # None where inference is exact
    axes: dict[str, Axis]  # what each port stands for
    links: dict[Hashable, Scope]  # the axes of the messages on each link; none where the link closes a loop
    parent: Hashable | None = None  # the link towards the root
    cut: tuple[str, ...] = ()  # ports whose incoming edge is cut
    weighted: bool = False  # an incoming edge has a weight other than 1
    has_prior: bool = True
    memories: dict[str, Scope] = field(default_factory=dict)  # by port, the states whose last belief is kept here

    def __hash__(self) -> int:
        return hash((self.parent, len(self.links)))


class CategoricalUnit(Unit):
    """A categorical state or factor."""

    place: Place

    def twin(self) -> Self:
        """A copy that may be changed, and that shares the arrays."""
        return jax.tree.map(lambda leaf: leaf, self)

    def varied(self, variants: tuple[type[Variant], ...]) -> Self:
        """A twin, with those variants mixed in that apply to its class."""
        unit = self.twin()
        unit.__class__ = _with_variants(type(self), variants)  # type: ignore[arg-type]
        return unit

    def take_place(self, place: Place) -> None:
        self.place = place

    def is_simple(self) -> bool:
        """Whether it can run in probabilities."""
        return True

    def arithmetic(self, context: Context) -> Arithmetic:
        return arithmetic_of(context)

    def weigh(self, values: jax.Array, edge: Edge, context: Context) -> jax.Array:
        """A message raised to the power of its edge's weight."""
        return self.arithmetic(context).power(values, edge.weight) if self.place.weighted else values

    def free_energy_terms(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        """Its "energy" and its "complexity", where it has them."""
        return {}


class Variant(CategoricalUnit):
    """Changes some rules of one kind of unit, for one sweep over a record. The units themselves only filter.

    A variant also derives from the kind that it changes, and is mixed in ahead of each such unit's own class.
    """


class Variable(CategoricalUnit):
    """A hidden state. The settings of the whole graph are read from whichever state holds them."""

    size: int
    variants: tuple[type[Variant], ...] = ()
    propagation = Propagation()


@functools.cache
def _with_variants(kind: type, variants: tuple[type, ...]) -> type:
    def changes(variant: type) -> type:
        return next(base for base in variant.__mro__ if not issubclass(base, Variant))

    suited = [variant for variant in variants if issubclass(kind, changes(variant))]
    return type(kind.__name__, (*suited, kind), {}) if suited else kind


def refuse_large(entries: int, what: str, mend: str) -> None:
    if entries > LARGEST_TABLE:
        amount = f"{entries:,}" if entries < 1e15 else f"about 1e{len(str(entries)) - 1}"
        raise InputError(f"{what} would have {amount} entries, past the limit of {LARGEST_TABLE:,}. {mend}")
