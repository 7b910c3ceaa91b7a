"""What a unit is given to write its equation with. `viz` implements it, and units never import `viz`."""

from typing import Literal, Protocol

TRANSPOSED = r"^{\mathsf{T}}"

# How the rule in force moves a unit:
#   "flow"    at the unit's own `rates`
#   "step"    along its velocity between samples, and by its gain times its messages at each
#   "rest"    to where its messages cancel
#   "filter"  by a Kalman filter, which reads the model and not the messages
#   "newton"  by a Newton step on the messages so far (the local learner)
#   "model"   by a Newton step on a Kalman filter's log likelihood (the ideal learner)
#   None      not known: no learner is named, or the rule is a user's own
Mover = Literal["flow", "step", "rest", "filter", "newton", "model"] | None


class Writer(Protocol):
    """The symbols of one unit in its circuit, and the terms for the edges that reach it, as matplotlib's TeX.

    A term takes its edge's colour, so it is typeset apart from the text around it and cannot stand inside braces.
    A `port` that ends in a colon means all the ports whose names begin so, and none means every port.
    """

    symbol: str  # of the unit itself: μ̃ₓ, ξ̃ₓ, s or A
    letter: str  # of the variable that it stands for or predicts
    function: str  # of a factor: f̃, g̃ or its table
    child: str  # the symbol of the variable that a factor predicts
    parents: list[str]  # the symbols of those from which it does so
    moved_by: Mover

    def of(self, name: str) -> "Writer":
        """The writer for another unit."""

    def generalized(self, base: str) -> str:
        """`base` under a tilde, if the unit has several orders of motion."""

    def sum(self, port: str = "") -> str:
        """What `inbox[port]` holds, with a term for each edge; "0" if there is none."""

    def plus(self, port: str = "") -> str:
        """More terms of a sum, each with its edge's sign; "" if there is none."""

    def each(self, port: str = "") -> str:
        """The terms with commas between them."""
