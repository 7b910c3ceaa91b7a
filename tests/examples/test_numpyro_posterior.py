import pytest

from examples import numpyro_posterior


@pytest.mark.slow
def test_the_draws_agree_with_the_fit(tmp_path):
    samples, fit = numpyro_posterior.main(tmp_path)
    for name, values in samples.items():
        assert values.mean() == pytest.approx(fit.mean(name), abs=0.25 * fit.std(name))
        assert values.std() == pytest.approx(fit.std(name), rel=0.15)
