"""A user's own unit draws and replays with nothing declared, and can state its own equation."""

import json
import re

import jax.numpy as jnp
import numpy as np
import pytest

import msgpass as mp
import viz
from msgpass.core.structure import Skeleton
from tests.support import pictures
from viz.notation import as_text

Y = [2.0, 0.1, 0.3]


class Amplifier(mp.Error):
    def predict(self, x):
        return 3 * x


class StatedAmplifier(Amplifier):
    def equation(self, write):
        return super().equation(write) + r",\;g = 3x"


class Waiting(mp.Emission):
    def log_density(self, value):
        return jnp.log(jnp.array([0.5, 3.0])) - jnp.array([0.5, 3.0]) * value


class StatedWaiting(Waiting):
    letter = "λ"

    def equation(self, write):
        return rf"\ln p = \ln λ - λ\,{write.sum('value')}"


def level(error):
    circuit = mp.Circuit(orders=1)
    circuit.add("y", mp.Observation())
    circuit.add("x", mp.Cause())
    circuit.add("e_y", error("y"))
    circuit.add("e_x", mp.Error("x", 0.0))
    return circuit


def chain(emission):
    circuit = mp.Circuit()
    circuit.add("y", mp.Observation())
    circuit.add("s", mp.Categorical(2))
    circuit.add("e_s", mp.Transition("s", [[0.9, 0.2], [0.1, 0.8]]))
    circuit.add("e_y", emission("y", "s"))
    return circuit


def written(circuit, unit):
    picture = viz.draw(circuit, view="inputs", unit=unit)
    assert len(pictures.groups(picture.svg(), "term")) == len(picture.diagrams[0].equation)
    return "".join(as_text(term.tex) for term in picture.diagrams[0].equation).replace(" ", "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("circuit", "expected"),
    [
        (level(Amplifier), "τdξ_y/dt=y−g(μ_x)−Π⁻¹ξ_y=0"),
        (level(StatedAmplifier), "τdξ_y/dt=y−g(μ_x)−Π⁻¹ξ_y=0,g=3x"),
        (chain(Waiting), "m←p(ỹ,s)"),
        (chain(StatedWaiting), "lnp=lnλ−λỹ;alsoreceives(s)"),
    ],
)
def test_an_own_unit_is_drawn_and_replayed(circuit, expected):
    assert written(circuit, "e_y") == expected
    content = json.loads(re.search(r'id="content"[^>]*>(.*?)</script>', viz.replay(circuit, {"y": Y}).html)[1])
    terms = next(node["terms"] for node in content["nodes"] if node["name"] == "e_y")
    titles = [re.search("<title>(.*?)</title>", content["formulas"][term["formula"]])[1] for term in terms]
    assert "".join(titles).replace(" ", "") == expected


def test_its_neighbours_show_what_it_sends():
    assert written(level(Amplifier), "x") == "dμ_x/dt=Dμ_x+κ_x[g_xᵀξ_y−ξ_x]"
    assert written(chain(Waiting), "s") == "s=softmax(lnBs_t−1+lnp(ỹ|s))"


@pytest.mark.parametrize(
    ("make", "plain", "stated"), [(level, Amplifier, StatedAmplifier), (chain, Waiting, StatedWaiting)]
)
def test_stating_an_equation_changes_nothing_else(make, plain, stated):
    one, other = make(plain), make(stated)
    assert one["e_y"].identity().keys() == other["e_y"].identity().keys()
    assert Skeleton(vars(one["e_y"])) == Skeleton(vars(other["e_y"]))
    assert np.array_equal(mp.smooth(one, {"y": Y}).free_energy, mp.smooth(other, {"y": Y}).free_energy)


def test_a_sum_has_the_signs_that_the_inbox_applies():
    class Leaky(pictures.Relay):
        def equation(self, write):
            return f"{write.symbol} = {write.sum('in')}"

    circuit = level(Amplifier)
    circuit.add("r", Leaky())
    assert written(circuit, "r") == "r=0"
    circuit.connect("x", "r", -1, 0.5)
    circuit.connect("y", "r")
    assert written(circuit, "r").replace("⁽⁰⁾", "").replace("⁽¹⁾", "") == "r=y−0.5μ_x"


@pytest.mark.parametrize(
    ("equation", "message"),
    [
        (lambda self, write: write.sum("valeu"), "no input port 'valeu'. Did you mean 'value'"),
        (lambda self, write: rf"\frac{{{write.sum('value')}}}{{2}}", "cannot typeset .* outside any braces"),
        (lambda self, write: None, "must be a string"),
    ],
)
def test_a_mistake_in_an_equation_names_its_unit(equation, message):
    with pytest.raises(mp.InputError, match=f"The equation of 'e_y': .*{message}"):
        viz.draw(chain(type("Mistaken", (Waiting,), {"equation": equation})), view="inputs", unit="e_y")
