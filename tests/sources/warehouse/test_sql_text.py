from datetime import date

import pytest

from aavalid.errors import DataError, SettingsError
from aavalid.sources.warehouse.sql_text import binds, bound, normalised, select_all, without_comments


@pytest.mark.parametrize(
    ("sql", "names"),
    [
        ("SELECT :end::date, a>=:START, (:ende)", {"start", "end", "ende"}),
        ("SELECT a::end, ':end', \":end\", $$ :end $$ /* :end */ -- :end", set()),
        ("SELECT payload:end, list[1:n], list[:n], {'a':b}", set()),
        ("SELECT [:start, :end]", {"start", "end"}),
        ("SELECT 'it\\'s :start' WHERE t < :end", {"end"}),
        ("SELECT :end, 'never closed", {"end"}),
        ("", set()),
    ],
)
def test_binds(sql, names):
    assert binds(sql) == names


def test_comments_and_spacing_do_not_redefine_a_query():
    assert normalised("SELECT a+1 -- why\nFROM t /* x */ GROUP\n  BY a;") == normalised(
        "SELECT a + 1 FROM t GROUP BY a"
    )


@pytest.mark.parametrize(
    ("one", "other"),
    [("'a b'", "'a  b'"), ("'a'", "a"), ("'-- a'", "'-- b'"), ("1", "1.0"), ("'never closed", "'nor this")],
)
def test_any_other_change_does(one, other):
    assert normalised(f"SELECT {one}") != normalised(f"SELECT {other}")


def test_dates_are_written_in_each_warehouses_way():
    dates = {"end": date(2024, 3, 1)}
    assert bound("SELECT ':end', :end; -- bye", dates, "postgres").strip() == "SELECT ':end', DATE '2024-03-01'"
    assert bound("SELECT :end # it's :end", dates, "bigquery").strip() == "SELECT '2024-03-01' # it's :end"
    with pytest.raises(DataError, match="window_days"):
        bound("SELECT :start", dates, "duckdb")


@pytest.mark.parametrize(
    ("url", "table", "expected"),
    [
        ("postgresql://host/db", "sales.Orders", '"sales"."Orders"'),
        ("postgresql://host/db", 'sales."a.b"', '"sales"."a.b"'),
        ("bigquery://project", "my-project.shop.orders", "`my-project`.`shop`.`orders`"),
        ("snowflake://account/db", "shop.my orders", 'shop."my orders"'),
    ],
)
def test_table_names(url, table, expected):
    assert select_all(url, table) == f"SELECT * FROM {expected}"


@pytest.mark.parametrize(
    ("sql", "url", "expected"),
    [
        ("-- pw: hunter2\nSELECT a,  b -- hunter2\n  FROM t /* hunter2 */;", None, "SELECT a,  b\n  FROM t ;"),
        ("SELECT '-- kept', \"/* kept */\"/* hunter2 */x", None, "SELECT '-- kept', \"/* kept */\" x"),
        ("SELECT /*+ hunter2 */ a GROUP /* hunter2 */ BY a", "mysql://host/db", "SELECT a GROUP BY a"),
        ("SELECT a # hunter2\nFROM t", "bigquery://project", "SELECT a\nFROM t"),
        ("SELECT a // 2 FROM t", "duckdb:///:memory:", "SELECT a // 2 FROM t"),
        ("SELECT a /* hunter2", None, "SELECT a"),
    ],
)
def test_comments_go_and_the_rest_stays(sql, url, expected):
    assert without_comments(sql, url) == expected


@pytest.mark.parametrize(
    ("sql", "instants"),
    [("t >= :start AND t < :end -- x", 2), ("t between :start and :end", 2), ("t < :end - 2", 0), ("f(:end)", 0)],
)
def test_clickhouse_compares_with_midnight_utc_and_computes_with_a_date(sql, instants):
    dates = {"start": date(2024, 2, 1), "end": date(2024, 3, 1)}
    assert bound(sql, dates, "clickhouse").count("toDateTime(DATE '2024-0") == instants


def test_a_table_name_with_a_stray_quote_is_taken_as_it_is_and_an_empty_part_is_refused():
    assert select_all("postgresql://host/db", 'shop.12" pipes') == 'SELECT * FROM "shop"."12"" pipes"'
    with pytest.raises(SettingsError, match="not a table's name"):
        select_all("postgresql://host/db", "shop.")


def test_a_colon_that_names_no_date_is_left_to_the_warehouse():
    assert bound("SELECT :other, :end", {"end": date(2024, 3, 1)}, "sqlite").strip() == "SELECT :other, '2024-03-01'"
