import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pytest
from sqlalchemy import create_engine, make_url

from aavalid.catalog.loading import load_catalog
from aavalid.project.scaffold import written_url
from aavalid.sources.warehouse.extract import extract
from tests.postgres import postgres_server, postgres_url  # noqa: F401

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


def values(path):
    catalog, today = load_catalog(Path(path)), datetime.now(UTC).date()
    return {
        name: sorted(extract(catalog, metric.source, [name], today).metric_data(metric).values)
        for name, metric in catalog.metrics.items()
    }


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_init_writes_a_catalog_that_works(aavalid, shop):
    outcome = aavalid("init project --warehouse duckdb:///shop.duckdb")
    assert "Left out: notes" in outcome.stderr
    assert aavalid("lint --catalog project/aavalid.yaml").stdout == "No faults in 3 sources and 8 metrics.\n"
    assert values("project/aavalid.yaml") == {
        "clicks_count": [1, 2],  # the oldest click is outside the window
        "clicks_seconds": [1, 2],
        "clicks_bought": [0, 1],
        "old_clicks_count": [2, 2],
        "old_clicks_seconds": [2, 4],
        "old_clicks_bought": [0, 1],
        "spend": [2.5, 3.5],
        "tips": [1],
    }


def test_init_writes_the_repositorys_deployments(aavalid, shop):
    aavalid("init --warehouse duckdb:///shop.duckdb --table people")
    assert Path("prefect.yaml").read_text() == (ROOT / "prefect.yaml").read_text(), "copy it to src/aavalid/catalog/"


def test_init_keeps_a_variable_as_it_was_typed(aavalid, shop, monkeypatch):
    monkeypatch.setenv("SHOP", "duckdb:///shop.duckdb")
    aavalid("init --warehouse ${SHOP} --table people")
    assert "warehouse: ${SHOP}\n" in Path("aavalid.yaml").read_text()
    assert aavalid("lint").exit_code == 0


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
        ("duckdb:///none.duckdb", "does not exist"),
    ],
)
def test_a_failed_init_writes_nothing(aavalid, shop, options, message):
    before = files()
    outcome = aavalid(f"init --warehouse {options}")
    assert (outcome.exit_code, files()) == (2, before)
    assert message in outcome.stderr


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


def test_lint_points_out_a_window_that_the_sql_ignores(aavalid, shop):
    Path("aavalid.yaml").write_text("""\
warehouse: duckdb:///shop.duckdb
sources: {people: {query: from people, id: user_id, window_days: 7}}
metrics: {tips: {source: people, column: tips}}
""")
    outcome = aavalid("lint")
    assert outcome.exit_code == 0
    assert "window_days has no effect" in outcome.stderr
