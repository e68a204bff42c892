import json
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

from aavalid.errors import DataError
from aavalid.sources.selection import Wanted
from tests.sources.files.saving import parquet, workbook

TIMES = [datetime(2024, 2, 1, 0, 5, tzinfo=UTC), datetime(2024, 2, 13, 12, 30, tzinfo=UTC), None]
WANTED = Wanted(measured=["x"], times=["at"])


def times(file):
    return file.table["at"].cast(pa.timestamp("us", "UTC")).to_pylist()


def csv_of(*cells):
    return "x;at\n" + "".join(f"1;{cell}\n" for cell in cells)


@pytest.mark.parametrize(
    "cells",
    [
        ("2024-02-01 00:05:00", "2024-02-13T12:30:00.000"),
        ("2024-02-01T00:05:00Z", "2024-02-13 14:30:00+02"),
        ("2024-02-01 00:05:00 UTC", "2024-02-13 07:30:00.000000000 -05:00"),
        ("2024/02/01 0:05", "2024/2/13 12:30"),
        ("01.02.2024 00:05", "13.02.2024, 12:30:00"),
        ("2/1/2024 12:05 AM", "2/13/2024 12:30:00 pm"),
        ("2/1/24 0:05", "2/13/24 12:30"),
        ("1 Feb 2024 00:05:00", "13 FEBRUARY 2024 12:30"),
        ("Feb 1, 2024, 12:05 AM", "February 13th, 2024 12:30:00 PM"),
        ("01-Feb-24 00:05", "Tue, 13 Feb 2024 13:30:00 +0100"),
        (1706745900, 1707827400),
        (1706745900000, 1707827400000),
    ],
)
def test_times_as_they_are_written(read, cells):
    assert times(read(csv_of(*cells, "NULL"), WANTED)) == TIMES
    assert times(read(json.dumps([{"x": 1, "at": cell} for cell in (*cells, None)]), WANTED)) == TIMES
    assert times(read(parquet({"x": [1, 1, 1], "at": [*cells, None]}), WANTED)) == TIMES


def test_a_workbooks_times_and_dates(read):
    rows = [["x", "at"], [1, TIMES[0].replace(tzinfo=None)], [1, date(2024, 2, 13)]]
    assert times(read(workbook(data=rows), WANTED)) == [TIMES[0], datetime(2024, 2, 13, tzinfo=UTC)]


@pytest.mark.parametrize("cells", [("2024-02-01", "2024-02-13"), ("1/2/2024", "13/2/2024"), (20240201, 20240213)])
def test_days_with_no_time_stay_dates(read, cells):
    assert read(csv_of(*cells), WANTED).table["at"].to_pylist() == [date(2024, 2, 1), date(2024, 2, 13)]


def test_an_open_order_of_day_and_month_is_refused_until_the_option_settles_it(read):
    content = csv_of("01/01/2024", "01/02/2024")
    with pytest.raises(DataError, match=r"'01/02/2024' in row 3.* --date-order dmy or --date-order mdy "):
        read(content, WANTED)
    assert read(content, WANTED, date_order="dmy").table["at"][1].as_py() == date(2024, 2, 1)
    assert read(content, WANTED, date_order="mdy").table["at"][1].as_py() == date(2024, 1, 2)


@pytest.mark.parametrize(
    "cells",
    [
        ("13/01/2024", "14/01/2024", "01/13/2024"),
        ("13/01/2024", "14/01/2024", "2024-02-01"),
        ("2024-02-01", "2024-02-02", "2024-02-30"),
        ("2024-02-01", "2024-02-02", "yesterday"),
        ("1 Feb 2024", "2 Feb 2024", "30 Feb 2024"),
        ("1 Feb 2024", "2 Feb 2024", "03/02/24"),
        ("2024-02-01 10:00", "2024-02-02 10:00", "2024-02-03 10:00 EST"),
    ],
)
def test_a_value_that_is_no_time_like_the_others_is_named(read, cells):
    with pytest.raises(DataError, match=f"'{cells[2]}' in row 4, which is not a time"):
        read(csv_of(*cells), WANTED)


@pytest.mark.parametrize("cells", [(1, 2), (45323.5, 45324.5)], ids=["day numbers", "spreadsheet serials"])
def test_small_numbers_are_not_taken_for_seconds(read, cells):
    with pytest.raises(DataError, match="not a time"):
        read(csv_of(*cells), WANTED)
