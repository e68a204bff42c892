"""A history belongs to one catalog, whatever folder it was cloned into."""

import json
import shutil

import pytest

from aavalid.catalog.loading import load_catalog
from aavalid.errors import SettingsError
from aavalid.history.ownership import claim
from aavalid.history.store import History
from aavalid.storage.location import parse_location
from aavalid.storage.opening import open_folder

METRICS = {name: {} for name in ("revenue", "orders", "visits", "refunds")}


@pytest.fixture(params=["volume", "bucket"])
def clone(request, tmp_path):
    """Makes a checkout that holds these catalogs, and gives the first one's path."""
    place = tmp_path / "volume" if request.param == "volume" else request.getfixturevalue("store").url

    def make(folder, catalogs, **keys):
        (tmp_path / folder / ".git").mkdir(parents=True)
        for name, metrics in catalogs.items():
            (tmp_path / folder / name).parent.mkdir(exist_ok=True)
            catalog = {
                "warehouse": "postgresql://localhost/shop",
                "history": str(place / "history.duckdb"),
                "report_dir": str(place / "site"),
                "sources": {"s": {"query": "select * from t", "id": "id"}},
                "metrics": {metric: {"source": "s", "column": metric, **own} for metric, own in metrics.items()},
            }
            (tmp_path / folder / name).write_text(json.dumps(catalog | keys))
        return tmp_path / folder / next(iter(catalogs))

    make.place = place
    return make


def claim_for(path):
    catalog = load_catalog(path)
    claim(catalog, History(catalog))


def test_each_fresh_clone_is_the_same_catalog_through_any_usual_edit(clone, tmp_path):
    capped = {name: {"cap": "p99"} for name in METRICS}
    nights = [
        {"aavalid.yaml": METRICS},
        {"aavalid.yaml": capped},
        {"metrics/renamed.yaml": capped},
        {"metrics/renamed.yaml": {f"{name}_2": own | {"renamed_from": name} for name, own in capped.items()}},
        {"metrics/renamed.yaml": {"revenue_2": {"cap": "p99"}}},
    ]
    for number, catalogs in enumerate(nights):
        claim_for(clone(f"night{number}", catalogs))
        claim_for(clone(f"night{number}-overlapping", catalogs))
        for folder in tmp_path.glob("night*"):
            shutil.rmtree(folder)


@pytest.mark.parametrize(
    "other",
    [
        {"aavalid.yaml": {"signups": {}}},
        {"aavalid.yaml": {"revenue": {"cap": "p99"}, "signups": {}}},
        {"second.yaml": {"revenue": {}}},
    ],
)
def test_a_catalog_from_elsewhere_is_refused_until_it_is_handed_over(clone, other):
    claim_for(first := clone("first", {"aavalid.yaml": METRICS}))
    shutil.rmtree(first.parent)
    second = clone("second", other)
    for what in ("history", "report"):
        with pytest.raises(SettingsError, match=f"aavalid.yaml, uses the {what}") as refusal:
            claim_for(second)
        mark = parse_location(str(refusal.value).partition(", delete ")[2].removesuffix("."))
        open_folder(mark.parent).delete([mark.name])
    claim_for(second)


def test_a_copy_in_the_same_repository_is_refused(clone):
    catalogs = {"team_a/aavalid.yaml": METRICS, "team_b/aavalid.yaml": METRICS}
    claim_for(first := clone("first", catalogs))
    with pytest.raises(SettingsError, match=r"team_a/aavalid\.yaml uses the history"):
        claim_for(first.parents[1] / "team_b/aavalid.yaml")


def test_a_second_history_needs_its_own_report(clone):
    claim_for(first := clone("first", {"aavalid.yaml": METRICS}))
    shutil.rmtree(first.parent)
    with pytest.raises(SettingsError, match="uses the report"):
        claim_for(clone("second", {"aavalid.yaml": {"signups": {}}}, history=str(clone.place / "other.duckdb")))
