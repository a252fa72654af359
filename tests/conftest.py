import os
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def data():
    """The folder of evaluation data."""
    if not os.environ.get("FASTCF_DATA"):
        pytest.skip("FASTCF_DATA does not name the folder of evaluation data")
    return Path(os.environ["FASTCF_DATA"]).resolve()
