import pytest

from aavalid import validate
from aavalid.sources.warehouse import queries
from aavalid.sources.warehouse.extract import check_columns
from tests.sources.warehouse.helpers import AS_OF

ROWS = [(1, 2, "10"), (1, 0, "ann@example.com"), (2, 4, "buy")]
GOOD = {"good": {"aggregate": "count", "filter": "LENGTH(kind) < 4"}, "all": {"aggregate": "count"}}
WRONG = [
    "kind = 10",
    "kind IN (10, 11)",
    "kind = x",
    "CAST(kind AS INT) > 3",
    "x = 'many'",
    "CAST(kind AS DATE) IS NULL",
]


@pytest.mark.parametrize("sql", WRONG)
def test_a_filter_that_fails_on_a_value_fails_only_its_metric_and_lint_finds_it(typed, sql):
    typed.table("t", "id INT, x INT, kind TEXT", ROWS)
    metrics = GOOD | {"x": {"aggregate": "count", "filter": sql}}
    reading = typed.read("SELECT * FROM t", metrics, grain="event")
    assert (reading.by_id("good"), reading.by_id("all")) == ({1: 1, 2: 1}, {1: 2, 2: 1})
    assert reading.fault().startswith("in the filter, ")
    assert ("is text, but is compared with a number" in reading.fault()) == sql.startswith("kind")
    assert "ann@" not in reading.fault()
    assert check_columns(reading.catalog, "s", metrics, AS_OF) == {"x": reading.fault()}


@pytest.mark.parametrize("sql", WRONG)
def test_it_fails_only_its_metric_in_a_frame_too(sql):
    frame = dict(zip(["id", "x", "kind"], map(list, zip(*ROWS, strict=True)), strict=True))
    results = validate(frame, GOOD | {"wrong": {"aggregate": "count", "filter": sql}}, id="id", diagnose=False)
    assert [result.metric for result in results if result.verdict == "error"] == ["wrong"]
    assert "ann@" not in results[-1].reason


def test_lint_finds_text_compared_with_a_number_beyond_the_first_rows(duck):
    duck.execute("CREATE TABLE t AS SELECT range AS id, IF(range < 9000, '10', 'buy') AS kind FROM range(9001)")
    catalog = duck.catalog("FROM t", {"x": {"aggregate": "count", "filter": "kind = 10"}}, grain="event")
    assert "quote the number" in check_columns(catalog, "s", ["x"], AS_OF)["x"]


def test_an_error_in_the_sources_own_query_is_not_blamed_on_a_filter(duck):
    duck.table("t", "id INT, x INT, kind TEXT", ROWS)
    metrics = {"x": {"aggregate": "count", "filter": "n % 2 = 0"}}
    assert "the query failed" in duck.fault("SELECT id, kind::INT AS n FROM t", metrics, grain="event")


def test_lint_reads_no_row_for_filters_that_cannot_fail(duck, monkeypatch):
    duck.table("t", "id INT, x INT, kind TEXT, paid BOOL, day DATE", [(1, 2, "buy", True, "2024-02-01")])
    sent, read = [], queries.read
    monkeypatch.setattr(queries, "read", lambda *args, **keys: sent.append(args[2]) or read(*args, **keys))
    sql = (
        "kind IN ('a', 'b') AND NOT (x BETWEEN -1 AND 2.5 OR paid) AND kind LIKE 'b%' AND x IS NOT NULL AND day < :end"
    )
    catalog = duck.catalog("FROM t", {"x": {"aggregate": "count", "filter": sql}}, grain="event")
    assert check_columns(catalog, "s", ["x"], AS_OF) == {}
    assert all(sql.endswith("LIMIT 0") for sql in sent)


@pytest.mark.parametrize("where", ["x > 9 -- hunter2", "x > /* hunter2 */", "knd = 1 -- hunter2", "x > 0 'hunter2"])
def test_a_comment_in_where_reaches_no_error(where):
    with pytest.raises(ValueError, match=r"condition|column") as caught:
        validate({"x": [1, 2]}, "x", where=where)
    assert "hunter2" not in str(caught.value)
