"""What the Gaussian solvers account for."""

from typing import Literal

from msgpass.core import Edge
from msgpass.engine.wiring import Wiring
from msgpass.solvers.claims import Claims
from msgpass.solvers.gaussian.layout import Layout
from msgpass.units.continuous.action import Action
from msgpass.units.continuous.error import Error
from msgpass.units.continuous.parameter import LogPrecision, Parameter
from msgpass.units.continuous.signal import Input, Observation
from msgpass.units.continuous.state import State
from msgpass.units.continuous.world import World


def gaussian_claims(wiring: Wiring, teaching: Literal["any", "weighted", "exact"]) -> Claims:
    """The claims of a state-space model. `teaching` says which edges from errors into learned units are understood.

    "any": all of them, since `Kalman` leaves them to its learner. "weighted": those that are scaled by a number or cut,
    as the ideal learner allows. "exact": only the true gradient, which a posterior from a whole record needs.
    """
    claims, learned = Claims(wiring), set(wiring.learned)
    states, errors = claims.units(State), claims.units(Error)
    parameters, known = claims.units(Parameter, LogPrecision), claims.units(Observation, Input, Action, World)
    claims.loops(states, "drift")
    claims.loops(errors, "self")
    claims.links(states | learned if teaching == "exact" else states, errors)

    given = known | (parameters - learned if teaching == "exact" else parameters)
    claims.edges(lambda edge: edge.source in given and edge.target in errors and edge.target_port != "self")
    # These units follow their own messages, or none: an action, a world with its sensors, and a frozen value.
    unsolved = known | (parameters if teaching == "any" else parameters - learned)
    claims.edges(lambda edge: edge.target in unsolved)
    claims.paces(unsolved)
    # No evidence is lost between a learned unit's updates, so a slower clock leaves its posterior as it is.
    claims.paces(
        name for name, pace in wiring.paces.items() if name in learned and (teaching != "exact" or not pace.when)
    )

    layout = Layout(wiring.by_name, wiring.edges)
    read = {(edge.source, edge.target, edge.target_port) for edge in wiring.edges}

    def is_weighted_answer(edge: Edge) -> bool:
        """The filter leaves priors out, so it cannot account for one that couples a learned unit to another unit."""
        is_answer = edge.target in learned and (edge.target, edge.source, edge.source_port) in read
        is_prior = edge.source in layout.errors and layout.errors[edge.source].is_prior
        return is_answer and not edge.weight.ndim and not (is_prior and layout.sources(edge.source) != {edge.target})

    if teaching == "weighted":
        claims.edges(is_weighted_answer)
    for name, error in layout.errors.items():
        compared = layout.compared(name)
        moving = sorted({edge.source for edge in compared} & states)
        if not compared or not all(edge.weight.any() for edge in compared):
            claims.lacks(f"the edge that brings {name!r} the value that it compares is lesioned")
        elif error.compared_port == "motion" and moving and name not in layout.motions.values():
            claims.lacks(f"the motion of {moving[0]!r} must have one prediction of its own, and {name!r} is not that")
    return claims


def advice(wiring: Wiring) -> str:
    """The call that works for a circuit that a Gaussian solver refuses."""
    rule = 'mp.Flow(learning="local")' if wiring.learned else "mp.Flow()"
    return f"Run it under {rule}, which can."
