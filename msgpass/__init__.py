"""Factor-graph message passing for active inference."""

from msgpass.batch import Batch, Traces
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
    SlowResponseWarning,
    StoppedError,
    UnknownNameError,
    WiringError,
)
from msgpass.inference import fit, forecast, sample, smooth
from msgpass.message import Belief, Message, Messages
from msgpass.normal import Normal
from msgpass.ports import Edge, Inbox, Port
from msgpass.results import Draw, Fit
from msgpass.rules.base import Rule
from msgpass.rules.euler import Euler
from msgpass.rules.flow import Flow
from msgpass.running import run
from msgpass.schedule import Step
from msgpass.scheduler import Scheduler
from msgpass.simulation import couple, simulate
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

# isort: split
from msgpass.categorical import *  # noqa: F403
from msgpass.observer import *  # noqa: F403
from msgpass.storage import *  # noqa: F403

__version__ = "0.1.0"
