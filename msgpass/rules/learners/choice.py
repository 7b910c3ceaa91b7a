"""Which learner a rule is given. Edges, paces and the schedule have no say in that, so no edit swaps it."""

import inspect

from msgpass.core.errors import unknown_name
from msgpass.engine.rule import Learner, Rule
from msgpass.engine.wiring import Wiring
from msgpass.rules.learners.ideal import IdealLearner
from msgpass.rules.learners.local import LocalLearner
from msgpass.solvers.gaussian.claims import gaussian_claims
from msgpass.units.continuous.error import Error

_NAMES = ("auto", "ideal", "local")
# Each sample costs the ideal learner about (learned values) x (error channels)³.
_MOST_VALUES, _MOST_WORK = 200, 200_000


def checked_learning(name: str) -> str:
    if name not in _NAMES:
        raise unknown_name("way of learning", name, _NAMES)
    return name


def learner_for(rule: Rule, name: str, wiring: Wiring) -> Learner | None:
    """The learner that `learning=name` means for this circuit. None where nothing is learned."""
    if not wiring.learned or rule.is_resumed:
        return rule.learner if wiring.learned else None
    if reason := name == "auto" and _beyond_ideal(wiring):
        return LocalLearner(reason)
    if name == "local":
        return LocalLearner()
    defaults = {key: given.default for key, given in inspect.signature(type(rule)).parameters.items()}
    arguments = {key: value for key, value in rule.arguments().items() if key != "learning"}
    stated = [f"{key}={value!r}" for key, value in arguments.items() if value != defaults[key]]
    call = f"""mp.{type(rule).__name__}({", ".join([*stated, 'learning="local"'])})"""
    gaussian_claims(wiring, "weighted").require_all(
        "The ideal learner",
        f"Give rule={call}, which learns from the messages as they are. Run the intact circuit under that rule too, "
        "since the two learners give different answers.",
    )
    return IdealLearner()


def _beyond_ideal(wiring: Wiring) -> str | None:
    """Why the kinds and sizes of its units leave a circuit to the local learner."""
    if any(port.family == "categorical" for unit in wiring.units for port in unit.outputs.values()):
        return "it has categorical units"
    values = sum(unit.example().size for unit in wiring.units if unit.parameter_like)
    channels = sum(unit.size for unit in wiring.units if isinstance(unit, Error) and not unit.is_prior)
    if values > _MOST_VALUES or values * channels**3 > _MOST_WORK:
        return f"its {values:,} learned values and {channels:,} error channels are too many for the ideal one"
    return None if channels else "it has only priors"
