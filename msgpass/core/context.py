"""What a unit is told beyond its own state and inbox."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, runtime_checkable


@runtime_checkable
class RuleTraits(Protocol):
    """What a unit may know of the rule that runs it."""

    gain: Any
    lookahead: int
    values_only: bool  # the derivatives of errors are no terms of F
    # Where no smoothness is stated, the derivatives of errors count as if it were half a sample, or else not at all.
    weighs_derivatives: bool
    centres_windows: bool  # under `lookahead`, the data's derivatives come from later samples too


class Mode(NamedTuple):
    """What compiled code may assume."""

    careful: bool = True  # take no shortcut that could lose accuracy
    steady: bool = False  # every interval is `dt`, and no sample has gaps
    settled: bool = False  # the rule has found that its own work no longer changes from sample to sample
    settling: bool = False  # time stands still while the passes repeat
    values_only: bool = False  # only order 0 of each error will be read
    resting: bool = False  # factors with dynamics of their own are taken at rest
    explaining: bool = True  # look for the cause of a value that is no longer a number, whatever that costs


class Tick(NamedTuple):
    """Where a run stands in time."""

    sample: Any  # counts from 0
    time: Any
    interval: Any  # since the sample before
    regular: Any  # this interval is `dt`, and this sample has no gaps


class Sample(NamedTuple):
    """One unit's data: the newest sample, and those that the rule's `lookahead` lets it read."""

    now: Any  # (width,)
    later: Any  # (lookahead, width)
    later_times: Any  # (lookahead,), counted from now


@dataclass(frozen=True)
class Context:
    """All that a unit may know beyond its own state and inbox."""

    rule: RuleTraits
    dt: Any  # the usual interval between samples
    mode: Mode
    tick: Tick
    posterior: Callable[[str], tuple[Any, Any]]  # `Rule.posterior`, by a state unit's name
