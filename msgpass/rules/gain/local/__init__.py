"""The local gain: each state unit keeps a covariance of its own values alone.

`curvature` sends variances from the error units, `riccati` makes each unit's gain of them, and `rule` integrates
the flow.
"""

from msgpass.rules.gain.local.rule import LocalGain as LocalGain
