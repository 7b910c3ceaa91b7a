"""Factor-graph message passing for active inference."""

from msgpass.batch import Batch, Traces
from msgpass.categorical import (
    BestPath,
    Categorical,
    CategoricalPort,
    Conditional,
    Control,
    CustomLikelihood,
    Dirichlet,
    FixedLag,
    GaussianLikelihood,
    Likelihood,
    Outcome,
    PoissonLikelihood,
    Potential,
    SoftOutcome,
    Switch,
    Transition,
    decode,
    learned,
    rewind,
    sample_paths,
    with_propagation,
)
from msgpass.circuit import Circuit
from msgpass.errors import (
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
from msgpass.inference import fit, forecast, sample, smooth
from msgpass.message import Belief, Message, Messages
from msgpass.normal import Normal
from msgpass.observer.activity import EdgeWeight, UnitValue, fit_activity
from msgpass.observer.calls import log_evidence_function
from msgpass.observer.comparison import Comparison, compare, reduce, reductions
from msgpass.observer.kalman import Kalman
from msgpass.ports import Edge, Inbox, Port
from msgpass.results import Draw, Fit
from msgpass.rules.base import Rule
from msgpass.rules.euler import Euler
from msgpass.rules.flow import Flow
from msgpass.running import run
from msgpass.schedule import Step
from msgpass.scheduler import Scheduler
from msgpass.simulation import couple, simulate
from msgpass.storage import StorageError, load, save
from msgpass.sweeping import sweep
from msgpass.trace import Trace
from msgpass.unit import Context, Unit
from msgpass.units.action import Action
from msgpass.units.error import Error
from msgpass.units.parameter import LogPrecision, Parameter
from msgpass.units.prediction import output_size
from msgpass.units.signal import Input, Observation
from msgpass.units.state import Cause, Hidden
from msgpass.units.world import World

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
