"""Factor-graph message passing for active inference."""

from msgpass.categorical.factors import Likelihood, Transition
from msgpass.categorical.outcome import Outcome
from msgpass.categorical.state import Categorical
from msgpass.circuit import Circuit
from msgpass.errors import (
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
from msgpass.message import Belief, Message, Messages
from msgpass.normal import Normal
from msgpass.ports import Edge, Inbox, Port
from msgpass.rules.base import Rule
from msgpass.rules.euler import Euler
from msgpass.rules.flow import Flow
from msgpass.running import run
from msgpass.schedule import Step
from msgpass.scheduler import Scheduler
from msgpass.trace import Trace
from msgpass.unit import Context, Unit
from msgpass.units.error import Error
from msgpass.units.prediction import output_size
from msgpass.units.signal import Input, Observation
from msgpass.units.state import Cause, Hidden
