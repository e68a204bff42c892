"""A history and a report belong to one catalog."""

import json
import shutil

import pytest

from aavalid.catalog.loading import load_catalog
from aavalid.errors import SettingsError
from aavalid.history.ownership import claim
from aavalid.history.store import History
from tests.flows.shop import BEFORE, BREAKS
from tests.history.nights import night


def second_catalog(shop, **keys):
    path = shop.folder / "second.yaml"
    path.write_text(json.dumps(shop.catalog | {"metrics": {"steady": shop.metric("spiky")}} | keys))
    return path


def claim_for(path):
    catalog = load_catalog(path)
    claim(catalog, History(catalog))


def test_a_second_catalog_in_the_folder_is_refused_and_changes_nothing(aavalid, shop):
    aavalid("run", "--as-of", BREAKS)
    stored, second = shop.stored(), second_catalog(shop)
    for command in (["run", "--as-of", BREAKS], ["backfill", "--from", BEFORE, "--to", BREAKS], ["report"]):
        ran = aavalid(*command, "--catalog", second)
        assert ran.code == 2
        assert f"{shop.catalog_path} uses the history" in ran.err
        assert "`history: second.duckdb`" in ran.err
    assert shop.stored() == shop.reported() == stored


def test_a_second_catalog_needs_its_own_report_too(shop):
    claim_for(shop.catalog_path)
    with pytest.raises(SettingsError, match="uses the report"):
        claim_for(second_catalog(shop, history="second.duckdb"))
    claim_for(second_catalog(shop, history="second.duckdb", report_dir="second-site"))


def test_moving_copying_renaming_and_handing_over_need_no_step(shop, tmp_path):
    claim_for(shop.catalog_path)
    copy = shutil.copytree(shop.folder, tmp_path / "copy")
    claim_for(copy / "aavalid.yaml")
    claim_for((copy / "aavalid.yaml").rename(copy / "renamed.yaml"))
    shutil.copy(copy / "renamed.yaml", copy / "aavalid.yaml")
    with pytest.raises(SettingsError, match=r"renamed\.yaml uses"):
        claim_for(copy / "aavalid.yaml")
    shop.edit(history="other.duckdb", report_dir="other")
    claim_for(second_catalog(shop, history="history.duckdb", report_dir="site"))


def test_a_history_with_no_mark_belongs_to_the_catalog_that_defines_its_metrics(shop):
    History(load_catalog(shop.catalog_path)).store([night(0, metric="steady")])
    with pytest.raises(SettingsError, match="uses the history"):
        claim_for(second_catalog(shop))
    claim_for(shop.catalog_path)
