"""What is particular to one warehouse's connector."""

import json
from types import SimpleNamespace

import pyarrow as pa
import pytest
from pydantic import Secret

from aavalid.errors import DataError
from aavalid.model.source import Source
from aavalid.sources.warehouse.reading import read
from aavalid.sources.warehouse.urls import parse_url
from tests.conformance.comparing import assert_same
from tests.conformance.engines.base import PASSWORD, json_server
from tests.sources.warehouse.helpers import Reading

TINY = "SELECT id, tiny AS x FROM users WHERE tiny < 0"
LIMITS = Source(query="", id="", retries=0)


def with_options(engine, options, url=None):
    changes = {"warehouse_options": {key: Secret(value) for key, value in options.items()}}
    changes["warehouse"] = Secret(url or engine.url)
    return Reading(engine.catalog(TINY, retries=0).model_copy(update=changes))


@pytest.mark.only("postgresql", "mysql", "clickhouse", "snowflake")
def test_a_password_may_be_an_option(engine):
    bare = engine.url.replace(f":{PASSWORD}", "")
    assert with_options(engine, {"password": PASSWORD}, bare).data().ids == 3
    if engine.url.startswith(("postgresql", "mysql")):  # the others' stand-ins take any password
        with pytest.raises(DataError, match=r"(?i)password"):
            with_options(engine, {}, bare)


@pytest.mark.only("postgresql", "mysql", "clickhouse")
def test_the_session_cannot_write(engine):
    if engine.url.startswith("clickhouse"):  # whose queries have no way to
        assert read(parse_url(engine.url), LIMITS, "SELECT getSetting('readonly')")[0].to_pylist() == [2]
        return
    with pytest.raises(DataError, match=r"(?i)read.only"):
        read(parse_url(engine.url), LIMITS, "DELETE FROM users", reads_data=False)


@pytest.mark.only("snowflake")
def test_snowflake_signs_in_with_a_key_file_and_stays_in_utc(engine, tmp_path):
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa

    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    (tmp_path / "key.p8").write_bytes(rsa.generate_private_key(65537, 2048).private_bytes(*form))
    options = {"authenticator": "SNOWFLAKE_JWT", "private_key_file": str(tmp_path / "key.p8")}
    options["session_parameters"] = {"QUERY_TAG": "nightly", "TIMEZONE": "Asia/Tokyo"}
    assert with_options(engine, options, engine.url.replace(f":{PASSWORD}", "")).data().ids == 3
    login = engine.state()["login"]
    assert login["AUTHENTICATOR"] == "SNOWFLAKE_JWT"
    assert login["SESSION_PARAMETERS"].items() >= {"QUERY_TAG": "nightly", "TIMEZONE": "UTC"}.items()


@pytest.mark.only("databricks")
def test_databricks_is_given_its_oauth_options_and_no_telemetry(engine):
    options = {"auth_type": "azure-sp-m2m", "azure_client_id": "dummy", "azure_client_secret": PASSWORD}
    assert with_options(engine, options, engine.url.replace(f"token:{PASSWORD}@", "")).data().ids == 3
    assert engine.arguments.items() >= (options | {"access_token": None, "enable_telemetry": False}).items()


@pytest.mark.only("bigquery")
def test_bigquery_is_read_in_pages_without_the_readsessions_permission(engine, monkeypatch):
    sessions, expected = engine.read_sessions, engine.read(TINY)
    assert engine.read_sessions == sessions + 1
    monkeypatch.setattr(engine, "may_read_sessions", False)
    assert_same(with_options(engine, {"location": "europe-west2"}), expected, "x")
    assert list(engine.jobs.values())[-1]["jobReference"]["location"] == "europe-west2"


@pytest.mark.only("clickhouse", "clickhouse_lts")
def test_clickhouses_enums_are_names_and_its_uuids_are_ids(engine):
    query = """
        SELECT toUUID(concat('00000000-0000-0000-0000-00000000000', toString(number % 4))) AS id, number AS x,
            CAST(toInt8(number % 2 + 1) AS Enum8('free' = 1, 'paid' = 2)) AS "the plan"
        FROM numbers({})"""
    keys = {"column": "x", "segments": "the plan", "covariates": "the plan"}
    by_id = engine.read(query.format(4), {"x": keys})
    by_event = engine.read(query.format(8), {"x": keys | {"aggregate": "sum"}}, grain="event")
    for reading, last in [(by_id, 3), (by_event, 10)]:
        assert (
            reading.data().segments["the plan"].levels
            == reading.data().covariates["the plan"].levels
            == ("free", "paid")
        )
        assert reading.by_id()["00000000-0000-0000-0000-000000000003"] == last


@pytest.mark.only("mysql")
def test_mysqls_binary_ids_and_other_charsets_keep_apart_and_a_filter_keeps_the_columns_collation(engine):
    query = "SELECT {} AS id, plan FROM users WHERE tiny < 4"
    metrics = {"x": {"aggregate": "count", "filter": "plan = 'FREE'"}}
    ((matches,),) = engine.execute("SELECT COUNT(*) FROM users WHERE tiny < 4 AND plan = 'FREE'")
    assert matches >= 4  # none is in upper case
    for column in ("UNHEX(CONCAT('F', HEX(tiny + 3)))", "CONVERT(name USING latin1)"):
        values = engine.read(query.format(column), metrics, grain="event").data().values
        assert (len(values), values.sum()) == (7, matches)


def test_trinos_driver_is_given_its_limits_and_brings_its_types():
    """Only the driver runs: the server is a canned reply."""
    seen = SimpleNamespace(headers=None)
    types = {"id": "bigint", "x": "decimal(10,2)", "day": "date"}
    digits = [{"kind": "LONG", "value": value} for value in (10, 2)]  # read only for the decimal
    columns = [
        {"name": name, "type": text, "typeSignature": {"rawType": text.split("(")[0], "arguments": digits}}
        for name, text in types.items()
    ]

    def answer(request, sql):
        seen.headers = request.headers
        rows = json.loads(sql) if sql else []
        return 200, {"id": "1", "infoUri": "", "stats": {}, "columns": columns, "data": rows}

    with json_server(answer) as port:
        url = parse_url(f"trino://me@127.0.0.1:{port}/shop/main")
        empty, full = (read(url, LIMITS, rows) for rows in ("[]", '[[7, "2.50", "2024-03-01"]]'))
    assert empty.schema.types == [pa.int64(), pa.decimal128(38), pa.date32()]
    assert [str(column[0]) for column in full.columns] == ["7", "2.50", "2024-03-01"]
    assert (seen.headers["X-Trino-Time-Zone"], seen.headers["X-Trino-Session"]) == ("UTC", "query_max_run_time=1805s")
