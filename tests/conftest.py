import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def public_data():
    folder = os.environ.get("CARRYLENS_PUBLIC_DATA")
    if not folder:
        pytest.skip("CARRYLENS_PUBLIC_DATA does not name a folder with the public runs")
    return Path(folder)
