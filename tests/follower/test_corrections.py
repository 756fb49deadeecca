"""DAgger's clips, and going on from a trained follower."""

import chex
import numpy as np
import pytest

import jaxhint
from jaxhint.data import rooms
from jaxhint.data.bundled import ssi_starts
from jaxhint.data.clips import Entry, list_clips, read_clip
from jaxhint.data.generate.moves import DOWN, LEFT, RIGHT
from jaxhint.follower.fitting import FollowerFit
from jaxhint.follower.montezuma import corrections, landmarks
from jaxhint.follower.montezuma.game import MOVES, Game
from jaxhint.follower.montezuma.routes import Route
from jaxhint.networks.policy import SteeredPolicy


class Rightwards:
    """A teacher that always wants to go right, and is never any nearer."""

    def __init__(self):
        self.distances = self

    def at(self, features):
        return np.ones(32)

    def values(self, features, goal):
        return np.float32(np.array(MOVES) == RIGHT)


@pytest.fixture(scope="module")
def corridor():
    level = [ram for ram in ssi_starts() if ram[rooms.ROOM] == 19 and ram[rooms.Y] == 235]
    return min(level, key=lambda ram: abs(int(ram[rooms.X]) - 120))


def test_the_pupil_plays_and_the_teacher_labels(corridor):
    route = Route(Rightwards(), corridor, np.random.default_rng(0), pupil=lambda frame: LEFT)
    assert not route.go_to(1)
    clip = route.clip()
    assert route.rams[10][rooms.X] < corridor[rooms.X] - 15
    assert (clip.actions[:10] == RIGHT).all() and (clip.costs[:10, LEFT] == 1).all()
    assert not clip.done.any()


def test_the_follower_tries_a_route_until_it_arrives(corridor, tmp_path, monkeypatch):
    """The route leads right, and only its second sentence says so."""

    def described(teacher, archive, rng):
        route = Route(teacher, corridor, rng)
        route.goals.append(landmarks.RIGHT_EXIT)
        route.hold(RIGHT, 6)
        return route, ["go left", "go right to the next room", "go right"]

    monkeypatch.setattr("jaxhint.follower.montezuma.routes._described_route", described)
    inputs = jaxhint.load_follower(), Rightwards(), [corridor], 1, [0], tmp_path / "list.jsonl"
    corrections.record_corrections(*inputs)
    _, lost, arrived = (read_clip(entry.path) for entry in list_clips(tmp_path))
    assert not lost.done.any() and arrived.done[-1]
    assert (lost.actions[:5] == RIGHT).all()


def test_trying_to_climb_changes_nothing(corridor):
    tried = Game(corridor, np.random.default_rng(0))
    tried.step(LEFT)
    assert not tried.would_climb(DOWN)
    tried.step(LEFT)
    plain = Game(corridor, np.random.default_rng(0))
    plain.step(LEFT)
    plain.step(LEFT)
    np.testing.assert_array_equal(tried.ram, plain.ram)


def test_fitting_goes_on_from_a_followers_own_weights(tmp_path):
    shipped, path = jaxhint.load_follower(), tmp_path / "clip.npz"
    np.savez(path, frames=np.zeros((4, 84, 84), np.uint8), actions=np.zeros(4, int))
    job = FollowerFit([Entry(path, ("xyzzy",), 4)], shipped.game, 1024, 0, shipped)
    (exported,) = job.export()
    job.close()
    chex.assert_trees_all_equal(exported.params, shipped.params)
    assert exported.vocabulary == shipped.vocabulary


def test_a_hint_folded_into_the_weights_acts_as_when_it_is_read():
    follower, hint = jaxhint.load_follower(), "jump over the skull"
    frames = np.random.default_rng(0).integers(256, size=(2, 1, 84, 84), dtype=np.uint8)
    reader, encoded = (
        SteeredPolicy(follower.network, 18),
        follower._encoded([hint] * 2)[None],
    )
    inputs = reader.initial_carry(2), frames, np.ones((1, 2), bool), encoded
    _, (read,), _ = reader.unroll(follower.params["policy"], *inputs)
    assert np.abs(follower.params["policy"]["params"]["hint_gain"]["kernel"]).max() > 0
    np.testing.assert_allclose(follower.given(hint, 1)(frames)[0], read, atol=1e-2)
