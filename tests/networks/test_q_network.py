import jax
import numpy as np
import pytest

from jaxhint.networks.q_network import QNetwork


@pytest.mark.parametrize(("dueling", "expected"), [(False, [3, 7]), (True, [8, 12])])
def test_heads_by_hand(dueling, expected):
    layers = {"layer_0": [[1, 1], [-1, 0]], "layer_1": [[0, 5, 10], [1, 5, 0], [2, 5, 1]]}
    params = {"params": {name: np.float32(weights) for name, weights in layers.items()}}
    values = jax.jit(QNetwork((2,), 2).apply)(params, np.float32([[2]]), dueling)
    assert values[:, 0].tolist() == expected


def test_the_gradient_is_that_of_plain_dense_layers():
    network, x = QNetwork((5,), 3), np.random.default_rng(0).normal(size=(4, 7))
    params = jax.tree.map(lambda w: w + 0.1, jax.jit(network.init)(jax.random.key(0), x, False))

    def plain(params, x, dueling):
        first, last = params["params"].values()
        return (last[:, :-1] @ jax.nn.relu(first[:, :-1] @ x + first[:, -1:]) + last[:, -1:])[1:]

    ours, expected = (
        jax.jit(jax.grad(lambda p, apply=apply: (apply(p, x, False) ** 2).sum()))(params)
        for apply in (network.apply, plain)
    )
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4), ours, expected)
