import base64
import json
import re

import numpy as np
import pandas as pd
import pytest

import graphs
import msgpass as mp
import viz
from tests.support import browser as browsers
from tests.support import pictures
from viz import replaying
from viz.notation import printable

pytestmark = pytest.mark.slow  # they share a browser, and each page compiles its own passes

Y = np.sin(np.arange(12) / 3) + 0.5
CIRCUIT = graphs.figure("8.7")


def sent_by_scheduler(circuit, samples, **options):
    scheduler, sent = mp.Scheduler(circuit, **options), []
    for sample in samples:
        scheduler.observe(sample)
        sent += scheduler.forward() + scheduler.backward()
    return sent


def held(replay):
    """The page's content, and every message's values in the order sent."""
    content = json.loads(re.search(r'id="content"[^>]*>(.*?)</script>', replay.html)[1])
    numbers = base64.b64decode(re.search(r'id="numbers"[^>]*>(.*?)</script>', replay.html)[1])
    table = np.frombuffer(numbers, f"<f{content['width']}").reshape(-1, len(content["times"]))
    return content, [row[message["value"]["columns"]] for row in table.T for message in content["messages"]]


def assert_holds(replay, sent):
    values = held(replay)[1]
    assert len(values) >= len(sent) > 0
    for value, message in zip(values, sent):
        np.testing.assert_allclose(value, message.value.ravel(), rtol=1e-6, atol=1e-9)


def test_a_slice_of_the_samples_is_taken_from_the_whole_run():
    sent = sent_by_scheduler(CIRCUIT, [{"y": y} for y in Y], dt=0.1)
    replay = viz.replay(CIRCUIT, {"y": Y}, dt=0.1, samples=slice(5, None, 3))
    assert_holds(replay, [message for message in sent if message.sample in (5, 8, 11)])
    assert held(replay)[0]["times"] == [0.5, 0.8, 1.1]


def test_uneven_times_gaps_and_pandas():
    times, y = [0.0, 0.1, 0.4, 0.5], [1.0, None, 2.0, 0.5]
    sent = sent_by_scheduler(CIRCUIT, [{"y": value} for value in y], times=times)
    assert_holds(viz.replay(CIRCUIT, {"y": pd.Series(y)}, times=times), sent)


def test_a_lookahead_reaches_the_last_sample():
    rule = mp.Flow(lookahead=1)
    replay = viz.replay(CIRCUIT, {"y": Y}, rule=rule)
    content, values = held(replay)
    place = next(i for i, m in enumerate(content["messages"]) if (m["source"], m["target"]) == ("v0", "e_v0"))
    means = [value[0] for value in values[place :: len(content["messages"])]]
    np.testing.assert_allclose(means, mp.run(CIRCUIT, {"y": Y}, rule=rule).mean("v0")[:, 0], rtol=1e-6)


def test_an_edge_that_is_used_twice_shows_both_messages():
    weather = pictures.circuit("weather")
    circuit = weather.with_schedule([("forward", "send", "s"), *weather.schedule])
    assert_holds(viz.replay(circuit, {"o": ["wet", "dry"]}), sent_by_scheduler(circuit, [{"o": "wet"}, {"o": "dry"}]))


def test_a_closed_loop_needs_only_a_number_of_samples():
    circuit, options = pictures.circuit("learner"), {"dt": 0.01, "rule": mp.Euler()}
    assert_holds(viz.replay(circuit, 5, **options), sent_by_scheduler(circuit, [{}] * 5, **options))
    with pytest.raises(mp.InputError, match="mp.couple"):
        viz.replay(CIRCUIT, 5)


def test_folding_leaves_out_the_messages_inside_the_fold():
    content, _ = held(viz.replay(CIRCUIT, {"y": Y}, fold=0))
    assert all({"y", "e_y"} & {message["source"], message["target"]} for message in content["messages"])


def test_a_page_past_the_limit_is_refused_early_with_a_slice_that_fits(monkeypatch):
    monkeypatch.setattr(replaying, "MOST_BYTES", 1_000_000)
    y = np.random.default_rng(0).normal(size=200_000)
    with pytest.raises(mp.InputError, match=r"past the limit of 1 MB.*samples=slice\(0, \d+\).*fold=") as refusal:
        viz.replay(CIRCUIT, {"y": y})
    fitting = int(re.search(r"slice\(0, (\d+)", str(refusal.value))[1])
    assert len(viz.replay(CIRCUIT, {"y": y}, samples=slice(0, fitting)).html) > 300_000


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "run.svg"}, "must end in .html"),
        ({"samples": slice(20, 30)}, "some of the 12 samples"),
        ({"view": "bayes"}, "'circuit', 'laminar'"),
        ({"select": "y"}, "No message passes"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(mp.InputError, match=message):
        viz.replay(CIRCUIT, {"y": Y}, **options)


@pytest.fixture(scope="module")
def browser():
    if not browsers.is_wanted():
        pytest.skip("There is no Chromium on PATH. Install it, or name a browser in MSGPASS_BROWSER.")
    with browsers.chromium() as running:
        yield running


@pytest.fixture
def page(browser):
    """A page that must raise no error and ask for nothing but its own file."""
    opened, faults = browser.new_page(offline=True), []
    opened.on("pageerror", lambda error: faults.append(error))
    opened.on("request", lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url))
    yield opened
    opened.close()
    assert faults == []


def numbers(text):
    return [float(part.replace("∞", "inf")) for part in re.split(r"[,|]", text)]


def assert_on_screen(page, messages):
    """The table, the lit edges and the values on them are these messages."""
    rows = [row.split("\t") for row in page.locator("#messages tr.active").all_inner_texts()]
    assert [row[:4] for row in rows] == [
        [m.pass_name, m.source, "+" if m.sign > 0 else "−", m.target] for m in messages
    ]
    for row, pill, message in zip(rows, page.locator(".pill").all_text_contents(), messages, strict=True):
        assert numbers(row[4]) == pytest.approx(message.value.ravel(), rel=1e-4, abs=1e-9)
        assert numbers(pill) == pytest.approx(np.atleast_2d(message.value)[0], rel=1e-2, abs=1e-9)
    lit = page.eval_on_selector_all(
        ".edge.active", "all => all.map(g => [g.dataset.source, g.dataset.target, +g.dataset.sign])"
    )
    assert sorted(lit) == sorted([m.source, m.target, m.sign] for m in messages)
    assert page.inner_text("#status").startswith(f"Sample {messages[0].sample},")


def test_stepping_both_ways_shows_what_the_scheduler_sent(page, tmp_path):
    sent = sent_by_scheduler(CIRCUIT, [{"y": y} for y in Y], dt=0.1)
    each = len(sent) // len(Y)

    def of(sample, *passes):
        return [message for message in sent if message.sample == sample and message.pass_name in passes]

    viz.replay(CIRCUIT, {"y": Y}, tmp_path / "run.html", dt=0.1)
    page.goto((tmp_path / "run.html").as_uri())
    assert_on_screen(page, sent[:1])
    for message in sent[1 : each + 3]:
        page.keyboard.press("ArrowRight")
        assert_on_screen(page, [message])
    for message in sent[each + 1 : each - 3 : -1]:
        page.keyboard.press("ArrowLeft")
        assert_on_screen(page, [message])
    both = ("forward", "backward")
    for control, expected in [
        ("#next-pass", of(0, "backward")),
        ("Shift+ArrowRight", of(1, "forward")),
        ("#next-sample", of(1, *both)),
        ("PageDown", of(2, *both)),
        ("#back-pass", of(2, "forward")),
        ("Shift+ArrowLeft", of(1, "backward")),
        ("#next-message", [sent[2 * each]]),
        ("#back-message", [sent[2 * each - 1]]),
        ("End", of(11, *both)),
        ("ArrowRight", sent[-1:]),
        ("#back-sample", of(10, *both)),
        ("PageUp", of(9, *both)),
        ("Home", sent[:1]),
    ]:
        (page.click if control.startswith("#") else page.keyboard.press)(control)
        assert_on_screen(page, expected)
    page.fill("#scrub", "7")
    assert_on_screen(page, [sent[7 * each]])


def test_a_click_on_a_unit_shows_its_equation_inputs_and_history(page, tmp_path):
    sent, trace = sent_by_scheduler(CIRCUIT, [{"y": y} for y in Y], dt=0.1), mp.run(CIRCUIT, {"y": Y}, dt=0.1)
    page.goto(viz.replay(CIRCUIT, {"y": Y}, dt=0.1).save(tmp_path / "run.html").as_uri())
    before = page.evaluate("document.getElementById('history').toDataURL()")
    page.click(".node[data-key=v0]")
    assert page.evaluate("document.getElementById('history').toDataURL()") != before
    assert page.inner_text("#unit-name") == "v0"
    assert "g̃_vᵀξ̃_y" in page.text_content("#equation")
    page.keyboard.press("End")
    inputs = [numbers(text) for text in page.locator("#inputs .value").all_inner_texts()]
    expected = [m.value.ravel() for m in sent if (m.sample, m.target) == (11, "v0")]
    np.testing.assert_allclose(sorted(inputs), sorted(map(list, expected)), rtol=1e-4, atol=1e-9)
    assert float(page.inner_text("#energy-value")) == pytest.approx(trace.free_energy[-1], rel=1e-5)
    assert float(page.inner_text("#fields dd")) == pytest.approx(trace.mean("v0")[-1, 0], rel=1e-4)
    page.click("#back-pass")  # the belief has not moved yet
    assert float(page.inner_text("#fields dd")) == pytest.approx(trace.mean("v0")[-2, 0], rel=1e-4)


def test_under_kalman_a_state_shows_the_filters_own_update(page, tmp_path):
    circuit = mp.Circuit(orders=2)
    circuit.add("y", mp.Observation())
    circuit.add("x", mp.Hidden(mp.Normal([0.0, 1.0], std=1.0)))
    circuit.add("e_y", mp.Error("y", lambda x: x[:1] + x[1:], precision=4.0))
    circuit.add("e_x", mp.Error("x", lambda x: -x, motion=True))
    circuit.add("e_near", mp.Error("x", 0.5))  # added last, but the first columns of the gain
    replay = viz.replay(circuit, {"y": Y}, rule=mp.Kalman(), select=["x", "e_x"])
    page.goto(replay.save(tmp_path / "run.html").as_uri())
    page.keyboard.press("End")
    assert page.inner_text("#method") == "Kalman()"
    assert page.inner_text("#explanation") == mp.Kalman.explanation
    assert "predicted + K·innovation" in page.text_content("#equation")
    assert "/dt" not in page.text_content("#equation")
    names, cells = (page.locator(f"#fields {tag}").all_inner_texts() for tag in ("dt", "dd"))
    assert names[-2:] == ["innovation of e_near", "innovation of e_y"]
    mean, predicted, correction, gain, *innovations = (np.array(numbers(cell)) for cell in cells)
    np.testing.assert_allclose(mean, mp.run(circuit, {"y": Y}, rule=mp.Kalman()).mean("x")[-1], rtol=1e-4)
    np.testing.assert_allclose(predicted + correction, mean, atol=1e-4)
    np.testing.assert_allclose(gain.reshape(2, 3) @ np.concatenate(innovations), correction, atol=1e-4)


@pytest.mark.parametrize(
    ("rule", "equation", "learning"),
    [(None, "at a sample", "do not follow the messages"), (mp.Euler(), "κ_x", "damped flow")],
)
def test_the_page_names_the_rule_and_the_learner_that_ran(page, rule, equation, learning):
    circuit = pictures.circuit("learner")
    scheduler = mp.Scheduler(circuit, 0.01, rule=rule)
    page.set_content(viz.replay(circuit, 5, dt=0.01, rule=rule).html)
    assert page.inner_text("#method") == scheduler.method
    assert page.inner_text("#explanation").startswith(scheduler.explanation)
    assert learning in page.inner_text("#explanation")
    assert equation in page.text_content("#equation")


def test_a_categorical_circuit_is_not_explained_by_a_continuous_rule():
    page = viz.replay(pictures.circuit("weather"), {"o": ["wet", "dry"]}).html
    assert "softmax of the sum" in page and "velocity" not in page


def test_it_plays_and_pauses_inside_a_notebook(page):
    outcomes = ["wet", None, "dry"]
    sent = sent_by_scheduler(pictures.circuit("weather"), [{"o": outcome} for outcome in outcomes])
    page.clock.install()
    page.set_content(viz.replay(pictures.circuit("weather"), {"o": outcomes})._repr_html_())
    frame = page.frames[1]
    frame.wait_for_selector(".pill")
    page.clock.pause_at(page.evaluate("Date.now() / 1000") + 60)
    frame.click("#play")
    page.clock.run_for(1600)
    assert_on_screen(frame, sent[3:4])
    page.keyboard.press("Space")
    page.clock.run_for(5000)
    assert_on_screen(frame, sent[3:4])


def test_names_stay_text(page, tmp_path):
    data = {pictures.AWKWARD[0]: np.ones((3, 2))}
    replay = viz.replay(pictures.circuit("awkward"), data, title=pictures.AWKWARD[1])
    page.goto(replay.save(tmp_path / "run.html").as_uri())
    names = []
    for node in page.locator("#diagram .node").all():
        node.click()
        names.append(page.text_content("#unit-name"))
    assert sorted(names) == sorted(map(printable, pictures.AWKWARD))
    assert page.title() == pictures.AWKWARD[1]
    assert page.evaluate("[window.broken, document.scripts.length, document.querySelector('b, c')]") == [None, 3, None]


def test_ten_thousand_samples_fit_and_open(page, tmp_path):
    y = np.random.default_rng(0).normal(size=10_000)
    path = viz.replay(CIRCUIT, {"y": y}).save(tmp_path / "run.html")
    assert path.stat().st_size < 5e6
    page.goto(path.as_uri())
    page.fill("#scrub", "9999")
    assert numbers(page.text_content(".pill")) == pytest.approx([y[-1]], rel=1e-2)
