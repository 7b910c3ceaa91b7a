"""The iterated extended Kalman smoother: sweeps of the whole record, each linearised about the last one's path."""

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from msgpass.core.errors import ConvergenceError, DivergenceError
from msgpass.core.progress import Progress
from msgpass.data.records import Records
from msgpass.solvers.gaussian.offline import Offline, Parameters
from msgpass.solvers.gaussian.rts import Smoothed, sweep

_SETTLED = 0.01  # the largest step, in posterior standard deviations
_STALLED = 0.1  # a root-mean-square step that counts as settled once no step shortens it, as happens at a kink
_MOST_SWEEPS, _PATIENCE = 200, 12
_LEAST_SHARE = 1 / 16
_OFF_TRACK = 4.0  # a mean squared prediction error, in variances
_SLACKS = (1.0, 0.3, 0.1, 0.03, 0.0)


class Solution(NamedTuple):
    smoothed: Smoothed
    sweeps: int
    slack: float  # as in `Hypothesis`: above 0 if process noise had to be added


def solve(offline: Offline, values: Parameters, records: Records) -> Solution:
    """Under the hypothesis about the starting guess that the record favours."""
    start = offline.prepare(values)
    memory = start.mixture.member(offline.leader(start, records, records.count))

    def sweep_about(path: np.ndarray | None, slack: float) -> Smoothed:
        return sweep(offline.machine, start, memory._replace(slack=np.array(slack)), records, path)

    slack = float(memory.slack)
    if offline.model.is_linear or not records.count:
        return Solution(sweep_about(None, slack), 1, slack)
    try:
        solutions = [_iterate(sweep_about, None, slack)]
        if solutions[0].smoothed.misfit < _OFF_TRACK or offline.model.motion_is_affine:
            return solutions[0]
    except (ConvergenceError, DivergenceError) as error:
        solutions, failure = [], error
    # The track was lost. Add process noise until the path follows the data, and then take it away by stages.
    loose = None
    for looser in (level for level in _SLACKS if level >= slack):
        with contextlib.suppress(ConvergenceError, DivergenceError):
            loose = _iterate(sweep_about, loose.smoothed.path if loose else None, looser)
    if loose and (loose.slack == slack or not solutions):
        solutions.append(loose)
    if not solutions:
        raise failure
    return min(solutions, key=lambda solution: solution.smoothed.free_energy.sum())


def _iterate(sweep_about: Callable[..., Smoothed], path: np.ndarray | None, slack: float) -> Solution:
    """Gauss-Newton. A step is kept if the one that follows it is shorter, and is otherwise halved."""
    found = sweep_about(path, slack)
    here, step, share, length = (found.path, found.means), None, 1.0, np.inf
    shortest, since = np.inf, 0
    with Progress(None, "sweeps") as progress:
        for count in range(2, _MOST_SWEEPS):
            progress.reach(count)
            trial = here if step is None else tuple(at + share * move for at, move in zip(here, step))
            try:
                tried = sweep_about(trial[0], slack)
            except DivergenceError:
                if step is None or share < 1e-3:
                    raise
                share /= 2
                continue
            following = (tried.path - trial[0], tried.means - trial[1])
            scale = 1 / (np.sqrt(tried.variances) + 1e-12 * np.abs(tried.means) + 1e-150)
            moves = following[1] * scale
            if np.abs(moves).max(initial=0.0) <= _SETTLED:
                return Solution(tried, count, slack)
            new_length = np.sqrt(np.mean(moves**2))
            shortest, since = min(shortest, new_length), 0 if new_length < 0.95 * shortest else since + 1
            if since >= _PATIENCE and new_length < _STALLED:
                return Solution(tried, count, slack)
            if since >= 4 * _PATIENCE:
                break
            if not new_length < length and share > _LEAST_SHARE:
                share /= 2
                continue
            if step is not None:  # the secant along the last step says what share would have been best
                last = step[1] * scale
                change = np.vdot(last, last - moves)
                share = float(np.clip(share * np.vdot(last, last) / change, _LEAST_SHARE, 1.0)) if change > 0 else 1.0
            here, step, length = (trial[0], trial[1]), following, new_length
    raise ConvergenceError(
        f"The smoother has not converged after {count} sweeps: the path still moves by {length:.2g} standard "
        "deviations. Give the start as a Normal, allow more noise on the motion, or check the model against the data."
    )
