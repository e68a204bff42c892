"""`fix` on metrics whose settings come from GrowthBook's organisation."""

import pytest

from aavalid.commands.catalog_edits import draft_defaults, draft_entries
from tests.catalog.imports import growthbook_api as gb
from tests.catalog.imports.test_growthbook_api import PRIOR, api, load  # noqa: F401

NAMES = ["revenue", "again"]


@pytest.fixture
def with_prior(api, load):  # noqa: F811
    api.settings, api.lists["factMetrics"] = gb.settings(metricDefaults=PRIOR), [gb.fact_metric(name) for name in NAMES]
    return load(defaults={"looks": "daily"})


def test_a_shared_change_replaces_the_organisations_rule_and_is_pending(with_prior):
    draft = draft_defaults(with_prior, NAMES, {"inference": "sequential", "prior_sd": None})
    for metric in draft.after.metrics.values():
        assert (metric.inference, metric.prior_sd, "inference" in metric.analysis.pending) == ("sequential", None, True)


def test_a_covariate_that_needs_another_query_changes_no_other_metric(with_prior):
    draft = draft_entries(with_prior, ["revenue"], {"covariates": ["tip"]})
    assert draft.after.metrics["revenue"].covariates == ("tip",)
    assert draft.after.metrics["again"] == with_prior.metrics["again"]
