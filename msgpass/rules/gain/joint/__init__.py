"""The joint gain: one covariance of all the beliefs' errors, carried through the circuit's own updates.

`topology` sorts the units and edges, once, and `state_space` replays the messages and linearises them. `filtering`
takes one sample: `prediction` with `inflation`, then `diffuse` and `correction`, which it iterates if the sample is
nonlinear. `fixed_lag` smooths. `rule` joins these to the scheduler, and passes to a steady-state gain where it can.

The beliefs are of two sorts. *Carried* values, order 0 of the units that have a motion, are kept from sample to sample.
*Free* beliefs, which are velocities and causes, are at equilibrium given those. The *generating* error of a free belief
is its conditional prior, and all other errors are *measured*.
"""

from msgpass.rules.gain.joint.rule import JointGain as JointGain
