import json

import chex
import numpy as np
import pytest

import jaxhint
from jaxhint import InputError, signals
from jaxhint.core.supervised import Fit
from jaxhint.data.clips import list_clips, read_clip
from jaxhint.follower.montezuma.q_learning import TeacherJob

LEFT, RIGHT = 4, 3
SMALL = {"teacher_moves": 64, "clip_steps": 120, "frames": 768}
SMALL |= {"rounds": 1, "round_steps": 20, "round_frames": 768}


@pytest.fixture(scope="module")
def pong_clips(tmp_path_factory):
    """The frames say nothing, so only the order of the words can tell what to do first."""
    folder, lines = tmp_path_factory.mktemp("clips"), []
    for sentence, order in (("left then right", [LEFT, RIGHT]), ("right then left", [RIGHT, LEFT])):
        frames, actions = np.zeros((8, 84, 84), np.uint8), np.repeat(order, 4)
        np.savez(folder / f"{order[0]}.npz", frames=frames, actions=actions)
        lines.append(json.dumps({"file": f"{order[0]}.npz", "sentences": [sentence]}))
    (folder / "clips.jsonl").write_text("\n".join(lines))
    return folder


def test_a_follower_learns_the_order_of_a_sentence_from_a_users_clips(
    pong_clips, tmp_path, monkeypatch
):
    monkeypatch.setattr("jaxhint.follower.fitting._LEARNING_RATE", 0.03)  # for so few updates
    follower = jaxhint.train_follower(tmp_path, pong_clips, "pong", frames=150_000)
    policy, carry, played, done = follower.given("right then leftwards"), None, [], []
    for _ in range(8):
        logits, carry = policy(np.zeros((1, 84, 84), np.uint8), carry)
        played.append(int(logits.argmax()))
        done.append(follower.chance_done(carry)[0] > 0.5)
    assert played == [RIGHT] * 4 + [LEFT] * 4
    assert done == [False] * 5 + [True] * 3
    assert follower.given("left then right")(np.zeros((1, 84, 84), np.uint8))[0].argmax() == LEFT
    assert jaxhint.play("left then right", model=tmp_path)[0].outcome != "lost a life"
    with pytest.raises(InputError, match="the follower knows pong"):
        jaxhint.dry_run("follow", follower={"model": tmp_path / "follower.npz"})
    with pytest.raises(InputError, match="frames changed"):
        jaxhint.train_follower(tmp_path, pong_clips, "pong", frames=1)


def stop_after_one_advance(monkeypatch, job):
    def advance(self, real=job.advance):
        signals.stop.set()
        return real(self)

    monkeypatch.setattr(job, "advance", advance)


def test_cloning_resumes_exactly(pong_clips, tmp_path, monkeypatch):
    def train(name):
        return jaxhint.train_follower(tmp_path / name, pong_clips, "pong", frames=20_000).params

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_after_one_advance(patch, Fit)
        train("stopped")
    chex.assert_trees_all_equal(train("stopped"), train("whole"))


def test_generated_clips_resume_exactly_and_keep_out_of_the_rooms_left_out(tmp_path, monkeypatch):
    def train(name):
        return jaxhint.train_follower(tmp_path / name, **SMALL, without_rooms=[*range(9)]).params

    monkeypatch.setattr("jaxhint.follower.montezuma.q_learning._MOVES_PER_SHARD", 2)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_after_one_advance(patch, TeacherJob)
        train("stopped")
    chex.assert_trees_all_equal(train("stopped"), train("whole"))
    clips = list_clips(tmp_path / "whole/clips")
    corrections = list_clips(tmp_path / "whole/corrections-1")
    assert sum(clip.steps for clip in clips) >= 120 and corrections
    kept = [clip for clip in clips + corrections if read_clip(clip.path).facts[:, 0].min() > 8]
    assert 0 < len(kept) < len(clips + corrections)
    assert jaxhint.load_follower(tmp_path / "whole").about["clips"] == len(kept)


def test_what_cannot_be_trained_is_refused_before_anything_is_written(pong_clips, tmp_path):
    for options, message in [
        ({"game": "pong"}, "give your own"),
        ({"frame": 1}, "frames"),
        ({"without_rooms": list(range(24))}, "every room"),
        ({"clips": pong_clips, "clip_steps": 5}, "only to generated clips"),
    ]:
        with pytest.raises(InputError, match=message):
            jaxhint.train_follower(tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
    with pytest.raises(InputError, match="is not empty"):
        jaxhint.train_follower(pong_clips, pong_clips, "pong")
