"""The equation that each unit declares, cut into pieces with one for each edge that reaches it."""

from __future__ import annotations

import itertools

import msgpass as mp
from msgpass.core.errors import about, unknown_name
from viz import styles
from viz.diagram import Phrase
from viz.notation import Notation, as_text
from viz.render.shapes import formula_width

_MARK = "\0"  # stands on each side of a term's number, in the text that a unit returns


class UnitWriter:
    """The `Writer` for one unit. It returns a numbered placeholder for each term, and keeps the term."""

    def __init__(self, notation: Notation, name: str) -> None:
        self._notation, self._name, factor = notation, name, notation.factors.get(name)
        self.symbol, self.letter, self.moved_by = notation.symbol(name), notation.letter(name), notation.moved_by(name)
        self.function = self.generalized(notation.units[name].letter)
        child, parents, temporal = factor[:3] if factor else (name, (), False)
        self.child = notation.symbol(child)
        self.parents = [notation.variable(parent, time="t-1" * temporal) for parent in parents]
        self.terms: list[Phrase] = []

    def of(self, name: str) -> UnitWriter:
        return UnitWriter(self._notation, name)

    def generalized(self, base: str) -> str:
        return self._notation.generalized(base, self._name)

    def sum(self, port: str = "") -> str:
        inputs = self._notation.units[self._name].inputs
        terms: list[str] = []
        for index, edge in self._arriving(port):
            subtracts = edge.sign < 0 and not inputs[edge.target_port].sign  # a unit applies a fixed sign itself
            terms.append(self.term(index, r"-\," if subtracts else r"+\," if terms else ""))
        return "".join(terms) or "0"

    def plus(self, port: str = "") -> str:
        return "".join(self.term(index, r"-\," if edge.sign < 0 else r"+\,") for index, edge in self._arriving(port))

    def each(self, port: str = "") -> str:
        return ",".join(self.term(index) for index, _ in self._arriving(port))

    def term(self, index: int, sign: str = "") -> str:
        edge = self._notation.edges[index]
        weighted = r"\,".join(filter(None, [weight_label(edge), carried(self._notation, edge)]))
        self.terms.append(Phrase(sign + weighted, index, caption=edge.source))
        return f"{_MARK}{len(self.terms) - 1}{_MARK}"

    def _arriving(self, port: str) -> list[tuple[int, mp.Edge]]:
        known = self._notation.units[self._name].inputs
        ports = [name for name in known if name.startswith(port)] if port[-1:] in ("", ":") else [port]
        if not set(ports) <= set(known):
            raise unknown_name("input port", port, known)
        edges = ((index, self._notation.edges[index]) for index in self._notation.into[self._name])
        return [(index, edge) for index, edge in edges if edge.target_port in ports]


def weight_label(edge: mp.Edge) -> str:
    return "W" if edge.weight.ndim else "" if edge.weight == 1 else rf"\mathrm{{{edge.weight:.3g}}}"


def carried(notation: Notation, edge: mp.Edge) -> str:
    """What an edge carries, before its weight and sign."""
    return notation.units[edge.source].message_formula(edge, UnitWriter(notation, edge.source))


def operator(notation: Notation, edge: mp.Edge) -> str:
    """What a unit applies to its own value before it sends it along an edge, or ""."""
    message, own = carried(notation, edge), rf"\,{notation.symbol(edge.source)}"
    return message.removesuffix(own) if message.endswith(own) else ""


def equation(notation: Notation, name: str) -> list[Phrase]:
    """Each edge's term has a colour of its own, and the name of its sender as a caption."""
    write, colours = UnitWriter(notation, name), itertools.cycle(styles.SERIES[:-1])
    with about(f"The equation of {name!r}"):
        text = notation.units[name].equation(write)
        if not isinstance(text, str):
            raise mp.InputError(f"It must be a string of TeX, not {text!r}.")
        written = {write.terms[int(number)].edge for number in text.split(_MARK)[1::2]}
        if others := [write.term(index) for index in notation.into[name] if index not in written]:
            text += rf";\;\mathrm{{also\;receives}}\;({','.join(others)})"
        phrases = [
            write.terms[int(piece)]._replace(colour=next(colours)) if place % 2 else Phrase(piece.strip())
            for place, piece in enumerate(text.split(_MARK))
            if as_text(piece).strip()
        ]
        for phrase in phrases:
            formula_width(phrase.tex, 1)  # refuses TeX that cannot be typeset, while the unit's name is at hand
    return phrases
