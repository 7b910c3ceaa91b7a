"""A scheduler's state by unit, field and edge, whatever the engine's own layout."""

from collections.abc import Mapping
from typing import Any, TypeVar

import jax
import numpy as np

from msgpass.api.scheduler import Position, Scheduler
from msgpass.circuit import Circuit
from msgpass.core.structure import end_to_end
from msgpass.data.feed import CLOCK_WIDTH
from msgpass.engine.network import RunState
from msgpass.engine.rule import Rule
from msgpass.rules.learners.ideal import IdealLearner
from msgpass.rules.learners.local import LocalLearner
from msgpass.storage import identity, migration, rules
from msgpass.storage.archive import Saved, StorageError

Tree = TypeVar("Tree")

_PLAIN = ("order", "sample", "time", "next_pass", "unsent", "idle", "observed", "last_observed_at")


def describe(scheduler: Scheduler) -> dict[str, object]:
    position, feed, places = scheduler.position, scheduler.feed, _places(scheduler)
    return {
        "circuit": identity.describe(scheduler.circuit),
        "rule": rules.describe(scheduler.rule) | migration.mark_of(scheduler.rule),
        "dt": feed.stated_dt,
        "times": feed.times,
        "seed": feed.seed,
        **{name: getattr(position, name) for name in _PLAIN},
        "steps_done": identity.plain_steps(scheduler.schedule[: position.steps_done]) if position.next_pass else None,
        "waiting": [{name: np.array(row[place], float) for name, place in places.items()} for row in position.waiting],
        "state": {part: _arrays(tree) for part, tree in _parts(position.state, scheduler).items()},
    }


def rebuild(saved: Saved, circuit: Circuit, rule: Rule | None) -> Scheduler:
    identity.require_same(saved["circuit"], circuit)
    if rule is None and "values" in saved["rule"] and isinstance(circuit.rule, Rule):
        rule = circuit.rule
    rule = _with_saved_learner(migration.resumed_rule(saved["rule"], rule), saved["state"].get(("learning",), {}))
    scheduler = Scheduler(circuit, saved["dt"], times=saved["times"], rule=rule, seed=saved["seed"])
    steps, done = identity.plain_steps(scheduler.schedule), saved["steps_done"]
    if done is not None and done != steps[: len(done)]:
        raise _outdated("it stopped within a sample, and the passes had another order")
    start, order = scheduler.position[:2]
    if saved["order"] != order and _arrays((start.memory, start.learning)):
        raise _outdated("the rule remembered the units in another order")
    parts = {part: _filled(tree, saved["state"].get(part, {}), part) for part, tree in _parts(start, scheduler).items()}
    state = start._replace(
        units={name: parts["unit", name] for name in start.units},
        messages=[parts["edge", *key] for key in identity.edges_by_key(scheduler.circuit)],
        **{part[0]: tree for part, tree in parts.items() if len(part) == 1},
    )
    scheduler.position = Position(
        state=state,
        steps_done=len(steps if done is None else done),
        waiting=[[value for name in _places(scheduler) for value in row[name].tolist()] for row in saved["waiting"]],
        **{name: saved[name] for name in _PLAIN},
    )
    return scheduler


def _with_saved_learner(rule: Rule, memory: Mapping[str, np.ndarray]) -> Rule:
    """The rule with the learner whose memory was saved, even if a new run would get another or be refused."""
    rule, is_ideal = rule.copy(), any(path.startswith("observer") for path in memory)
    rule.is_resumed, rule.learner = True, (IdealLearner() if is_ideal else LocalLearner()) if memory else None
    return rule


def _places(scheduler: Scheduler) -> dict[str, slice]:
    """Where each unit's data lie in a row. The clock has no name."""
    widths = {name: unit.width for name, unit in scheduler.feed.takers.items()} | {"": CLOCK_WIDTH}
    return end_to_end(widths)


def _parts(state: RunState, scheduler: Scheduler) -> dict[tuple[Any, ...], Any]:
    """The run state in pieces, under keys that do not depend on how the circuit was compiled."""
    keys = identity.edges_by_key(scheduler.circuit)
    return (
        {("unit", name): fields for name, fields in state.units.items()}
        | {("edge", *key): message for key, message in zip(keys, state.messages)}
        | {(name,): tree for name, tree in state._asdict().items() if name not in ("units", "messages")}
    )


def _path(keys: jax.tree_util.KeyPath) -> str:
    return jax.tree_util.keystr(keys, simple=True, separator=".")


def _arrays(tree: object) -> dict[str, np.ndarray]:
    return {_path(keys): leaf for keys, leaf in jax.tree.leaves_with_path(tree) if isinstance(leaf, np.ndarray)}


def _filled(start: Tree, saved: Mapping[str, np.ndarray], part: tuple[object, ...]) -> Tree:
    """`start` with the saved arrays. A field that the file lacks keeps its start; an extra one is ignored."""
    arrays = _arrays(start)
    renamed = arrays.keys() - saved.keys() and saved.keys() - arrays.keys()
    if renamed or any(saved[path].shape != array.shape for path, array in arrays.items() if path in saved):
        raise _outdated(f"the state of {' '.join(map(str, part))} had other fields or shapes")
    return jax.tree.map_with_path(lambda keys, leaf: saved.get(_path(keys), leaf), start)


def _outdated(reason: str) -> StorageError:
    return StorageError(
        f"It cannot be resumed: {reason}. Use the version of msgpass, and of your units, that saved it."
    )
