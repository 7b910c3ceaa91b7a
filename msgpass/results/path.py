"""The most probable path of a categorical circuit."""

from dataclasses import dataclass

import numpy as np

from msgpass.core.errors import require_known


@dataclass(frozen=True)
class BestPath:
    """The most probable sequence of hidden states, from `decode`. `path[name]` is `path.states[name]`.

    Attributes
    ----------
    states : dict of str to ndarray
        Each state's label, or else its index, at each sample.
    log_probability : float
        ln P(path, data).

    Examples
    --------
    >>> import graphs, msgpass as mp
    >>> weather = graphs.hmm([[0.9, 0.2], [0.1, 0.8]], [[0.7, 0.3], [0.3, 0.7]], states=["wet", "dry"])
    >>> path = mp.decode(weather, {"o": [0, 0, 1]})
    >>> path["s"].tolist(), round(path.log_probability, 2)
    (['wet', 'wet', 'dry'], -2.69)
    """

    states: dict[str, np.ndarray]
    log_probability: float

    def __getitem__(self, name: str) -> np.ndarray:
        require_known("categorical state", name, self.states)
        return self.states[name]
