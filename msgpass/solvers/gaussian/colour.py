"""Smooth noise as a short chain of Markov states.

Noise of autocorrelation exp(-h² / 4s²) is the first link of an endless chain, dn_k/dt = (b_k n_k+1 - b_k-1 n_k-1) / s
with b_k = sqrt(k / 2). A chain that is cut short loses energy at its last link and is driven there by white noise.
Its links are independent with variance 1 at any moment, whatever the rates.
"""

from __future__ import annotations

from typing import Any

import jax.numpy as jnp
import numpy as np

# The couplings, then the damping. They minimise the divergence from the true spectrum when it is sampled at 1 to 10
# smoothnesses. The autocorrelation is then right to 0.04 with three links, and to 0.016 with four.
_RATES = {3: (0.7210, 1.3050, 1.7309), 4: (0.7090, 1.0372, 1.7591, 2.4878)}

_WHITE_SHARES = (1e-6, 0.02)


def white_share(smoothness: Any, dt: Any) -> Any:
    """The share of a smooth sensor's variance that is white, so that no sample is ever taken as exact.

    Noise that is smooth over several samples could be extrapolated almost perfectly, and a filter that relied on
    this would be thrown off by the rounding and jitter of any real sensor. So the share rises from 1.5 intervals to 3.
    """
    least, most = _WHITE_SHARES
    return least + most * jnp.clip(smoothness / (1.5 * dt) - 1, 0, 1) ** 2


def links(is_half_a_sample: bool) -> int:
    """Three are enough at half a sample interval, where neighbouring samples are only weakly correlated."""
    return 3 if is_half_a_sample else 4


def chain(length: int) -> tuple[np.ndarray, np.ndarray]:
    """A and b of dn/dt = A n + b · white noise, for a smoothness of 1."""
    *couplings, damping = _RATES[length]
    last = np.eye(length)[-1]
    return np.diag(couplings, 1) - np.diag(couplings, -1) - damping * np.diag(last), np.sqrt(2 * damping) * last
