"""Sample a circuit's parameters with NumPyro, and set the draws beside the Gaussian that `fit` gives.

The hidden states are integrated out by the ideal observer, so the sampler sees two dimensions, however long the record.
"""

from pathlib import Path

import jax
import numpy as np
import numpyro
from matplotlib.figure import Figure
from numpyro.distributions import Normal
from numpyro.infer import MCMC, NUTS

import graphs
import msgpass as mp

DT = 0.2
PRIORS = {"rate": mp.Normal(1.0, std=0.5), "zeta_g0": mp.Normal(2.0, std=1.0)}


def main(out: Path = Path("out"), draws: int = 1000) -> tuple[dict[str, np.ndarray], mp.Fit]:
    level = graphs.Level(
        f=lambda x, rate: -rate * x,
        g=lambda x: x,
        x=mp.Normal([0.0], std=1.0),
        params={"rate": PRIORS["rate"]},
        log_precision_g=PRIORS["zeta_g0"],
    )
    circuit = graphs.hierarchy([level], smoothness=0)
    draw = mp.sample(circuit, 300, DT, seed=0)
    log_evidence, fit = mp.log_evidence_function(circuit, draw.data, DT), mp.fit(circuit, draw.data, DT)

    def model() -> None:
        values = {name: numpyro.sample(name, Normal(prior.mean, prior.std)) for name, prior in PRIORS.items()}
        numpyro.factor("data", log_evidence(values))

    with jax.enable_x64(True):
        sampler = MCMC(NUTS(model), num_warmup=300, num_samples=draws, progress_bar=False)
        sampler.run(jax.random.key(0))
        samples = {name: np.asarray(values) for name, values in sampler.get_samples().items()}

    figure = Figure(figsize=(9, 3.5), layout="constrained")
    for axes, (name, values) in zip(figure.subplots(1, 2), samples.items()):
        mean, std, grid = fit.mean(name), fit.std(name), np.linspace(values.min(), values.max(), 200)
        axes.hist(values, 30, density=True, alpha=0.5, label="NumPyro")
        axes.plot(grid, np.exp(-(((grid - mean) / std) ** 2) / 2) / (std * np.sqrt(2 * np.pi)), label="fit")
        axes.axvline(draw.truth[name], color="k", linestyle=":", label="truth")
        axes.set(xlabel=name)
        print(f"{name}: sampled {values.mean():.3f} ± {values.std():.3f}, fitted {mean:.3f} ± {std:.3f}")
    figure.axes[0].legend()
    out.mkdir(exist_ok=True)
    figure.savefig(out / "numpyro_posterior.png")
    return samples, fit


if __name__ == "__main__":
    main()
