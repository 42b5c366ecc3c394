"""Hidden sheets, formulas, error cells and formatting in xlsx files."""

import zipfile
from contextlib import contextmanager

import pytest
import xlsxwriter
from sources.reading import read

import fitline
from fitline.errors import DataError
from fitline.sources import open_source

X, Y = [1, 2, 3, 4], [3, 5, 7, 9]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "book.xlsx"


@contextmanager
def sheet_of_x_and_y(path):
    with xlsxwriter.Workbook(path) as book:
        yield add_table(book, "Data", Y), book


def add_table(book, name, y):
    sheet = book.add_worksheet(name)
    sheet.write_column("A1", ["x", *X])
    sheet.write_column("B1", ["y", *y])
    return sheet


@pytest.mark.parametrize("hide", ["hide", "very_hidden"])
def test_a_hidden_sheet_is_read_only_by_name(path, hide):
    with xlsxwriter.Workbook(path) as book:
        old = add_table(book, "Old", X)
        add_table(book, "New", Y).activate()
        getattr(old, hide)()
    assert [read(open_source(path, sheet=sheet))["y"] for sheet in (None, 1, "Old")] == [Y, Y, X]


@pytest.mark.parametrize("stand_in", [0, ""])
@pytest.mark.parametrize("formula", ["z ~ x", "y ~ .", "y ~ C(z)"])
def test_formulas_that_were_never_calculated_are_refused(path, stand_in, formula):
    with sheet_of_x_and_y(path) as (sheet, _):
        sheet.write("C1", "z")
        for row in range(2, 6):
            sheet.write_formula(f"C{row}", f"=A{row}*B{row}", None, stand_in)
    with pytest.raises(DataError, match=r"'z' has a formula that was never calculated, at row 2"):
        fitline.fit(formula, path)
    assert fitline.fit("y ~ x", path).slope == 2


def test_one_formula_among_typed_numbers_is_refused_too(path):
    with sheet_of_x_and_y(path) as (sheet, _):
        sheet.write_formula("B4", "=B3+2")
    with pytest.raises(DataError, match="never calculated, at row 4"):
        fitline.fit("y ~ x", path)


def test_a_formulas_saved_result_is_read_even_if_zero(path):
    with sheet_of_x_and_y(path) as (sheet, _):
        for row, x in enumerate(X, 2):
            sheet.write_formula(f"B{row}", f"=A{row}-1", None, x - 1)
    assert read(open_source(path))["y"] == [0, 1, 2, 3]


@pytest.mark.parametrize("error", ["#SPILL!", "#CALC!", "#DIV/0!"])
def test_an_error_cell_is_missing(path, error):
    with sheet_of_x_and_y(path) as (sheet, _):
        sheet.write_column("C1", ["z", 1, 2, 0, 4])
        sheet.write_formula("C4", "=1/0", None, "#REF!")
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content.replace(b"#REF!", error.encode()))
    assert read(open_source(path)) == {"x": X, "y": Y, "z": [1, 2, None, 4]}


def test_formatting_far_from_the_table_takes_no_room(path):
    with sheet_of_x_and_y(path) as (sheet, book):
        bold = book.add_format({"bold": True})
        sheet.write_blank("XFD1048576", None, bold)
        sheet.set_row(1_048_574, None, bold)
    assert read(open_source(path)) == {"x": X, "y": Y}


def test_units_and_a_second_table_in_a_sheet(path):
    rows = [["x", "y"], ["s", "mm"], *zip(X, Y, strict=True), [], ["dose", "effect"], [1, 2]]
    for n_rows in (6, 9):
        with xlsxwriter.Workbook(path) as book:
            sheet = book.add_worksheet()
            for number, row in enumerate(rows[:n_rows]):
                sheet.write_row(number, 0, row)
        if n_rows == 6:
            assert read(open_source(path, mentioned=["x", "y"])) == {"x": X, "y": Y}
    with pytest.raises(DataError, match="second table starts at row 8"):
        open_source(path, mentioned=["x", "y"])
