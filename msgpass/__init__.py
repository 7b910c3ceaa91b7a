"""Factor-graph message passing for active inference.

Build a `Circuit`, by hand or with the package `graphs`. `run` and `Scheduler` send its messages; `smooth`, `forecast`,
`fit`, `decode` and `sample` solve it as a generative model.
"""

from typing import TYPE_CHECKING

# `import X as X` marks a name as public, for type checkers and for `__all__` below.
from msgpass.api.activity import fit_activity as fit_activity
from msgpass.api.categorical import FixedLag as FixedLag
from msgpass.api.categorical import decode as decode
from msgpass.api.categorical import learned as learned
from msgpass.api.categorical import rewind as rewind
from msgpass.api.categorical import sample_paths as sample_paths
from msgpass.api.categorical import with_propagation as with_propagation
from msgpass.api.parameter_sweep import sweep as sweep
from msgpass.api.running import run as run
from msgpass.api.scheduler import Scheduler as Scheduler
from msgpass.api.simulation import couple as couple
from msgpass.api.simulation import simulate as simulate
from msgpass.api.solving import compare as compare
from msgpass.api.solving import fit as fit
from msgpass.api.solving import forecast as forecast
from msgpass.api.solving import log_evidence_function as log_evidence_function
from msgpass.api.solving import sample as sample
from msgpass.api.solving import smooth as smooth
from msgpass.circuit import Circuit as Circuit
from msgpass.core.context import Context as Context
from msgpass.core.errors import ConvergenceError as ConvergenceError
from msgpass.core.errors import DivergenceError as DivergenceError
from msgpass.core.errors import FunctionError as FunctionError
from msgpass.core.errors import ImpossibleObservationError as ImpossibleObservationError
from msgpass.core.errors import InputError as InputError
from msgpass.core.errors import Interrupted as Interrupted
from msgpass.core.errors import MsgpassError as MsgpassError
from msgpass.core.errors import OrderError as OrderError
from msgpass.core.errors import StoppedError as StoppedError
from msgpass.core.errors import StorageError as StorageError
from msgpass.core.errors import UnknownNameError as UnknownNameError
from msgpass.core.errors import WiringError as WiringError
from msgpass.core.normal import Normal as Normal
from msgpass.core.ports import Edge as Edge
from msgpass.core.ports import Inbox as Inbox
from msgpass.core.ports import Port as Port
from msgpass.core.schedule import Step as Step
from msgpass.core.unit import Unit as Unit
from msgpass.data.batch import Batch as Batch
from msgpass.engine.rule import Rule as Rule
from msgpass.estimation.activity import EdgeWeight as EdgeWeight
from msgpass.estimation.activity import UnitValue as UnitValue
from msgpass.estimation.reduction import reduce as reduce
from msgpass.estimation.reduction import reductions as reductions
from msgpass.results.comparison import Comparison as Comparison
from msgpass.results.fit import Draw as Draw
from msgpass.results.fit import Fit as Fit
from msgpass.results.message import Belief as Belief
from msgpass.results.message import Message as Message
from msgpass.results.message import Messages as Messages
from msgpass.results.path import BestPath as BestPath
from msgpass.results.trace import Trace as Trace
from msgpass.results.traces import Traces as Traces
from msgpass.rules.euler import Euler as Euler
from msgpass.rules.flow import Flow as Flow
from msgpass.rules.kalman import Kalman as Kalman
from msgpass.storage.files import load as load
from msgpass.storage.files import save as save
from msgpass.units.categorical.algebra import CategoricalPort as CategoricalPort
from msgpass.units.categorical.conditional import Conditional as Conditional
from msgpass.units.categorical.custom import CustomLikelihood as CustomLikelihood
from msgpass.units.categorical.emission import Emission as Emission
from msgpass.units.categorical.gaussian import GaussianLikelihood as GaussianLikelihood
from msgpass.units.categorical.likelihood import Likelihood as Likelihood
from msgpass.units.categorical.outcome import Control as Control
from msgpass.units.categorical.outcome import Outcome as Outcome
from msgpass.units.categorical.outcome import SoftOutcome as SoftOutcome
from msgpass.units.categorical.poisson import PoissonLikelihood as PoissonLikelihood
from msgpass.units.categorical.potential import Potential as Potential
from msgpass.units.categorical.state import Categorical as Categorical
from msgpass.units.categorical.tables import Dirichlet as Dirichlet
from msgpass.units.categorical.transition import Transition as Transition
from msgpass.units.continuous.action import Action as Action
from msgpass.units.continuous.error import Error as Error
from msgpass.units.continuous.parameter import LogPrecision as LogPrecision
from msgpass.units.continuous.parameter import Parameter as Parameter
from msgpass.units.continuous.prediction import output_size as output_size
from msgpass.units.continuous.signal import Input as Input
from msgpass.units.continuous.signal import Observation as Observation
from msgpass.units.continuous.state import Cause as Cause
from msgpass.units.continuous.state import Hidden as Hidden
from msgpass.units.continuous.world import World as World
from msgpass.units.hybrid.switch import Switch as Switch

__version__ = "0.1.0"

if not TYPE_CHECKING:  # mypy would read a computed list as an empty one
    __all__ = [name for name, value in list(vars().items()) if callable(value)]
