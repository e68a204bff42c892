import pytest

from tests.commands.experiments.shop import Shop


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)
