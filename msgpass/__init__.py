"""Factor-graph message passing for active inference."""

from msgpass.api.activity import fit_activity
from msgpass.api.categorical import decode, learned, rewind, sample_paths, with_propagation
from msgpass.api.evidence import log_evidence_function
from msgpass.api.fixed_lag import FixedLag
from msgpass.api.parameter_sweep import sweep
from msgpass.api.running import run
from msgpass.api.scheduler import Scheduler
from msgpass.api.simulation import couple, simulate
from msgpass.api.solving import compare, fit, forecast, sample, smooth
from msgpass.circuit import Circuit
from msgpass.core.context import Context
from msgpass.core.errors import (
    ConvergenceError,
    DivergenceError,
    FunctionError,
    ImpossibleObservationError,
    InputError,
    Interrupted,
    MsgpassError,
    OrderError,
    StoppedError,
    UnknownNameError,
    WiringError,
)
from msgpass.core.normal import Normal
from msgpass.core.ports import Edge, Inbox, Port
from msgpass.core.schedule import Step
from msgpass.core.unit import Unit
from msgpass.data.batch import Batch
from msgpass.engine.rule import Rule
from msgpass.estimation.activity import EdgeWeight, UnitValue
from msgpass.estimation.reduction import reduce, reductions
from msgpass.results.comparison import Comparison
from msgpass.results.fit import Draw, Fit
from msgpass.results.message import Belief, Message, Messages
from msgpass.results.path import BestPath
from msgpass.results.trace import Trace
from msgpass.results.traces import Traces
from msgpass.rules.euler import Euler
from msgpass.rules.flow import Flow
from msgpass.rules.kalman import Kalman
from msgpass.storage import StorageError, load, save
from msgpass.units.categorical.algebra import CategoricalPort
from msgpass.units.categorical.conditional import Conditional
from msgpass.units.categorical.custom import CustomLikelihood
from msgpass.units.categorical.emission import Emission
from msgpass.units.categorical.gaussian import GaussianLikelihood
from msgpass.units.categorical.likelihood import Likelihood
from msgpass.units.categorical.outcome import Control, Outcome, SoftOutcome
from msgpass.units.categorical.poisson import PoissonLikelihood
from msgpass.units.categorical.potential import Potential
from msgpass.units.categorical.state import Categorical
from msgpass.units.categorical.tables import Dirichlet
from msgpass.units.categorical.transition import Transition
from msgpass.units.continuous.action import Action
from msgpass.units.continuous.error import Error
from msgpass.units.continuous.parameter import LogPrecision, Parameter
from msgpass.units.continuous.prediction import output_size
from msgpass.units.continuous.signal import Input, Observation
from msgpass.units.continuous.state import Cause, Hidden
from msgpass.units.continuous.world import World
from msgpass.units.hybrid.switch import Switch

__version__ = "0.1.0"

__all__ = [
    "Action",
    "Batch",
    "Belief",
    "BestPath",
    "Categorical",
    "CategoricalPort",
    "Cause",
    "Circuit",
    "Comparison",
    "Conditional",
    "Context",
    "Control",
    "ConvergenceError",
    "CustomLikelihood",
    "Dirichlet",
    "DivergenceError",
    "Draw",
    "Edge",
    "EdgeWeight",
    "Emission",
    "Error",
    "Euler",
    "Fit",
    "FixedLag",
    "Flow",
    "FunctionError",
    "GaussianLikelihood",
    "Hidden",
    "ImpossibleObservationError",
    "Inbox",
    "Input",
    "InputError",
    "Interrupted",
    "Kalman",
    "Likelihood",
    "LogPrecision",
    "Message",
    "Messages",
    "MsgpassError",
    "Normal",
    "Observation",
    "OrderError",
    "Outcome",
    "Parameter",
    "PoissonLikelihood",
    "Port",
    "Potential",
    "Rule",
    "Scheduler",
    "SoftOutcome",
    "Step",
    "StoppedError",
    "StorageError",
    "Switch",
    "Trace",
    "Traces",
    "Transition",
    "Unit",
    "UnitValue",
    "UnknownNameError",
    "WiringError",
    "World",
    "compare",
    "couple",
    "decode",
    "fit",
    "fit_activity",
    "forecast",
    "learned",
    "load",
    "log_evidence_function",
    "output_size",
    "reduce",
    "reductions",
    "rewind",
    "run",
    "sample",
    "sample_paths",
    "save",
    "simulate",
    "smooth",
    "sweep",
    "with_propagation",
]
