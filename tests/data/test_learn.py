import collections
import contextlib
import dataclasses
import os
import pickle
import shutil
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from jaxhint.data import learn
from jaxhint.data.text import Vocabulary
from jaxhint.errors import InputError

LABELS = "".join(f"249/clip_{n}.mp4  {' '.join([str(n % 18)] * 150)}\n" for n in (1, 2, 22, 30))
ANNOTATIONS = """\
249/1500-1650.mp4\tHop past the café
249/50-200.mp4\tstand still
249/1100-1250.mp4\tleave, slowly
249/50-200.mp4\twait there
"""
EXPECTED = {
    "clip_actions": np.repeat([[1], [4], [12]], 150, axis=1),
    "clip_names": ("249/50-200.mp4", "249/1100-1250.mp4", "249/1500-1650.mp4"),
    "clip": [2, 0, 1, 0],
    "sentences": ("Hop past the café", "stand still", "leave, slowly", "wait there"),
    "side": ["L", "C", "", "C"],
}
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)


def read(folder, labels=LABELS, annotations=ANNOTATIONS):
    (folder / "action_labels.txt").write_bytes(labels.encode())
    (folder / "annotations.txt").write_bytes(annotations.encode())
    return learn.read_descriptions(folder)


@pytest.fixture(scope="module")
def scratch(tmp_path_factory):
    return tmp_path_factory.mktemp("learn")


@seeded
@given(
    mark=st.sampled_from(["", "\ufeff"]),
    ending=st.text(" \t\r\n", max_size=3).map(lambda blank: f"{blank}\n{blank}"),
    gap=st.text(" \xa0", min_size=1, max_size=3),
    form=st.sampled_from(["NFC", "NFD"]),
)
def test_descriptions_read_the_same_however_they_were_saved(scratch, mark, ending, gap, form):
    def saved(text):
        return mark + unicodedata.normalize(form, text).replace(" ", gap).replace("\n", ending)

    descriptions = read(scratch, saved(LABELS), saved(ANNOTATIONS))
    np.testing.assert_equal(dataclasses.asdict(descriptions), EXPECTED)


@seeded
@given(st.integers(0, 320), st.integers(0, 5), st.text("/-_.019 \t\nx", max_size=3), st.booleans())
def test_edited_descriptions_are_read_or_refused(scratch, at, cut, typed, in_labels):
    name, text = ("labels", LABELS) if in_labels else ("annotations", ANNOTATIONS)
    with contextlib.suppress(InputError):
        descriptions = read(scratch, **{name: text[:at] + typed + text[at + cut :]})
        assert descriptions.clip_actions.shape == (descriptions.clip.max() + 1, 150)
        assert descriptions.clip_actions.max() < 18


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (" 2\n", "\n", "action_labels.txt, line 2: 249/clip_2.mp4 has 149 actions, not 150"),
        (" 4\n", " 18\n", "action_labels.txt, line 3: '18' is not an action from 0 to 17"),
        ("clip_2.", "clip_1.", "line 2: 249/clip_1.mp4 is listed twice, with different actions"),
        ("clip_2.", "clip.", "line 2: expected TRAJECTORY/clip_N.mp4"),
        ("1100-1250", "1150-1300", "annotations.txt, line 3: 249/1150-1300.mp4 has no actions"),
        ("1100-1250", "1100-1200", "line 3: 249/1100-1200.mp4 spans 100 frames"),
        ("stand still", "", "annotations.txt, line 2: sentence: is empty"),
        ("still", "still\tchecked", "line 2: has more than two columns"),
        ("\tstand", ",stand", "line 2: expected TRAJECTORY/START-END.mp4 and a tab"),
        (ANNOTATIONS, "\n", "annotations.txt: is empty"),
    ],
)
def test_a_mistake_names_its_file_line_and_cause(tmp_path, old, new, message):
    with pytest.raises(InputError) as error:
        read(tmp_path, LABELS.replace(old, new), ANNOTATIONS.replace(old, new))
    assert message in str(error.value)


def test_missing_and_oversized_files(tmp_path):
    with pytest.raises(InputError, match="gone: no such folder"):
        learn.read_descriptions(tmp_path / "gone")
    with pytest.raises(InputError, match="is missing; `jaxhint data fetch learn`"):
        learn.read_descriptions(tmp_path)
    read(tmp_path)
    os.truncate(tmp_path / "annotations.txt", 65 * 2**20)
    with pytest.raises(InputError, match=r"annotations\.txt: larger than the limit of 64 MB"):
        learn.read_descriptions(tmp_path)


@pytest.mark.parametrize(
    ("reader", "content", "message"),
    [
        (learn.read_ssi_pairs, [], "expected a dict"),
        (learn.read_ssi_pairs, {1: []}, "entry 0: expected"),
        (learn.read_ssi_pairs, {0: [np.zeros(9, np.uint8), "go"]}, "entry 0: expected 128 RAM"),
        (learn.read_task_hints, [{"sentence": "go"}], "a list of 45 hints"),
        (learn.read_task_hints, [{"sentence": "go"}] * 44 + [{}], "entry 44: expected a dict"),
    ],
)
def test_pickles_of_another_shape_are_refused(tmp_path, reader, content, message):
    for name in (learn.SSI_PAIRS, learn.TASK_HINTS):
        (tmp_path / name).write_bytes(pickle.dumps(content))
    with pytest.raises(InputError, match=message):
        reader(tmp_path)


@pytest.fixture
def archive(tmp_path):
    """A stand-in for the authors' archive, with frames of the first and last clips."""
    folder = tmp_path / "atari-lang"
    (folder / "249").mkdir(parents=True)
    for number in (87, 162, 1137, 1537, 1612):
        Image.new("RGB", (160, 210), (number % 256,) * 3).save(folder / "249" / f"{number}.png")
    return folder


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("named", [False, True])
def test_frames_come_from_a_folder_or_a_zip(tmp_path, archive, zipped, named):
    read(tmp_path)
    expected_checksums = learn.checksums(tmp_path)
    if zipped:
        shutil.make_archive(archive, "zip", tmp_path, archive.name)
        shutil.rmtree(archive)
    data = archive.with_suffix(".zip" if zipped else "") if named else tmp_path
    clips, frames = learn.read_frames(data, learn.read_descriptions(data), per_clip=2)
    assert clips.tolist() == [0, 2]
    assert frames.shape == (2, 2, 84, 84)
    assert frames.mean(axis=(2, 3)).tolist() == [[87, 162], [1537 % 256, 1612 % 256]]
    assert learn.checksums(data) == expected_checksums


def test_checksums_follow_the_content(tmp_path, archive):
    read(tmp_path)
    before = learn.checksums(tmp_path)
    Image.new("L", (160, 210)).save(archive / "249" / "87.png")
    read(tmp_path, annotations=ANNOTATIONS.upper().replace("MP4", "mp4"))
    after = learn.checksums(tmp_path)
    assert {name: before[name] == after[name] for name in before} == {
        "action_labels.txt": True,
        "annotations.txt": False,
        "frames": False,
    }


def test_absent_or_damaged_frames(tmp_path, archive):
    descriptions = read(tmp_path)
    with pytest.raises(InputError, match="cover none of the described clips"):
        learn.read_frames(tmp_path, descriptions, per_clip=1)
    (archive / "249" / "87.png").write_text("text")
    with pytest.raises(InputError, match=r"atari-lang: 249/87\.png: not an image"):
        learn.read_frames(tmp_path, descriptions, per_clip=2)
    shutil.rmtree(archive)
    assert learn.read_frames(tmp_path, descriptions, per_clip=2) is None
    archive.with_suffix(".zip").write_text("text")
    with pytest.raises(InputError, match="not a zip file"):
        learn.read_frames(tmp_path, descriptions, per_clip=2)


def test_the_public_descriptions(learn_data):
    descriptions = learn.read_descriptions(learn_data)
    assert descriptions.clip_actions.shape == (2694, 150)
    assert collections.Counter(descriptions.side) == {"R": 2891, "C": 1454, "L": 2170, "": 355}
    assert len(Vocabulary.build(descriptions.sentences)) == 298
    assert descriptions.is_public


def test_the_public_ssi_pairs(learn_data):
    ram, hints = learn.read_ssi_pairs(learn_data)
    assert (ram.shape, ram.dtype, len(hints)) == ((499, 128), np.uint8, 499)
    assert len(set(ram[:, 3])) == 22
