"""Files whose rows don't all fit the header, and files that are too large."""

import gzip

import pytest

from aavalid.errors import DataError
from aavalid.sources.files import size
from aavalid.sources.selection import Wanted
from tests.sources.files.saving import parquet, workbook

VIEWS = [[f"/page{n}", 100 - n] for n in range(12)]
TOWNS = [["town", "users"], ["Ayr", 3], ["Bath", 4], ["Cork", 5]]


def text(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


@pytest.mark.parametrize(
    "content",
    [
        '"who"\t"x"\n"1"\t"a"\t1.5\n"2"\t"b"\t2.5\n"5"\t"c"\t4\n',
        '"who","x"\n"1","a",1.5\n"2","b",2.5\n"5","c",4\n',
        "who;x\nr1;a;1,5\nr2;b;2,5\nr5;c;4\n",
    ],
)
def test_row_names_from_r_are_left_out(read, content):
    file = read(content, Wanted(ids=["who"]))
    assert file.table.to_pydict() == {"who": ["a", "b", "c"], "x": [1.5, 2.5, 4]}
    assert "row names" in file.notes[0]


def test_decimal_commas_between_commas_are_not_taken_for_row_names(read):
    with pytest.raises(DataError, match="row 2 has 3 of the header's 2 fields"):
        read("n,x\n1,12,5\n2,13,5\n3,14,5\n")


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ('who,x,note\na,1\nb,2,"late,\nagain"\n\n"c,d",3\ne,4', [1, 2, 3, 4]),
        ("who,x,note\na,1,ok\nb,2\nc,3,\n", [1, 2, 3]),
        ("who,x,note\na,1\nb,2\n", [1, 2]),
        ("who,y,x\na,1,5\nb,2\nc,3\nd,4,6\n", [5, None, None, 6]),
        ("who;x\na;1\nb\nc;2\nd\n", [1, None, 2, None]),
    ],
)
def test_empty_cells_may_be_left_off_the_end_of_a_row(read, content, values):
    assert read(content, Wanted(measured=["x"])).table["x"].to_pylist() == values


@pytest.mark.parametrize("content", ["who,y,x\na,1,5\nb,2\nc,3,6\n", "who,y,x\na,1,\nb,2\nc,3\nd,4,6\n"])
def test_a_short_row_that_may_have_lost_any_of_its_numbers_is_refused(read, content):
    with pytest.raises(DataError, match="row 3 has 2 of the header's 3 fields"):
        read(content)


@pytest.mark.parametrize("save", [text, lambda rows: workbook(data=rows)], ids=["csv", "xlsx"])
@pytest.mark.parametrize("title", [[], [["By language"]], [["Languages"], []]])
@pytest.mark.parametrize("more", [[], ["note"]])
def test_stacked_tables_are_named_with_the_options_that_read_each(read, save, title, more):
    content = save([*TOWNS, [], *title, *([*row, *more] for row in [["language", "users"], ["en", 70], ["fr", 80]])])
    header = 6 + len(title)
    with pytest.raises(DataError, match=rf"another starts in row {header}; .* --last-row 5, .* --header-row {header}"):
        read(content)
    assert read(content, last_row=5).table["users"].to_pylist() == [3, 4, 5]
    assert read(content, header_row=header).table["users"].to_pylist() == [70, 80]


@pytest.mark.parametrize("rows", [[*VIEWS, ["", 5000]], [["", 5000], *VIEWS]], ids=["foot", "head"])
def test_an_unlabelled_row_above_the_sum_of_the_rest_may_be_a_total(read, rows):
    content = text([["page", "views"], *rows])
    with pytest.raises(DataError, match="looks like totals"):
        read(content)
    assert read(content, totals="drop").table["views"].to_pylist() == [views for _, views in VIEWS]


def test_an_unlabelled_row_of_ordinary_size_is_data(read):
    assert len(read(text([["page", "views"], *VIEWS, ["", 120]])).table) == 13


def test_a_stray_cell_far_from_the_table_is_refused_before_the_sheet_is_loaded(read):
    content = workbook(data=[*TOWNS, {"XFD2000": " "}], clean=TOWNS)
    with pytest.raises(DataError, match="reaches column XFD and row 2,000"):
        read(content, sheet="data")
    assert len(read(content, sheet="clean").table) == 3


def test_the_memory_limit_counts_cells_and_not_only_bytes(read, monkeypatch):
    monkeypatch.setattr(size, "memory_limit_bytes", lambda: 200_000)
    digits = b"x\n" + b"1\n" * 10_000
    for content in (digits, gzip.compress(digits), workbook(data=[["x"], *[[1]] * 2000])):
        with pytest.raises(DataError, match="half of the free memory"):
            read(content)
    assert "half of the free memory" in read(parquet({"x": [1] * 10_000})).faults["x"]
    assert len(read(b"x\n" + b"1.234567890123456789\n" * 1000).table) == 1000
