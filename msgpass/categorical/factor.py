"""The sum-product rule, for any factor over categorical states."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from msgpass.categorical.algebra import Axis, CategoricalPort, Scope, Table, expectation, union
from msgpass.categorical.node import Node, Place, Task, as_vector
from msgpass.categorical.outcome import Control
from msgpass.categorical.state import Categorical
from msgpass.errors import WiringError, listing
from msgpass.ports import FEEDBACK_PORT, Inbox
from msgpass.unit import Context, Fields, Request, Sample

if TYPE_CHECKING:
    from msgpass.circuit import Circuit

SENT = "sent:"  # begins the name of the field that holds the message for a port


class Case(NamedTuple):
    """Tables whose product is the factor, at the samples where `holds` is true. The last case is for all others."""

    tables: list[Table]
    holds: Any = True


def names_of(given: str | Sequence[str] | None) -> tuple[str, ...]:
    if given is None or isinstance(given, str):
        return () if given is None else (given,)
    if not isinstance(given, list | tuple) or not all(isinstance(name, str) for name in given):
        raise WiringError(f"Expected the name of a unit, or a list of names, not {given!r}.")
    return tuple(given)


def ports_for(**groups: str | Sequence[str] | None) -> dict[str, str]:
    """A port for each unit: "given", "given:1" and so on. JAX would sort the keys of a plain dict."""
    named = ((stem, index, name) for stem, names in groups.items() for index, name in enumerate(names_of(names)))
    return OrderedDict((f"{stem}:{index}" if index else stem, name) for stem, index, name in named)


class Factor(Node):
    """To each state it sends its table times what its other states say, summed over their values."""

    role = "factor"
    request: Request  # its `units` names the unit at each port in `variables`
    variables: tuple[str, ...]  # its ports for states and controls, in the order of its table's axes
    sizes: tuple[int, ...]
    child: str | None = None  # the port of the state whose probabilities it gives
    past_ports: tuple[str, ...] = ()  # those that it reads at the sample before
    data_port: str | None = None  # where a likelihood reads its data
    learnable: tuple[str, ...] = ()

    # Building

    def attach(self, circuit: Circuit) -> None:
        """Declare a port for each state or control that the table has an axis for."""
        units = self.request.units
        inputs, outputs = {}, {}
        for port, name in units.items():
            unit = circuit[name]
            may_be_known = port != self.child and port not in self.past_ports
            if not isinstance(unit, (Categorical, Control) if may_be_known else Categorical):
                raise WiringError(f"It needs a unit of kind categorical, but {name!r} is of kind {unit.kind}.")
            sign = +1 if port == self.child and not self.past_ports else -1
            inputs[port] = CategoricalPort((unit.size,), sign=sign, reply=+1 if isinstance(unit, Categorical) else None)
            if isinstance(unit, Categorical):
                outputs[port] = inputs[port]
        if not outputs:
            raise WiringError("It needs at least one categorical state.")
        for ports in (self.past_ports, [port for port in units if port == self.child or port not in self.past_ports]):
            if len({units[port] for port in ports}) < len(ports):
                raise WiringError(f"It names a unit twice among {listing(units[port] for port in ports)}.")
        self.variables, self.sizes = tuple(units), tuple(port.shape[0] for port in inputs.values())
        self.inputs, self.outputs = inputs, outputs

    def wire(self, name: str, circuit: Circuit) -> None:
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

    def is_simple(self, task: Task) -> bool:
        """Whether it can run in probabilities."""
        return True

    # Learning from a whole record, in NumPy

    def refit(self, names: Collection[str], found: Fields) -> dict[str, Any]:
        """The values that best explain what a counting sweep `found`."""
        raise NotImplementedError

    def scrambled(self, names: Collection[str], found: Fields, random: np.random.Generator) -> dict[str, Any]:
        """Random values to start learning from."""
        raise NotImplementedError

    def has_collapsed(self, found: Fields) -> bool:
        """Whether its likelihood is high only because a state has shrunk onto a few samples."""
        return False

    # Running

    def cases(self, state: Fields, inbox: Inbox, context: Context) -> list[Case]:
        raise NotImplementedError

    @property
    def linked(self) -> tuple[str, ...]:
        """The ports at which its table meets messages about the present sample."""
        detached = [port for port in self.past_ports if port != self.child] if self.place.loopy else []
        return tuple(port for port in self.variables if self.place.links.get(port) and port not in detached)

    @property
    def iterates(self) -> bool:
        return bool(self.place.loopy) and len(self.linked) > 1

    @property
    def closes_sample(self) -> bool:
        """Whether it updates once more, when the beliefs are final."""
        return False

    def placed(self, place: Place, **options: Any) -> Any:
        unit = super().placed(place, **options)
        unit.stored += ("converged", "prediction", "prediction_std") if place.task.predicting else ("converged",)
        return unit

    def known(self, inbox: Inbox) -> dict[Axis, Any]:
        """The axes whose values are given."""
        axes = self.place.axes
        return {axes[port]: index for port in self.variables for _, index in inbox.notes(port, "index")}

    def heard(self, port: str, note: str, inbox: Inbox, context: Context) -> list[Table]:
        """A state's "others" or "joint", over the axes of the link."""
        scope = self.place.links[port]
        note = "value" if note == "joint" and scope == (self.place.axes[port],) else note
        return [Table(scope, self.weigh(values, edge, context)) for edge, values in inbox.notes(port, note)]

    def around(self, inbox: Inbox, context: Context, without: str | None = None) -> list[Table]:
        """What the rest of the graph says about its states. A parent that it cannot hear is flat."""
        tables = [t for port in self.linked if port != without for t in self.heard(port, "others", inbox, context)]
        unheard = [port for port in self.present_parents if port in self.place.deaf and port != without]
        return tables + [self.arithmetic(context).flat((self.place.axes[port],)) for port in unheard]

    def contract(
        self, cases: Sequence[Case], tables: list[Table], keep: Scope, known: Mapping, context: Context
    ) -> Any:
        """The product of the factor and some more tables, over the axes to keep."""
        arithmetic = self.arithmetic(context)
        pinned = [arithmetic.certain(axis, known[axis]) for axis in keep if axis in known]
        results = [arithmetic.contract([t.at(known) for t in case.tables + tables] + pinned, keep) for case in cases]
        result = results[-1]
        for case, special in reversed(list(zip(cases, results[:-1]))):
            result = jnp.where(case.holds, special, result)
        return result

    def belief(self, keep: Scope, state: Fields, inbox: Inbox, context: Context) -> Any:
        """The belief about some of its axes, once the states have answered."""
        arithmetic, alone = self.arithmetic(context), len(self.linked) == 1 and self.linked[0] not in self.place.deaf
        if alone and set(keep) <= set(self.place.links[self.linked[0]]):
            values = arithmetic.contract(self.heard(self.linked[0], "joint", inbox, context), keep)
            return arithmetic.normalised(values) if self.place.weighted else values
        if len(self.variables) == 1:
            return arithmetic.flat(keep).values
        cases = self.cases(state, inbox, context)
        return arithmetic.normalised(
            self.contract(cases, self.around(inbox, context), keep, self.known(inbox), context)
        )

    def start(self, context: Context) -> Fields:
        state = self._silent(context)
        if self.place.task.choosing:
            state |= {"choice": jnp.zeros(len(self.chosen_axes), int)} | self.luck(None)
        return state

    def _silent(self, context: Context) -> Fields:
        state = {SENT + port: self.arithmetic(context).ones(self.place.links[port]) for port in self.linked}
        return state | ({"change": jnp.array(jnp.inf), "rounds": jnp.array(0)} if self.iterates else {})

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        return state | (self._silent(context) if self.iterates else {}) | self.luck(sample)

    def update(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        cases, known, choosing = self.cases(state, inbox, context), self.known(inbox), self.place.task.choosing
        messages = {
            SENT + port: self.contract(cases, self.around(inbox, context, port), self.place.links[port], known, context)
            for port in self.linked
            if not choosing or port == self.place.parent
        }
        if choosing:
            messages["choice"] = self._choice(cases, known | self.decided(state, inbox), state, inbox, context)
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

    def is_restless(self, state: Fields) -> Any:
        loopy = self.place.loopy
        return self.iterates and loopy and (state["change"] > loopy.tolerance) & (state["rounds"] < loopy.rounds)

    @property
    def chosen_axes(self) -> Scope:
        return union(self.place.links.values())

    def decided(self, state: Fields, inbox: Inbox) -> dict[Axis, Any]:
        """The values that were chosen nearer the root."""
        parent = self.place.parent
        if not isinstance(parent, str):
            return {}
        return {
            axis: i for _, choice in inbox.notes(parent, "choice") for axis, i in zip(self.place.links[parent], choice)
        }

    def _choice(self, cases: list[Case], known: dict, state: Fields, inbox: Inbox, context: Context) -> Any:
        if free := tuple(axis for axis in self.chosen_axes if axis not in known):
            # A table with no open axis is the same for every choice.
            around = [table for table in self.around(inbox, context) if set(table.scope) - set(known)]
            known = known | self.choose(self.contract(cases, around, free, known, context), free, state)
        return as_vector(known, self.chosen_axes)

    def send(self, port: str, state: Fields, inbox: Inbox, context: Context) -> Any:
        arithmetic, own = self.arithmetic(context), (self.place.axes[port],)
        if port not in self.linked:
            return arithmetic.ones(own)
        scope = self.place.links[port]
        if self.place.task.choosing and port != self.place.parent:
            chosen = dict(zip(self.chosen_axes, state["choice"]))
            shown = arithmetic.certain(own[0], chosen[own[0]]).values if own[0] in scope else arithmetic.ones(own)
            return {"value": shown, "choice": as_vector(chosen, scope)}
        table = state[SENT + port]
        if scope == own:
            return {"value": table}
        return {"value": arithmetic.contract([Table(scope, table)], own), "table": table}

    def accuracy(self, state: Fields, inbox: Inbox, context: Context) -> Any:
        """The expected log likelihood of the data."""
        arithmetic, scope = self.arithmetic(context), self.scope(self.place.axes)
        likelihood = self.contract(self.cases(state, inbox, context), [], scope, self.known(inbox), context)
        belief = self.belief(scope, state, inbox, context)
        return expectation(arithmetic.to_probability(belief), arithmetic.to_log(likelihood))

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        report: Fields = {}
        if self.place.task.choosing:
            return report
        if self.iterates and (loopy := self.place.loopy):
            report |= {"converged": state["change"] <= loopy.tolerance, "rounds": state["rounds"]}
        if self.data_port:
            report["accuracy"] = self.accuracy(state, inbox, context)
        if self.place.task.sweep == "backward":
            return report
        energy, expected = self._bethe_terms(state, inbox, context)
        if len(self.linked) > 1:
            report["energy"] = energy
        if not self.data_port or len(self.variables) > 1:
            report["complexity"] = energy - expected + report.get("accuracy", 0.0)
        return report

    def _bethe_terms(self, state: Fields, inbox: Inbox, context: Context) -> tuple[Any, Any]:
        """Its part of -ln evidence = -Σ ln Z_state - Σ ln Z_factor + Σ ln Z_link, and its messages' expected log."""
        arithmetic, energy, expected = self.arithmetic(context), jnp.zeros(()), jnp.zeros(())
        for port in self.linked:
            sent = Table(self.place.links[port], state[SENT + port])
            if others := self.heard(port, "others", inbox, context):
                belief, total = arithmetic.split(arithmetic.product([sent, *others], sent.scope))
                energy += arithmetic.to_log(total)
                expected += expectation(arithmetic.to_probability(belief), arithmetic.to_log(sent.values))
        if len(self.linked) <= 1:
            return jnp.zeros(()), expected
        total = self.contract(
            self.cases(state, inbox, context), self.around(inbox, context), (), self.known(inbox), context
        )
        return energy - arithmetic.to_log(total), expected

    def fault(self, state: Fields, inbox: Inbox, context: Context) -> Any:
        return 0


def _refuse_second_prior(circuit: Circuit, state: str, parents: list[str]) -> None:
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
            parents += [
                edge.source for edge in circuit.edges(target=factor) if edge.target_port in unit.present_parents
            ]
