"""What a compiled run records at each sample."""

from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from msgpass.core import Fields, Unit
from msgpass.data.records import CLOCK
from msgpass.engine.network import Network, RunState
from msgpass.engine.rule import Rule


class Selection(NamedTuple):
    """What to record. Each group is compiled apart, so that a run pays only for what is read."""

    group: str  # "beliefs", "std", "details" or "all"
    units: tuple[str, ...] | None = None
    members: tuple[tuple[int, ...], ...] | None = None  # of each of those units, where they are populations


def group_of(field: str, unit: Unit, rule: Rule) -> str:
    if field in unit.stored or (unit.role == "belief" and field in rule.first_fields):
        return "beliefs"
    if field == "std":  # where learning finds it anyway, a second run for it would only repeat that slow work
        return "beliefs" if unit.parameter_like and rule.learner and rule.learner.reads_whole_circuit else "std"
    return "details"


def recorded(network: Network[Rule], state: RunState, selection: Selection) -> dict[str, Fields]:
    reports = {name: network.report(state, name) for name in network.units}
    groups = ("beliefs", "std", "details") if selection.group == "all" else (selection.group,)
    if ("beliefs" if "std" in network.rule.first_fields else "std") in groups:
        for name, std in network.rule.spread(network, state).items():
            reports[name] = reports[name] | {"std": std}
    if "details" in groups:
        reports = network.rule.details(network, state, reports)
    record = {
        name: {
            field: value if selection.members is None else value[np.array(selection.members[index])]
            for field, value in reports[name].items()
            if group_of(field, network.units[name], network.rule) in groups
        }
        for index, name in enumerate(network.units if selection.units is None else selection.units)
    }
    if "beliefs" in groups:
        energies = [jnp.sum(report["energy"]) for report in reports.values() if "energy" in report]
        record[CLOCK] = {"free_energy": network.rule.free_energy(state, sum(energies, jnp.zeros(())))}
    return record
