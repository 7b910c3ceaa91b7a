"""Tables as people save them."""

import numpy as np
import pandas as pd
import pytest

import msgpass as mp
from msgpass.cli import cells, table
from tests.support.command import write

CLEAN = "year,flow,site\n1871,1120.5,a\n1872,,b\n1873,-9.25,c\n"
FLOW = [1120.5, np.nan, -9.25]


@pytest.fixture
def column(tmp_path):
    return lambda text, name="flow", **options: table.read_columns(write(tmp_path, "t.csv", text), [name], **options)[
        name
    ]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1120", "1.120"),
        CLEAN.replace("1120.5", '"1,120.5"'),
        CLEAN.replace("1120.5", '"1120,5"').replace("-9.25", '"−9,25"'),
        CLEAN.replace("1120", "1\u202f120"),
        CLEAN.replace(",,", ",N/A,"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("flow", '" FLOW\u00a0"'),
        CLEAN.replace("site", '"site\n(name)"').replace(",a", ',"a, ""b""\n1,2,3"'),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\r\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("1872,,b", "1872"),
        CLEAN.strip(),
        CLEAN.replace("1872", "\n,,\n  \n1872") + ",,\n\n",
        "Nile flow; yearly, at Aswan\n\n" + CLEAN,
        "flow\nsep=,\n" + CLEAN,
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        ("Débit\n" + CLEAN).encode("cp1252"),
        'flow\n1120,5\n""\n-9,25\n\n',
        "year,flow" + ",x" * 70_000 + CLEAN.removeprefix("year,flow,site"),
    ],
    ids=lambda text: ascii(text[:60]),
)
def test_the_same_numbers_as_the_clean_file(column, text):
    np.testing.assert_array_equal(cells.numbers(column(text)), FLOW)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "holds no table"),
        ("year,flow\n", "no rows"),
        ("1871,1120\n1872,1160\n", "no header"),
        ("Title\nyear;flows\n1;2\n", "Did you mean 'flows'.*'year', 'flows'"),
        ("flow,Flow ,flow\n1,2,3\n", "columns 1, 3 are all named"),
        ("year,flow\n1871,1120,5\n", "line 2 has 3 cells"),
        (CLEAN.replace(",b", ',"b'), "quote on line 3 is not closed"),
        (
            CLEAN.replace(",a", ',"a\na"').replace("-9.25", "#DIV/0!"),
            "line 5, column 'flow': '#DIV/0!' is not a number",
        ),
        (CLEAN.replace("-9.25", "inf"), "line 4.*infinite"),
        (CLEAN.replace("-9.25", '"9,25"'), "line 4.*another decimal mark"),
        ('year,flow\n1,963\n2,"1,120"\n', "line 3.*'1,120' is ambiguous.*--decimal"),
        ("year;flow\n1;963\n2;1.120\n", "line 3.*'1.120' is ambiguous.*--decimal"),
        ("year\tflow\n1\t963\n2\t1.120\n", "line 3.*'1.120' is ambiguous"),
        ("year;flow\n1;963\n2;1,120\n", "line 3.*'1,120' is ambiguous"),
        ("flow\n1\n\n2\n", "line 3 is empty.*--empty-rows"),
        ("flow\n1\n  \n2\n", "line 3 is empty.*--empty-rows"),
        (CLEAN + "Total,1111.25,\n", "line 5 begins with 'Total'"),
        ("site,flow\na,1\nb,2\nSum,3\n", "line 4 begins with 'Sum'"),
        (CLEAN + "Source: a gauge\n", "line 5 begins with 'Source"),
        (CLEAN.replace("site\n", "site\n,,name\n"), "line 2 begins with ''"),
        (b"PK\x03\x04\x14\x00\xff\xfe workbook", "not UTF-8 text"),
    ],
)
def test_what_has_no_single_reading_is_refused_with_its_line(column, text, reason):
    with pytest.raises(mp.InputError, match=reason):
        cells.numbers(column(text))


def test_options_settle_what_the_file_leaves_open(column):
    assert cells.numbers(column("flow\n1,120\n"), ".") == [1120]
    assert cells.numbers(column("flow\n1,120\n"), ",") == [1.12]
    assert column("flow\n1\n\n2\n\n", empty_rows="missing").cells == ["1", "", "2"]
    assert column("flow\n1\n\n2\n\n", empty_rows="skip").cells == ["1", "2"]
    assert column("débit\n1\n".encode("cp1252"), "Débit", encoding="cp1252").cells == ["1"]


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(100 * table.MOST_BYTES)  # sparse, so it takes no space
    with pytest.raises(mp.InputError, match="past the limit of 512 MiB"):
        table.read_columns(tmp_path / "huge.csv", ["y"])


def test_labels(column):
    seen = column("day,o\n1, Café \n2,CAFE\u0301\n3,\n4,NA\n5,n/a\n6,2.0\n", "o")
    assert cells.labels(seen, ["café", "NA", 2]) == ["café", "café", None, "NA", None, 2]
    assert cells.labels(column("o\nup\nUp\n", "o"), ["Up", "up"]) == ["up", "Up"]
    with pytest.raises(mp.InputError, match="'UP' could be any of"):
        cells.labels(column("o\nUP\n", "o"), ["Up", "up"])
    with pytest.raises(mp.InputError, match="line 3.*'1.5' is not an outcome"):
        cells.labels(column("o\n1\n1.5\n", "o"), [1, 2, 3])


@pytest.mark.parametrize(
    "days",
    [
        "2024-01-31|2024-02-02",
        "2024/1/31|2024/2/2",
        "20240131|20240202",
        "31/01/2024|02/02/2024",
        "1/31/2024|2/2/2024",
        "1/31/24|2/2/24",
        "31.01.2024|02.02.2024",
        "31 Jan 2024|2 Feb 2024",
        "2024-01-31T00:00|2024-02-02 00:00:00.0",
    ],
)
def test_dates(column, days):
    index = cells.times(column("day\n" + days.replace("|", "\n"), "day"))
    assert list(index) == [pd.Timestamp(2024, 1, 31), pd.Timestamp(2024, 2, 2)]


def test_zones_and_clock_readings(column):
    across_summer_time = cells.times(column("t\n2024-03-31T01:30+01:00\n2024-03-31T03:30+02:00\n", "t"))
    assert list(map(str, across_summer_time)) == ["2024-03-31 00:30:00+00:00", "2024-03-31 01:30:00+00:00"]
    assert list(cells.times(column("t\n0:00:59.5\n0:01:00\n", "t")).total_seconds()) == [59.5, 60]


@pytest.mark.parametrize(
    ("days", "reason"),
    [
        ("01/02/2024|02/02/2024", "line 2.*ambiguous date.*'%d/%m/%Y' or '%m/%d/%Y'"),
        ("2024-01-01|2024-02-30", "line 3.*not a number or a date"),
        ("2024-01-02|2024-01-01", "line 3.*does not come after '2024-01-02'"),
        ("1|1", "line 3.*does not come after"),
        ("1|NA", "line 3.*not a time"),
    ],
)
def test_times_that_are_refused(column, days, reason):
    with pytest.raises(mp.InputError, match=reason):
        cells.times(column("day\n" + days.replace("|", "\n"), "day"))


def test_a_date_format_settles_the_order(column):
    assert cells.times(column("day\n01/02/2024\n", "day"), date_format="%d/%m/%Y")[0].month == 2
    with pytest.raises(mp.InputError, match="--date-format"):
        cells.times(column("day\n01/02/2024\n", "day"), date_format="%Q")
