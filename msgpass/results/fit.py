"""What `fit` and `sample` return, for either family of circuit."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from msgpass.circuit import Circuit
from msgpass.core.errors import require_known
from msgpass.core.text import brief, table


@dataclass(frozen=True)
class Draw:
    """A record that `sample` drew from a circuit's own model.

    Attributes
    ----------
    data : dict of str to ndarray
        The observations and known inputs, which go straight into `run`, `smooth` or `fit`.
    truth : dict of str to ndarray
        The record of each hidden state, and the value of each parameter.
    times : ndarray
        The time of each sample.

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> weather = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]], states=["wet", "dry"])
    >>> draw = mp.sample(weather, 5, seed=0)
    >>> draw.data["o"].shape, draw.truth["s"].shape
    ((5,), (5,))
    """

    data: dict[str, np.ndarray]
    truth: dict[str, np.ndarray]
    times: np.ndarray


@dataclass(frozen=True, repr=False)
class Fit:
    """Learned values by name, and the circuit that holds them, from `fit` or `fit_activity`. It prints as a table.

    Attributes
    ----------
    circuit : Circuit
        The circuit with the learned values in place. Continuous ones are frozen, unless they differ between records.
    log_evidence : float
        ln p(data). Learned values are integrated out for a continuous circuit, and held at their estimates for a
        categorical one.
    means, stds : mapping of str to ndarray
        The estimates and their posterior standard deviations. Of categorical values, only `Dirichlet` tables have one.
    details : mapping
        For a continuous fit, the joint "covariance" and each value's "columns" in it. For a categorical fit, the
        "history" of the log evidence, its last value from all "starts", "iterations", and whether it is "converged",
        "collapsed" or "approximate".

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> level = graphs.Level(g=lambda m: m, params={"m": mp.Normal([0.0], std=1.0)})
    >>> circuit = graphs.hierarchy([level], orders=1)
    >>> fit = mp.fit(circuit, {"y": [1.0, 2.0, 3.0]})
    >>> fit.mean("m").round(2), fit.std("m").round(2)
    (array([1.5]), array([0.5]))
    """

    circuit: Circuit
    log_evidence: float
    means: Mapping[str, np.ndarray]
    stds: Mapping[str, np.ndarray]
    details: Mapping[str, Any] = field(default_factory=dict)

    def mean(self, name: str) -> np.ndarray:
        """The estimate of one value.

        Parameters
        ----------
        name : str
            A key of `means`.

        Returns
        -------
        ndarray
            Shaped like the value. One that differs between records has those as its first axis.

        Raises
        ------
        UnknownNameError
            If the fit has none by that name.
        """
        return _look_up(self.means, name, "fitted value")

    def std(self, name: str) -> np.ndarray:
        """The posterior standard deviation of one value.

        Parameters
        ----------
        name : str
            A key of `stds`.

        Returns
        -------
        ndarray
            Shaped like the value. One that differs between records has those as its first axis.

        Raises
        ------
        UnknownNameError
            If the fit has none by that name.
        """
        return _look_up(self.stds, name, "standard deviation for")

    def __repr__(self) -> str:
        rows = [[name, brief(mean), brief(self.stds.get(name, ""))] for name, mean in self.means.items()]
        title = "Fit" if self.details.get("converged", True) else "Unconverged fit"
        return f"{title} with log evidence {self.log_evidence:.8g}\n{table([['name', 'mean', 'std'], *rows])}"


def _look_up(values: Mapping[str, np.ndarray], name: str, what: str) -> np.ndarray:
    require_known(what, name, values)
    return np.array(values[name])
