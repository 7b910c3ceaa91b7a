"""The most probable path of a categorical circuit."""

from dataclasses import dataclass

import numpy as np

from msgpass.core.errors import unknown_name


@dataclass(frozen=True)
class BestPath:
    """`path["s"]` holds a state's label at each sample. `log_probability` is ln P(path, data)."""

    states: dict[str, np.ndarray]
    log_probability: float

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.states:
            raise unknown_name("categorical state", name, self.states)
        return self.states[name]
