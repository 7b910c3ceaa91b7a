"""Files of format 1, in which an unstated gain is 1 and an unstated smoothness is half a sample.

The user's code still builds the circuit and the rule with neither, so loading puts those meanings back. Whatever was
loaded in this way keeps them when it is saved again.
"""

import numpy as np

from msgpass.circuit import Circuit
from msgpass.core import Unit
from msgpass.engine.rule import Rule
from msgpass.rules.flow import Flow
from msgpass.storage import rules
from msgpass.storage.archive import Saved
from msgpass.units.continuous.error import Error
from msgpass.units.continuous.state import State
from msgpass.units.continuous.world import World

_MARK = "gain_was_unstated"  # on a flow, and on its description: the user's code gives no gain, and means 1


def upgrade(circuit: Circuit | None, kind: str, content: Saved) -> None:
    """Change a file's content, in place, from format 1 to format 2."""
    if circuit is None or kind not in ("fit", "scheduler"):
        return
    units = circuit.units
    for name, values in content["circuit"]["units"].items():
        unit = units.get(name)
        if isinstance(unit, State) and unit.gain is None and values.get("gain") == 1:
            values["gain"] = None
        if isinstance(unit, World):
            values["half_sample"] = values.get("smoothness") is None
    rule = content.get("rule", {})
    if rule.get("name") == "Flow" and rule.get("arguments", {}).get("gain", 1) is None:
        rule["arguments"]["gain"], rule[_MARK] = 1.0, True
    elif rule.get("values", {}).get("gain_is_default") and "lookahead" in rule["values"]:  # a subclass of Flow
        rule["values"]["gain_is_default"], rule[_MARK] = False, True


def with_saved_smoothness(saved: Saved, circuit: Circuit) -> Circuit:
    """The circuit with smooth noise wherever it states no smoothness, and the saved one's noise was not white."""
    changed: dict[str, Unit] = {}
    for name, unit in circuit.units.items():
        values = saved["units"].get(name, {})
        if isinstance(unit, Error) and unit.noise.smoothness is None and values.get("noise.white") is False:
            changed[name] = error = unit.copy()
            error.noise.white = False
        elif isinstance(unit, World) and unit.smoothness is None and values.get("half_sample"):
            changed[name] = world = unit.copy()
            world.half_sample = True
    return circuit.with_parts(changed, [edge.weight for edge in circuit.edges()]) if changed else circuit


def resumed_rule(saved: Saved, given: Rule | None) -> Rule:
    if not saved.get(_MARK):
        return rules.rebuild(saved, given)
    if isinstance(given, Flow) and given.gain_is_default:
        given = given.copy()
        given.gain, given.gain_is_default = np.ones(()), False
    rule = rules.rebuild({key: value for key, value in saved.items() if key != _MARK}, given).copy()
    setattr(rule, _MARK, True)
    return rule


def mark_of(rule: Rule) -> dict[str, bool]:
    """What a rule's description needs for `resumed_rule` to treat it alike the next time."""
    return {_MARK: True} if hasattr(rule, _MARK) else {}
