import numpy as np
import pytest

from jaxhint.data import bundled, rooms
from jaxhint.data.generate.moves import survives_idling
from jaxhint.data.grounding import is_grounded
from jaxhint.data.text import MAX_WORDS
from jaxhint.envs.ale import Console


@pytest.fixture(scope="module")
def clips():
    return bundled.load_clips()


@pytest.fixture(scope="module")
def moments():
    with np.load(bundled.ASSET) as asset:
        return asset["moment_ram"]


@pytest.fixture(scope="module")
def console():
    return Console("montezuma_revenge")


def test_size_and_coverage(clips, moments):
    count = len(clips.sentences)
    assert count >= 5000
    assert clips.start_ram.shape == (count, 128)
    assert clips.actions.shape == (count, 150)
    assert bundled.ASSET.stat().st_size < 2_000_000
    assert set(moments[:, 0, rooms.ROOM]) == set(range(24)) - {rooms.TREASURE_ROOM}
    assert all(len(set(sentences)) == 4 for sentences in clips.sentences)
    assert max(len(s.split()) for sentences in clips.sentences for s in sentences) <= MAX_WORDS


def test_held_out_clips_share_no_state_with_the_rest(clips, moments):
    assert 0.08 < clips.held_out.mean() < 0.12
    states = np.concatenate([clips.start_ram[:, None], moments], axis=1)
    held_out, rest = (
        set(map(bytes, states[side].reshape(-1, 128))) for side in (clips.held_out, ~clips.held_out)
    )
    assert not held_out & rest


def test_replay_passes_through_the_pictured_moments_alive(clips, moments, console):
    for index in range(0, len(moments), 100):
        console.load_ram(clips.start_ram[index])
        replayed = set()
        for action in clips.actions[index].tolist():
            console.act(action)
            replayed.add(bytes(console.ram()))
        assert set(map(bytes, moments[index])) <= replayed
        assert console.ram()[rooms.LIVES] == 5


@pytest.mark.parametrize(
    ("word", "actions"),
    [("left", [4, 12]), ("right", [3, 11]), ("down", [5]), ("jump", [1, 11, 12])],
)
def test_captions_name_only_actions_that_were_taken(clips, word, actions):
    said = np.array([word in " ".join(sentences).split() for sentences in clips.sentences])
    assert said.sum() > 400
    assert np.isin(clips.actions[said], actions).any(axis=1).all()


def test_captions_fit_their_own_room_and_not_a_shuffled_one(clips, moments):
    sentences = [sentences[0] for sentences in clips.sentences]
    shuffled = np.random.default_rng(0).permutation(moments[:, 0])
    assert all(map(is_grounded, sentences, moments[:, -1]))
    assert np.mean(list(map(is_grounded, sentences, shuffled))) < 0.6


def test_ssi_starts_are_spread_and_safe(console):
    starts = bundled.ssi_starts()
    assert starts.shape == (500, 128)
    assert len(set(starts[:, rooms.ROOM])) == 23
    assert set(starts[:, rooms.LIVES]) == {5}
    assert all(survives_idling(console, ram, 38 * 4) for ram in starts[::20])


def test_frames_are_drawn_once(moments, console, tmp_path, monkeypatch):
    np.savez(tmp_path / "few.npz", moment_ram=moments[:2])
    monkeypatch.setattr(bundled, "ASSET", tmp_path / "few.npz")
    monkeypatch.setenv("JAXHINT_CACHE", str(tmp_path))
    frames, ram = bundled.render_frames()
    console.load_ram(moments[1, 2])
    np.testing.assert_array_equal(frames[1, 2], console.frame())
    np.testing.assert_array_equal(ram, moments[:2])

    monkeypatch.setattr(bundled, "Console", None)
    np.testing.assert_array_equal(bundled.render_frames()[0], frames)
