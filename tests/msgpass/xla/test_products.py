import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from msgpass.xla import compile_function

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("subscripts", "left", "right"),
    [
        ("ik,jk->ij", (3, 4), (5, 4)),
        ("ki,kj->ji", (4, 40), (4, 35)),
        ("ik,kj->ij", (300, 3), (3, 2)),
        ("aikl,lbk->aib", (2, 3, 4, 5), (5, 6, 4)),
        ("ibk,jkb->bij", (34, 2, 3), (33, 3, 2)),
    ],
)
def test_a_product_keeps_its_value_inside_loops_and_branches(subscripts, left, right):
    a, b = RANDOM.normal(size=left), RANDOM.normal(size=right)
    expected = np.einsum(subscripts, a, b)

    def program(a, b):
        def add(turn, total):
            return total + jax.lax.cond(turn > 0, lambda: jnp.einsum(subscripts, a, b), lambda: total)

        twice = jax.lax.fori_loop(0, 3 + (a.sum() > 1e9), add, jnp.zeros(expected.shape))
        return twice + jnp.einsum(subscripts, a, b) + jnp.einsum(subscripts, 2 * a, b)

    with jax.enable_x64(True):
        assert_allclose(compile_function(program, a, b)(a, b), 5 * expected, rtol=1e-12, atol=1e-12)
