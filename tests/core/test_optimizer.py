import numpy as np
import optax

from jaxhint.core.optimizer import Optimizer


def test_a_step_is_optax_adam_after_clipping():
    expected, batch = np.float32([1, -2, 0.01]), np.float32([3, 1, 2])
    weights = Optimizer().init(expected)
    adam = optax.chain(optax.clip_by_global_norm(15), optax.adam(0.1, eps=1e-5))
    state = adam.init(expected)
    for _ in range(5):
        weights, _ = Optimizer().step(lambda p: ((batch * p**3).sum(), {}, None), weights, 0.1, 15)
        updates, state = adam.update(3 * batch * expected**2, state)
        expected = expected + updates
    np.testing.assert_allclose(weights.params, expected, atol=1e-5)
