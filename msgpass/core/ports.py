"""Where edges meet units: what a port accepts, and how it folds the messages that arrive."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core.context import Context
from msgpass.core.generalized import with_orders
from msgpass.core.types import Array

FEEDBACK_PORT = "input"  # the port at which a belief receives the factors' replies, such as weighted errors


class Edge(NamedTuple):
    """One signed, weighted connection, which is one term of the equations. `Circuit.connect` makes them.

    Attributes
    ----------
    source, target : str
        The names of the units that send and receive.
    sign : int
        +1 (excitatory) or -1 (inhibitory).
    weight : ndarray
        A number, or a matrix of shape (target size, source size).
    source_port, target_port : str
        The output that it leaves, and the input at which it ends.

    Examples
    --------
    >>> import graphs
    >>> (edge,) = graphs.figure("8.7").edges("x0", "e_y")
    >>> edge.sign, float(edge.weight)
    (-1, 1.0)
    """

    source: str
    target: str
    sign: int
    weight: Any  # an array, but for an edge between populations of units, which holds the weights of many edges
    source_port: str
    target_port: str

    @property
    def ends(self) -> tuple[str, str, str, str]:
        """The source and its port, then the target and its port."""
        return self.source, self.source_port, self.target, self.target_port


@dataclass(frozen=True)
class Port:
    """An input or output of a unit, for continuous messages. An input sums the messages that arrive at it.

    Parameters
    ----------
    shape : tuple of int
        (orders, size). Orders that a message lacks read 0, and extra ones are dropped.
    sign : {+1, -1}, optional
        For an input that takes only edges of this sign, and whose unit applies the sign itself: a prediction is
        subtracted after f or g is evaluated. By default each message is multiplied by its edge's sign.
    reply : {+1, -1}, optional
        For a factor's input: the sign of the edge that `Circuit.link` adds back, from the output of the same name.
    descends : bool, default False
        For a factor's output: it is sent in the backward pass, not the forward one.

    Examples
    --------
    >>> import msgpass as mp
    >>> class Relay(mp.Unit):
    ...     inputs = {"input": mp.Port((1, 2))}
    ...     outputs = {"mean": mp.Port((1, 2))}
    >>> circuit = mp.Circuit()
    >>> _ = circuit.add("y", mp.Observation(2)), circuit.add("relay", Relay())
    >>> circuit.connect("y", "relay").target_port
    'input'
    """

    family: ClassVar[str] = "continuous"

    shape: tuple[int, ...]
    sign: int | None = None
    reply: int | None = None
    descends: bool = False

    def mismatch(self, source: Port, weight: np.ndarray) -> str | None:
        """Why an edge from `source` cannot end here, or None if it can."""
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

    def receive(self, value: Array, weight: Array, context: Context) -> jax.Array:
        """A message as it arrives through an edge."""
        value = with_orders(jnp.atleast_2d(value), self.shape[0])
        return value @ weight.T if weight.ndim else value * weight

    def fold(self, signs: Sequence[int], values: Sequence[jax.Array], context: Context) -> jax.Array:
        """The signed sum of the received messages."""
        terms = [value if self.sign or sign > 0 else -value for sign, value in zip(signs, values)]
        return sum(terms[1:], terms[0]) if terms else jnp.zeros(self.shape)

    def display(self, value: jax.Array, context: Context) -> jax.Array:
        """A received message as users see it."""
        return value


class Inbox:
    """The last message on each edge into one unit. The engine passes one to each of the unit's run methods.

    `inbox[port]` combines the messages at a port, by their signed sum if it is continuous. With no edges it reads 0.

    Parameters
    ----------
    ports : mapping of str to Port
        The unit's inputs.
    arrivals : sequence of (Edge, mapping)
        Each incoming edge with its message: an array under "value", and any notes beside it.
    context : Context
        Passed on to the ports.

    Examples
    --------
    >>> import numpy as np, msgpass as mp
    >>> excites = mp.Edge("a", "c", +1, np.array(2.0), "mean", "input")
    >>> inhibits = mp.Edge("b", "c", -1, np.array(1.0), "mean", "input")
    >>> arrivals = [(excites, {"value": np.array([3.0])}), (inhibits, {"value": np.array([1.0])})]
    >>> mp.Inbox({"input": mp.Port((1, 1))}, arrivals, None)["input"].tolist()
    [[5.0]]
    """

    def __init__(
        self, ports: Mapping[str, Port], arrivals: Sequence[tuple[Edge, Mapping[str, Any]]], context: Context
    ) -> None:
        self._ports, self.arrivals, self._context = ports, arrivals, context

    def __getitem__(self, port: str) -> jax.Array:
        return self._ports[port].fold([edge.sign for edge in self.edges(port)], self.each(port), self._context)

    def edges(self, port: str) -> list[Edge]:
        """The edges that end at a port.

        Parameters
        ----------
        port : str
            One of the unit's inputs.

        Returns
        -------
        list of Edge
        """
        return [edge for edge, _ in self.arrivals if edge.target_port == port]

    def each(self, port: str) -> list[jax.Array]:
        """The separate messages at a port, weighted but not signed.

        Parameters
        ----------
        port : str
            One of the unit's inputs.

        Returns
        -------
        list of jax.Array
            In the order of `edges(port)`.
        """
        return [
            self._ports[port].receive(message["value"], edge.weight, self._context)
            for edge, message in self.arrivals
            if edge.target_port == port
        ]

    def notes(self, port: str, name: str) -> list[tuple[Edge, Any]]:
        """What the senders to a port attached to their messages under one name.

        Parameters
        ----------
        port : str
            One of the unit's inputs.
        name : str
            A key of the dict that their `send` returned.

        Returns
        -------
        list of (Edge, object)
            Edges whose message has no such note are left out.
        """
        return [(edge, sent[name]) for edge, sent in self.arrivals if edge.target_port == port and name in sent]
