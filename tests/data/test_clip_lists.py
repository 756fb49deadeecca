"""A user's described clips, which train R and H as well as the follower."""

import json

import numpy as np
import pytest

import jaxhint
from jaxhint.data.clip_lists import read_list
from jaxhint.data.corpus import described_frames

CLEAN = 'actions,sentence\nLEFT*2,"go left, quickly"\n3 3 2,go right\nLEFT*2,westwards\n'


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("sentence\n", "sentence,remarks\n").replace("right\n", "right,short\n"),
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        "Sentence;Actions;\ngo left, quickly;left left;\ngo right ; 3,3,2;\nwestwards;4*2;\n;;\n",
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    assert [entry[1:] for entry in read_list(tmp_path / "a.csv")] == [
        ((4, 4), ("go left, quickly", "westwards")),
        ((3, 3, 2), ("go right",)),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("LEFT,go left", "line 1: the header"),
        ("actions,sentence\nLEFT,go left, then up", "line 2: more cells"),
        ('actions,sentence\nLEFT,"go left\nUP,go up', "quote left open"),
        ("actions,sentence\nLEFT", "line 2: a sentence has no words"),
        ("actions,sentence\nLEF,go left", "line 2: .*did you mean 'LEFT'"),
        ("actions,file,sentence\nLEFT,a.npz,go left", "either `file` or `actions`"),
    ],
)
def test_a_faulty_table_is_refused_with_its_line(tmp_path, text, message):
    (tmp_path / "a.csv").write_text(text)
    with pytest.raises(jaxhint.InputError, match=message):
        read_list(tmp_path / "a.csv")


def test_r_learns_a_users_words_and_h_sees_their_frames(tiny, short_tasks, tmp_path):
    lines = []
    for i in range(20):
        action, sentence = [(4, "sail to port"), (3, "sail to starboard")][i % 2]
        frames = np.full((5 + i, 84, 84), action, np.uint8)
        np.savez(tmp_path / f"{i}.npz", frames=frames, actions=np.full(5 + i, action))
        lines.append(json.dumps({"file": f"{i}.npz", "sentence": sentence}))
    (data := tmp_path / "clips.jsonl").write_text("\n".join(lines))
    study = tiny | {"classifier": {"pairs": 20_000, "updates": 150}, "methods": "ssi"}
    summary = jaxhint.train(
        "quickstart", study, tasks=short_tasks / "saved.toml", data=data, out=tmp_path / "run"
    )
    assert [note["source"] for note in summary["models"]] == ["user's own descriptions"] * 2
    r = jaxhint.load_classifier(tmp_path / "run")
    assert r("sail to port", [4] * 9) > r("sail to starboard", [4] * 9) + 0.2
    corpus = described_frames(str(data))
    assert (
        corpus.clips[corpus.clip[corpus.sentences == "sail to port"]].tolist()
        == [[[[4] * 84] * 84] * 4] * 9
    )
