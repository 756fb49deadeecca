import jax
import numpy as np

from jaxhint.networks.policy import GRU, WideDense


def test_the_gru_scan_equals_a_plain_loop_that_resets():
    rng = np.random.default_rng(0)
    carry, inputs = np.float32(rng.normal(size=(2, 3))), np.float32(rng.normal(size=(4, 2, 5)))
    first = np.array([[0, 1], [0, 0], [1, 0], [0, 0]], bool)
    outputs, params = jax.jit(GRU(3).init_with_output)(jax.random.key(0), carry, inputs, first)
    weights = jax.device_get(params["params"])
    for t in range(4):
        carry = carry * ~first[t, :, None]
        x, h = inputs[t] @ weights["input"]["kernel"], carry @ weights["recurrent"]
        reset, keep = jax.nn.sigmoid(x[:, :3] + h[:, :3]), jax.nn.sigmoid(x[:, 3:6] + h[:, 3:6])
        carry = keep * carry + (1 - keep) * np.tanh(x[:, 6:] + reset * h[:, 6:])
        np.testing.assert_allclose(outputs[1][t], carry, atol=1e-5)


def test_the_wide_layer_is_the_same_for_few_rows_and_many():
    x = np.float32(np.random.default_rng(0).normal(size=(40, 7)))
    many, params = jax.jit(WideDense(3).init_with_output)(jax.random.key(0), x)
    np.testing.assert_allclose(many, x @ params["params"]["kernel"].T, atol=1e-5)
    np.testing.assert_allclose(WideDense(3).apply(params, x[:2]), many[:2], atol=1e-5)
