"""Balance Gymnasium's pendulum from inside its own loop, one `Scheduler.step` at a time.

The agent knows nothing of gravity. It expects to spring back upright, and changes its torque until the acceleration
that it senses is the one that it predicts.
"""

from pathlib import Path

import gymnasium
import numpy as np
from matplotlib.figure import Figure

import graphs
import msgpass as mp


def balance(scheduler: mp.Scheduler, seed: int, *, acting: bool = True) -> np.ndarray:
    """Angles and torques over one episode that starts near upright."""
    environment = gymnasium.make("Pendulum-v1")
    (cosine, sine, speed), _ = environment.reset(seed=seed, options={"x_init": 0.2, "y_init": 0.2})
    scheduler.reset()
    history = []
    for _ in range(200):
        angle = np.arctan2(sine, cosine)
        scheduler.step(y=[angle, speed])
        torque = scheduler.belief("a").mean * acting
        (cosine, sine, speed), *_ = environment.step(torque)
        history.append([angle, torque[0]])
    return np.array(history)


def main(out: Path = Path("out")) -> tuple[list[np.ndarray], np.ndarray]:
    spring = graphs.Level(
        f=lambda x: np.array([x[1], -12 * x[0] - 6 * x[1]]),
        g=lambda x: x,
        x=[0.0, 0.0],
        log_precision_f=6.0,
        log_precision_g=12.0,
    )
    # One unit of torque adds 3 to the rate of change (order 1) of the speed (channel 1).
    torque = mp.Action(forward=[[[0.0], [0.0]], [[0.0], [3.0]]], limits=(-2.0, 2.0))
    scheduler = mp.Scheduler(graphs.hierarchy([spring], orders=2, smoothness=0.005, action=torque), dt=0.05)
    episodes, passive = [balance(scheduler, seed) for seed in range(5)], balance(scheduler, 0, acting=False)
    figure = Figure(figsize=(9, 3.5), layout="constrained")
    angles, torques = figure.subplots(1, 2)
    for episode in episodes:
        angles.plot(episode[:80, 0])
        torques.plot(episode[:80, 1])
    angles.plot(passive[:80, 0], "k:", label="without action")
    angles.set(title="Angle from upright", xlabel="step", ylim=(-0.4, 0.4))
    torques.set(title="Torque", xlabel="step")
    angles.legend()
    out.mkdir(exist_ok=True)
    figure.savefig(out / "gymnasium_pendulum.png")
    print(f"Largest final angle: {max(abs(episode[-1, 0]) for episode in episodes):.2g} radians")
    return episodes, passive


if __name__ == "__main__":
    main()
