"""The update equation of each unit, with one term for each edge that reaches it."""

from __future__ import annotations

import itertools
from collections.abc import Iterable

import msgpass as mp
from msgpass.units.continuous.action import SENSE
from msgpass.units.continuous.error import ARGUMENT, MODULATOR
from viz import styles
from viz.diagram import Term
from viz.notation import TRANSPOSED, script
from viz.views.subject import Subject


def weight_label(edge: mp.Edge) -> str:
    return "W" if edge.weight.ndim else "" if edge.weight == 1 else rf"\mathrm{{{edge.weight:.3g}}}"


def copies(unit: mp.Unit) -> bool:
    """Whether an error unit's prediction is simply another unit's mean, or a constant."""
    return "predict" not in unit.settings()


def function(subject: Subject, name: str) -> str:
    letter = subject.notation.function(name)
    return rf"\tilde{{{letter}}}" if subject.notation.orders(name) > 1 else letter


def operator(subject: Subject, edge: mp.Edge) -> str:
    """What a continuous unit applies to its own value before it sends it along an edge, or ""."""
    source, port, notation = subject.units[edge.source], edge.source_port, subject.notation
    if not isinstance(source, mp.Error):
        return "D" if port == "motion" else ""
    if edge.target_port.startswith(SENSE):
        return rf"(∂{notation.letter(edge.source)}/∂{notation.letter(edge.target)}){TRANSPOSED}"
    if port.startswith(ARGUMENT) and not copies(source):
        return script(function(subject, edge.source), notation.letter(edge.target)) + TRANSPOSED
    if port.startswith(MODULATOR):
        return r"∂F/∂\ln Π"
    inverse = script(r"\tilde{Π}" if notation.orders(edge.source) > 1 else "Π", sup="-1")
    return {"motion": f"D{TRANSPOSED}", "self": inverse}.get(port, "")


def message(subject: Subject, edge: mp.Edge) -> str:
    """What an edge carries, without its sign."""
    notation, factor = subject.notation, subject.factors.get(edge.source)
    symbol = notation.symbol(edge.source)
    if edge.source_port.startswith(MODULATOR):
        parts = [rf"½(ε{TRANSPOSED}ξ-n)"]
    elif isinstance(subject.units[edge.source], mp.Switch) and edge.source_port == "belief":
        parts = [rf"\ln\,p(\mathrm{{data}}|{notation.symbol(edge.target)})"]
    elif factor is None or isinstance(subject.units[edge.source], mp.Error):
        parts = [operator(subject, edge), symbol]
    elif symbol == "p" and edge.target != factor.child:
        parts = [r"\ln", f"p({notation.symbol(factor.child)}|{notation.symbol(edge.target)})"]
    elif symbol not in ("A", "B", "P") or len(factor.parents) > 1 or (factor.temporal and edge.target != factor.child):
        parts = [script("m", symbol)]  # the table, summed over its other variables
    elif edge.target == factor.child:
        given = [notation.variable(parent, time="t-1" * factor.temporal) for parent in factor.parents]
        parts = [r"\ln" * (subject.units[edge.target].role == "belief"), symbol, *given]
    else:
        parts = [r"\ln", symbol + TRANSPOSED, notation.symbol(factor.child)]
    return r"\,".join(filter(None, [weight_label(edge), *parts]))


def equation(subject: Subject, name: str) -> list[Term]:
    """Each term has a colour of its own, and the name of its sender as a caption."""
    unit, edges, symbol = subject.units[name], subject.edges, subject.notation.symbol(name)
    incoming = subject.into[name]

    def term(index: int, before: str = "") -> Term:
        return Term(before + message(subject, edges[index]), index, caption=edges[index].source)

    def at(*ports: str) -> list[int]:
        return [index for index in incoming if edges[index].target_port.startswith(ports)]

    def total(indices: Iterable[int], *, signed: bool = True, opens: bool = True) -> list[Term]:
        signs = ((index, "-" if signed and edges[index].sign < 0 else "+") for index in indices)
        terms = [term(i, "" if opens and not n and sign == "+" else sign + r"\,") for n, (i, sign) in enumerate(signs)]
        return terms or ([Term("0")] if opens else [])

    def listed(groups: Iterable[list[Term]]) -> list[Term]:
        return [Term("("), *[piece for group in groups for piece in (Term(","), *group)][1:], Term(")")]

    gain = script("κ", subject.notation.letter(name))
    if unit.kind in ("hidden", "autonomous"):
        terms = [Term(f"d{symbol}/dt ="), *total(at("drift")), Term(rf"+\,{gain}\,["), *total(at("input")), Term("]")]
    elif isinstance(unit, mp.Error):
        arguments = [port for port in unit.inputs if port.startswith(ARGUMENT)]
        sums = [total([i for i in incoming if edges[i].target_port == port], signed=False) for port in arguments]
        if not copies(unit):
            predicted = [Term(rf"-\,{function(subject, name)}"), *listed(sums)]
        elif at("belief"):
            predicted = [term(index, rf"-\,η{TRANSPOSED}") for index in at("belief")]
        else:
            predicted = total(at(ARGUMENT), opens=False) if arguments else [Term(r"-\,η")]
        terms = [Term(rf"τ\,d{symbol}/dt ="), *total(at("value", "motion")), *predicted]
        terms += total(at("self"), opens=False) + ([] if unit.moving else [Term("= 0")])
        if at(MODULATOR):
            terms += [Term(r",\;\ln Π \leftarrow"), *listed([term(index)] for index in at(MODULATOR))]
    elif unit.kind == "action":
        terms = [Term(rf"d{symbol}/dt = {gain}\,["), *total(at(SENSE)), Term("]")]
        read = [index for index in incoming if index not in at(SENSE)]
        terms += [Term(r"\mathrm{at}"), *listed([term(index)] for index in read)] if read else []
    elif unit.kind in ("parameter", "precision"):
        terms = [Term(f"-∂F/∂{symbol} ="), *total(incoming)]
    elif unit.kind == "categorical":
        terms = [Term(rf"{symbol} = \mathrm{{softmax}}\,("), *total(incoming), Term(")")]
    elif unit.role == "source" and not incoming:
        terms = [Term(rf"{symbol} \leftarrow \mathrm{{{'data' if unit.sensory or unit.required else 'given'}}}")]
    else:
        data = [[Term(r"\mathrm{data}")]] if unit.sensory and not subject.worlds else []
        opening = rf"m \leftarrow {symbol}" if unit.role == "factor" else rf"{symbol} \leftarrow"
        terms = [Term(opening), *listed([*data, *([term(index)] for index in incoming)])]
    colours = itertools.cycle(styles.SERIES[:-1])
    return [piece if piece.edge is None else piece._replace(colour=next(colours)) for piece in terms]
