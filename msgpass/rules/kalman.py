"""The ideal observer as a rule of the scheduler."""

from __future__ import annotations

import functools

import jax
import jax.numpy as jnp

from msgpass.core import Fields
from msgpass.core.generalized import with_orders
from msgpass.engine.network import Network, RunState
from msgpass.engine.rule import Rule
from msgpass.engine.wiring import Wiring
from msgpass.numerics.arrays import value_and_slopes
from msgpass.numerics.gaussians import substitute
from msgpass.rules.coordinates import Coordinates
from msgpass.rules.learners.choice import checked_learning, learner_for
from msgpass.solvers.gaussian.claims import advice, gaussian_claims
from msgpass.solvers.gaussian.filtering import Observer, Usual
from msgpass.solvers.gaussian.mixture import Mixture
from msgpass.solvers.gaussian.model import Model


class Kalman(Rule):
    """The Kalman filter: Gaussian sum-product, with one joint covariance carried through time.

    It reads the error units as a generative model, and the messages that stepping shows do not move its beliefs. It is
    exact for linear circuits with white noise, and otherwise an iterated extended Kalman filter. It has no gain to
    state, and its answer does not depend on units of measure. Its free energy is -ln p(this sample | the earlier ones).

    A trace also holds its update: each state unit's "predicted", "gain" and "correction", and each error unit's
    "innovation". A run refuses a circuit with any unit, edge, pace or schedule that the filter cannot account for.

    Parameters
    ----------
    learning : {"auto", "ideal", "local"}
        The learner of parameters and log precisions, as in `Flow`.

    Raises
    ------
    InputError
        If `learning` is none of the three names.

    Examples
    --------
    >>> import graphs
    >>> import msgpass as mp
    >>> level = graphs.Level(f=lambda x: 0 * x, g=lambda x: x, x=mp.Normal([0.0], std=1.0))
    >>> trace = mp.run(graphs.hierarchy([level]), {"y": [1.0, 2.0]}, rule=mp.Kalman())
    >>> trace.mean("x0").round(3).tolist(), (trace.std("x0") ** 2).round(3).tolist()
    ([[0.5], [1.4]], [[0.5], [0.6]])
    """

    first_fields = ("mean", "std")
    weighs_derivatives = False

    learning = "auto"  # on the class, so that the default is no part of what identifies a saved subclass
    explanation = (
        "The messages shown do not move the beliefs. A Kalman filter of the same error units carries them all to the "
        "sample, and corrects each by its gain times the innovation: the data less what was predicted of them."
    )

    def __init__(self, *, learning: str = "auto") -> None:
        if checked_learning(learning) != self.learning:
            self.learning = learning
        self.usual: Usual | None = None
        self.values_stay = False  # nothing is learned, so a transition can be stored

    def suited_to(self, wiring: Wiring) -> Rule:
        if not self.is_resumed:
            gaussian_claims(wiring, "any").require_all("Kalman", advice(wiring))
        suited = self.copy()
        suited.values_stay, suited.learner = not wiring.learned, learner_for(self, self.learning, wiring)
        return suited

    def start(self, network: Network, state: RunState) -> Mixture:
        observer = Observer(network, state)
        mixture = Mixture.first(observer, state)
        if self.values_stay:
            self.usual = observer.usual_transition(mixture.member(0).vague)
        return mixture

    def move(self, network: Network, state: RunState) -> RunState:
        if network.mode.settling:  # one pass has already reached the posterior
            return state
        observer = Observer(network, state, self.usual)
        mixture = state.memory.advance(observer, state)
        means = observer.model.by_state(jnp.stack([mixture.summary.means, mixture.summary.rates]))
        units = {name: {"mean": with_orders(mean, len(state.units[name]["mean"]))} for name, mean in means.items()}
        return _move_the_rest(network, state.with_fields(units)._replace(memory=mixture))

    def spread(self, network: Network, state: RunState) -> dict[str, jax.Array]:
        """Infinite for the derivatives, whose uncertainty the filter does not keep."""
        stds = Model(network).by_state(jnp.sqrt(state.memory.summary.variances)[None])
        return {name: with_orders(std, len(state.units[name]["mean"]), jnp.inf) for name, std in stds.items()}

    def details(self, network: Network, state: RunState, reports: dict[str, Fields]) -> dict[str, Fields]:
        """Its own update, mean = predicted + gain · innovation, and the accuracy as averaged over the new beliefs."""
        model, mixture = Model(network), state.memory
        leader, surprise = mixture.member(mixture.weights.argmax()), mixture.steady.surprise
        z, given = leader.belief.mean, model.given(state, leader.vague)
        spreads, counted = model.spreads_at(z, given), model.counted(given)
        slopes = value_and_slopes(lambda at: model.states_at(at, spreads, given), z)[1]
        gain = slopes @ surprise.gain @ substitute(surprise.loadings, jnp.eye(len(counted)))
        innovations = surprise.loadings @ surprise.errors
        # The states are integrated out together, so no error unit has a complexity of its own.
        reports = {name: {key: own[key] for key in own if key != "complexity"} for name, own in reports.items()}
        for name, rows in model.by_state(gain.T).items():
            correction = (innovations @ rows)[None]
            predicted = state.units[name]["mean"][:1] - correction
            reports[name] |= {"predicted": predicted, "gain": rows.T[None], "correction": correction}

        def standardised(name: str, at: jax.Array) -> tuple[jax.Array, jax.Array]:
            values, seen = model.values_at(at, spreads, given), counted[model.rows[name]]
            error = jnp.where(seen, model.error(name, values, given), 0.0)
            return model.precision(name, values, given, seen).standardised(error)

        for name, place in model.rows.items():
            reports[name]["innovation"] = innovations[None, place]
            if name in model.layout.senses:
                (errors, log_variances), (slopes, _) = value_and_slopes(functools.partial(standardised, name), z)
                reports[name]["accuracy"] = -(errors**2 + leader.belief.variance_of(slopes) + log_variances).sum() / 2
        return reports

    def free_energy(self, state: RunState, summed: jax.Array) -> jax.Array:
        return state.memory.summary.free_energy

    def __repr__(self) -> str:
        return "Kalman()"


def _move_the_rest(network: Network, state: RunState) -> RunState:
    """Error units that have a time constant come to rest, and actions follow the errors that the new beliefs leave."""
    rest = [name for name in network.fast_movers if not network.units[name].inferred]
    if not rest:
        return state
    replayed = network.assuming(resting=True).replay(state)
    errors = {name: replayed.units[name]["weighted_error"] for name in rest if network.units[name].role == "factor"}
    actions = Coordinates.moving(network, state, [name for name in rest if name not in errors])
    change = state.tick.interval * actions.read(network.rates(replayed, actions.names))
    state = actions.write(state, actions.read(state.units) + change)
    return state.with_fields({name: {"weighted_error": error} for name, error in errors.items()})
