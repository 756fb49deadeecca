import numpy as np

from jaxhint.data.text import Vocabulary, words


def test_words_lose_case_and_punctuation():
    assert words("\ufeff Don’t jump, go LEFT-ish!\r\n") == ["dont", "jump", "go", "left", "ish"]  # noqa: RUF001
    assert words("climb-down,left/right.Jump\u200bup") == words("climb down left right jump up")
    assert words("E\u0301chelle") == words("\u00c9chelle") == ["\u00e9chelle"]
    assert words("a " * 20 + "b") == ["a"] * 20


def test_a_vocabulary_keeps_frequent_words():
    vocabulary = Vocabulary.build(["go left", "Go left.", "go up"], min_count=2)
    assert vocabulary.words[2:] == ("go", "left")
    assert len(vocabulary) == 4
    ids = vocabulary.encode(["left, go up", ""])
    assert ids.dtype == np.int32
    assert ids.tolist() == [[3, 2, 1] + [0] * 17, [0] * 20]
    assert vocabulary.decode(np.array([2, 3, 0, 2])) == "go left"
    assert vocabulary.unknown_words("Up, go up now") == ["up", "now"]
    assert {vocabulary} == {Vocabulary(vocabulary.words)}
