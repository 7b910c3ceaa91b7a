"""`msgpass step`: walk through a run in the terminal."""

import sys
from collections import deque
from typing import Any

import click

import msgpass as mp
from msgpass.cli import options
from msgpass.cli.job import Job
from msgpass.core.errors import unknown_name
from msgpass.core.text import brief, table
from viz.equations import equation
from viz.notation import as_text, printable
from viz.recording import Run
from viz.views.subject import Subject

_HELP = """\
m [N]    send the next message, or N of them (Enter repeats the last command)
p [N]    finish the pass
s [N]    finish the sample, and show the beliefs
g N      go to the start of sample N, ahead or back
u NAME   a unit's equation, inputs and values
b        the beliefs and the free energy
h        this help
q        quit"""
_COMMANDS = ("message", "pass", "sample", "go", "unit", "beliefs", "help")
_FIELDS = ("mean", "std", "error", "weighted_error", "input", "step")


class Stepper:
    """Each command is a method `do_<command>` that takes the rest of its line, as in `cmd.Cmd`."""

    def __init__(self, run: Run) -> None:
        self.run, self.scheduler, self.subject = run, run.scheduler(), Subject(run.circuit)
        self.unshown: deque[mp.Message] = deque()  # of a sample that could only be stepped whole
        self.delivered: dict[int, mp.Message] = {}

    @property
    def next_pass(self) -> str | None:
        return self.unshown[0].pass_name if self.unshown else self.scheduler.next_pass

    @property
    def ended(self) -> bool:
        return not self.next_pass and self.scheduler.sample == len(self.run) - 1

    def prompt(self) -> str:
        sample = self.scheduler.sample + (not self.next_pass)
        return "end> " if self.ended else f"sample {sample} {self.next_pass or 'forward'}> "

    def perform(self, line: str) -> None:
        word, _, rest = line.strip().partition(" ")
        found = [name for name in _COMMANDS if name.startswith(word)]
        if not found:
            raise unknown_name("command", word, [*_COMMANDS, "quit"])
        getattr(self, f"do_{found[0]}")(rest.strip())

    def do_help(self, _: str) -> None:
        click.echo(_HELP)

    def do_message(self, count: str) -> None:
        sent: list[mp.Message] = []
        wanted = _count(count)
        while len(sent) < wanted and not self.ended:
            sent += self._advance()
        self._show(sent)

    def do_pass(self, count: str) -> None:
        sent, wanted = [], _count(count)
        while wanted and not self.ended:
            current = self.next_pass or "forward"
            sent += self._advance()
            wanted -= self.next_pass != current
        self._show(sent)

    def do_sample(self, count: str) -> None:
        if self.ended:
            self._show([])
        self._finish(min(self.scheduler.sample + _count(count) - bool(self.next_pass), len(self.run) - 1))
        self.do_beliefs("")

    def do_go(self, sample: str) -> None:
        if not sample.isdecimal() or int(sample) >= len(self.run):
            raise mp.InputError(f"Give a sample from 0 to {len(self.run) - 1}, such as: g 0")
        if int(sample) <= self.scheduler.sample:
            self.scheduler.reset()
            self.unshown.clear()
            self.delivered.clear()
        self._finish(int(sample) - 1)

    def do_unit(self, name: str) -> None:
        kind, terms = self.run.circuit[name].kind, equation(self.subject, name)
        rows = [
            [f"from {term.caption}", brief(sent.value) if sent else "not sent yet", as_text(term.tex)]
            for term in terms
            if term.edge is not None
            for sent in [self.delivered.get(term.edge)]
        ]
        click.echo(printable(f"{name} ({kind}): {' '.join(as_text(term.tex) for term in terms)}"))
        _echo(rows + [[field, value, ""] for field in _FIELDS if (value := self._value(name, field))])

    def do_beliefs(self, _: str) -> None:
        names = [name for name, unit in self.subject.units.items() if unit.role == "belief"]
        _echo(
            [["unit", "mean", "std"], *([name, self._value(name, "mean"), self._value(name, "std")] for name in names)]
        )
        if self.scheduler.sample >= 0:
            click.echo(f"free energy {self.scheduler.free_energy:.6g} at time {self.scheduler.time:g}")

    def _value(self, name: str, field: str) -> str:
        try:
            return brief(self.scheduler.get(name, field))
        except mp.UnknownNameError:  # this kind of unit has no such field
            return ""

    def _advance(self) -> list[mp.Message]:
        if not self.next_pass:
            self.run.begin(self.scheduler, whole=False)
            self.unshown.extend(() if self.scheduler.next_pass else self.scheduler.messages)
        message = self.unshown.popleft() if self.unshown else self.scheduler.advance()
        if message is None:
            return []
        self.delivered[message.edge] = message
        return [message]

    def _finish(self, sample: int) -> None:
        while self.next_pass:
            self._advance()
        while self.scheduler.sample < sample:
            self.run.begin(self.scheduler, whole=True)
        self.delivered |= {message.edge: message for message in self.scheduler.messages}

    def _show(self, sent: list[mp.Message]) -> None:
        _echo([[f"{m.sample} {m.pass_name:8}", str(m)] for m in sent] or [["The record has ended. g 0 starts again."]])


def _echo(rows: list[list[str]]) -> None:
    click.echo(table([[printable(cell) for cell in row] for row in rows]))


def _count(given: str) -> int:
    if given and not (given.isdecimal() and int(given)):
        raise mp.InputError(f"Expected a count of 1 or more, not {given!r}.")
    return int(given or 1)


@click.command(epilog=options.examples("msgpass step model.py nile.csv --column volume"))
@options.model
@options.data
@options.rule
def step(**given: Any) -> None:
    """Step through a run by message, pass or sample.

    Reads one command from each line of standard input; h lists them.
    """
    job = Job(**given)
    stepper, last = Stepper(Run(job.circuit, job.data, job.dt, job.times, job.rule)), "m"
    click.echo(f"{len(job.circuit)} units, {len(stepper.run)} samples\n{_HELP}")
    while True:
        click.echo(stepper.prompt(), nl=False)
        line = sys.stdin.readline()
        if not sys.stdin.isatty() or not line:
            click.echo(printable(line.strip()))
        if not line or line.strip() in ("q", "quit"):
            return
        try:
            stepper.perform(last := line.strip() or last)
        except mp.InputError as error:
            click.echo(printable(error))
