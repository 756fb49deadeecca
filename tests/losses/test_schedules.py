import jax
import numpy as np
import pytest

from jaxhint.errors import InputError
from jaxhint.losses import xi_schedule


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        ("constant", [0, 0.4, 0.4, 0.4, 0.4, 0]),
        ("rising", [0, 0, 0.1, 0.2, 0.4, 0]),
        ("falling", [0, 0.4, 0.3, 0.2, 0, 0]),
        ("rising-falling", [0, 0, 0.2, 0.4, 0, 0]),
    ],
)
def test_shapes(shape, expected):
    schedule = jax.jit(xi_schedule, static_argnums=0)
    progress = np.array([0.1, 0.25, 0.375, 0.5, 0.75, 0.9])
    np.testing.assert_allclose(schedule(shape, 0.4, progress, 0.25, 0.75), expected, atol=1e-7)
    assert not schedule(shape, 0.4, progress, 0.5, 0.5).any()


def test_a_misspelt_shape_is_refused():
    with pytest.raises(InputError, match="did you mean 'rising'"):
        xi_schedule("rizing", 0.4, 0.5)
