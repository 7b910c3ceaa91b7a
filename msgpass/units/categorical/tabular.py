"""Factors made of probability tables, which are learned by counting."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from msgpass.core import Array, Context, Edge, Fields, Inbox, Sample
from msgpass.core.errors import unknown_name
from msgpass.core.writer import TRANSPOSED, Writer
from msgpass.units.categorical.algebra import SMALLEST_SAFE, Scope
from msgpass.units.categorical.factor import SENT, Case, Factor
from msgpass.units.categorical.tables import Dirichlet, probability_table
from msgpass.xla import own_settings

COUNTS = "_counts"  # ends the name of the field that holds a table's counts
_EARLIER = "_earlier"  # likewise, for its counts before the present sample
_FLAT = 1e-10  # the range of a log message that says nothing


class Tabular(Factor):
    """Each of its `table_names` is an attribute that holds probabilities. One given as a `Dirichlet` also has counts.

    A run adds each sample's belief to those counts, and predicts the next sample from their mean.

    A subclass may instead declare a table as a property, computed from arrays of its own, named in `learnable`.
    """

    table_names: tuple[str, ...]
    identified_by = ["counts"]
    counts: dict[str, np.ndarray]

    def shapes(self) -> dict[str, tuple[tuple[int, ...], str]]:
        """The shape of each table, and what its axes mean."""
        raise NotImplementedError

    @property
    def learnable(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.table_names

    def take_tables(self, **given: object) -> None:
        self.counts = {}
        for name, value in given.items():
            if not self._is_declared(name):
                self.set(name, value)
        self._check_declared()

    def settings(self) -> dict[str, Any]:
        counts = {name + COUNTS: counts for name, counts in self.counts.items()}
        return {name: getattr(self, name) for name in (*self.learnable, *self.table_names)} | counts

    def set(self, name: str, value: object) -> None:
        if name in self.table_names and not self._is_declared(name):
            setattr(self, name, probability_table(value, name, *self.shapes()[name]))
            others = {key: counts for key, counts in self.counts.items() if key != name}
            self.counts = others | ({name: value.counts.copy()} if isinstance(value, Dirichlet) else {})
        elif any(map(self._is_declared, self.table_names)):
            super().set(name, value)
            self._check_declared()
        else:
            raise unknown_name("value", name, self.learnable)

    def _is_declared(self, name: str) -> bool:
        return isinstance(getattr(type(self), name, None), property)

    def _check_declared(self) -> None:
        for name in filter(self._is_declared, self.table_names):
            with own_settings():
                probability_table(getattr(self, name), name, *self.shapes()[name])

    @property
    def letter(self) -> str:
        return self.table_names[0]

    def message_formula(self, edge: Edge, write: Writer) -> str:
        if len(write.parents) > 1:  # the table, summed over its other variables
            return super().message_formula(edge, write)
        if edge.source_port not in (self.child, self.data_port):
            return rf"\ln\,{write.symbol}{TRANSPOSED}\,{write.child}"
        prediction = r"\,".join([write.symbol, *write.parents])
        return rf"\ln\,{prediction}" if self.child else prediction

    def is_simple(self) -> bool:
        return not self.counts

    # Learning from a whole record

    def expected_log(self, found: Fields) -> jax.Array:
        counts = {name: found[name + COUNTS] for name in filter(self._is_declared, self.table_names)}
        # An entry with no counts adds nothing, but a negative one still leaves the domain.
        tables = [(n, getattr(self, name)) for name, n in counts.items()]
        terms = [(n * jnp.log(jnp.where((n > 0) | (table < 0), table, 1.0))).sum() for n, table in tables]
        return sum(terms) / jnp.maximum(sum(n.sum() for n in counts.values()), 1.0)

    def refit(self, names: Collection[str], found: Fields) -> Fields:
        """A plain table becomes the shares of its expected counts."""
        own = [name for name in names if name not in self.table_names]
        values = super().refit(own, found) if own else {}
        for name in set(names) - set(own):
            counts = found[name + COUNTS]
            if name in self.counts:
                values[name] = Dirichlet(self.counts[name] + counts)
            else:  # the data say nothing about a column that they never visit
                visits = counts.sum(axis=0)
                values[name] = np.divide(counts, visits, out=np.array(getattr(self, name)), where=visits > 1e-200)
        return {name: values[name] for name in names}

    def scrambled(self, names: Collection[str], found: Fields, random: np.random.Generator) -> Fields:
        """The values that would best explain random counts."""
        drawn = [name for name in self.table_names if name in names or self._is_declared(name)]
        tables = {name: np.asarray(getattr(self, name)) for name in drawn}
        counts = {name + COUNTS: random.exponential(size=table.shape) * (table > 0) for name, table in tables.items()}
        return self.holding({"counts": {}}).refit(names, counts)

    # Running

    def tallied(self, state: Fields, inbox: Inbox, context: Context) -> dict[str, tuple[Scope, Case]]:
        """For each table, its axes and the case in which it applies."""
        raise NotImplementedError

    @property
    def counted(self) -> tuple[str, ...]:
        """The tables whose expected counts a run adds up."""
        return tuple(self.counts)

    @property
    def closes_sample(self) -> bool:
        return bool(self.counted)

    def ready(self, name: str, table: Array, context: Context) -> jax.Array:
        """A table of probabilities in the form that the rules use."""
        return self.arithmetic(context).of_probability(table)

    def prepare(self, context: Context) -> None:
        self.tables = {name: self.ready(name, getattr(self, name), context) for name in self.table_names}
        table = getattr(self, self.table_names[0])
        self.has_tiny_entries = jnp.any((table > 0) & (table < SMALLEST_SAFE))

    def probabilities(self, name: str, state: Fields, field: str = _EARLIER) -> jax.Array:
        return state[name + field] / state[name + field].sum(axis=0) if name in self.counts else getattr(self, name)

    def table(self, name: str, state: Fields, context: Context) -> jax.Array:
        return self.ready(name, self.probabilities(name, state), context) if name in self.counts else self.tables[name]

    def start(self, context: Context) -> Fields:
        first = {name: jnp.asarray(self.counts.get(name, jnp.zeros_like(getattr(self, name)))) for name in self.counted}
        return super().start(context) | {name + end: first[name] for name in first for end in (COUNTS, _EARLIER)}

    def observe(self, state: Fields, sample: Sample | None, inbox: Inbox, context: Context) -> Fields:
        earlier = {name + _EARLIER: state[name + COUNTS] for name in self.counted}
        return super().observe(state, sample, inbox, context) | earlier

    def update(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        state = super().update(state, inbox, context)
        if not self.counted:
            return state
        arithmetic, known, tallied = self.arithmetic(context), self.known(inbox), self.tallied(state, inbox, context)
        for name in self.counted:
            scope, case = tallied[name]
            free = tuple(axis for axis in scope if axis not in known)
            belief = self.contract([case], self.around(inbox, context), free, known, context)
            if context.mode.careful:  # in a plain chain it already sums to 1
                belief = arithmetic.normalised(belief)
            counts = case.holds & self.is_informed(state, inbox, context)
            gain = jnp.where(counts, arithmetic.to_probability(belief), 0.0)
            gain = gain.reshape([1 if axis in known else axis.size for axis in scope])
            earlier, corner = state[name + _EARLIER], [jnp.asarray(known.get(axis, 0), int) for axis in scope]
            block = jax.lax.dynamic_slice(earlier, corner, gain.shape, allow_negative_indices=False) + gain
            state[name + COUNTS] = jax.lax.dynamic_update_slice(earlier, block, corner, allow_negative_indices=False)
        return state

    def is_informed(self, state: Fields, inbox: Inbox, context: Context) -> Array | bool:
        """Across a gap in the data, a table would only count its own predictions."""
        if self.child not in self.linked:
            return True
        heard = self.heard(self.child, "others", inbox, context)
        logs = self.arithmetic(context).product(heard, self.place.links[self.child])
        return logs.max() - jnp.where(state[SENT + self.child] > -jnp.inf, logs, jnp.inf).min() > _FLAT

    def report(self, state: Fields, inbox: Inbox, context: Context) -> Fields:
        report = super().report(state, inbox, context)
        for name in self.counts:  # the first axis of a report is its orders
            report |= {name: self.probabilities(name, state, COUNTS)[None], name + COUNTS: state[name + COUNTS][None]}
        return report
