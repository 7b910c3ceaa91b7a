"""Where edges meet units: what a port accepts, and how it folds the messages that arrive."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
import numpy as np

from msgpass.core.context import Context
from msgpass.core.generalized import with_orders

FEEDBACK_PORT = "input"  # where a belief takes the answers to what it sends


class Edge(NamedTuple):
    """One term of the equations. `sign` is +1 (excitatory) or -1 (inhibitory); `weight` is a number or a matrix."""

    source: str
    target: str
    sign: int
    weight: Any
    source_port: str
    target_port: str


@dataclass(frozen=True)
class Port:
    """Carries continuous values of shape (orders, size). Missing orders read 0, and extra ones are dropped."""

    family: ClassVar[str] = "continuous"

    shape: tuple[int, ...]
    # An input with a fixed sign takes only edges of that sign, and its unit applies the sign: a prediction is
    # subtracted after f or g is evaluated. Other inputs multiply each message by its edge's sign.
    sign: int | None = None
    reply: int | None = None  # the sign of the edge that answers this input, from the output of the same name
    descends: bool = False  # an output that a factor sends in the backward pass

    def mismatch(self, source: Port, weight: np.ndarray) -> str | None:
        """Why an edge from `source` cannot end here."""
        if source.family != self.family:
            return f"one sends {source.family} messages and the other takes {self.family} ones"
        sent, taken = source.shape[-1], self.shape[-1]
        if weight.ndim == 0 and sent != taken:
            return (
                f"one sends size {sent} and the other takes size {taken}. Make the sizes equal, or map one to the "
                f"other with a weight matrix of shape ({taken}, {sent})"
            )
        if weight.ndim and weight.shape != (taken, sent):
            return f"the weight has shape {weight.shape}, but must be a number or have shape ({taken}, {sent})"
        return None

    def receive(self, value: Any, weight: Any, context: Context) -> Any:
        """A message as it arrives through an edge."""
        value = with_orders(jnp.atleast_2d(value), self.shape[0])
        return value @ weight.T if weight.ndim else value * weight

    def fold(self, signs: Sequence[int], values: Sequence[Any], context: Context) -> Any:
        terms = [value if self.sign or sign > 0 else -value for sign, value in zip(signs, values)]
        return sum(terms[1:], terms[0]) if terms else jnp.zeros(self.shape)

    def display(self, value: Any, context: Context) -> Any:
        """A received message as users see it."""
        return value


class Inbox:
    """The last message on each edge into one unit. `inbox[port]` is their fold; a port with no edges reads 0."""

    def __init__(
        self, ports: Mapping[str, Port], arrivals: Sequence[tuple[Edge, Mapping[str, Any]]], context: Context
    ) -> None:
        self._ports, self.arrivals, self._context = ports, arrivals, context

    def __getitem__(self, port: str) -> Any:
        return self._ports[port].fold([edge.sign for edge in self.edges(port)], self.each(port), self._context)

    def edges(self, port: str) -> list[Edge]:
        return [edge for edge, _ in self.arrivals if edge.target_port == port]

    def each(self, port: str) -> list[Any]:
        """The messages at a port, weighted but not signed."""
        return [
            self._ports[port].receive(message["value"], edge.weight, self._context)
            for edge, message in self.arrivals
            if edge.target_port == port
        ]

    def notes(self, port: str, name: str) -> list[tuple[Edge, Any]]:
        """The notes of one name that came with the messages at a port, each with its edge."""
        return [(edge, sent[name]) for edge, sent in self.arrivals if edge.target_port == port and name in sent]
