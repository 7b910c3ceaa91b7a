"""What the discrete solvers account for."""

from msgpass.circuit import Circuit
from msgpass.core import Edge, Unit
from msgpass.core.errors import InputError
from msgpass.engine.blueprint import Blueprint
from msgpass.solvers.claims import Claims
from msgpass.units.categorical.conditional import Conditional
from msgpass.units.categorical.emission import Emission
from msgpass.units.categorical.likelihood import Likelihood
from msgpass.units.categorical.outcome import Control, Outcome, SoftOutcome
from msgpass.units.categorical.potential import Potential
from msgpass.units.categorical.state import Categorical
from msgpass.units.categorical.transition import Transition
from msgpass.units.continuous.signal import Input, Observation

_ADVICE = (
    "Filter it with mp.run. Whole records take a circuit that is all categorical or all continuous, in which a slow "
    "state is a Transition(every=n)."
)


def takers_of(circuit: Circuit, call: str, *, whole: bool = False) -> dict[str, Unit]:
    """The units that take data, once `call` has accounted for the circuit.

    A sweep sends the circuit's own messages, so a link between a state and its factor may be cut or scaled. A call that
    reads the tables as a model needs every link `whole`.
    """
    blueprint = Blueprint.of(circuit)
    if ("discrete", whole) in circuit.cache:
        return blueprint.takers
    claims, units, edges = Claims(blueprint.wiring), blueprint.units, blueprint.wiring.edges
    states = claims.units(Categorical)
    factors = claims.units(Likelihood, Transition, Conditional, Potential, Emission)
    sources = claims.units(Outcome, SoftOutcome, Control, Observation, Input)
    partners = {(edge.target, edge.target_port): edge.source for edge in edges}

    def is_link(edge: Edge) -> bool:
        """From a state or a source into a factor, or that factor's answer from the same port."""
        if edge.target in factors:
            return edge.source in states | sources and not (whole and (edge.weight != 1).any())
        is_answer = edge.source in factors and partners.get((edge.source, edge.source_port), edge.target) == edge.target
        return is_answer and (edge.target in sources or (edge.target in states and not (whole and edge.weight != 1)))

    claims.edges(is_link)
    for name in sorted(factors) if whole else ():
        heard = sorted(edges[index].target_port for index in blueprint.routes.incoming[name])
        answered = [edges[index].source_port for index in blueprint.routes.sent_by([name], to=list(states))]
        ports = units[name].inputs
        if heard != sorted(ports) or sorted(answered) != sorted(port for port in ports if ports[port].reply):
            claims.lacks(f"it needs the model whole, but an edge of {name!r} is cut or added")
    claims.require_all(call, _ADVICE)
    if not states:
        raise InputError(f"{call} needs a hidden state, and the circuit has none.")
    circuit.cache["discrete", whole] = True
    return blueprint.takers
