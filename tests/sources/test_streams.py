import bz2
import datetime as dt
import gzip
import io
import lzma
import sys
import zipfile

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xlsxwriter
from sources.reading import read

import fitline
from fitline.errors import DataError
from fitline.sources import open_source, with_columns
from fitline.sources.files import xlsx_archive

FRAME = pl.DataFrame(
    {
        "x": [0.123456789012345, None, 1e-12, 1.234],
        "n": [1, 2, None, 4],
        "g": ["a", "b", None, "a"],
        "ok": [True, False, True, None],
        "*": [dt.date(1970, 1, day) for day in (1, 2, 3, 4)],
    }
)
EXPECTED = {**FRAME.to_dict(as_series=False), "*": [0, 1, 2, 3]}
KINDS = ["number", "number", "text", "boolean", "date"]


@pytest.mark.parametrize("kind", ["csv", "parquet", "ipc", "ipc_stream", "ndjson", "excel"])
@pytest.mark.parametrize("n_rows", [4, 0])
def test_every_format_reads_alike_whatever_its_name(tmp_path, kind, n_rows):
    path, steps = tmp_path / "data[1].out", []
    getattr(FRAME.head(n_rows), f"write_{kind}")(path)
    if (kind, n_rows) == ("ndjson", 0):
        with pytest.raises(DataError, match="empty"):
            open_source(path)
        return
    source = open_source(path, progress=lambda *step: steps.append(step))
    assert read(source) == read(source) == {name: values[:n_rows] for name, values in EXPECTED.items()}
    assert not n_rows or [source.kind(name) for name in source.names] == KINDS
    assert steps[-1] == (path.stat().st_size,) * 2
    assert source.paths == (path,)
    assert sum(batch.n_rows for batch in source.batches({})) == n_rows
    assert next(source.frames({}))[0].columns == FRAME.columns


@pytest.mark.parametrize(
    ("make", "rereadable"),
    [
        (FRAME.lazy, True),
        (lambda: duckdb.from_arrow(FRAME.to_arrow()), True),
        (lambda: [FRAME[:0], FRAME[:1].to_arrow(), FRAME[1:2].to_dict(as_series=False), FRAME[2:]], True),
        (lambda: FRAME.iter_slices(1), False),
        (lambda: FRAME.to_arrow().to_reader(2), False),
    ],
)
def test_streams_read_alike(make, rereadable):
    source = open_source(make())
    assert [source.kind(name) for name in source.names] == KINDS
    assert read(source) == EXPECTED
    assert source.rereadable == rereadable
    if rereadable:
        assert read(source) == EXPECTED
    else:
        with pytest.raises(DataError, match="only once"):
            read(source)


def test_records_are_a_table():
    assert read(open_source([{"x": 1, "g": "a"}, {"x": 2}])) == {"x": [1, 2], "g": ["a", None]}


def test_a_stream_is_read_ahead_without_losing_rows():
    tables = [{"g": [float("nan")], "d": ["01/02/1970"]}, {"g": ["a"], "d": ["01/03/1970"]}]
    tables.append({"g": ["7"], "d": ["01/13/1970"]})
    assert read(open_source(map(pd.DataFrame, tables))) == {"g": [None, "a", "7"], "d": [1, 2, 12]}


def test_columns_are_attached_across_batches():
    source = open_source([{"x": [1, 2]}, {"x": [3]}])
    assert read(with_columns(source, {"w": [4, 5, 6]}))["w"] == [4, 5, 6]
    for weights in ([1, 2], [1, 2, 3, 4]):
        with pytest.raises(DataError, match="same length"):
            read(with_columns(source, {"w": weights}))


def test_many_files_are_one_table(tmp_path):
    (tmp_path / "part-2.csv").write_text("d,y\n01/02/1970,1\n")
    (tmp_path / "part-10.csv").write_bytes(gzip.compress(b"y;d\n2;01/13/1970\n"))
    assert read(open_source(tmp_path / "part-*")) == {"d": [1, 12], "y": [1, 2]}
    (tmp_path / "other.csv").write_text("d,z\n1,2\n")
    with pytest.raises(DataError, match=r"other\.csv has no column 'y'"):
        read(open_source([tmp_path / "part-2.csv", tmp_path / "other.csv"]), y="auto")


def test_an_option_that_the_format_has_no_use_for_is_refused(tmp_path):
    FRAME.write_parquet(tmp_path / "data.parquet")
    with pytest.raises(DataError, match=r"--summary-rows.* is for text and xlsx files"):
        open_source(tmp_path / "data.parquet", summary_rows="drop")


def test_standard_input_can_be_read_twice(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"x,y\n1,2\n3,4\n5,6e\n")))
    source = open_source("-")
    assert read(source, x="auto") == {"x": [1, 3, 5]}
    with pytest.raises(DataError, match="line 4 of standard input"):
        read(source)


def test_a_file_that_changes_between_passes_is_refused(tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("x,y\n1,2\n")
    source = open_source(path)
    path.write_text("x,y\n1,2\n3,4\n")
    with pytest.raises(DataError, match="has changed"):
        read(source)
    path.unlink()
    with pytest.raises(DataError, match="no longer there"):
        read(source)


def test_json_lines_name_a_bad_line(tmp_path):
    path = tmp_path / "data.jsonl"
    path.write_text('{"x": 1}\n\n{"x": NaN}\n{"x": 2.5}\n{}\n')
    assert read(open_source(path)) == {"x": [1, None, 2.5, None]}
    for last, message in [('{"x": "two"}', "'two' at line 4"), ('{"x": 2', "line 4 .* whole JSON")]:
        path.write_text('{"x": 1}\n\n{"x": 2}\n' + last)
        with pytest.raises(DataError, match=message):
            read(open_source(path))


def test_a_workbook_as_people_lay_it_out(tmp_path, monkeypatch):
    path = tmp_path / "book.xlsx"
    with xlsxwriter.Workbook(path) as book:
        book.add_worksheet("Cover").write(0, 0, "Annual report")
        sheet = book.add_worksheet("Data")
        rows = [["Sales"], [], ["x", "y"], [1 / 3, 1], ["n/a", 2], [], [3, "3x"], [], ["Source: survey"]]
        for number, row in enumerate(rows, 2):
            sheet.write_row(number, 1, row)
    for options in ({"sheet": "data"}, {"sheet": "2"}, {"mentioned": ["X", "y"]}):
        assert read(open_source(path, **options), x="auto") == {"x": [1 / 3, None, 3]}
    with pytest.raises(DataError, match="'3x' at row 9 of sheet 'Data'"):
        read(open_source(path, sheet=2))
    with pytest.raises(DataError, match="'Cover', 'Data'"):
        open_source(path, sheet="Nope")
    monkeypatch.setattr(xlsx_archive, "MAX_CELLS", 10)
    with pytest.raises(DataError, match="as CSV"):
        open_source(path)


@pytest.mark.parametrize("kind", ["parquet", "ipc", "excel"])
def test_a_cut_off_binary_file_is_refused(tmp_path, kind):
    path = tmp_path / "data.out"
    getattr(FRAME, f"write_{kind}")(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(DataError, match="Cannot read"):
        read(open_source(path))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("no-such-file.csv", "no file"),
        ("http://127.0.0.1/data.csv", "URL"),
        (".", "folder"),
        (3, "type int"),
        (pa.array([1]), "no named columns"),
        ([], "no tables"),
        ([[1, 2]], "not a table"),
        (io.StringIO("x"), "open file"),
    ],
)
def test_what_is_not_data_is_refused(data, message):
    with pytest.raises(DataError, match=message):
        open_source(data)


@pytest.mark.parametrize("date_1904", [False, True])
@pytest.mark.parametrize(
    ("shown_as", "days"),
    [("hh:mm", [0, 0.25, 0.75]), ("[h]:mm", [0.25, 1.5, 70.25]), ("[h]:mm:ss", [1.5, 2, 3])],
)
def test_a_workbooks_times_and_durations_are_in_days(tmp_path, shown_as, days, date_1904):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx", {"date_1904": date_1904}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(1, 1, ["t", "day"])
        sheet.write_column(2, 1, days, book.add_format({"num_format": shown_as}))
        early = [dt.date(1905, 1, day) for day in (1, 2, 3)]
        sheet.write_column(2, 2, early, book.add_format({"num_format": "yyyy-mm-dd"}))
    source = open_source(tmp_path / "book.xlsx")
    assert (source.kind("t"), source.kind("day")) == ("number", "date")
    assert read(source) == {"t": days, "day": [(day - dt.date(1970, 1, 1)).days for day in early]}


def test_other_archives_are_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "data.zip", "w") as archive:
        archive.writestr("sales.csv", "x,y\n1,2\n")
    with pytest.raises(DataError, match=r"zip archive of 'sales\.csv'.*Unzip"):
        open_source(tmp_path / "data.zip")
    for pack in (bz2.compress, lzma.compress):
        (tmp_path / "data").write_bytes(pack(b"x,y\n1,2\n"))
        with pytest.raises(DataError, match="Unpack it"):
            open_source(tmp_path / "data")


def edited_workbook(folder, old, new):
    FRAME.write_excel(folder / "whole.xlsx")
    with (
        zipfile.ZipFile(folder / "whole.xlsx") as whole,
        zipfile.ZipFile(folder / "edited.xlsx", "w") as edited,
    ):
        for name in whole.namelist():
            edited.writestr(name, whole.read(name).replace(old, new))
    return folder / "edited.xlsx"


@pytest.mark.parametrize("address", [b'r="XFD1000000"', b'r="infB3"'])
def test_a_cell_far_outside_the_declared_sheet_is_refused(tmp_path, address):
    with pytest.raises(DataError, match="spans more than"):
        open_source(edited_workbook(tmp_path, b'r="B3"', address))


def test_json_has_no_date_type_so_its_months_are_dates(tmp_path):
    rows = pl.DataFrame({"month": ["2025-01", "2025-02", "2025-03"], "y": [0, 31, 59]})
    rows.write_ndjson(tmp_path / "data.jsonl")
    assert fitline.fit("y ~ month", tmp_path / "data.jsonl").slope == pytest.approx(1)
