import numpy as np
import pytest
from gymnasium import spaces

from jaxhint.data.demonstration_files import read_steps
from jaxhint.data.demonstrations import Demonstrations, is_recorded, recording
from jaxhint.envs.base import Spec, atari_spec
from jaxhint.errors import InputError

STACK, VECTOR = np.zeros((4, 84, 84), np.uint8), np.zeros(4, np.float32)
FRAMES = np.random.default_rng(0).integers(256, size=(1500, 84, 84), dtype=np.uint8)


def test_stacks_come_back_whole_from_frames_stored_once(tmp_path):
    with recording(tmp_path) as recorder:
        for t in range(1200):
            recorder.add(FRAMES[t : t + 4], t, stream=0)
            if t < 50:
                recorder.add(FRAMES[1400 + t : 1404 + t], 1400 + t, stream=1)
    shown = Demonstrations(tmp_path)
    assert sorted(shown.actions) == [*range(1200), *range(1400, 1450)]
    for stack, t in zip(shown.observations(np.arange(1250)), shown.actions, strict=True):
        np.testing.assert_array_equal(stack, FRAMES[t : t + 4])
    assert (tmp_path / "rows.bin").stat().st_size < 1.01 * 1250 * 84 * 84


def test_an_interrupted_recording_does_not_count(tmp_path):
    with pytest.raises(KeyboardInterrupt), recording(tmp_path) as recorder:
        recorder.add(VECTOR, 0)
        raise KeyboardInterrupt
    assert not is_recorded(tmp_path) and not list(tmp_path.iterdir())


def vector_spec(num_actions):
    return Spec((("", VECTOR.shape, "float32"),), num_actions)


def read(tmp_path, example, **arrays):
    spec = atari_spec(3, len(STACK), reward_levels=()) if example is STACK else vector_spec(3)
    np.savez_compressed(tmp_path / "d.npz", **arrays)
    return list(read_steps(str(tmp_path / "d.npz"), spec))


def test_single_frames_are_stacked_within_episodes(tmp_path):
    steps = read(
        tmp_path,
        STACK,
        observations=FRAMES[:4],
        actions=[[0.0], [1], [2], [1]],
        episode_starts=[1, 0, 0, 1],
    )
    assert [action for _, action in steps] == [0, 1, 2, 1]
    np.testing.assert_array_equal(steps[2][0], FRAMES[[0, 0, 1, 2]])
    np.testing.assert_array_equal(steps[3][0], FRAMES[[3, 3, 3, 3]])


@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, lambda x: np.moveaxis(x, 1, -1)])
def test_stacks_are_read_in_any_layout(tmp_path, layout):
    stacks = FRAMES[:8].reshape(2, 4, 84, 84)
    steps = read(tmp_path, STACK, observations=layout(stacks), actions=[0, 1])
    np.testing.assert_array_equal([stack for stack, _ in steps], stacks)


def test_colour_screens_are_shrunk(tmp_path):
    screens = np.full((1, 210, 160, 3), 90, np.uint8)
    ((stack, _),) = read(tmp_path, STACK, observations=screens, actions=[0], episode_starts=[True])
    np.testing.assert_array_equal(stack, STACK + 90)


@pytest.mark.parametrize(
    ("example", "arrays", "cause"),
    [
        (VECTOR, {"obs": [VECTOR], "actions": [0]}, "no array `observations`, only obs, actions"),
        (VECTOR, {"observations": [VECTOR], "actions": [0, 1]}, "lengths differ"),
        (VECTOR, {"observations": [VECTOR] * 2, "actions": [0, 3]}, "step 1: action 3 is not"),
        (VECTOR, {"observations": [VECTOR], "actions": [0.5]}, "action 0.5 is not"),
        (VECTOR, {"observations": [VECTOR * np.nan], "actions": [0]}, "4 finite numbers"),
        (VECTOR, {"observations": np.array([{}]), "actions": [0]}, "array of numbers"),
        (VECTOR, {"observations": np.zeros((0, 4)), "actions": []}, "holds no steps"),
        (STACK, {"observations": FRAMES[:1] / 255, "actions": [0]}, "should be uint8"),
        (STACK, {"observations": FRAMES[:1], "actions": [0]}, "need `episode_starts`"),
    ],
)
def test_bad_files_name_the_cause(tmp_path, example, arrays, cause):
    with pytest.raises(InputError, match=f"d.npz: .*{cause}"):
        read(tmp_path, example, **arrays)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_minari_dataset_is_read_by_id_or_folder(tmp_path, monkeypatch):
    minari = pytest.importorskip("minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    observations, flags = np.arange(12, dtype=np.float32).reshape(3, 4), [False, True]
    episode = minari.data_collector.EpisodeBuffer(
        observations=observations,
        actions=[1, 0],
        rewards=[1, 1],
        terminations=flags,
        truncations=flags,
    )
    minari.create_dataset_from_buffers(
        "pole/mine-v0",
        [episode],
        observation_space=spaces.Box(0, 99, (4,)),
        action_space=spaces.Discrete(2),
    )
    for source in ("pole/mine-v0", str(tmp_path / "pole/mine-v0")):
        steps = [(seen.tolist(), action) for seen, action in read_steps(source, vector_spec(2))]
        assert steps == [([0, 1, 2, 3], 1), ([4, 5, 6, 7], 0)]
