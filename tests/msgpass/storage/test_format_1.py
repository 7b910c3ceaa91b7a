"""The files in format_1/ were written by the first version. Every later one must read them: never write them again."""

from pathlib import Path

import numpy as np
import pytest

import msgpass as mp
from tests.support.resumable import leak, weather

FILES = Path(__file__).parent / "format_1"


def test_a_chain_saved_after_0_and_1():
    scheduler = mp.load(FILES / "chain.msgpass", weather())
    scheduler.step(o=1)
    assert (scheduler.sample, scheduler.belief("s").mean[0]) == (2, pytest.approx(0.213610, abs=1e-6))


def test_a_flow_saved_between_the_passes_of_its_third_sample():
    scheduler = mp.load(FILES / "flow.msgpass", leak())
    scheduler.backward()
    scheduler.step(y=0.9)
    unbroken = mp.run(leak(), {"y": [0.3, 0.5, 0.4, 0.9]}, dt=0.5, rule=mp.Flow(gain=2))
    np.testing.assert_allclose(scheduler.belief("x0").generalized, unbroken.mean("x0", None)[-1], rtol=1e-8)


def test_a_trace():
    trace = mp.load(FILES / "trace.msgpass")
    np.testing.assert_allclose(trace.mean("s")[:, 0], [0.727273, 0.410526, 0.213610], atol=1e-6)
    assert (trace.log_evidence, str(trace.index[-1].date())) == (pytest.approx(-2.445301, abs=1e-6), "2024-01-03")


def test_a_fit():
    fit = mp.load(FILES / "fit.msgpass", weather())
    data = {"o": [0, 0, 0, 1, 1, 1, 1, 0, 0, 1] * 3}
    assert mp.run(fit.circuit, data).log_evidence == pytest.approx(fit.log_evidence, rel=1e-8)
    assert fit.log_evidence > mp.run(weather(), data).log_evidence
