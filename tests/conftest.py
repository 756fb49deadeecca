import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def learn_data():
    folder = os.environ.get("JAXHINT_TEST_DATA")
    if not folder:
        pytest.skip("set JAXHINT_TEST_DATA to a folder with the public LEARN files")
    return Path(folder).resolve()
