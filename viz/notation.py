"""The symbol of each unit, in a small subset of TeX, and that subset as plain text."""

import re
import unicodedata

import msgpass as mp
from msgpass.core.writer import TRANSPOSED
from viz.anatomy import Anatomy

_GREEK = {"theta": "θ", "zeta": "ζ", "eta": "η", "omega": "ω", "alpha": "α", "beta": "β", "prior": "η"}
_COMMANDS = {r"\,": "", r"\;": " ", r"\ln": "ln ", TRANSPOSED: "ᵀ", r"\mathrm": "", r"\leftarrow": "←", "\\ ": " "}
_RAISED = str.maketrans("0123456789()-", "⁰¹²³⁴⁵⁶⁷⁸⁹⁽⁾⁻")


def as_text(tex: str) -> str:
    for command, text in _COMMANDS.items():
        tex = tex.replace(command, text)
    tex = re.sub(r"\\tilde\{(.)\}", "\\1\u0303", tex)
    tex = re.sub(r"\^\{([\d()-]+)\}", lambda found: found[1].translate(_RAISED), tex)
    return unicodedata.normalize("NFC", re.sub("[{}]", "", tex).replace("-", "−"))


def printable(text: object, most: int | None = None) -> str:
    """A user's text on one line, with escapes for the characters that no file or terminal can show."""
    shown = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(text))
    return shown if most is None or len(shown) <= most else f"…{shown[1 - most :]}"


def script(base: str, sub: str = "", sup: str = "") -> str:
    return base + (f"_{{{sub}}}" if sub else "") + (f"^{{{sup}}}" if sup else "")


class Notation(Anatomy):
    """Only single letters and digits from a unit's name enter its symbol, so no name is ever read as TeX."""

    def __init__(self, circuit: mp.Circuit) -> None:
        super().__init__(circuit)
        self._layered = max(self.levels.values()) > 0

    def letter(self, name: str) -> str:
        """The variable that a unit stands for; for a factor, the one that it predicts."""
        name = self.variable_of(name)
        stem = name.rpartition(".")[2].rstrip("0123456789")
        if re.fullmatch("[A-Za-zα-ω]", stem):
            return stem
        return _GREEK.get(stem) or ("u" if self.units[name].role == "factor" else self.units[name].letter)

    def _superscript(self, name: str) -> str:
        """A state's level, where there are several."""
        name = self.variable_of(name)
        is_state = self.units[name].role == "belief" and not self.units[name].parameter_like
        return f"({self.levels[name]})" if self._layered and is_state and self.levels[name] >= 0 else ""

    def orders(self, name: str) -> int:
        ports = [port for port in self.units[name].outputs.values() if port.family == "continuous"]
        return ports[0].shape[0] if ports and len(ports[0].shape) == 2 else 1

    def variable(self, name: str, *, order: int | None = None, component: int | None = None, time: str = "") -> str:
        """As in a Bayesian network: x̃, or x′ for one order."""
        if self.units[name].kind == "world":
            return script("x", _index(component), "*")
        return self._marked(self.letter(name), name, time or _index(component), order)

    def symbol(self, name: str, *, order: int | None = None, component: int | None = None) -> str:
        """As in a circuit: μ̃ₓ for a belief and ξ̃ₓ for its error."""
        unit, sub = self.units[name], self.letter(name) + _index(component, ",")
        if isinstance(unit, mp.Error):
            return self._marked("ξ", name, sub, order)
        if unit.role == "factor":
            return unit.letter
        if unit.inferred or unit.parameter_like:
            return self._marked("μ", name, sub, order)
        return self.variable(name, order=order, component=component)

    def of_error(self, base: str, name: str) -> str:
        """ε or Π, marked as the error unit's own."""
        return self._marked(base, name, self.letter(name), None)

    def generalized(self, base: str, name: str) -> str:
        return rf"\tilde{{{base}}}" if self.orders(name) > 1 else base

    def variable_of(self, name: str) -> str:
        """The unit itself, or for a factor the one that it predicts."""
        return self.factors[name].child if name in self.factors else name

    def _marked(self, base: str, name: str, sub: str, order: int | None) -> str:
        marked = self.generalized(base, name) if order is None else f"{{{base}{'′' * order}}}"
        return script(marked, sub, self._superscript(name))


def _index(component: int | None, before: str = "") -> str:
    return "" if component is None else f"{before}{component}"
