import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxhint.envs.pool import AtariGames
from jaxhint.networks.encoder import Encoder
from jaxhint.networks.patches import PatchIndex
from jaxhint.settings import Atari
from jaxhint.training.population import ObservationSet, over_members

CHANNELS = (4, 6, 5)
ENCODER = Encoder(CHANNELS)
NOISE = np.random.default_rng(0).integers(256, size=(6, 2, 84, 84), dtype=np.uint8)


def reference(params, frames):
    x = jnp.moveaxis(frames, 1, -1) / 255
    for i, (size, stride) in enumerate([(8, 4), (4, 2), (3, 1)]):
        layer = {name: params["params"][f"{name}_{i}"] for name in ("kernel", "bias")}
        conv = nn.Conv(CHANNELS[i], (size, size), stride, padding="VALID")
        x = nn.relu(conv.apply({"params": layer}, x))
    return x.reshape(len(x), 49, -1)


def with_gradient(encode):
    def loss(params, *inputs):
        features = encode(params, *inputs)
        return (
            features * jnp.cos(jnp.arange(features.size)).reshape(features.shape)
        ).sum(), features

    return jax.grad(loss, has_aux=True)


expected_for, actual_for = jax.jit(with_gradient(reference)), jax.jit(with_gradient(ENCODER.apply))


def assert_close(actual, expected):
    for a, e in zip(jax.tree.leaves(actual), jax.tree.leaves(expected), strict=True):
        np.testing.assert_allclose(a, e, atol=1e-4 * np.abs(e).max())


@pytest.fixture(scope="module")
def params():
    weights = jax.jit(ENCODER.init)(jax.random.key(0), NOISE)
    return jax.tree.map(lambda x: x + 0.05 * (x.ndim == 1), weights)


@pytest.fixture(scope="module")
def real():
    game = AtariGames("MontezumaRevenge-v5", [0], Atari(frame_stack=2))
    game.reset()
    return np.concatenate([game.step(np.array([5])).observation for _ in range(6)])


@pytest.mark.parametrize("kind", ["real", "noise", "blank"])
@pytest.mark.parametrize("shared", [True, False])
def test_outputs_and_gradients_match_flax(params, real, kind, shared):
    frames = {"real": real, "noise": NOISE, "blank": 0 * NOISE}[kind]
    patches = PatchIndex(frames).select() if shared else None
    assert_close(actual_for(params, frames, patches), expected_for(params, frames))


def test_noise_fills_every_bucket_and_real_frames_few(real):
    noisy, sparse = PatchIndex(NOISE).select(), PatchIndex(real).select()
    assert noisy.filled.tolist() == [len(table) for table in noisy[:3]]
    assert sparse.filled[0] == 1 < len(sparse.corners)


@pytest.mark.parametrize("excess", [-1, 0, 1])
def test_no_row_is_lost_where_a_bucket_overflows(params, excess):
    rows = PatchIndex(NOISE).select().corners.shape[1]
    # A corner pixel lies in one window, and any other in up to four.
    frames, rng = 0 * NOISE, np.random.default_rng(1)
    while (distinct := len(np.unique(windows(frames), axis=0))) != rows + excess:
        inner = distinct < rows - 6
        for _ in range(max(1, (rows - 6 - distinct) // 5)):
            place = rng.integers(84, size=2) if inner else rng.choice([0, 83], 2)
            frames[rng.integers(6), rng.integers(2), *place] = rng.integers(1, 256)
    patches = PatchIndex(frames).select()
    assert patches.filled[0] == (2 if excess > 0 else 1)
    assert_close(actual_for(params, frames, patches), expected_for(params, frames))


def windows(frames):
    view = np.lib.stride_tricks.sliding_window_view(frames, (8, 8), (2, 3))[:, :, ::4, ::4]
    return np.moveaxis(view, 1, 3).reshape(-1, 128)


def test_a_minibatch_with_repeats_is_cut_from_the_index(params, real):
    rows = np.array([5, 0, 0, 3, 2, 5])
    patches = PatchIndex(real).select(rows)
    assert_close(actual_for(params, real, patches), expected_for(params, real[rows]))


def test_members_with_different_numbers_of_patches_share_a_vmap(params, real):
    gradient = with_gradient(lambda params, seen: ENCODER.apply(params, seen.source, seen.patches))
    both = jax.tree.map(lambda x: np.stack([x, x]), params)
    actual = over_members(2, gradient)(both, ObservationSet(np.stack([real, NOISE])).all())
    for member, frames in enumerate((real, NOISE)):
        assert_close(jax.tree.map(lambda x, i=member: x[i], actual), expected_for(params, frames))


def test_bfloat16_is_close(params, real):
    features = jax.jit(Encoder(CHANNELS, jnp.bfloat16).apply)(
        params, real, PatchIndex(real).select()
    )
    assert features.dtype == jnp.bfloat16
    np.testing.assert_allclose(np.float32(features), expected_for(params, real)[1], atol=0.03)


def test_edges_ignore_the_grey_of_each_row_but_not_a_dot():
    encoder = Encoder(CHANNELS, edges=True)
    stripes = np.broadcast_to(NOISE[..., :1], NOISE.shape).copy()
    params = jax.jit(encoder.init)(jax.random.key(0), stripes)
    np.testing.assert_allclose(encoder.apply(params, stripes), 0, atol=1e-4)
    stripes[:, :, 40, 40] += 128
    dense = encoder.apply(params, stripes)
    assert dense.max() > 0.01
    assert_close(jax.jit(encoder.apply)(params, stripes, PatchIndex(stripes).select()), dense)
