"""What is particular to one warehouse's connector."""

import json
import re
from base64 import b64decode, b64encode
from types import SimpleNamespace
from unittest.mock import Mock

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from databricks.sql import connect as databricks_connect
from pydantic import Secret
from snowflake.connector import connect as snowflake_connect
from sqlalchemy.orm import context
from tenacity import wait_none
from typer.testing import CliRunner

from aavalid.cli.app import app
from aavalid.errors import DataError
from aavalid.model.source import Source
from aavalid.sources.warehouse import databricks_oauth, reading, urls
from aavalid.sources.warehouse.extract import statements
from aavalid.sources.warehouse.reading import read
from aavalid.sources.warehouse.urls import parse_url
from tests.conformance.comparing import assert_conforms, assert_same
from tests.conformance.engines.base import PASSWORD, http_server
from tests.flows.processes import free_port
from tests.sources.warehouse.helpers import AS_OF, Reading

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


@pytest.mark.only("postgresql", "mysql", "mariadb", "clickhouse")
def test_the_session_cannot_write(engine):
    if engine.url.startswith("clickhouse"):  # whose queries have no way to
        assert read(parse_url(engine.url), LIMITS, "SELECT getSetting('readonly')")[0].to_pylist() == [2]
        return
    with pytest.raises(DataError, match=r"(?i)read.only"):
        read(parse_url(engine.url), LIMITS, "DELETE FROM users", reads_data=False)


@pytest.fixture
def is_retried(monkeypatch):
    monkeypatch.setattr(reading, "BACK_OFF", wait_none())

    def attempt(url, sql="SELECT 1", **options):
        with pytest.raises(DataError) as caught:
            read(parse_url(url), Source(query="", id="", retries=1, timeout_seconds=60), sql, options=options)
        return str(caught.value).endswith("(tried 2 times)")

    return attempt


def on_loopback(scheme, port):
    """A URL and options with which the driver goes to this port, and soon gives up."""
    options = {
        "snowflake": {"host": "127.0.0.1", "port": port, "protocol": "http", "account": "dummy", "login_timeout": 1},
        "databricks": {"_connection_uri": f"http://127.0.0.1:{port}/sql", "_retry_stop_after_attempts_count": 1},
        "trino": {"max_attempts": 1},
    }
    login = "me" if scheme == "trino" else f"me:{PASSWORD}"
    query = "?http_path=sql&catalog=shop&schema=public" if scheme == "databricks" else ""
    return f"{scheme}://{login}@127.0.0.1:{port}/shop{query}", options.get(scheme, {})


@pytest.mark.parametrize("scheme", ["redshift", "mysql", "clickhouse", "trino"])
def test_a_server_that_is_down_is_tried_again(is_retried, scheme):
    url, options = on_loopback(scheme, free_port())
    assert is_retried(url, **options)


@pytest.mark.parametrize("scheme", ["snowflake", "databricks"])
def test_a_service_that_is_down_is_tried_again_but_not_a_refused_login(is_retried, monkeypatch, scheme):
    # An engine that is running has turned these to its own port.
    monkeypatch.setattr("snowflake.connector.connect", snowflake_connect)
    monkeypatch.setattr("databricks.sql.connect", databricks_connect)
    wrong = {"success": False, "code": "390100", "message": "Incorrect username or password", "data": {}}
    with http_server(lambda *_: (200 if scheme == "snowflake" else 401, wrong)) as port:
        url, options = on_loopback(scheme, port)
        assert not is_retried(url, **options)
    assert is_retried(url, **options)


@pytest.mark.only("postgresql", "redshift", "mysql", "mariadb")
def test_neither_a_wrong_password_nor_a_mistake_that_sounds_like_an_outage_is_tried_again(engine, is_retried):
    assert not is_retried(engine.url.replace(PASSWORD, "wrong"))
    assert not is_retried(engine.url, 'SELECT `connection reset`, "too many connections" FROM users')


@pytest.mark.only("redshift", "mariadb")
def test_a_session_that_the_server_ends_is_tried_again(engine, is_retried):
    ends = {"redshift": "SELECT pg_terminate_backend(pg_backend_pid())", "mariadb": "KILL CONNECTION_ID()"}
    assert is_retried(engine.url, ends[engine.url.partition(":")[0]])


@pytest.mark.parametrize(
    ("module", "message"), [(context, "install 'sqlalchemy<2.1'"), (json, "answered: module 'json' has no")]
)
def test_an_old_snowflake_dialect_beside_a_new_sqlalchemy_is_told_the_way_out(monkeypatch, module, message):
    monkeypatch.setattr("aavalid.sources.warehouse.connectors.create_engine", lambda *_, **__: module.Removed)
    with pytest.raises(DataError, match=message):
        read(parse_url("snowflake://me@127.0.0.1/shop"), LIMITS, TINY)


def write_key(path, encryption):
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption
    path.write_bytes(rsa.generate_private_key(65537, 2048).private_bytes(*form))


@pytest.mark.only("snowflake")
def test_init_on_snowflake_with_a_key_file_writes_its_path_but_not_its_passphrase(engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_key(tmp_path / "key.p8", serialization.BestAvailableEncryption(PASSWORD.encode()))
    options = ["authenticator=SNOWFLAKE_JWT", "private_key_file=key.p8", f"private_key_file_pwd={PASSWORD}"]
    command = ["init", "project", "--table", "users", "--warehouse", "${URL}", *(f"--option={o}" for o in options)]
    monkeypatch.setenv("URL", engine.url.replace(f":{PASSWORD}", ""))
    assert "export WAREHOUSE_PRIVATE_KEY_FILE_PWD=" in CliRunner().invoke(app, command).stdout
    assert PASSWORD not in (tmp_path / "project/aavalid.yaml").read_text()
    monkeypatch.chdir("project")
    monkeypatch.setenv("WAREHOUSE_PRIVATE_KEY_FILE_PWD", PASSWORD)
    assert CliRunner().invoke(app, ["lint"]).stdout.startswith("No faults in 1 source")
    assert engine.state()["login"]["AUTHENTICATOR"] == "SNOWFLAKE_JWT"


@pytest.mark.only("snowflake")
def test_snowflake_signs_in_with_a_key_file_and_stays_in_utc(engine, tmp_path):
    write_key(tmp_path / "key.p8", serialization.NoEncryption())
    options = {"authenticator": "SNOWFLAKE_JWT", "private_key_file": str(tmp_path / "key.p8")}
    options["session_parameters"] = {"QUERY_TAG": "nightly", "TIMEZONE": "Asia/Tokyo"}
    assert with_options(engine, options, engine.url.replace(f":{PASSWORD}", "")).data().ids == 3
    login = engine.state()["login"]
    assert login["AUTHENTICATOR"] == "SNOWFLAKE_JWT"
    assert login["SESSION_PARAMETERS"].items() >= {"QUERY_TAG": "nightly", "TIMEZONE": "UTC"}.items()


@pytest.mark.only("databricks")
def test_databricks_is_sent_the_urls_token_and_no_telemetry(engine):
    assert with_options(engine, {"enable_telemetry": True}).data().ids == 3
    assert engine.authorizations[-1] == f"Bearer {PASSWORD}"
    assert engine.arguments["enable_telemetry"] is False


@pytest.mark.only("databricks")
def test_databricks_is_given_the_options_of_an_azure_service_principal(engine, monkeypatch):
    """The driver would sign in at Microsoft's own address, so it is stopped before that."""
    connect = Mock(side_effect=RuntimeError("stopped here"))
    monkeypatch.setattr("databricks.sql.connect", connect)
    options = {"auth_type": "azure-sp-m2m", "azure_client_id": "dummy", "azure_client_secret": PASSWORD}
    with pytest.raises(DataError, match="stopped here"):
        with_options(engine, options, engine.url.replace(f"token:{PASSWORD}@", ""))
    assert connect.call_args.kwargs.items() >= (options | {"access_token": None}).items()


@pytest.fixture
def issuer(monkeypatch):
    """Databricks' service that gives a service principal its tokens."""
    state = SimpleNamespace(issued=0, lifetime=3600, status=200)

    def answer(request, body):
        assert (request.path, body) == ("/oidc/v1/token", b"grant_type=client_credentials&scope=all-apis")
        if b64decode(request.headers["Authorization"].removeprefix("Basic ")).decode() != f"robot:{PASSWORD}":
            return 401, {"error": "invalid_client"}
        state.issued += 1
        return state.status, {"access_token": f"token-{state.issued}", "expires_in": state.lifetime}

    with http_server(answer) as port:
        on_loopback = databricks_oauth.TOKEN_URL.replace("https://{host}", f"http://{{host}}:{port}")
        monkeypatch.setattr(databricks_oauth, "TOKEN_URL", on_loopback)
        yield state


@pytest.mark.only("databricks")
def test_databricks_signs_a_service_principal_in(engine, issuer):
    url = engine.url.replace(f"token:{PASSWORD}@", "")
    options = {"oauth_client_id": "robot", "oauth_client_secret": PASSWORD}
    assert with_options(engine, options, url).data().ids == 3
    assert engine.authorizations[-1] == f"Bearer token-{issuer.issued}"
    with pytest.raises(DataError, match=r"refused the service principal \(HTTP 401\)"):
        with_options(engine, options | {"oauth_client_secret": "wrong"}, url)
    with pytest.raises(DataError, match="needs `oauth_client_id`"):
        with_options(engine, {"oauth_client_secret": PASSWORD}, url)
    issuer.status = 503
    with pytest.raises(DataError, match=r"Service Unavailable \(tried 2 times\)"):
        read(parse_url(url), Source(query="", id="", retries=1), TINY, options=options)


@pytest.mark.parametrize(("lifetime", "second"), [(3600, "Bearer token-1"), (90, "Bearer token-2")])
def test_a_service_principals_token_is_renewed_shortly_before_it_expires(issuer, lifetime, second):
    issuer.lifetime = lifetime
    headers = databricks_oauth.ServicePrincipal("127.0.0.1", "robot", PASSWORD)()
    assert [headers()["Authorization"] for _ in range(2)] == ["Bearer token-1", second]


@pytest.mark.only("databricks")
def test_databricks_sends_an_interval_as_text_so_its_seconds_must_be_asked_for(engine):
    assert "holds text" in engine.read("SELECT id, ended - began AS x FROM users WHERE tiny < 0").fault()
    seconds = engine.read("SELECT id, TIMESTAMPDIFF(SECOND, began, ended) AS x FROM users WHERE tiny < 0")
    assert sorted(seconds.data().values) == [0, 12_000, 24_000]


@pytest.mark.only("bigquery")
def test_bigquery_is_read_in_pages_without_the_readsessions_permission(engine, monkeypatch):
    sessions, expected = engine.read_sessions, engine.read(TINY)
    assert engine.read_sessions == sessions + 1
    monkeypatch.setattr(engine, "may_read_sessions", False)
    assert_same(with_options(engine, {"location": "europe-west2"}), expected, "x")
    assert list(engine.jobs.values())[-1]["jobReference"]["location"] == "europe-west2"


@pytest.mark.only("bigquery")
def test_bigquerys_storage_is_read_with_the_key_of_its_queries_and_only_at_its_usual_address(
    engine, tmp_path, monkeypatch
):
    key, path = {"client_email": "robot@example.com"}, tmp_path / "key.json"
    path.write_text(json.dumps(key))
    for options, query in [
        ({"credentials_info": key}, ""),
        ({"credentials_base64": b64encode(path.read_bytes()).decode()}, ""),
        ({}, f"?credentials_path={path}"),
    ]:
        engine.storage_key = None
        assert with_options(engine, options, engine.url + query).data().ids == 3
        assert engine.storage_key == key
    sessions = engine.read_sessions
    monkeypatch.setenv("BIGQUERY_EMULATOR_HOST", "http://127.0.0.1")  # The stand-in's own port still wins.
    assert engine.read(TINY).data().ids == 3
    assert engine.read_sessions == sessions


@pytest.mark.only("clickhouse", "clickhouse_lts")
def test_clickhouses_enums_are_names_and_its_uuids_are_ids(engine):
    query = """
        SELECT toUUID(concat('00000000-0000-0000-0000-00000000000', toString(number % 4))) AS id, number AS x,
            CAST(toInt8(number % 2 + 1) AS Enum8('free' = 1, 'paid' = 2)) AS "the plan"
        FROM numbers({})"""
    keys = {"column": "x", "segments": "the plan", "covariates": "the plan"}
    by_id = engine.read(query.format(4), {"x": keys})
    by_event = engine.read(query.format(8), {"x": keys | {"aggregate": "sum"}}, grain="event")
    for found, last in [(by_id, 3), (by_event, 10)]:
        assert (
            found.data().segments["the plan"].levels == found.data().covariates["the plan"].levels == ("free", "paid")
        )
        assert found.by_id()["00000000-0000-0000-0000-000000000003"] == last


@pytest.mark.only("mysql", "mariadb")
def test_mysqls_binary_ids_and_other_charsets_keep_apart_and_a_filter_keeps_the_columns_collation(engine):
    query = "SELECT {} AS id, plan, POINT(1, 2) AS `the place` FROM users WHERE tiny < 4"
    metrics = {"x": {"aggregate": "count", "filter": "plan = 'FREE'"}}
    ((matches,),) = engine.execute("SELECT COUNT(*) FROM users WHERE tiny < 4 AND plan = 'FREE'")
    assert matches >= 4  # none is in upper case
    for column in ("UNHEX(CONCAT('F', HEX(tiny + 3)))", "CONVERT(name USING latin1)"):
        values = engine.read(query.format(column), metrics, grain="event").data().values
        assert (len(values), values.sum()) == (7, matches)


@pytest.mark.only("trino")
def test_trinos_session_has_our_time_limit_and_zone_beside_the_urls_properties(engine):
    url = parse_url(engine.url).update_query_dict({"session_properties": '{"query_priority": "7"}'})
    session = {row["Name"]: row["Value"] for row in read(url, LIMITS, "SHOW SESSION").to_pylist()}
    assert (session["query_max_run_time"], session["query_priority"]) == ("1805s", "7")
    assert read(url, LIMITS, "SELECT current_timezone()")[0].to_pylist() == ["UTC"]


@pytest.mark.only("trino")
def test_the_sql_for_athena_runs_on_trino_which_is_its_engine(engine, duck, monkeypatch):
    athena = urls.dialect_of(parse_url("awsathena+rest://127.0.0.1/shop"))
    dialects = {"trino": athena, "duckdb": "duckdb"}
    monkeypatch.setattr("aavalid.sources.warehouse.queries.dialect_of", lambda url: dialects[url.get_backend_name()])
    metrics = {"x": {"column": "x", "aggregate": "sum", "window": "2d"}}
    assert_conforms(engine, duck, "SELECT * FROM events", metrics, grain="event", event_time="seen")


@pytest.mark.only("mysql", "mariadb")
def test_mysqls_session_has_our_time_limit(engine):
    limit = "@@max_statement_time" if engine.url.startswith("mariadb") else "@@max_execution_time / 1000"
    assert read(parse_url(engine.url), LIMITS, f"SELECT {limit}")[0].to_pylist() == [1805]


@pytest.mark.only("redshift")
def test_redshifts_session_is_read_only_with_our_time_limit_and_zone(engine):
    names = ("transaction_read_only", "statement_timeout", "timezone", "client_encoding")
    sql = "SELECT " + ", ".join(f"current_setting('{name}') AS {name}" for name in names)
    assert list(read(parse_url(engine.url), LIMITS, sql).to_pylist()[0].values()) == ["on", "1805s", "UTC", "UTF8"]


@pytest.mark.only("redshift")
def test_redshift_is_sent_nothing_that_its_manual_rules_out(engine):
    metrics = {"x": {"column": "x", "per": "event", "quantile": 0.5, "looks": "daily", "segments": "kind"}}
    catalog = engine.catalog("SELECT * FROM events", metrics, grain="event", event_time="seen")
    (sql,) = statements(catalog, "s", metrics, AS_OF)
    assert "ORDER BY" in sql
    assert not re.search(r"NULLS (FIRST|LAST)|VARCHAR(?!\(65535)|[^'\d.]\d[\d.]*e-?\d|IS DISTINCT FROM", sql)
