import json
from pathlib import Path
from textwrap import dedent

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from aavalid.catalog.faults import metric_settings
from aavalid.catalog.loading import load_catalog
from aavalid.catalog.schema import catalog_schema
from aavalid.errors import SettingsError
from aavalid.model.catalog import Metric, select_metrics

ROOT = Path(__file__).parents[2]
SOUND = """\
warehouse: duckdb:///shop.duckdb
sources:
  people: {query: select * from people, id: user_id}
  clicks: {query: select * from clicks, id: user_id, grain: event}
metrics:
  revenue: {source: people, column: revenue}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text, files=()):
        for name, content in {"aavalid.yaml": text, **dict(files)}.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return load_catalog(Path("aavalid.yaml"))

    return load


@pytest.fixture
def faults(load):
    def faults(*args):
        with pytest.raises(SettingsError) as raised:
            load(*args)
        return [line.strip() for line in str(raised.value).splitlines()[1:]]

    return faults


def test_paths_start_at_the_catalog_wherever_it_is_loaded_from(load, tmp_path, monkeypatch):
    load(SOUND.replace("query: select * from people", "sql: sql/p.sql"), {"sql/p.sql": "select 1".encode("utf-8-sig")})
    monkeypatch.chdir(tmp_path / "sql")
    catalog = load_catalog(Path("../aavalid.yaml"))
    assert catalog.warehouse.get_secret_value() == f"duckdb:///{tmp_path}/shop.duckdb"
    assert (catalog.history, catalog.report_dir) == (tmp_path / "history.duckdb", tmp_path / "site")
    assert catalog.sources["people"].query == "select 1"


@pytest.mark.parametrize("written", ["50/50", '"50:50"', "50:50", "0.5", "[50:50]", "[0.5, 50 / 50]", "50%/50%"])
@pytest.mark.parametrize("directive", ["", "%YAML 1.1\n---\n"])
def test_splits_as_people_type_them(load, written, directive):
    metric = load(f"{directive}{SOUND}defaults:\n  splits: {written}\n").metrics["revenue"]
    assert [split.label for split in metric.splits] == ["50/50"]


def test_text_stays_as_it_was_typed(load):
    metric = load(SOUND + "  007: {source: people, column: 1.10, owner: no, size: 1e6, diagnose: off}").metrics["007"]
    assert (metric.column, metric.owner, metric.size, metric.diagnose) == ("1.10", "no", 1_000_000, False)


def test_defaults_and_anchors_lie_under_a_metrics_own_keys(load):
    metrics = load(
        SOUND
        + "  a: &a {column: a, cap: null, seed: 2, limits: {invalid_ks: 0.2}}\n  b: {<<: *a, seed: 3}\n"
        + "defaults: {source: people, cap: p99, seed: 1, limits: {valid_ks: 0.04}}"
    ).metrics
    found = [(metric.written().get("cap"), metric.seed) for metric in metrics.values()]
    assert found == [("p99", 1), (None, 2), (None, 3)]
    assert (metrics["b"].limits.valid_ks, metrics["b"].limits.invalid_ks) == (0.04, 0.2)


def test_included_files_have_their_own_paths_and_defaults(load):
    team = """
        include: [../../aavalid.yaml]
        defaults: {owner: growth}
        sources:
          visits:
            sql: visits.sql
            id: user_id
            grain: event
            event_time: at
            population: {sql: entered.sql}
            freshness: {sql: loaded.sql}
        metrics:
          visits: {source: visits, aggregate: count}
    """
    files = {f"teams/growth/{name}.sql": f"from {name}" for name in ("visits", "entered", "loaded")}
    catalog = load(SOUND + "include: teams/**/*.yaml\ndefaults: {seed: 4}", files | {"teams/growth/all.yaml": team})
    source = catalog.sources["visits"]
    assert [source.query, source.population.query, source.freshness.query] == list(files.values())
    assert [(metric.owner, metric.seed) for metric in catalog.metrics.values()] == [(None, 4), ("growth", 4)]


def test_every_fault_is_listed_at_once_with_file_line_key_and_suggestion(faults):
    text = """\
        warehouse: duckdb:///shop.duckdb
        histroy: h.duckdb
        include: more.yaml
        defaults: {alpha: 5}
        sources:
          people: {sql: poeple.sql, id: user_id}
        metrics:
          a:
            source: peple
            column: a
            split: 90/10
            numerator: b
            denominator: c
          b: {source: people, colum: b}
          b: {source: people, column: b}
    """
    files = {"people.sql": "select 1", "more.yaml": "metrics:\n  a: {source: people, column: a}"}
    assert faults(text, files) == [
        "aavalid.yaml:2: histroy: unknown key; did you mean history?",
        "aavalid.yaml:4: defaults.alpha: should be less than or equal to 0.25, not '5'",
        "aavalid.yaml:6: sources.people.sql: can't read 'poeple.sql': No such file or directory; "
        "did you mean people.sql?",
        "aavalid.yaml:8: metrics.a: give either column, or numerator and denominator",
        "aavalid.yaml:9: metrics.a.source: no source is named 'peple'; did you mean people?",
        "aavalid.yaml:11: metrics.a.split: unknown key; did you mean splits?",
        "aavalid.yaml:14: metrics.b.colum: unknown key; did you mean column?",
        "aavalid.yaml:15: metrics.b: repeats line 14; rename or remove one",
        "more.yaml:2: metrics.a: repeats aavalid.yaml:8; rename or remove one",
    ]


def with_source(keys):
    return SOUND.replace("metrics:", f"  s: {{id: user_id, {keys}}}\nmetrics:")


ONE_FAULT = {
    "has event rows; add `aggregate:`": SOUND + "  m: {source: clicks, column: x}",
    "m.aggregate: needs event rows": SOUND + "  m: {source: people, column: x, aggregate: sum}",
    "m.per: needs event rows": SOUND + "  m: {source: people, column: x, per: event}",
    "user_id is the source's ID": SOUND + "  m: {source: people, column: x, segments: user_id}",
    "revenue is still a metric": SOUND + "  m: {source: people, column: x, renamed_from: revenue}",
    "how a segment of m is named": SOUND
    + "  m: {source: people, column: x, segments: land}\n  m[land=UK]: {source: people, column: x}",
    "m.sourec: unknown key; did you mean source?": SOUND + "  m: {sourec: people, column: x}",
    "m.source: is missing": SOUND + "  m: {column: x}",
    "m.alpha: has no value": SOUND + "  m: {source: people, column: x, alpha: }",
    "did you mean valid_ks?": SOUND + "  m: {source: people, column: x, limits: {valid_k: 0.1}}",
    "acknowledged.untill: unknown key; did you mean until?": SOUND
    + "  m: {source: people, column: x, acknowledged: {reason: r, untill: 2030-01-01}}",
    "acknowledged: should hold keys, out of reason, until": SOUND + "  m: {source: people, column: x, acknowledged: y}",
    "written as YYYY-MM-DD": SOUND + "  m: {source: people, column: x, acknowledged: {reason: r, until: 1/3/2030}}",
    "no-break space": SOUND + "  m:\n    source:\xa0people\n    column: x",
    "metrics.m: should hold keys": SOUND + "  m: revenue",
    "s.window_days: is missing": with_source("query: 'from t where at >= :start'"),
    "s.population: needs event rows": with_source("query: from t, event_time: at, population: {query: from p}"),
    "s.event_time: is missing": with_source("query: from t, grain: event, population: {query: from p}"),
    "binds :end_date": with_source("query: 'from t where at < :end_date'"),
    "give the SQL as": with_source("grain: id"),
    "for inline SQL, write `query:`": with_source("sql: select 1"),
    "write `sql: s.sql`": with_source("query: s.sql"),
    "holds no SQL": with_source("query: -- later"),
    "not filled in here": with_source("query: \"from t where land = '${HOME}'\""),
    "history: this file is the warehouse": SOUND + "history: ./shop.duckdb",
    "report_dir: holds aavalid.yaml": SOUND + "report_dir: .",
    "report_dir: holds h.duckdb": SOUND + "history: site/h.duckdb",
    "report_dir: holds shop.duckdb": SOUND.replace("///", "///site/"),
    "schedule: not a cron": SOUND + "schedule: 0 25 * * *",
    "type-slug/name": SOUND + "alerts: {blocks: slack}",
    "no file matches 'teams/*.yaml'": SOUND + "include: teams/*.yaml",
    "warehous: unknown key; did you mean warehouse?": SOUND.replace("warehouse", "warehous"),
    "source: unknown key; did you mean sources?": SOUND.replace("sources", "source"),
    "a file is duckdb:///FILE": SOUND.replace("duckdb:///", ""),
    "metrics: there are none": SOUND.partition("metrics")[0],
    "metrics: should hold indented": SOUND.replace("  revenue:", "  -"),
    "indent with spaces": SOUND + "\tm: 1",
    "put a variable in quotes": SOUND + "alerts: {urls: [${SLACK}]}",
    "save it as UTF-8": (SOUND + "# café au lait").encode("cp1252"),
    "refer to itself": SOUND + "defaults: &d {tags: [*d]}",
    "the file should hold keys": "",
}


@pytest.mark.parametrize("expected", ONE_FAULT)
def test_one_slip_is_one_fault(faults, expected):
    (fault,) = faults(ONE_FAULT[expected])
    assert expected in fault


def test_variables_are_filled_in_with_defaults(load, monkeypatch):
    monkeypatch.setenv("PASSWORD", "s3cret")
    monkeypatch.setenv("EMPTY", "")
    text = SOUND.replace("duckdb:///shop.duckdb", "postgresql://me:${PASSWORD}@${EMPTY:-localhost}/shop")
    catalog = load(text + "alerts:\n  urls: ${EMPTY:-}\ndefaults: {description: 'costs ${PASSWORD}'}")
    assert catalog.warehouse.get_secret_value() == "postgresql://me:s3cret@localhost/shop"
    assert catalog.alerts.urls == ()
    assert "s3cret" not in repr(catalog)


def test_an_unset_variable_is_named(faults, monkeypatch):
    monkeypatch.delenv("NOT_SET", raising=False)
    (fault,) = faults(SOUND.replace("duckdb:///shop.duckdb", "${NOT_SET}"))
    assert fault.startswith("aavalid.yaml:1: warehouse: the environment variable NOT_SET is not set")


@pytest.mark.parametrize(
    "text",
    [
        SOUND.replace("duckdb:///shop.duckdb", url)
        for url in (
            "${SECRET}",
            "postgresql://me:s3cret@host:port/db",
            "[s3cret]",
            "x://me:s3cret@h: y",
            "x://a:b@s3cret@h",
        )
    ]
    + [
        SOUND + line
        for line in ("stale_after_days: ${SECRET}", "alerts: json://s3cret", "alerts: {blocks: 'x://s3cret'}")
    ],
)
def test_no_fault_shows_a_secret(faults, monkeypatch, text):
    monkeypatch.setenv("SECRET", "s3cret")
    (fault,) = faults(text)
    assert "s3cret" not in fault


@pytest.mark.parametrize(
    "lines",
    [
        "warehouse_options: {password:s3cret}",
        "warehouse_options: {password:s3cret }",
        "warehouse_options: {password=s3cret}",
        "warehouse_options: {password s3cret}",
        "warehouse_options: {password: abc,s3cret}",
        "warehouse_options: {password: abc, s3cret }",
        "warehouse_options: {config: {key:s3cret}}",
        "warehouse_options: {s3cret: 1, s3cret: 2}",
        "warehouse_options: {s3cret: '${NOT_SET}'}",
        "warehouse_options:\n  password:s3cret",
        "warehouse_options:\n  password:s3cret: x",
        "warehouse_options:\n  password: *s3cret",
        "warehouse_options:\n  password: &s3cret",
        "warehouse_options:\n  password: !s3cret!x",
        "warehouse_options:\n  password: &s3cret\n  again: &s3cret",
        "alerts: {urls:json://s3cret}",
        "alerts: {json://s3cret: x}",
        "growthbook: {url: 'http://127.0.0.1', token:s3cret}",
    ],
)
def test_a_slip_that_makes_a_secret_a_key_is_refused_without_quoting_it(faults, lines, recwarn):
    found = faults(SOUND + lines)
    assert "s3cret" not in "".join([*found, *(str(warning.message) for warning in recwarn)])
    assert found[0].startswith(("aavalid.yaml:7", "aavalid.yaml:8"))


@pytest.mark.parametrize("key", ["history", "report_dir"])
def test_a_url_that_cannot_be_written_to_is_refused(faults, key):
    (fault,) = faults(f"{SOUND}{key}: ftp://me:s3cret@127.0.0.1/x")
    assert "can't write to this kind of URL" in fault
    assert "s3cret" not in fault


EXPOSURES = "exposures: {query: select 1, id: user_id}\n"


def test_exposures_and_experiments_are_read(load):
    text = "exposures: {sql: e.sql, id: user_id}\nexperiments:\n  new: {split: 90/10, analysis: {alpha: 0.1}}\n  old:"
    catalog = load(SOUND + text, {"e.sql": "select 2"})
    assert [table.query for table in catalog.exposures] == ["select 2"]
    assert (catalog.experiments["new"].split.label, catalog.experiments["old"].split) == ("90/10", None)
    assert catalog.metrics["revenue"].changed(catalog.experiments["new"].analysis).alpha == 0.1


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("experiments: {new: {split: 90/10}}", "needs `exposures`"),
        ("exposures: {query: select 1, id: user_id, metrics: revenu}", "did you mean revenue"),
        ("exposures: [{query: select 1, id: a}, {query: select 2, id: b}]", "a name of its own"),
        (EXPOSURES + "experiments: {new: {metrics: [revenu]}}", "did you mean revenue"),
        (EXPOSURES + "experiments: {new: {exposures: web}}", "no exposure table is named 'web'"),
        (EXPOSURES + "experiments: {new: {analysis: {owner: me}}}", "analysis.owner: unknown key"),
        (EXPOSURES + "experiments: {new: {analysis: {inference: bayes}}}", "did you mean bayesian"),
        (EXPOSURES + "experiments: {new: {metrics: revenue, analysis: {tuning: 9}}}", "revenue, tuning needs"),
        (EXPOSURES + "experiments: {new: {overrides: {revenu: {cap: p99}}}}", "overrides: no metric is named"),
        (EXPOSURES + "experiments: {new: {overrides: {revenue: {cpa: p99}}}}", "revenue.cpa: unknown key"),
        (EXPOSURES + "experiments: {new: {overrides: {revenue: {cap: high}}}}", "overrides.revenue.cap: 'high' is"),
        (EXPOSURES + "experiments: {new: {overrides: {revenue: {tuning: 9}}}}", "overrides.revenue: tuning needs"),
        (EXPOSURES + "experiments: {new: {renamed_from: old}, old: {}}", "old is still an experiment"),
    ],
)
def test_faults_of_experiments_are_named(faults, text, problem):
    (fault,) = faults(SOUND + text)
    assert problem in fault


VALUES = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["sql", "query", "x"]), inner),
    max_leaves=3,
)


@given(value=VALUES)
def test_any_value_under_any_key_loads_or_is_a_listed_fault(tmp_path_factory, value):
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    schema = json.loads(catalog_schema())
    sound = YAML(typ="safe").load(SOUND)
    sound["sources"] |= {
        key: {"query": "from t", "id": "i", key: value} for key in schema["$defs"]["Source"]["properties"]
    }
    sound["metrics"] |= {key: {"source": "people", "column": "c", key: value} for key in Metric.model_fields}
    others = dict.fromkeys(set(schema["properties"]) - set(sound), value)
    path.write_text(json.dumps(sound | others | {"slip": 1}))
    with pytest.raises(SettingsError, match="slip: unknown key"):
        load_catalog(path)


def test_names_are_selected_with_a_suggestion(load):
    catalog = load(SOUND)
    assert select_metrics(catalog, []) == select_metrics(catalog, ["revenue", "revenue"]) == ["revenue"]
    with pytest.raises(SettingsError, match="no metric 'revenu'; did you mean revenue"):
        select_metrics(catalog, ["revenu"])


def test_keyword_arguments_get_the_same_suggestions():
    with pytest.raises(SettingsError, match=r"(?s)nulls: should be 'error', 'zero' or 'drop'.*did you mean covariates"):
        metric_settings(column="x", covariate="y", nulls="skip")


def test_the_published_schema_is_current():
    assert (ROOT / "docs/aavalid.schema.json").read_text() == catalog_schema(), (
        "aavalid schema > docs/aavalid.schema.json"
    )


def test_the_schema_accepts_the_example_catalogs_and_refuses_a_slip():
    schema = json.loads(catalog_schema())
    examples = [*ROOT.glob("examples/**/aavalid.yaml"), *ROOT.glob("src/aavalid/commands/demo/**/aavalid.yaml")]
    assert examples
    for path in examples:
        jsonschema.validate(json.loads(json.dumps(YAML(typ="safe").load(path), default=str)), schema)
    for slip in ({"defaults": {"split": "50/50"}}, {"defaults": {"alpha": 5}}, {"sources": {"s": {"id": "i"}}}):
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(slip, schema)


def test_an_owners_channels_need_a_metric_with_that_owner(faults):
    text = (
        SOUND + "defaults: {owner: growth}\nalerts: {owners: {growht: 'json://localhost', growth: 'json://localhost'}}"
    )
    assert faults(text) == ["aavalid.yaml:8: alerts.owners.growht: no metric has this owner; did you mean growth?"]


def test_a_draft_stands_in_for_the_file_that_holds_a_metric(load):
    team = load(SOUND + "include: team.yaml", {"team.yaml": "metrics: {tips: {source: people, column: a}}"})
    drafts = {team.metric_files["tips"]: b"metrics: {tips: {source: people, column: b}}"}
    assert load_catalog(team.path, drafts=drafts).metrics["tips"].column == "b"
