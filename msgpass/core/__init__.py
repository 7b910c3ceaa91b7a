"""The terms in which everything else is written: errors, checks, ports, the unit protocol and the schedule.

Those that nearly every unit and rule needs can be imported from here, in one line.
"""

from msgpass.core.context import Context, Sample, Tick
from msgpass.core.normal import Normal
from msgpass.core.ports import Edge, Inbox, Port
from msgpass.core.schedule import Step
from msgpass.core.structure import Skeleton, Structured
from msgpass.core.types import Array, Seed
from msgpass.core.unit import Builder, Fields, Request, Unit
from msgpass.core.writer import Writer
