"""The sum-product rule, for any factor over categorical states."""

from __future__ import annotations

import functools
from collections import OrderedDict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from msgpass.core import Array, Builder, Context, Fields, Request, Sample, Skeleton, Unit, checks
from msgpass.core.errors import WiringError, listing, require_known
from msgpass.core.ports import FEEDBACK_PORT, Inbox
from msgpass.units.categorical.algebra import Axis, CategoricalPort, Scope, Table, expectation
from msgpass.units.categorical.node import CategoricalUnit

SENT = "sent:"  # begins the name of the field that holds the message for a port
_OUTSIDE_DOMAIN = 1e100  # the loss of values that have no density. Line searches do arithmetic on it, so it is finite


class Case(NamedTuple):
    """Tables whose product is the factor, at the samples where `holds` is true. The last case is for all others."""

    tables: list[Table]
    holds: Array | bool = True


def ports_for(**groups: str | Sequence[str] | None) -> dict[str, str]:
    """A port for each unit: "given", "given:1" and so on."""
    ports = OrderedDict()  # JAX would sort the keys of a plain dict
    for stem, given in groups.items():
        names = () if given is None else (given,) if isinstance(given, str) else given
        if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
            raise WiringError(f"Expected the name of a unit, or a list of names, not {given!r}.")
        ports.update({f"{stem}:{index}" if index else stem: name for index, name in enumerate(names)})
    return ports


def sent_by(unit: Unit) -> CategoricalPort | None:
    """A unit's first output, if that is categorical."""
    port = next(iter(unit.outputs.values()), None)
    return port if isinstance(port, CategoricalPort) else None


class Factor(CategoricalUnit):
    """To each state it sends its table times what its other states say, summed over their values."""

    role = "factor"
    request: Request  # its `units` names the unit at each port in `variables`
    variables: tuple[str, ...]  # its ports for states and controls, in the order of its table's axes
    sizes: tuple[int, ...]
    child: str | None = None  # the port of the state whose probabilities it gives
    past_ports: tuple[str, ...] = ()  # those that it reads at the sample before
    data_port: str | None = None  # where a likelihood reads its data
    learnable: tuple[str, ...] = ()  # the values that `fit` may learn, under the names that `settings` gives them
    learns_by_default = True
    leads = False  # messages must gather at this factor, and not at one of its states
    stored: tuple[str, ...] = ("converged",)
    identified_by = ["variables", "sizes", "learnable"]
    redefinable = [*CategoricalUnit.redefinable, "refit", "scrambled", "has_collapsed", "draw"]

    # Building

    def attach(self, circuit: Builder) -> None:
        """Declare a port for each state or control that the table has an axis for."""
        units = self.request.units
        inputs, outputs = {}, {}
        for port, name in units.items():
            sent, may_be_known = sent_by(circuit[name]), port != self.child and port not in self.past_ports
            is_known = may_be_known and not circuit[name].sensory  # an outcome may be missing
            if sent is None or sent.carries not in (("belief", "index") if is_known else ("belief",)):
                raise WiringError(f"It needs a unit of kind categorical, but {name!r} is of kind {circuit[name].kind}.")
            sign, is_hidden = +1 if port == self.child and not self.past_ports else -1, sent.carries == "belief"
            inputs[port] = CategoricalPort(sent.shape, sign=sign, reply=+1 if is_hidden else None)
            if is_hidden:
                outputs[port] = inputs[port]
        if not outputs:
            raise WiringError("It needs at least one categorical state.")
        for ports in (self.past_ports, [port for port in units if port == self.child or port not in self.past_ports]):
            if len({units[port] for port in ports}) < len(ports):
                raise WiringError(f"It names a unit twice among {listing(units[port] for port in ports)}.")
        self.variables, self.sizes = tuple(units), tuple(port.shape[0] for port in inputs.values())
        self.inputs, self.outputs = inputs, outputs
        # Learnable values become float arrays: a list or a float would be structure, and integers would round.
        for name in vars(self).keys() & self.learnable:
            setattr(self, name, checks.finite(getattr(self, name), name))

    def wire(self, name: str, circuit: Builder) -> None:
        for value in self.learnable:
            require_known("learnable value", value, self.settings())
        units = self.request.units
        if self.child:
            _refuse_second_prior(circuit, units[self.child], [units[port] for port in self.present_parents])
        for port, unit in units.items():
            circuit.link(unit, name, port)

    @property
    def present_parents(self) -> list[str]:
        return [port for port in self.variables if port != self.child and port not in self.past_ports]

    def scope(self, axes: Mapping[str, Axis]) -> Scope:
        """The axes of its table."""
        return tuple(axes[port] for port in self.variables)

    # Learning from a whole record

    def expected_log(self, found: Fields) -> jax.Array:
        """Its log probability, averaged over the statistics that the E step `found`. This is the Q function of EM."""
        raise NotImplementedError

    def holding(self, values: Fields) -> Self:
        """A twin with other values, which may be traced."""
        unit = self.twin()
        vars(unit).update(values)
        return unit

    def refit(self, names: Collection[str], found: Fields) -> Fields:
        """The M step. By default it climbs `expected_log` by BFGS, and never ends lower than it began."""
        from scipy.optimize import minimize

        start, unravel = ravel_pytree({name: np.asarray(self.settings()[name], float) for name in names})
        skeleton, met_edge = Skeleton(self), False

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal met_edge
            value, slope = _loss_and_slope(skeleton, skeleton.arrays(self), unravel(jnp.asarray(point)), found)
            slope = np.asarray(ravel_pytree(slope)[0])
            if np.isfinite([value, *slope]).all():
                return float(value), slope
            met_edge = True
            return _OUTSIDE_DOMAIN, np.zeros_like(point)

        ends = [np.asarray(start), (search := minimize(loss, start, jac=True, options={"gtol": 1e-7})).x]
        if met_edge and not search.success:
            # A value at the edge of its domain blocks every step along the gradient. Powell's method moves each alone.
            best = min(ends, key=lambda point: loss(point)[0])
            ends.append(minimize(lambda point: loss(point)[0], best, method="Powell", tol=1e-8).x)
        return jax.tree.map(np.asarray, unravel(jnp.asarray(min(ends, key=lambda point: loss(point)[0]))))

    def scrambled(self, names: Collection[str], found: Fields, random: np.random.Generator) -> Fields:
        """Random values to start learning from."""
        raise NotImplementedError

    def has_collapsed(self, found: Fields) -> bool:
        """Whether its likelihood is high only because a state has shrunk onto a few samples."""
        return False

    # Running

    def cases(self, state: Fields, inbox: Inbox, context: Context) -> list[Case]:
        """The factor itself at this sample, in the run's arithmetic."""
        raise NotImplementedError

    @property
    def linked(self) -> tuple[str, ...]:
        """The ports at which its table meets messages about the present sample."""
        detached = [port for port in self.past_ports if port != self.child] if self.place.loopy else []
        return tuple(port for port in self.variables if self.place.links.get(port) and port not in detached)

    @property
    def iterates(self) -> bool:
        """Whether it takes part in the rounds of loopy belief propagation."""
        return bool(self.place.loopy) and len(self.linked) > 1

    @property
    def closes_sample(self) -> bool:
        """Whether it updates once more, when the beliefs are final."""
        return False

    def known(self, inbox: Inbox) -> dict[Axis, Any]:
        """The axes whose values are given."""
        axes = self.place.axes
        return {axes[port]: index for port in self.variables for _, index in inbox.notes(port, "index")}

    def heard(self, port: str, note: str, inbox: Inbox, context: Context) -> list[Table]:
        """From one state: its variable-to-factor message ("others") or its belief ("joint"), over the link's axes."""
        scope = self.place.links[port]
        note = "value" if note == "joint" and scope == (self.place.axes[port],) else note
        return [Table(scope, self.weigh(values, edge, context)) for edge, values in inbox.notes(port, note)]

    def around(self, inbox: Inbox, context: Context, without: str | None = None) -> list[Table]:
        """The variable-to-factor messages from its states. A parent whose edge is cut counts as uniform."""
        tables = [t for port in self.linked if port != without for t in self.heard(port, "others", inbox, context)]
        cut = [port for port in self.present_parents if port in self.place.cut and port != without]
        return tables + [self.arithmetic(context).flat((self.place.axes[port],)) for port in cut]

    def contract(
        self,
        cases: Sequence[Case],
        tables: list[Table],
        keep: Scope,
        known: Mapping[Axis, Array | int],
        context: Context,
    ) -> jax.Array:
        """The product of the factor and some more tables, over the axes to keep."""
        arithmetic = self.arithmetic(context)
        pinned = [arithmetic.certain(axis, known[axis]) for axis in keep if axis in known]
        results = [arithmetic.contract([t.at(known) for t in case.tables + tables] + pinned, keep) for case in cases]
        result = results[-1]
        for case, special in reversed(list(zip(cases, results[:-1]))):
            result = jnp.where(case.holds, special, result)
        return result

    def belief(self, keep: Scope, state: Fields, inbox: Inbox, context: Context) -> Array:
        """The belief about some of its axes, once the states have answered."""
        arithmetic, alone = self.arithmetic(context), len(self.linked) == 1 and self.linked[0] not in self.place.cut
        if alone and set(keep) <= set(self.place.links[self.linked[0]]):
            values = arithmetic.contract(self.heard(self.linked[0], "joint", inbox, context), keep)
            return arithmetic.normalised(values) if self.place.weighted else values
        if len(self.variables) == 1:
            return arithmetic.flat(keep).values
        cases, around = self.cases(state, inbox, context), self.around(inbox, context)
        return arithmetic.normalised(self.contract(cases, around, keep, self.known(inbox), context))

    def start(self, context: Context) -> Fields:
        return self._uniform_messages(context)

    def _uniform_messages(self, context: Context) -> Fields:
        state = {SENT + port: self.arithmetic(context).ones(self.place.links[port]) for port in self.linked}
        return state | ({"change": jnp.array(jnp.inf), "rounds": jnp.array(0)} if self.iterates else {})

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        return state | (self._uniform_messages(context) if self.iterates else {})

    def messages(self, ports: Sequence[str], state: Fields, inbox: Inbox, context: Context) -> Fields:
        cases, known, links = self.cases(state, inbox, context), self.known(inbox), self.place.links
        return {SENT + p: self.contract(cases, self.around(inbox, context, p), links[p], known, context) for p in ports}

    def update(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        messages = self.messages(self.linked, state, inbox, context)
        return state | (self._damped(messages, state, context) if self.iterates else messages)

    def _damped(self, messages: Fields, state: Fields, context: Context) -> Fields:
        """Logs are mixed, so that a hard zero is not softened. A change is relative to the size of the log."""
        assert self.place.loopy is not None
        arithmetic, damping = self.arithmetic(context), self.place.loopy.damping
        mixed, changes = {}, []
        for name, new in messages.items():
            old = state[name]
            new = mixed[name] = arithmetic.normalised((1 - damping) * new + arithmetic.power(old, damping))
            changes.append(jnp.where(new == old, 0.0, jnp.abs(new - old) / (1 + jnp.abs(jnp.maximum(new, old)))).max())
        return mixed | {"change": jnp.array(changes).max(), "rounds": state["rounds"] + 1}

    def is_restless(self, state: Fields) -> Array | bool:
        if not (self.iterates and (loopy := self.place.loopy)):
            return False
        return (state["change"] > loopy.tolerance) & (state["rounds"] < loopy.rounds)

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Fields:
        arithmetic, own = self.arithmetic(context), (self.place.axes[port],)
        if port not in self.linked:
            return {"value": arithmetic.ones(own)}
        scope, table = self.place.links[port], state[SENT + port]
        if scope == own:
            return {"value": table}
        return {"value": arithmetic.contract([Table(scope, table)], own), "table": table}

    def accuracy(self, state: Fields, inbox: Inbox, context: Context) -> jax.Array:
        """The expected log likelihood of the data."""
        arithmetic, scope = self.arithmetic(context), self.scope(self.place.axes)
        likelihood = self.contract(self.cases(state, inbox, context), [], scope, self.known(inbox), context)
        belief = self.belief(scope, state, inbox, context)
        return expectation(arithmetic.to_probability(belief), arithmetic.to_log(likelihood))

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        report = self.free_energy_terms(state, inbox, context)
        if self.iterates and (loopy := self.place.loopy):
            report |= {"converged": state["change"] <= loopy.tolerance, "rounds": state["rounds"]}
        if self.data_port:
            report["accuracy"] = self.accuracy(state, inbox, context)
        if "complexity" in report:
            report["complexity"] += report.get("accuracy", 0.0)
        return report

    def free_energy_terms(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        """Its part of the Bethe free energy, -ln evidence = -Σ ln Z_state - Σ ln Z_factor + Σ ln Z_link."""
        arithmetic, energy, expected = self.arithmetic(context), jnp.zeros(()), jnp.zeros(())
        for port in self.linked:
            sent = Table(self.place.links[port], state[SENT + port])
            if others := self.heard(port, "others", inbox, context):
                belief, total = arithmetic.split(arithmetic.product([sent, *others], sent.scope))
                energy += arithmetic.to_log(total)
                expected += expectation(arithmetic.to_probability(belief), arithmetic.to_log(sent.values))
        if len(self.linked) <= 1:
            return {"complexity": -expected} if not self.data_port or len(self.variables) > 1 else {}
        cases, around = self.cases(state, inbox, context), self.around(inbox, context)
        energy -= arithmetic.to_log(self.contract(cases, around, (), self.known(inbox), context))
        return {"energy": energy, "complexity": energy - expected}

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> Array | int:
        return 0


@functools.partial(jax.jit, static_argnums=0)
def _loss_and_slope(
    skeleton: Skeleton, arrays: list[Array], learned: Fields, found: Fields
) -> tuple[jax.Array, Fields]:
    return jax.value_and_grad(lambda values: -skeleton.fill(arrays).holding(values).expected_log(found))(learned)


def _refuse_second_prior(circuit: Builder, state: str, parents: list[str]) -> None:
    def prior_of(name: str) -> str | None:
        edges = (edge for edge in circuit.edges(target=name) if edge.target_port == FEEDBACK_PORT)
        return next((e.source for e in edges if getattr(circuit[e.source], "child", None) == e.source_port), None)

    if other := prior_of(state):
        raise WiringError(
            f"{state!r} already takes its probabilities from {other!r}. Give that unit's table an axis for each "
            "parent, or add a soft constraint with mp.Potential."
        )
    seen = set()
    while parents:
        if (name := parents.pop()) == state:
            raise WiringError(
                f"It would make {state!r} depend on itself within one sample. Let one of the states in that circle "
                "depend on the sample before, with Transition(previous=...)."
            )
        if name not in seen and (factor := prior_of(name)):
            seen.add(name)
            unit = circuit[factor]
            assert isinstance(unit, Factor)
            parents += [e.source for e in circuit.edges(target=factor) if e.target_port in unit.present_parents]
