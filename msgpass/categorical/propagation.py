"""How a circuit with loops is solved."""

from __future__ import annotations

from msgpass import checks
from msgpass.categorical.node import Propagation
from msgpass.categorical.sweeps import with_setting
from msgpass.circuit import Circuit
from msgpass.engine.blueprint import Blueprint
from msgpass.errors import InputError


def with_propagation(
    circuit: Circuit,
    *,
    exact: bool | None = None,
    damping: float = Propagation.damping,
    tolerance: float = Propagation.tolerance,
    rounds: int = Propagation.rounds,
) -> Circuit:
    """A copy that is solved exactly, by loopy propagation (`exact=False`), or by default exactly while that is cheap.

    Loopy propagation keeps the share `damping` of each old log message. It stops when no message changes by more than
    `tolerance`, or after `rounds`.
    """
    if not isinstance(circuit, Circuit):
        raise InputError(f"Expected a Circuit, not {type(circuit).__name__}.")
    if not isinstance(exact, bool | None):
        raise InputError(f"exact is True, False or None, not {exact!r}.")
    if (share := float(checks.number(damping, "damping", zero_allowed=True))) >= 1:
        raise InputError(f"damping is the share of the old message that is kept, so it is below 1, not {damping!r}.")
    settings = Propagation(exact, share, float(checks.number(tolerance, "tolerance")), checks.whole(rounds, "rounds"))
    changed = with_setting(circuit.copy(), propagation=settings)
    Blueprint.of(changed)  # refuses a joint that is too large
    return changed
