"""Prefect Cloud limits logs and events per minute, so tasks are spaced out there, and nowhere else."""

from types import SimpleNamespace

import pytest
from prefect.settings import PREFECT_API_URL, PREFECT_CLOUD_API_URL, temporary_settings

from aavalid.flows import workers

CLOUD = "http://127.0.0.1:1/cloud"
SMALLEST_PLAN = 2_000


@pytest.mark.parametrize(("api", "is_paced"), [(f"{CLOUD}/accounts/a", True), ("http://127.0.0.1:1/api", False)])
def test_a_night_of_2000_tasks_stays_within_the_smallest_plan(monkeypatch, api, is_paced):
    slept = []
    monkeypatch.setattr(workers, "time", SimpleNamespace(sleep=slept.append, monotonic=lambda: sum(slept)))
    with temporary_settings({PREFECT_API_URL: api, PREFECT_CLOUD_API_URL: CLOUD}):
        pace = workers.Pace()
    for _ in range(2_000):
        pace()
    if is_paced:
        assert 0.7 * SMALLEST_PLAN < 4 * 2_000 / (sum(slept) / 60) < SMALLEST_PLAN
    else:
        assert sum(slept) == 0
