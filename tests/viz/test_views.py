import networkx as nx
import numpy as np
import pytest

import graphs
import msgpass as mp
import viz
from tests.support import pictures
from viz.notation import as_text


def diagram(circuit, view, **options):
    return viz.draw(pictures.circuit(circuit) if isinstance(circuit, str) else circuit, view=view, **options).diagrams[
        0
    ]


def pairs(drawn, meaning=""):
    return {(link.source, link.target) for link in drawn.links if meaning in link.style.meaning}


@pytest.mark.slow
@pytest.mark.parametrize("name", pictures.NAMES)
@pytest.mark.parametrize("view", [view for view in viz.VIEWS if view != "transitions"])
def test_every_view_draws_every_circuit(name, view):
    circuit = pictures.circuit(name)
    options = {"unit": circuit.edges()[-1].target} if view == "inputs" else {}
    for fold in (None, "levels"):
        picture = viz.draw(circuit, view=view, fold=fold, **options)
        assert len(pictures.groups(picture.svg(), "node")) == sum(len(panel.nodes) for panel in picture.diagrams) > 0
        assert np.isfinite(picture.scene[1]).all()


def test_the_bayesian_network_points_from_causes_to_effects():
    drawn = diagram("two levels", "bayes")
    assert pairs(drawn) == {
        ("x0", "y"), ("v0", "y"), ("x1", "v0"), ("v1", "v0"), ("prior", "v1"),
        ("x0", "e_x0"), ("v0", "e_x0"), ("x1", "e_x1"), ("v1", "e_x1"),
    }  # fmt: skip
    assert pairs(diagram("weather", "bayes")) == {("s", "o"), ("s|before", "s")}
    assert {("k", "e_x0"), ("zeta_g0", "y")} <= pairs(diagram("learner", "bayes"))


def test_over_orders_f_gives_the_next_derivative():
    drawn = diagram(graphs.figure("8.7"), "bayes-orders")
    assert pairs(drawn, "through f") == {(f"{name}|{k}", f"x0|{k + 1}") for name in ("x0", "v0") for k in (0, 1)}
    assert nx.is_directed_acyclic_graph(nx.DiGraph(pairs(drawn)))
    assert {node.lane for node in drawn.nodes} == {"value", "1st derivative", "2nd derivative"}


def test_the_factor_graph_joins_each_factor_to_its_variables():
    assert pairs(diagram("weather", "factor")) == {("e_o", "o"), ("e_o", "s"), ("e_s", "s")}


def test_errors_go_to_their_own_level_and_the_one_above():
    drawn = diagram("two levels", "units")
    assert {target for source, target in pairs(drawn, "error") if source == "e_v0"} == {"v0", "x1", "v1"}
    assert {source for source, target in pairs(drawn, "prediction") if target == "e_v0"} == {"x1", "v1"}


@pytest.mark.parametrize("name", pictures.NAMES)
def test_each_input_is_one_term_in_the_same_colour(name):
    circuit = pictures.circuit(name)
    for unit in circuit:
        drawn = diagram(circuit, "inputs", unit=unit)
        terms = sorted((term.edge, term.colour) for term in drawn.equation if term.edge is not None)
        assert terms == sorted((link.edges[0], link.style.colour) for link in drawn.links if link.target == unit)
        assert len(terms) == len(circuit.edges(target=unit))


def written(circuit, unit):
    return "".join(as_text(term.tex) for term in diagram(circuit, "inputs", unit=unit).equation).replace(" ", "")


def test_equations_follow_the_wiring():
    circuit = graphs.figure("8.7")
    assert written(circuit, "v0") == "dμ̃_v/dt=Dμ̃_v+κ_v[g̃_vᵀξ̃_y+f̃_vᵀξ̃_x−ξ̃_v]"
    assert written(circuit, "e_x0") == "τdξ̃_x/dt=Dμ̃_x−f̃(μ̃_x,μ̃_v)−Π̃⁻¹ξ̃_x=0"
    assert written(circuit.lesion("v0", "e_x0"), "e_x0") == "τdξ̃_x/dt=Dμ̃_x−f̃(μ̃_x,0)−Π̃⁻¹ξ̃_x=0"
    assert written(circuit.lesion("e_y", "x0").scale("x0", "x0", 0.5), "x0") == "dμ̃_x/dt=0.5Dμ̃_x+κ_x[−Dᵀξ̃_x+f̃_xᵀξ̃_x]"
    assert written("weather", "s") == "s=softmax(lnAᵀo+lnBs_t−1)"


def test_orders_are_coupled_by_motion_and_by_smooth_noise():
    level = graphs.Level(f=lambda x: -x, g=lambda x: x, x=[0.0])
    motion = {(f"x0|{k + 1}", f"{name}|{k}") for k in (0, 1) for name in ("x0", "e_x0")}
    motion |= {(f"e_x0|{k}", f"x0|{k + 1}") for k in (0, 1)}
    noise = {(f"{name}|{i}", f"{name}|{2 - i}") for name in ("e_y", "e_x0") for i in (0, 2)}
    assert pairs(diagram(graphs.hierarchy([level], smoothness=0), "orders"), "between") == motion
    assert pairs(diagram(graphs.hierarchy([level]), "orders"), "between") == motion | noise


def test_components_are_joined_where_they_depend_on_one_another():
    precision = [[2.0, 1.0, 0.0], [1.0, 2.0, 0.0], [0.0, 0.0, 1.0]]
    level = graphs.Level(
        g=lambda v: np.array([v[0] * v[1], v[1], np.maximum(v[0], 0)]), v=[0, 0], precision_g=precision
    )
    both_ways = {("v0|1", "e_y|0"), ("v0|0", "e_y|2"), ("e_y|0", "e_y|1")}
    drawn = diagram(graphs.hierarchy([level]), "components")
    assert pairs(drawn, "between") == both_ways | {pair[::-1] for pair in both_ways}
    assert ("v0|0", "e_y|0") in pairs(drawn)


@pytest.mark.parametrize("coupled", [False, True])
def test_only_the_blanket_touches_the_world(coupled):
    circuit = graphs.figure("8.13")
    drawn = diagram(mp.couple(circuit, graphs.figure_world()) if coupled else circuit, "blanket")
    assert {pair for pair in pairs(drawn) if "world" in pair} == {("world", "y"), ("a", "world")}
    assert {node.key for node in drawn.nodes if node.band == "blanket"} == {"y", "a"}
    assert nx.shortest_path(nx.DiGraph(pairs(drawn)), "e_y", "a")[1].startswith("forward model")


def test_the_passes_show_what_the_scheduler_sends():
    circuit = pictures.circuit("weather")
    scheduler = mp.Scheduler(circuit)
    scheduler.step(o="wet")
    for name, panel in zip(["forward", "backward"], viz.draw(circuit, view="passes").diagrams):
        lit = {link.edges[0] for link in panel.links if link.style.meaning}
        assert lit == {message.edge for message in scheduler.messages if message.pass_name == name}


def test_inside_a_level_data_lead_to_action_through_the_steps():
    circuit = graphs.figure("8.13")
    drawn = diagram(circuit, "level")
    symbols = {node.key: as_text(node.symbol) for node in drawn.nodes}
    path = nx.shortest_path(nx.DiGraph(pairs(drawn)), "y|0", "a|6")
    assert [symbols[key] for key in path] == ["ỹ", "ε̃_y", "Π̃_y", "ξ̃_y", "(∂y/∂a)ᵀ", "da/dt"]
    # Self-inhibition is the step Π; every other edge ends one path.
    others = [index for index, edge in enumerate(circuit.edges()) if edge.target_port != "self"]
    assert sorted(index for link in drawn.links for index in link.edges) == others


def test_errors_are_superficial_and_states_deep():
    lanes = {node.key: (node.row, node.lane.split(":")[0]) for node in diagram("two levels", "laminar").nodes}
    assert {lanes[name] for name in ("e_y", "e_x0", "e_v1")} == {(0, "superficial")}
    assert {lanes[name] for name in ("x0", "v1")} == {(2, "deep")}


def test_the_transition_diagram_holds_the_tables():
    moves, outcomes = viz.draw(pictures.circuit("weather"), view="transitions").diagrams
    for panel, table in (
        (moves, pictures.circuit("weather")["e_s"].B),
        (outcomes, pictures.circuit("weather")["e_o"].A),
    ):
        drawn = np.zeros_like(table)
        for link in panel.links:
            drawn[int(link.target[-1]), int(link.source[-1])] = float(as_text(link.label))
        assert np.allclose(drawn, table)
        assert len(panel.links) == np.count_nonzero(table)
    assert [node.caption for node in moves.nodes] == ["rain", "cloud", "sun"]
    assert len(diagram("weather", "transitions", least=0.5).links) == 3


def test_a_transition_reads_other_states_before_and_its_control_now():
    into = {source for source, target in pairs(diagram("hybrid", "chain")) if target == "e_s|2"}
    assert into == {"s|1", "r|1", "u|2"}
    titles = [panel.title for panel in viz.draw(pictures.circuit("hybrid"), view="transitions", unit="s").diagrams]
    assert titles == [f"Transitions of s, r = {r}, u = {u}" for r in (0, 1) for u in ("stay", "go")]


def test_the_chain_starts_from_d_and_goes_on_by_b():
    drawn = diagram("weather", "chain", steps=4)
    symbols = {node.key: as_text(node.symbol) for node in drawn.nodes}
    path = nx.shortest_path(nx.DiGraph(pairs(drawn)), "e_s|0", "o|3")
    assert " ".join(symbols[key] for key in path) == "D s_0 B s_1 B s_2 B s_3 A o_3"


@pytest.mark.parametrize(
    ("rule", "unit", "expected"),
    [
        (mp.Flow(gain=2.0), "v0", "dμ̃_v/dt=Dμ̃_v+κ_v[f̃_vᵀξ̃_x−ξ̃_v]"),
        (mp.Euler(), "v0", "dμ̃_v/dt=Dμ̃_v+κ_v[f̃_vᵀξ̃_x−ξ̃_v]"),
        (mp.Flow(), "x0", "dμ̃_x/dt=Dμ̃_x;atasample,Δμ̃_x=G_x[g̃_xᵀξ̃_y−Dᵀξ̃_x+f̃_xᵀξ̃_x]"),
        (mp.Flow(), "v0", "μ̃_vrestswheref̃_vᵀξ̃_x−ξ̃_v=0;alsoreceives(Dμ̃_v)"),
        (mp.Kalman(), "v0", "μ_v=predicted+K·innovation;shownonly(Dμ̃_v,f̃_vᵀξ̃_x,ξ̃_v)"),
        (None, "k", "−∂F/∂μ_k=−ξ_k+f̃_kᵀξ̃_x"),
        (mp.Euler(), "k", "τdμ_k/dt=μ′_k,τdμ′_k/dt=−ξ_k+f̃_kᵀξ̃_x−γμ′_k"),
        (mp.Flow(learning="local"), "k", "Δμ_k=Newtonstepon−∂F/∂μ_k=−ξ_k+f̃_kᵀξ̃_x"),
        (mp.Flow(), "k", "Δμ_k=Newtonsteponlnp(data,k);shownonly(ξ_k,f̃_kᵀξ̃_x)"),
    ],
)
def test_equations_follow_the_rule_that_the_circuit_names(rule, unit, expected):
    assert written(pictures.circuit("learner").with_rule(rule), unit) == expected


def test_nothing_is_drawn_as_flowing_that_does_not():
    circuit = pictures.circuit("learner").with_rule(mp.Kalman())
    assert written(circuit.with_values("k", frozen=True), "k").startswith("μ_kisfrozen")
    assert written(circuit.with_values("e_x0", time_constant=1.0), "e_x0").endswith("=0")
    assert written(circuit.lesion("e_y", "x0"), "x0").startswith("μ_x=predicted")  # which Kalman refuses to run
    inside = diagram(circuit, "level")
    assert "do not move the beliefs" in inside.title
    assert [node.symbol for node in inside.nodes if "/dt" in node.symbol] == ["da/dt"]
