"""Types that several layers share. Code that is only ever traced says `jax.Array`, and NumPy code `np.ndarray`."""

from collections.abc import Sequence

import jax
import numpy as np

Array = np.ndarray | jax.Array  # a unit's numbers are NumPy's until a run is traced, and JAX's inside it
Seed = int | Sequence[int] | np.random.SeedSequence | np.random.Generator | None
