"""A fit, with the numbers of its circuit. The functions come from the circuit that is given on loading."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from msgpass.circuit import Circuit
from msgpass.results.fit import Fit
from msgpass.storage import identity
from msgpass.storage.archive import StorageError

_FOUND = ("log_evidence", "means", "stds", "details")


class FitAlone(Fit):
    """A fit that was loaded without its circuit."""

    @property
    def circuit(self) -> Circuit:
        raise StorageError("This fit was loaded without its circuit. Load it with mp.load(path, circuit).")

    @circuit.setter
    def circuit(self, absent: Circuit) -> None:
        pass


def describe(fit: Fit) -> dict[str, Any]:
    return {"circuit": identity.describe(fit.circuit)} | {name: getattr(fit, name) for name in _FOUND}


def rebuild(saved: Mapping[str, Any], circuit: Circuit | None) -> Fit:
    found = [saved[name] for name in _FOUND]
    if circuit is None:
        return FitAlone(None, *found)  # type: ignore[arg-type]
    return Fit(identity.with_saved_numbers(saved["circuit"], circuit), *found)
