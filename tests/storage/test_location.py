from pathlib import Path

import pytest

from aavalid.storage.location import BucketUrl, is_folder, lies_in, parse_location, resolved


@pytest.mark.parametrize(
    ("text", "location"),
    [
        ("history.duckdb", Path("history.duckdb")),
        ("C:/data/history.duckdb", Path("C:/data/history.duckdb")),
        ("runs/12:00/site", Path("runs/12:00/site")),
        ("s3://team/aavalid/history.duckdb", BucketUrl("s3", "team", "aavalid/history.duckdb")),
        (" S3://team/site/\n", BucketUrl("s3", "team", "site")),
        ("gs://team.example_1", BucketUrl("gs", "team.example_1")),
        ("az://$web/", BucketUrl("az", "$web")),
    ],
)
def test_a_path_or_a_bucket_url_is_read(text, location):
    assert parse_location(text) == location
    assert parse_location(str(location)) == location


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("https://example.com/hunter2", "this kind of URL"),
        ("file:///tmp/history.duckdb", "this kind of URL"),
        ("gcs://team/site", "this kind of URL"),
        ("s3:/team/site", "this kind of URL"),
        ("md:history", "this kind of URL"),
        ("s3:team/site", "this kind of URL"),
        ("s3://key:hunter2@team/site", "credentials"),
        ("az://team/site?sig=hunter2", "credentials"),
        ("s3:///site", "bucket's name"),
        ("s3://team/a/../site", "can't hold"),
        ("s3://team//site", "can't hold"),
        ("", "must be a path"),
        (3, "must be a path"),
    ],
)
def test_a_url_that_cannot_be_written_to_is_refused_and_not_repeated(text, why):
    with pytest.raises(ValueError, match=why) as refusal:
        parse_location(text)
    assert "hunter2" not in str(refusal.value)


def test_only_a_path_is_resolved(tmp_path):
    assert resolved(Path("site"), tmp_path) == tmp_path.resolve() / "site"
    assert resolved(BucketUrl("s3", "team", "site"), tmp_path) == BucketUrl("s3", "team", "site")


def test_a_folder_holds_only_what_is_under_it():
    site = BucketUrl("s3", "team", "site")
    assert lies_in(site / "history.duckdb", site)
    assert lies_in(site, site.parent)
    assert not lies_in(BucketUrl("s3", "team", "site-history.duckdb"), site)
    assert not lies_in(BucketUrl("gs", "team", "site/history.duckdb"), site)
    assert not lies_in(Path("site/history.duckdb"), site)
    assert is_folder(site.parent)
    assert not is_folder(site)
