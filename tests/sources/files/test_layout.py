"""Where the table is in a text file: comments, units, row names, footnotes and second tables."""

import numpy as np
import pytest
from sources.reading import read

import fitline
from fitline.errors import DataError

ROWS = ["1,2.1", "2,3.9", "3,6.2", "4,7.8", "5,10.1"]
COEF = [0.05, 1.99]


@pytest.fixture
def fitted(tmp_path):
    def write_and_fit(lines, formula="y ~ x", encoding="utf-8", **options):
        (tmp_path / "data.csv").write_bytes("\n".join([*lines, ""]).encode(encoding))
        return fitline.fit(formula, tmp_path / "data.csv", **options)

    return write_and_fit


def is_the_line(m):
    return m.n == len(ROWS) and np.allclose(m.coef, COEF, rtol=1e-12, atol=0)


@pytest.mark.parametrize(
    "units", [["kN,mm"], ["(s),[m/s2]"], [",mm"], ["AAPL,AAPL", "USD,USD"], ["kg,%"], ["1/s,m2"]]
)
def test_rows_of_units_are_skipped_with_a_note(fitted, units):
    m = fitted(["x,y", *units, *ROWS])
    assert is_the_line(m)
    assert any("line 2" in note for note in m.notes)


def test_a_column_that_is_not_fitted_does_not_hide_the_units(fitted):
    assert is_the_line(fitted(["x,y,count", "kN,mm,1", *(f"{row},7" for row in ROWS)]))


@pytest.mark.parametrize(
    ("first", "cell"), [("one,2", "'one'"), ("<0.5,<0.1", "'<0.5'"), ("5 mg,2 g", " m?g'")]
)
def test_a_first_row_with_a_number_is_not_units(fitted, first, cell):
    with pytest.raises(DataError, match=f"{cell} at line 2"):
        fitted(["x,y", first, *ROWS])


@pytest.mark.parametrize("mark", ["#", "%", "# ", "% "])
@pytest.mark.parametrize("sep", [",", " ", "\t"])
def test_comments(fitted, mark, sep):
    rows = [row.replace(",", sep) for row in ROWS]
    rows[2:2] = [f"{mark}9{sep}9", f"{mark}lamp changed, twice"]
    assert is_the_line(fitted([f"{mark}run 7", f"x{sep}y", *rows, f"{mark}end"]))
    assert is_the_line(fitted([f"{mark}run 7", f"{mark}x{sep}y", f"{mark}more{sep}words", *rows]))
    assert is_the_line(fitted([f"{mark}two{sep}words", *rows], "column_2 ~ column_1"))


@pytest.mark.parametrize("header", ["# x y z", "# x y"])
def test_a_commented_header_must_fit_the_rows(fitted, header):
    extra = " 0 0" if "z" in header else " 0"
    with pytest.raises(DataError, match="header at line 1"):
        fitted([header, *(row.replace(",", " ") + extra for row in ROWS)])


@pytest.mark.parametrize("comment", ["# b,9,99", "#lamp changed, twice, sadly", "%one,two,three"])
def test_a_comment_as_wide_as_a_row_that_starts_with_a_label(fitted, comment):
    rows = [f"a,{row}" for row in ROWS]
    assert is_the_line(fitted(["g,x,y", *rows[:2], comment, *rows[2:]]))


def test_a_mark_may_start_a_label_or_a_name(fitted):
    assert is_the_line(fitted(["rank,x,y", *(f"#{row[0]},{row}" for row in ROWS)]))
    assert is_the_line(fitted(["item,x,y", *(f"{'#%'[len(row) % 2]} of cases,{row}" for row in ROWS)]))
    assert is_the_line(fitted(["% fat,y", *ROWS], "y ~ `% fat`"))


@pytest.mark.parametrize("corner", ["", '""', "Unnamed: 0"])
@pytest.mark.parametrize("names", ["01234", "abcde"])
def test_a_dot_leaves_out_row_names(fitted, corner, names):
    rows = [f"{name},{row}" for name, row in zip(names, ROWS, strict=True)]
    assert is_the_line(fitted([f"{corner},x,y", *rows], "y ~ ."))


@pytest.mark.parametrize("between", [[""], ["", "Second run"], ["", "Second run", ""], [","]])
@pytest.mark.parametrize("header", ["x,y", "dose,effect", "a,b,c"])
@pytest.mark.parametrize("n_copies", [1, 60])
@pytest.mark.usefixtures("tiny_blocks")
def test_a_second_table_is_named(fitted, between, header, n_copies):
    second = [row + ",1" * (header.count(",") - 1) for row in ROWS[:3]]
    with pytest.raises(DataError, match="second table"):
        fitted(["x,y", *ROWS * n_copies, *between, header, *second])


@pytest.mark.parametrize("header", ["x,y,g", "land,2021,2022,2023"])
def test_a_longer_or_wider_second_table_is_named(fitted, header):
    second = [row + ",1" * (header.count(",") - 1) for row in ROWS * 3]
    with pytest.raises(DataError, match="second table starts at line 8"):
        fitted(["x,y", *ROWS, "", header, *second])


def test_a_second_table_headed_by_years_is_named(fitted):
    rows = [f"a,{row},1" for row in ROWS]
    with pytest.raises(DataError, match="second table starts at line 8"):
        fitted(["land,x,y,z", *rows, "", "Country,2021,2022,2023", *rows])


@pytest.mark.parametrize("n_copies", [1, 60])
@pytest.mark.usefixtures("tiny_blocks")
def test_a_full_last_row_is_data_whatever_its_label(fitted, n_copies):
    rows = [f"plain,{row}" for row in ROWS * n_copies]
    assert fitted(["remark,x,y", *rows, "Note: promo week,6,12"]).n == len(rows) + 1
    assert fitted(["remark,x,y", *rows, "Note: promo week,,"]).n == len(rows)
    with pytest.raises(DataError, match="'Note: promo week'"):
        fitted(["x,y", *ROWS * n_copies, "Note: promo week,12"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("name", ["Δt", "Ω", "µg", "é", "Größe", "°C", "温度"])
def test_a_short_name_survives_its_encoding(opened, name, encoding):
    name = name.encode(encoding, "replace").decode(encoding)
    assert read(opened(f"{name},y\n1,2\n3,4\n".encode(encoding))) == {name: [1, 3], "y": [2, 4]}


def test_a_table_of_words_keeps_a_last_row_that_starts_like_a_note(opened):
    text = "remark,bought,shop\nplain,yes,a\nplain,no,b\nNote: promo week,yes,b\n"
    assert read(opened(text))["bought"] == ["yes", "no", "yes"]
