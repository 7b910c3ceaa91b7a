"""What `mp.smooth`, `mp.forecast`, `mp.fit` and `mp.sample` do for continuous circuits."""

import jax

from msgpass.observer import sampling

sample = jax.enable_x64(True)(sampling.sample)
