"""Starting a circuit under a rule, and the one runner that takes it through a whole record."""

import functools
from collections.abc import Collection, Mapping
from typing import NamedTuple

import jax
import numpy as np

from msgpass.core import Skeleton
from msgpass.core.errors import InputError
from msgpass.core.unit import NOT_FINITE, Unit
from msgpass.data.records import CLOCK, POSITION
from msgpass.engine.blueprint import Blueprint
from msgpass.engine.loop import LoopResult
from msgpass.engine.population_program import PopulationProgram
from msgpass.engine.program import Program
from msgpass.engine.recording import Selection
from msgpass.engine.rule import Rule
from msgpass.engine.wiring import Packed
from msgpass.xla import own_settings

_MOST_SINGLE_UNITS = 2000
_KEPT_PROGRAMS = 128
_KEPT_LAUNCHES = 8

_program = functools.lru_cache(_KEPT_PROGRAMS)(Program)


class Launch(NamedTuple):
    """A program with the packed numbers that start a run."""

    program: Program | PopulationProgram
    constants: Packed
    state: Packed
    settings: Packed  # the packed rule and interval
    rule: Rule  # with whatever it left to the circuit decided
    careful: bool
    method: str  # the rule and the learner that run


def launch(blueprint: Blueprint, rule: Rule, dt: float, *, careful: bool) -> Launch:
    """Choose the rule's form and its learner for this circuit, and compute the state before the first sample."""
    if not isinstance(rule, Rule):
        raise InputError(f"rule must be a rule, such as mp.Flow() or mp.Euler(), not {rule!r}.")
    leaves, layout = jax.tree.flatten(rule)
    key = (layout, dt, careful, *((leaf.shape, leaf.tobytes()) if hasattr(leaf, "shape") else leaf for leaf in leaves))
    if (found := blueprint.launches.get(key)) is None:
        if len(blueprint.launches) >= _KEPT_LAUNCHES:
            blueprint.launches.clear()
        with own_settings():
            found = blueprint.launches[key] = _start(blueprint, rule.suited_to(blueprint.wiring), dt, careful)
    return found


def _start(blueprint: Blueprint, rule: Rule, dt: float, careful: bool) -> Launch:
    skeleton = Skeleton(setup := (rule, np.array(dt)))
    settings = skeleton.pack(setup, np)
    merges = rule.takes_populations and not (rule.learner and rule.learner.reads_whole_circuit)
    partition = blueprint.partition if merges else None
    if partition is None and len(blueprint.units) > _MOST_SINGLE_UNITS:
        raise InputError(
            f"The circuit's {len(blueprint.units):,} units would be compiled one by one, and the limit for that is "
            f"{_MOST_SINGLE_UNITS:,}. Larger circuits need Flow or Euler, the derived schedule, no conditions, and "
            "only the built-in continuous units."
        )
    structure, values = (partition or blueprint).packed
    compiled = _program(structure, skeleton, careful)
    constants, state = compiled.start(values, settings)
    program = compiled if partition is None else PopulationProgram(compiled, partition, blueprint.wiring)
    method = f"{rule!r}, learning by {rule.learner}" if rule.learner else repr(rule)
    return Launch(program, constants, state, settings, rule, careful, method)


@own_settings()
def run_record(
    blueprint: Blueprint,
    rule: Rule,
    dt: float,
    streams: Mapping[str, np.ndarray],
    count: int,
    selection: Selection,
    *,
    careful: bool = False,
    varying: Collection[str] | None = None,
    units: Collection[Unit] | None = None,
) -> tuple[Launch, LoopResult]:
    """Perform the schedule on `count` samples, or until a unit reports a fault.

    Unless `careful`, categorical units work with probabilities, and any fault then repeats the run in logs. Only the
    beliefs are checked for underflow, so other fields always use logs. `varying` names the units that have records;
    giving it lets the rule pass to a steady-state gain. `units` replace the blueprint's own, whose structure they have.
    """
    steady, restarts = np.shape(streams[CLOCK])[1] == 1, POSITION in streams

    def attempt(careful: bool, count: int, *, explaining: bool = False) -> tuple[Launch, LoopResult]:
        started = launch(blueprint, rule, dt, careful=careful)
        constants, state = started.constants, started.state
        if units is not None:
            assert isinstance(started.program, Program)
            values = blueprint.packed[0].pack(blueprint.wiring._replace(units=tuple(units)), np)
            constants, state = started.program.start(values, started.settings)
        settles = steady and varying is not None and started.rule.may_settle(varying)
        loop = started.program.loop(selection, restarts, steady=steady, explaining=explaining, settled=settles)
        return started, loop(constants, state, streams, count)

    tries_shortcuts = blueprint.has_shortcut and selection.group == "beliefs" and not careful
    started, outcome = attempt(not tries_shortcuts, count)
    if tries_shortcuts and outcome.faults is not None:
        started, outcome = attempt(True, count)
    if outcome.faults is not None and outcome.faults.max() == NOT_FINITE:
        explained = attempt(True, outcome.done + 1, explaining=True)[1]
        outcome = outcome if explained.faults is None else explained
    return started, outcome
