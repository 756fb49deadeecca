import json

import numpy as np
import pytest

from jaxhint import InputError
from jaxhint.data.clips import Entry, list_clips, read_clip
from jaxhint.data.text import Vocabulary
from jaxhint.follower.batches import LANES, LENGTH, Batches

LINE = json.dumps({"file": "a.npz", "sentences": ["go left"]})


def save(path, steps=5, **changes):
    arrays = {"frames": np.zeros((steps, 84, 84), np.uint8), "actions": np.full(steps, 4)} | changes
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})


@pytest.mark.parametrize("text", [LINE, f"\ufeff{LINE}\r\n", f"\n  {LINE}  \n\n"])
def test_a_list_reads_the_same_however_it_was_saved(text, tmp_path):
    save(tmp_path / "a.npz")
    (tmp_path / "list.jsonl").write_bytes(text.encode())
    expected = [Entry(tmp_path / "a.npz", ("go left",), 5)]
    assert list_clips(tmp_path / "list.jsonl") == list_clips(tmp_path) == expected


def test_a_plain_clip_is_done_in_its_last_three_steps(tmp_path):
    save(tmp_path / "a.npz")
    clip = read_clip(tmp_path / "a.npz")
    assert clip.done.tolist() == [False, False, True, True, True]
    assert not clip.costs.any()
    assert clip.facts.shape == (5, 0)


@pytest.mark.parametrize(
    ("text", "changes", "message"),
    [
        ("", {}, "lists no clips"),
        ("go left", {}, "line 1: not JSON"),
        (LINE.replace("go left", "?"), {}, "no words"),
        (LINE.replace("sentences", "sentence"), {}, "sentences"),
        (LINE.replace("a.npz", "b.npz"), {}, "b.npz: no such file"),
        (LINE.replace("a.npz", "list.jsonl"), {}, "not an .npz"),
        (LINE, {"frames": None}, "has no `frames`"),
        (LINE, {"frames": np.zeros((5, 84, 84))}, "`frames` should be whole numbers"),
        (LINE, {"frames": np.zeros((6, 84, 84), np.uint8)}, r"shape \[5, 84, 84\]"),
        (LINE, {"actions": np.full(5, 18)}, "from 0 to 17"),
        (LINE, {"costs": np.full((5, 18), np.nan)}, "`costs`"),
        (LINE, {"steps": 0}, "no steps"),
    ],
)
def test_a_bad_clip_is_refused_with_its_cause(text, changes, message, tmp_path):
    save(tmp_path / "a.npz", **changes)
    (tmp_path / "list.jsonl").write_text(text)
    with pytest.raises(InputError, match=message):
        list_clips(tmp_path)


def test_batches_hold_whole_clips_in_order_each_with_its_own_sentence(tmp_path):
    lengths, entries = (5, 32, 45, 100), []
    for number, steps in enumerate(lengths):
        frames = np.broadcast_to(np.arange(steps, dtype=np.uint8)[:, None, None], (steps, 84, 84))
        save(tmp_path / f"{number}.npz", frames=frames, actions=np.full(steps, number))
        entries.append(Entry(tmp_path / f"{number}.npz", (f"word{number} " * 6,), steps))
    vocabulary = Vocabulary.build([entry.sentences[0] for entry in entries], min_count=1)
    batches = [Batches(entries, vocabulary, updates=6, seed=0)(number) for number in range(6)]
    for lane in range(LANES):
        expected = length = 0
        for batch in batches:
            for t in np.flatnonzero(batch.present[:, lane]):
                number, step = batch.clips.actions[t, lane], batch.clips.frames[t, lane, 0, 0]
                assert batch.first[t, lane] == (step == 0) == (expected == length)
                assert step in (0, expected)
                expected, length = step + 1, lengths[number]
                tokens = batch.tokens[int(batch.first[: t + 1, lane].any()), lane]
                assert set(tokens) <= {Vocabulary.PAD, Vocabulary.UNKNOWN, 2 + number}
    assert batches[0].present.shape == (LENGTH, LANES)


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("go LEFTWARDS", "go left"),
        ("climp dwon the ledder", "climb down the ladder"),
        ("go at night", "go at night"),
    ],
)
def test_an_unknown_word_is_read_as_the_one_that_it_resembles(typed, read):
    vocabulary = Vocabulary.build(["go left right towards climb down the ladder"], min_count=1)
    assert vocabulary.respell(typed) == read
