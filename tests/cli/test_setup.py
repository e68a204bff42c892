import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime
from pathlib import Path

import duckdb
import pytest
from sqlalchemy import create_engine, make_url

from aavalid.catalog.loading import load_catalog
from aavalid.commands.init.connection_options import parse_options
from aavalid.commands.init.scaffold import written_url
from aavalid.sources.warehouse import reading
from aavalid.sources.warehouse.extract import extract
from tests.catalog.imports import growthbook_api
from tests.catalog.imports.manifest import manifest
from tests.postgres import PASSWORD, postgres_server, postgres_url  # noqa: F401
from tests.sources.warehouse.helpers import Warehouse

ROOT = Path(__file__).parents[2]
PEOPLE = """create table people as
    select 1 as user_id, 7 as shop_id, 2.5 as "Spend [$]", null as tips, 'UK' as land
    union all select 2, 7, 3.5, 1, 'UK' union all select null, 7, 9.5, 1, 'UK'"""


@pytest.fixture
def shop(aavalid):
    with duckdb.connect("shop.duckdb") as connection:
        connection.execute(PEOPLE)
        for name, newest in [("clicks", "current_date"), ("old clicks", "date '2011-12-09'")]:
            connection.execute(f"""create table "{name}" as select i % 2 as "userId", i as seconds, i = 1 as bought,
                {newest} - 2 - (10 * i)::int as day from range(4) t(i)""")
        connection.execute("create table notes as select 'hello' as note")


def values(path, as_of=None, nulls="drop"):
    """With the choice that init leaves to the user made."""
    Path(path).write_text(Path(path).read_text().replace("column: tips}", f"column: tips, nulls: {nulls}}}"))
    catalog, day = load_catalog(Path(path)), as_of or datetime.now(UTC).date()
    return {
        name: sorted(extract(catalog, metric.source, [name], day).metric_data(metric).values)
        for name, metric in catalog.metrics.items()
    }


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_init_writes_a_catalog_that_works(aavalid, shop):
    outcome = aavalid("init project --warehouse duckdb:///shop.duckdb")
    assert "Left out: notes" in outcome.stderr
    assert "Left out: old clicks: its events end on 2011-12-07" in outcome.stderr
    assert "--as-of" not in outcome.stdout
    assert aavalid("lint --catalog project/aavalid.yaml").stdout == "No faults in 2 sources and 5 metrics.\n"
    assert values("project/aavalid.yaml") == {
        "clicks_count": [1, 2],  # the oldest click is outside the window
        "seconds": [1, 2],
        "bought": [0, 1],
        "spend": [2.5, 3.5],
        "tips": [1],
    }
    catalog = load_catalog(Path("project/aavalid.yaml"))
    assert (catalog.keep_draws_days, catalog.sources["clicks"].event_time) == (90, "day")


def test_init_leaves_the_meaning_of_nulls_to_the_user(aavalid, shop):
    assert "NULLs in tips: add `nulls: zero`" in aavalid("init --warehouse duckdb:///shop.duckdb --table people").stdout
    assert load_catalog(Path("aavalid.yaml")).metrics["tips"].nulls == "error"
    assert values("aavalid.yaml", nulls="zero")["tips"] == [0, 1]


def test_init_proposes_only_measurements(aavalid):
    with duckdb.connect("shop.duckdb") as connection:
        connection.execute("""create table events as select i % 3 as user_id, i as amount, i % 5 as week, i as order_no,
            i % 2 as variant, i % 2 = 0 as is_treated, 5550100 + i as phone, 447700900000 + i as contact,
            1700000000 + i as created, 1700000000000.5 + i as sent, 20240101 + i as period from range(9) t(i)""")
    outcome = aavalid("init --warehouse duckdb:///shop.duckdb")
    assert list(load_catalog(Path("aavalid.yaml")).metrics) == ["events_count", "amount"]
    assert "week, order_no, variant, is_treated, phone, contact, sent, period." in outcome.stdout


@pytest.mark.parametrize(
    ("engine", "time"),
    [
        (duckdb, "timestamp '2011-12-09 10:00' - to_days(ago)"),
        (duckdb, "(timestamp '2011-12-09 10:00' - to_days(ago))::text"),
        (duckdb, "1323424800000 - ago * 86400000::bigint"),
        (sqlite3, "datetime('2011-12-09 10:00', -ago || ' days')"),
        (sqlite3, "strftime('%Y-%m-%dT%H:%M:%SZ', '2011-12-09 10:00', -ago || ' days')"),
        (sqlite3, "1323424800 - ago * 86400"),
        (sqlite3, "1323424800000 - ago * 86400000"),
    ],
)
def test_init_sets_a_window_on_old_data_and_names_the_date_to_run(aavalid, engine, time):
    with closing(engine.connect("shop.db")) as connection:
        connection.execute(f"""create table clicks as with days (ago) as (values (0), (1), (27), (28), (90))
            select ago % 2 as user_id, '2009-01-01' as joined, {time} as happened from days""")
    outcome = aavalid(f"init --warehouse {'duckdb' if engine is duckdb else 'sqlite'}:///shop.db")
    assert "aavalid run --as-of 2011-12-10" in outcome.stdout
    assert values("aavalid.yaml", date(2011, 12, 10)) == {"clicks_count": [1, 2]}
    assert values("aavalid.yaml", date(2011, 12, 9)) == {"clicks_count": [1, 2]}


def test_init_proposes_a_trial_where_a_past_night_could_not_be_stored(aavalid):
    with closing(duckdb.connect("shop.db")) as connection:
        connection.execute("""create table users as select range as user_id, range * 1.5 as spend from range(9);
            create table clicks as select range % 2 as user_id, timestamp '2011-12-09' as happened from range(9)""")
    assert "aavalid run --as-of 2011-12-10 --no-store" in aavalid("init --warehouse duckdb:///shop.db").stdout


def test_init_keeps_every_column_whose_name_is_like_another(aavalid):
    with duckdb.connect("shop.duckdb") as connection:
        connection.execute(
            'create table t as select i as user_id, i % 3 spend, i % 4 spend_3, i % 5 "spend $" from range(9) t(i)'
        )
    aavalid("init --warehouse duckdb:///shop.duckdb")
    columns = {metric.column for metric in load_catalog(Path("aavalid.yaml")).metrics.values()}
    assert columns == {"spend", "spend_3", "spend $"}


def test_init_says_when_it_finds_no_time_for_a_window(aavalid):
    with closing(sqlite3.connect("shop.db")) as connection:
        connection.execute("create table clicks as select 1 as user_id, '12/01/2026' as day union select 1, '1/2/2026'")
    assert "No column has a readable time" in aavalid("init --warehouse sqlite:///shop.db").stdout


def test_init_writes_the_platform_or_a_line_that_names_it_once_uncommented(aavalid, shop):
    aavalid("init named --warehouse duckdb:///shop.duckdb --table people --platform Eppo")
    assert load_catalog(Path("named/aavalid.yaml")).metrics["spend"].inference == "sequential"
    aavalid("init --warehouse duckdb:///shop.duckdb --table people")
    catalog = Path("aavalid.yaml")
    assert load_catalog(catalog).metrics["spend"].platform is None
    catalog.write_text(catalog.read_text().replace("# platform:", "platform:"))
    assert load_catalog(catalog).metrics["spend"].platform == "growthbook"


def test_init_writes_the_repositorys_deployments(aavalid, shop):
    aavalid("init --warehouse duckdb:///shop.duckdb --table people")
    assert Path("prefect.yaml").read_text() == (ROOT / "prefect.yaml").read_text()


def test_init_keeps_a_variable_as_it_was_typed(aavalid, shop, monkeypatch):
    monkeypatch.setenv("SHOP", "duckdb:///shop.duckdb")
    aavalid("init --warehouse ${SHOP} --table people")
    assert "warehouse: ${SHOP}\n" in Path("aavalid.yaml").read_text()
    assert aavalid("lint").exit_code == 0


@pytest.mark.parametrize(
    ("default", "written"),
    [("duckdb:///shop.duckdb", "${SHOP:-duckdb:///shop.duckdb}"), ("postgresql://me:s3cret@h/db", "${WAREHOUSE_URL}")],
)
def test_init_keeps_a_variables_default_unless_it_may_hold_a_secret(aavalid, monkeypatch, default, written):
    monkeypatch.delenv("SHOP", raising=False)
    definitions = ROOT / "examples/online_retail/growthbook/metrics.yml"
    outcome = aavalid(f"init --warehouse ${{SHOP:-{default}}} --growthbook {definitions}")
    assert f"warehouse: {written}\n" in Path("aavalid.yaml").read_text()
    assert not any(b"s3cret" in text for text in [*files().values(), outcome.output.encode()])


def test_init_on_sqlite(aavalid):
    with closing(sqlite3.connect("shop.db")) as connection:
        connection.execute(PEOPLE)
    assert aavalid("init --warehouse sqlite:///shop.db").exit_code == 0
    assert values("aavalid.yaml") == {"spend": [2.5, 3.5], "tips": [1]}


def test_init_on_postgres_keeps_the_password_out_of_every_file(aavalid, postgres_url, monkeypatch):  # noqa: F811
    url = make_url(postgres_url)
    url = url.set(password=url.password or "s3cret")
    engine = create_engine(url.set(drivername="postgresql+psycopg"))
    with engine.begin() as connection:
        connection.exec_driver_sql(PEOPLE)
    engine.dispose()
    outcome = aavalid(f"init --warehouse {url.render_as_string(hide_password=False)} --table people")
    assert "export WAREHOUSE_URL" in outcome.stdout
    assert not any(url.password.encode() in text for text in [*files().values(), outcome.output.encode()])
    monkeypatch.setenv("WAREHOUSE_URL", url.render_as_string(hide_password=False))
    assert values("aavalid.yaml") == {"spend": [2.5, 3.5], "tips": [1]}


@pytest.mark.parametrize(("given", "variable"), [(PASSWORD, "WAREHOUSE_PASSWORD"), ("${MINE}", "MINE")])
def test_init_connects_with_options_and_writes_no_secret(aavalid, postgres_url, monkeypatch, given, variable):  # noqa: F811
    Warehouse(postgres_url).execute(PEOPLE)
    command = f"init --warehouse {postgres_url.replace(f':{PASSWORD}', '')} --option sslmode=disable"
    assert "no password supplied" in aavalid(command).stderr
    monkeypatch.setenv("MINE", PASSWORD)
    outcome = aavalid(f"{command} --option password={given} --option connect_timeout=9")
    assert ("export WAREHOUSE_PASSWORD=" in outcome.stdout) == (given == PASSWORD)
    assert not any(PASSWORD.encode() in text for text in [*files().values(), outcome.output.encode()])
    written = f"warehouse_options:\n  sslmode: disable\n  password: ${{{variable}}}\n  connect_timeout: 9\n"
    assert written in Path("aavalid.yaml").read_text()
    monkeypatch.setenv(variable, PASSWORD)
    assert values("aavalid.yaml") == {"spend": [2.5, 3.5], "tips": [1]}


def test_an_option_that_the_warehouse_quotes_is_not_shown(aavalid, postgres_url):  # noqa: F811
    outcome = aavalid(f"init --warehouse {postgres_url} --option sslmode=hunter2-hunter2")
    assert 'sslmode value: "***"' in outcome.stderr


@pytest.mark.parametrize(
    ("pair", "value", "written"),
    [
        ("verify=false", False, False),
        ("passcode=007", "007", "${WAREHOUSE_PASSCODE}"),
        ("token=a=b", "a=b", "${WAREHOUSE_TOKEN}"),
        ("token=${UNSET_TOKEN:-s3cret}", "s3cret", "${WAREHOUSE_TOKEN}"),
    ],
)
def test_how_an_option_is_read_and_written(pair, value, written):
    (option,) = parse_options([pair])
    assert (option.value, option.written) == (value, written)


@pytest.mark.parametrize("url", ["duckdb:///md:shop?motherduck_token=t", "postgresql://me@host/shop?password=p"])
def test_a_secret_among_the_parameters_is_not_written(url):
    assert written_url(make_url(url), Path()) == "${WAREHOUSE_URL}"


@pytest.mark.parametrize("existing", ["aavalid.yaml", "sql/people.sql"])
def test_init_overwrites_nothing(aavalid, shop, existing):
    Path(existing).parent.mkdir(exist_ok=True)
    Path(existing).write_text("mine")
    before = files()
    outcome = aavalid("init --warehouse duckdb:///shop.duckdb")
    assert (outcome.exit_code, files()) == (2, before)
    assert f"{existing} already exists" in outcome.stderr


def test_init_keeps_a_projects_own_prefect_yaml(aavalid, shop):
    Path("prefect.yaml").write_text("mine")
    assert "Kept your prefect.yaml" in aavalid("init --warehouse duckdb:///shop.duckdb").stdout
    assert Path("prefect.yaml").read_text() == "mine"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("duckdb:///shop.duckdb --table notes", "pick one with --id"),
        ("duckdb:///shop.duckdb --table peple", "peple"),
        ("duckdb:///shop.duckdb --table people --id usr_id", "did you mean 'user_id'"),
        ("duckdb:///shop.duckdb --table clicks --table 'old clicks'", "in a folder of its own"),
        ("duckdb:///shop.duckdb --platform epo", "did you mean eppo"),
        ("duckdb:///none.duckdb", "does not exist"),
        ("duckdb:///shop.duckdb --option s3cret", "write each --option as NAME=VALUE"),
        ("duckdb:///shop.duckdb --option token=${UNSET_TOKEN}", "--option token: the environment variable UNSET_TOKEN"),
        ("duckdb:///shop.duckdb --option private_key_file=s3cret", "--option private_key_file: there is no such file"),
    ],
)
def test_a_failed_init_writes_nothing(aavalid, shop, options, message):
    before = files()
    outcome = aavalid(f"init --warehouse {options}")
    assert (outcome.exit_code, files()) == (2, before)
    assert message in outcome.stderr
    assert "s3cret" not in outcome.output


def test_lint_lists_the_catalogs_and_the_warehouses_faults_together(aavalid, shop):
    Path("lint_checks.py").write_text("def test(control, treatment): ...")
    Path("aavalid.yaml").write_text("""\
warehouse: duckdb:///shop.duckdb
alerts: {urls: nothing://s3cret}
sources:
  people: {query: from people, id: user_id}
  gone: {query: from gone, id: user_id}
metrics:
  sound: {source: people, column: tips, test: "lint_checks:test"}
  slip: {source: people, column: tips, nuls: zero}
  missing: {source: people, column: tipz}
  text: {source: people, column: land}
  own: {source: people, column: tips, test: "lint_checks:other"}
""")
    before = files()
    outcome = aavalid("lint")
    assert outcome.exit_code == 2
    assert [line.split()[:2] for line in outcome.stderr.splitlines() if line.startswith("  aavalid.yaml")] == [
        ["aavalid.yaml:2:", "alerts.urls.0:"],
        ["aavalid.yaml:5:", "sources.gone:"],
        ["aavalid.yaml:8:", "metrics.slip.nuls:"],
        ["aavalid.yaml:9:", "metrics.missing:"],
        ["aavalid.yaml:10:", "metrics.text:"],
        ["aavalid.yaml:11:", "metrics.own.test:"],
    ]
    assert "s3cret" not in outcome.output
    assert {path for path in files() if path.suffix != ".pyc"} == set(before)


def test_lint_lists_an_exposure_table_that_cannot_be_read(aavalid, shop):
    Path("aavalid.yaml").write_text("""\
warehouse: duckdb:///shop.duckdb
sources: {people: {query: from people, id: user_id}}
metrics: {tips: {source: people, column: tips}}
exposures: {query: from gone, id: user_id}
""")
    outcome = aavalid("lint")
    assert outcome.exit_code == 2
    assert "aavalid.yaml:4: exposures: the exposure table could not be read" in outcome.stderr


def test_lint_points_out_a_window_that_the_sql_ignores(aavalid, shop):
    Path("aavalid.yaml").write_text("""\
warehouse: duckdb:///shop.duckdb
sources: {people: {query: from people, id: user_id, window_days: 7}}
metrics: {tips: {source: people, column: tips}}
""")
    outcome = aavalid("lint")
    assert outcome.exit_code == 0
    assert "window_days has no effect" in outcome.stderr


def test_lint_prints_the_statements_that_a_run_sends(aavalid, shop, monkeypatch):
    aavalid("init --warehouse duckdb:///shop.duckdb --table clicks")
    script = aavalid("lint --sql").stdout
    printed = [statement.partition("\n")[2] for statement in script.split(";\n\n")[:-1]]
    with duckdb.connect("shop.duckdb", read_only=True) as connection:
        assert len(connection.execute(script).fetchall()) == 2  # the last statement gives a row per ID

    sent, attempt = [], reading._attempt
    monkeypatch.setattr(reading, "_attempt", lambda *args: sent.append(args[2]) or attempt(*args))
    catalog = load_catalog(Path("aavalid.yaml"))
    extract(catalog, "clicks", catalog.metrics, datetime.now(UTC).date())
    assert printed == [sql for sql in sent if not sql.endswith("LIMIT 0")]


def test_init_takes_growthbooks_metrics_and_lint_lists_those_it_cant_check(aavalid):
    example = shutil.copytree(ROOT / "examples/online_retail/growthbook", "definitions")
    outcome = aavalid(f"init project --warehouse duckdb:///shop.duckdb --growthbook {example}/metrics.yml")
    assert "6 of 7 metrics can be checked, with customer_id as the unit" in outcome.stdout
    assert "Left out: active_share" in outcome.stderr
    with duckdb.connect("shop.duckdb") as connection:
        connection.execute("""create table online_retail (customer_id int, invoiced_at timestamp, invoice text,
            stock_code text, country text, quantity int, unit_price double)""")
    outcome = aavalid("lint --catalog project/aavalid.yaml")
    assert outcome.stdout == "No faults in 1 source and 6 metrics.\n"
    assert "active_share is imported, but can't be checked: it divides" in outcome.stderr

    with duckdb.connect("shop.duckdb") as connection:
        connection.execute("drop table online_retail")
    line = Path("project/aavalid.yaml").read_text().splitlines().index("growthbook:") + 1
    assert f"aavalid.yaml:{line}: sources.growthbook.lines:" in aavalid("lint --catalog project/aavalid.yaml").stderr


def test_init_takes_dbts_metrics_and_asks_for_an_entity_that_is_not_plain(aavalid):
    Path("manifest.json").write_text(json.dumps(manifest()))
    assert aavalid("init --warehouse duckdb:///shop.duckdb --dbt manifest.json --platform eppo").exit_code == 0
    catalog = load_catalog(Path("aavalid.yaml"))
    assert (catalog.dbt.entity, catalog.metrics["revenue"].platform) == ("customer", "eppo")
    Path("manifest.json").write_text(json.dumps(manifest()).replace("customer", "party"))
    outcome = aavalid("init other --warehouse duckdb:///shop.duckdb --dbt manifest.json")
    assert (outcome.exit_code, "with --id: purchase, party" in outcome.stderr) == (2, True)


def test_a_url_a_token_and_a_warehouse_are_all_that_init_needs_of_growthbook(aavalid, monkeypatch):
    with duckdb.connect("shop.duckdb") as connection:
        connection.execute("""
            create table entries as select i as user_id, now() - interval 9 day as entry_time, 'UK' as region
            from range(4) t(i);
            create table orders as select user_id, now() - interval 8 day as timestamp, 5.0 as amount
            from entries limit 1;
            insert into entries values (3, now() - interval 2 day, 'FR')""")
    monkeypatch.delenv("GROWTHBOOK_TOKEN", raising=False)
    with growthbook_api.serving() as api:
        api.lists["factTables"] = [growthbook_api.fact_table("ftb_orders", "SELECT * FROM orders")]
        api.lists["factMetrics"] = [growthbook_api.fact_metric("revenue")]
        line = f"init --warehouse duckdb:///shop.duckdb --growthbook {api.url}/api/v1"
        assert "export it as GROWTHBOOK_TOKEN" in aavalid(line).stderr
        monkeypatch.setenv("GROWTHBOOK_TOKEN", "not-the-s3cret")
        refused = aavalid(line)
        assert (refused.exit_code, "s3cret" in refused.stderr, Path("aavalid.yaml").exists()) == (2, False, False)

        monkeypatch.setenv("GROWTHBOOK_TOKEN", growthbook_api.TOKEN)
        assert "1 of 1 metric can be checked, with user_id as the unit" in aavalid(line).stdout
        assert aavalid("lint").exit_code == 0
        assert values("aavalid.yaml") == {"revenue": [0, 0, 0, 5]}  # Exposed users with no order count too.

        with Path("aavalid.yaml").open("a") as catalog:
            catalog.write("metrics:\n  revenue: {segments: region}\n")
        outcome = aavalid("explain revenue")
        assert "1 segment level with under 30 IDs" in outcome.stdout  # The user who moved is in the first region.
    assert not any(growthbook_api.TOKEN.encode() in content for content in files().values())
