import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def public_data():
    """The folder with the public data sets and their reference values."""
    if "AAVALID_TEST_DATA" not in os.environ:
        # A CI that skipped these would pass without the proofs on real data.
        end = pytest.fail if os.environ.get("CI") else pytest.skip
        end("set AAVALID_TEST_DATA to the folder that holds the public data sets")
    return Path(os.environ["AAVALID_TEST_DATA"]).resolve()
