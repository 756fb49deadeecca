import pickle
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxhint.data.pickles import read_pickle
from jaxhint.errors import InputError

CONTENT = {0: [np.arange(5, dtype=np.uint8), "hint", np.float32(1.5)]}


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_arrays_and_plain_data_load(tmp_path, protocol):
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(CONTENT, protocol))
    np.testing.assert_equal(read_pickle(tmp_path / "a.pkl", limit_mb=1), CONTENT)


def test_nothing_else_is_called(tmp_path):
    class Touch:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    (tmp_path / "a.pkl").write_bytes(pickle.dumps(Touch()))
    with pytest.raises(InputError, match=r"a\.pkl: .*touch' is not allowed"):
        read_pickle(tmp_path / "a.pkl", limit_mb=1)
    assert not (tmp_path / "touched").exists()


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(st.data())
def test_a_cut_pickle_is_refused(tmp_path_factory, data):
    whole, path = pickle.dumps(CONTENT, 3), tmp_path_factory.getbasetemp() / "cut.pkl"
    path.write_bytes(whole[: data.draw(st.integers(0, len(whole) - 1))])
    with pytest.raises(InputError, match="not a pickle of plain data"):
        read_pickle(path, limit_mb=1)
