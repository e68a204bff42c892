import csv
import gzip
import io
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from aavalid.errors import DataError
from aavalid.sources.files.cells import ReadOptions
from aavalid.sources.files.reading import open_file
from aavalid.sources.selection import Wanted
from tests.sources.files.saving import parquet, workbook

CLEAN = "user_id,land,umsätze,paid\n007,Österreich,1234.5,true\n7,NA,0,false\n8,France,-12.25,true\n"
GERMAN = "user_id;land;umsätze;paid\n007;Österreich;1.234,5;WAHR\n7;NA;0;FALSCH\n8;France;-12,25;WAHR\n"
ROWS = [["007", "Österreich", 1234.5, True], ["7", "NA", 0, False], ["8", "France", -12.25, True]]
NAMES = ["user_id", "land", "umsätze", "paid"]
EXPECTED = dict(zip(NAMES, map(list, zip(*ROWS, strict=True)), strict=True))
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
ALL = Wanted(ids=["user_id"], measured=["umsätze", "paid"], labels=["land"])
SPENDS = "id,spend\n" + "".join(f"u{n},{n * n}.5\n" for n in range(1, 9))


SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "german": GERMAN,
    "spaces between thousands, in cp1252": GERMAN.replace("1.234", "1\xa0234").encode("cp1252"),
    "thousands commas and dollars": CLEAN.replace("1234.5", '"$1,234.50"').replace("-12.25", "($12.25)"),
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "gzip": gzip.compress(CLEAN.encode()),
    "title": "Weekly export\n\n" + CLEAN,
    "title with many commas": "Filters: UK, FR, DE, ES, IT, NL\n" + CLEAN,
    "title with a comma per column": "Revenue by user, UK, web, January\n\n" + CLEAN,
    "padded title and details": "Weekly export,,,\nRows,3,,\n,,,\n" + CLEAN,
    "separator hint": "sep=;\n" + GERMAN,
    "empty rows": CLEAN.replace("\n7,", "\n\n  \n,,,\n7,") + ",,,\n\n",
    "header in words": CLEAN.replace("user_id,land,umsätze", "User ID , LAND,Umsätze"),
    "spaces": CLEAN.replace(",", ", "),
    "delimiter after data rows only": CLEAN.replace("e\n", "e,\n"),
    "capital booleans": CLEAN.replace("true", "TRUE").replace("false", "False"),
    "decomposed accents": CLEAN.replace("Ö", "O\u0308").replace("ä", "a\u0308"),
    "json lines": "\n".join(map(json.dumps, RECORDS)),
    "json lines ending in cr": "\r".join(map(json.dumps, RECORDS)),
    "json array": json.dumps(RECORDS, indent=1),
    "json with a number as text": "\n".join(map(json.dumps, RECORDS)).replace("-12.25", '"-12.25"'),
    "parquet": parquet(EXPECTED),
    "xlsx": workbook(notes=[["About"], ["Made by finance"]], data=[[], [None, "Title"], [], NAMES, *ROWS]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, form):
    assert read(SAVED[form], ALL).table.to_pydict() == EXPECTED


@given(
    cents=st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=20),
    marks=st.sampled_from([("", "."), (",", "."), ("'", "."), ("", ","), (".", ","), (" ", ","), ("\u202f", ",")]),
    delimiter=st.sampled_from(",;\t|"),
    label=st.text(st.sampled_from('ab ,;"\n'), max_size=6),
)
def test_any_amounts_survive_any_convention(read, cents, marks, delimiter, label):
    written = [f"{cent / 100:,.2f}".translate({ord(","): marks[0], ord("."): marks[1]}) for cent in cents]
    csv.writer(text := io.StringIO(), delimiter=delimiter).writerows([["note", "x"], *([label, x] for x in written)])
    assert read(text.getvalue(), totals="keep").table["x"].to_pylist() == [cent / 100 for cent in cents]


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1e3", "2.5E-1", "+3"], [1000, 0.25, 3]),
        (["1.234E+03", "9.870E+02", "5"], [1234, 987, 5]),
        (["\N{MINUS SIGN}2", "3-", "(4)"], [-2, -3, -4]),
        (["12%", "0", "2,5 %"], [0.12, 0, 0.025]),
        (["5 €", "-6,5 €", "7"], [5, -6.5, 7]),
        (["12,34,567.5", "1,234", "1"], [1234567.5, 1234, 1]),
        (["1.234.567", "1.234", "1"], [1234567, 1234, 1]),
        (["0,125", "1,234", "1"], [0.125, 1.234, 1]),
        (["NA", "", "#N/A", "null", "2"], [None, None, None, None, 2]),
    ],
)
def test_numbers_as_they_are_written(read, cells, numbers):
    text = "id;x\n" + "".join(f"u{n};{cell}\n" for n, cell in enumerate(cells))
    assert read(text).table["x"].to_pylist() == numbers


def test_a_late_decimal_is_not_rounded(read):
    assert read("id,x\n" + "u,1\n" * 60_000 + "u,1.5\n").table["x"][-1].as_py() == 1.5


@pytest.mark.parametrize(
    "text", ["id;x\na;987\nb;1.234\n", "id,x\na,987\nb,1.234\n", "id;v;x\na;2.5;987\nb;2.6;1.234\n"]
)
def test_an_open_decimal_mark_is_refused_until_the_option_settles_it(read, text):
    assert "1.234 in row 3" in read(text).faults["x"]
    assert "--decimal" in read(text).faults["x"]
    assert read(text.replace("2.", "2"), decimal=".").table["x"].to_pylist() == [987, 1.234]
    assert read(text.replace("2.", "2"), decimal=",").table["x"].to_pylist() == [987, 1234]


def test_other_columns_or_fixed_decimals_settle_the_mark(read):
    assert read("x;y\n987;0,5\n1.234;1,5\n").table["x"].to_pylist() == [987, 1234]
    assert read("id,x\na,9.870\nb,1.234\n").table["x"].to_pylist() == [9.87, 1.234]


def test_a_workbooks_own_numbers_are_never_in_doubt(read):
    content = workbook(data=[["id", "x"], ["a", 987], ["b", 1.234], ["c", "1.000,5"]])
    assert read(content).table["x"].to_pylist() == [987, 1.234, 1000.5]


@pytest.mark.parametrize("stray", ["#DIV/0!", "about 5", '"1,5"', "€5", "5%"])
def test_a_stray_cell_fails_its_own_column_and_names_the_row(read, stray):
    file = read("Title\n\nx,y\n$1.25,1\n\n$2.5,2\n" + f"{stray},3\n$4.5,4\n")
    assert file.measured == ["x", "y"]
    assert "in row 7" in file.faults["x"]
    assert file.table.to_pydict() == {"y": [1, 2, 3, 4]}


def test_a_spreadsheet_error_is_not_an_empty_cell(read):
    file = read(workbook(data=[["id", "x"], ["a", 1], ["b", "#DIV/0!"], ["c", 2], ["d", 3]]))
    assert "'#DIV/0!' in row 3" in file.faults["x"]


def test_only_numbers_and_booleans_are_picked_and_the_rest_is_named(read):
    file = read(
        ",id,sex,day,x,ok\n0,1,F,1.08.2019,2,yes\n1,2,F,2.08.2019,3,no\n2,3,M,3.08.2019,4,no\n", Wanted(ids=["id"])
    )
    assert file.measured == ["x", "ok"]
    assert "sex, day" in file.notes[0]


def test_an_empty_cell_in_a_single_column_is_a_missing_value(read):
    assert read("x\n1,5\n\n2,25\n\n\n").table["x"].to_pylist() == [1.5, None, 2.25]


@pytest.mark.parametrize("last", ["Total,99", "Grand total:,1", "Gesamtergebnis,1", ",208", "all,208"])
def test_totals_are_refused_until_the_option_settles_it(read, last):
    with pytest.raises(DataError, match=r"row 10 looks like totals; add --totals drop"):
        read(SPENDS + last)
    assert read(SPENDS + last, totals="drop").table == read(SPENDS).table
    assert len(read(SPENDS + last, totals="keep").table) == 9


@pytest.mark.parametrize("footer", ["Overall,208\nAverage,26", "All users,208\nMiddle,20", "Overall,208\nCount,8"])
def test_a_total_is_found_above_other_summary_rows(read, footer):
    with pytest.raises(DataError, match=r"row 10, 11 looks like totals"):
        read(SPENDS + footer)
    assert read(SPENDS + footer, totals="drop").table == read(SPENDS).table


def test_subtotals_go_with_the_totals(read):
    text = SPENDS.replace("u5", "North Total,32\nu5") + "Total,208"
    assert read(text, totals="drop").table == read(SPENDS).table


def test_an_outlier_in_the_last_row_is_data(read):
    assert read(SPENDS + "u9,50000").table["spend"][-1].as_py() == 50000


@pytest.mark.parametrize(
    "content",
    ["id,x\n1.03E+19,1\n5,2\n", "id;x\n1,03E+19;1\n5;2\n", workbook(data=[["id", "x"], [1.03e19, 1], [5, 2]])],
)
def test_ids_that_a_spreadsheet_rounded_are_called_out(read, content):
    with pytest.raises(DataError, match=r"rounded 1 of the IDs .* row 2"):
        read(content, Wanted(ids=["id"]))


def test_ids_that_are_equal_as_numbers_stay_apart(read):
    assert read("id,x\n7,1\n007,2\n0x7,3\n", Wanted(ids=["id"])).table["id"].to_pylist() == ["7", "007", "0x7"]


def test_long_ids_keep_every_digit(read):
    ids = [str(2**64 - 1), str(2**64 - 2)]
    for text in ("id,x\n{},1\n{},2\n", '{{"id": {}, "x": 1}}\n{{"id": {}, "x": 2}}'):
        assert read(text.format(*ids), Wanted(ids=["id"])).table["id"].to_pylist() == ids


def test_a_condition_on_null_must_say_what_na_among_text_means(read):
    content = "coupon,x\nNA,1\nSALE,2\n"
    with pytest.raises(DataError, match=r"NULLIF\(coupon, 'NA'\) IS NULL"):
        read(content, Wanted(conditions=["coupon IS NULL"]))
    for sql in ("NULLIF(coupon, 'NA') IS NULL", "coupon <> 'SALE'"):
        assert read(content, Wanted(conditions=[sql])).table["coupon"].to_pylist() == ["NA", "SALE"]


def test_a_column_in_a_condition_loses_no_code_or_digit(read):
    rows = "".join(f"{n if n else 'C9'},{2**60 + n},{n}.5,1\n" for n in range(20))
    file = read(f"invoice,ref,price,x\n{rows}", Wanted(measured=["x"], conditions=["invoice > ref OR price"]))
    assert file.table.to_pylist()[1] == {"x": 1, "invoice": "1", "ref": 2**60 + 1, "price": 1.5}


def test_levels_that_look_alike_are_kept_apart_with_a_note(read):
    file = read("land,x\nFrance,1\nFRANCE,2\n", Wanted(labels=["land"]))
    assert file.notes == ["In land, 'FRANCE' and 'France' count as different levels."]


@pytest.mark.parametrize(
    ("content", "message", "options", "values"),
    [
        ("id,x\na,1\nb,2\n(2 rows)\n", "row 4 has 1 of the header's 2 fields", {"drop_rows": {4}}, [1, 2]),
        ("id,2024\na,1\nb,2\n", "--header-row", {"header_row": 1}, [1, 2]),
        ("id,x\na,1\nb,2\n".encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}, [1, 2]),
        (workbook(a=[["x"], [1], [2], [3]], b=[["x"], [4], [5], [6]]), "--sheet", {"sheet": "B"}, [4, 5, 6]),
    ],
    ids=["footer", "number for a name", "no bom", "two sheets"],
)
def test_each_refusal_names_an_option_that_works(read, content, message, options, values):
    with pytest.raises(DataError, match=message):
        read(content)
    assert read(content, **options).table[0].to_pylist() == values


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id,x\n", "no rows of data"),
        ("1,2.5\n2,3.5\n", "no row of column names"),
        ("u1,2.5\nu2,3.5\n", "no row of column names"),
        ("1\n2\n", "no row of column names"),
        ("x,x\n1,2\n", "2 columns match 'x'"),
        ("id,x\na,1\nb,1,234\nc,2\n", "row 3 has 3 of"),
        ('x,note\n1,a\n2,"b\n3,c\n4,d\n', "quote on line 3"),
        ('{"x": 1}\n{"x": 2', "line 2 is not valid JSON"),
        (gzip.compress(CLEAN.encode())[:-9], "gzip file is damaged"),
        (parquet(EXPECTED)[:-9], "Parquet file is damaged"),
        (workbook(data=ROWS)[:-200], "not a workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_the_cause(read, content, message):
    with pytest.raises(DataError, match=message):
        read(content)


def test_another_encoding_can_be_named(read):
    assert read("ид,сумма\nя,1\n".encode("cp1251"), encoding="cp1251").measured == ["сумма"]


def test_another_delimiter_can_be_named(read):
    assert read("id:x\na:1\nb:2\n", delimiter=":").table.to_pydict() == {"x": [1, 2]}


@pytest.mark.parametrize(
    ("name", "rows", "column"),
    [
        ("AB_Test_Results.xlsx", 10_000, "REVENUE"),
        ("payments_semicolon.csv", 541, "rev"),
        ("daily_semicolon.csv", 30, "Reach"),
    ],
)
def test_real_exports(public_data, name, rows, column):
    with open_file(public_data / "exports" / name, ReadOptions()) as columns:
        file = columns.read(Wanted())
    assert (len(file.table), file.faults) == (rows, {})
    assert column in file.measured


def test_nested_fields_of_json_are_columns_with_dotted_names(read):
    records = [
        {"event": "buy", "properties": {"distinct_id": "a", "cart": {"amount": 1.5}}},
        {"event": "view", "properties": {"distinct_id": "b"}},
        {"event": "view", "properties": None},
    ]
    wanted = Wanted(ids=["properties.distinct_id"], measured=["properties.cart.amount"])
    assert read("\n".join(map(json.dumps, records)), wanted).table.to_pydict() == {
        "properties.distinct_id": ["a", "b", None],
        "properties.cart.amount": [1.5, None, None],
    }
    with pytest.raises(DataError, match=r"'a\.b' twice"):
        read(json.dumps({"a.b": 1, "a": {"b": 2}}))
