import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxhint.core.population import Population
from jaxhint.envs.pool import AtariGames
from jaxhint.envs.settings import Atari
from jaxhint.networks.encoder import Encoder
from jaxhint.networks.patches import distinct_windows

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
    frames = np.concatenate(
        [game.reset().copy()] + [game.step(np.array([5])).observation.copy() for _ in range(6)]
    )
    return np.stack([frames[:-1], frames[1:]], 1)


@pytest.mark.parametrize("kind", ["real", "noise", "blank"])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32], ids=["shared", "dense"])
def test_outputs_and_gradients_match_flax(params, real, kind, dtype):
    frames = {"real": real, "noise": NOISE, "blank": 0 * NOISE}[kind]
    assert_close(actual_for(params, frames.astype(dtype)), expected_for(params, frames))


find_windows = jax.jit(distinct_windows)


def test_noise_fills_every_bucket_and_real_frames_few(real):
    noisy, sparse = find_windows(NOISE), find_windows(real)[0]
    assert [layer.filled for layer in noisy] == [len(layer.places) for layer in noisy]
    assert sparse.filled == 1 < len(sparse.places)


def test_no_row_is_lost_where_a_bucket_overflows(params):
    rows, frames, counts = find_windows(NOISE)[0].places.shape[1], 0 * NOISE, set()
    rng = np.random.default_rng(1)
    while (count := int(find_windows(frames)[0].ids.max()) + 1) <= rows + 1:
        if count >= rows - 1:
            assert_close(actual_for(params, frames), expected_for(params, frames))
            counts.add(count)
        # A corner pixel lies in one window, and any other in up to four.
        place = rng.integers(84, size=2) if count < rows - 10 else rng.choice([0, 83], 2)
        frames[rng.integers(6), rng.integers(2), *place] = rng.integers(1, 256)
    assert {rows, rows + 1} <= counts


def test_windows_that_differ_in_one_bit_are_never_shared():
    places = np.random.default_rng(2).integers([2, 8, 8, 8], size=(6, 20, 4))
    frames = 0 * NOISE
    for frame, changes in zip(frames, places, strict=True):
        for i, (channel, y, x, bit) in enumerate(changes):
            frame[channel, 16 * (i // 5) + y, 16 * (i % 5) + x] = 1 << bit
    view = np.lib.stride_tricks.sliding_window_view(frames, (8, 8), (2, 3))[:, :, ::4, ::4]
    pixels, found = np.moveaxis(view, 1, 3).reshape(-1, 128), find_windows(frames)[0]
    np.testing.assert_array_equal(pixels[found.places.ravel()[found.ids]], pixels)


def test_members_with_different_numbers_of_patches_share_a_vmap(params, real):
    both = jax.tree.map(lambda x: np.stack([x, x]), params)
    actual = Population(2).program(with_gradient(ENCODER.apply))(both, np.stack([real, NOISE]))
    for member, frames in enumerate((real, NOISE)):
        assert_close(jax.tree.map(lambda x, i=member: x[i], actual), expected_for(params, frames))


def test_bfloat16_is_close(params, real):
    features = jax.jit(Encoder(CHANNELS, jnp.bfloat16).apply)(params, real)
    assert features.dtype == jnp.bfloat16
    np.testing.assert_allclose(np.float32(features), expected_for(params, real)[1], atol=0.03)


def test_edges_ignore_the_grey_of_each_row_but_not_a_dot():
    encoder = Encoder(CHANNELS, edges=True)
    stripes = np.broadcast_to(NOISE[..., :1], NOISE.shape).copy()
    params = jax.jit(encoder.init)(jax.random.key(0), stripes)
    np.testing.assert_allclose(jax.jit(encoder.apply)(params, stripes), 0, atol=1e-4)
    stripes[:, :, 40, 40] += 128
    dense = encoder.apply(params, np.float32(stripes))
    assert dense.max() > 0.01
    assert_close(jax.jit(encoder.apply)(params, stripes), dense)
