"""Keeping a place in a list of hints."""

import numpy as np
import pytest

import jaxhint
from jaxhint.networks.walkthrough import PATIENCE

ROOMS = [["go left", "go right"], ["climb down the ladder"]]


def places(frames, done):
    """The hint in force after each frame, for a follower that always, or never, feels done."""
    follower = jaxhint.load_follower()
    policy, carry, found = follower.walking_through(ROOMS), None, []
    head = policy.params["params"]["done"]
    policy.params["params"]["done"] = {
        "kernel": 0 * head["kernel"],
        "bias": np.float32([9 if done else -9]),
    }
    for frame in frames:
        _, carry = policy(frame[None, None], carry)
        found.append(int(carry[0, follower.network.gru]))
    return found


def screen(grey=0, lives=5):
    frame = np.full((84, 84), grey, np.uint8)
    frame[:20] = 0
    frame[6:8, : 2 * lives] = 200
    return frame


def test_it_moves_on_when_done_but_stays_in_its_room_until_the_picture_changes():
    found = places([screen()] * 20 + [screen(100)] * 20, done=True)
    assert found == [0] + [1] * 19 + [2] * 20


def test_it_gives_a_hint_up_in_time_and_starts_the_room_again_after_a_lost_life():
    found = places([screen()] * (PATIENCE + 5) + [screen(lives=4)], done=False)
    assert found == [0] * PATIENCE + [1] * 5 + [0]


def test_the_preset_gets_the_key_and_scores_less_with_its_hints_shuffled(tmp_path):
    study = {"hint_from": ["own", "other"], "atari.max_frames": 2100, "run.video": False}
    jaxhint.train("walkthrough", study, out=tmp_path)
    own, shuffled = (member.mean_return for member in jaxhint.read_run(tmp_path).members)
    assert own >= 100 and own > shuffled


def test_a_list_with_an_unreadable_hint_is_refused():
    with pytest.raises(jaxhint.InputError, match="knows none of the words"):
        jaxhint.dry_run("walkthrough", {"walkthrough.rooms": ["Go left. Xyzzy."]})
