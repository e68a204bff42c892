"""Lets `test: module:function` name a module that is not installed."""

import sys
from collections.abc import Iterable
from pathlib import Path

from aavalid.model.settings import MetricSettings


def find_custom_tests_in(folder: Path, metrics: Iterable[MetricSettings]) -> None:
    """The folder goes last on the path, so that a stray file in it can't stand in for a library."""
    if any(metric.has_custom_test for metric in metrics) and str(folder) not in sys.path:
        sys.path.append(str(folder))
