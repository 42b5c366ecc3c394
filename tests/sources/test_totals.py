import statistics
import warnings

import pytest
import xlsxwriter
from sources.reading import read

import fitline
from fitline.errors import DataError, FitlineWarning
from fitline.sources import open_source
from fitline.sources.files import totals

X, Y = [3, 8, 4, 9, 14, 7], [10.5, 21.25, 13, 26.5, 41, 18]
ROWS = [f"{name},{x},{y}" for name, x, y in zip("abcdef", X, Y, strict=True)]


def figures(label, statistic, rows=slice(None)):
    return f"{label},{statistic(X[rows]):.2f},{statistic(Y[rows]):.2f}"


def table(rows, header="g,x,y"):
    return "\n".join([header, *rows, ""])


TOTAL, MEAN, SD = figures("Total", sum), figures("Mean", statistics.mean), figures("SD", statistics.stdev)
TOP, BOTTOM = slice(3), slice(3, None)


@pytest.mark.parametrize(
    "rows",
    [
        [*ROWS, TOTAL],
        [TOTAL, *ROWS],
        [*ROWS[:2], TOTAL, *ROWS[2:]],
        [*ROWS, "", figures("Average:", statistics.mean), "", "Source: survey"],
        [*ROWS, SD],
        [*ROWS, "Total,,130.25"],
        [*ROWS, "Total,130.25"],
        [*ROWS, "TOTAL,7.5,130.25"],
        [*ROWS, TOTAL, MEAN, SD, figures("Median", statistics.median), figures("n", len)],
        [*ROWS, figures("Min", min), figures("Max", max), figures("Std. dev.", statistics.pstdev)],
        [
            *ROWS[TOP],
            figures("Subtotal", sum, TOP),
            *ROWS[BOTTOM],
            figures("Subtotal", sum, BOTTOM),
            figures("Grand total", sum),
        ],
        [figures("North Total", sum, TOP), *ROWS[TOP], figures("Total South", sum, BOTTOM), *ROWS[BOTTOM]],
        [
            *ROWS[TOP],
            figures("Mean", statistics.mean, TOP),
            *ROWS[BOTTOM],
            figures("Mean", statistics.mean, BOTTOM),
        ],
    ],
)
@pytest.mark.parametrize("label_last", [False, True])
def test_summaries_are_left_out_with_a_warning(opened, rows, label_last):
    lines = table(rows).split("\n")
    if label_last:
        lines = [",".join(line.split(",")[::-1]) if line.count(",") == 2 else line for line in lines]
    with pytest.warns(FitlineWarning, match="Left out as a summary"):
        assert read(opened("\n".join(lines))) == {"g": list("abcdef"), "x": X, "y": Y}


def test_a_label_among_numbers_needs_no_arithmetic(opened):
    with pytest.warns(FitlineWarning, match="'Total' at line 2"):
        assert read(opened("x,y\nTotal,99\n1,2\n3,5\nMean,7\n")) == {"x": [1, 3], "y": [2, 5]}


@pytest.mark.parametrize(
    "rows",
    [
        [*ROWS[TOP], "Total,11,30", *ROWS[BOTTOM]],
        [*ROWS[TOP], "Mean,11,30", "SD,5,12", *ROWS[BOTTOM]],
        [*ROWS, "Total,2,7"],
        [*ROWS, "Total Care,7,20"],
        [*ROWS, "Max,7,20"],
        ["Total,1,3", "Shell,2,5", "BP,4,4", "Total,5,9", "Shell,6,2", "Total,8,20"],
        ["Good,1,3", "Poor,3,5", "Average,2,4", "Good,5,9", "Poor,6,2", "Average,8,20"],
    ],
)
def test_a_category_keeps_its_rows(opened, rows):
    with warnings.catch_warnings(action="error"):
        assert read(opened(table(rows)))["g"] == [row.split(",")[0] for row in rows]


def test_a_category_counts_toward_the_total(opened):
    with pytest.warns(FitlineWarning, match="'Total'"):
        assert read(opened("g,y\nGood,1\nAverage,20\nPoor,3\nAverage,9\nGood,7\nTotal,40\n"))["y"] == [
            1,
            20,
            3,
            9,
            7,
        ]


@pytest.mark.parametrize("row", ["Total,60,170", "Average,8,23", "Subtotal,5,9", "Median,7.5,19.6"])
def test_a_doubtful_row_is_refused_with_both_ways_out(opened, row):
    text = table([*ROWS, row])
    with pytest.raises(DataError, match=r"at line 8 .*--summary-rows keep.*--summary-rows drop"):
        read(opened(text))
    assert len(read(opened(text, summary_rows="keep"))["y"]) == 7
    with pytest.warns(FitlineWarning):
        assert read(opened(text, summary_rows="drop"))["y"] == Y


@pytest.mark.usefixtures("tiny_blocks")
def test_summaries_far_down_a_column_that_is_not_read(opened, monkeypatch):
    monkeypatch.setattr(totals, "_ENOUGH_TO_CLEAR", 20)
    rows = [f"{'SD' if n % 3 == 1 else 'NY'},{n},{n % 7}" for n in range(600)]
    subtotal = f"Subtotal,{sum(range(400))},{sum(n % 7 for n in range(400))}"
    total = f"Total,{sum(range(600))},{sum(n % 7 for n in range(600))}"
    with pytest.warns(FitlineWarning, match="line 402 .* line 603"):
        assert read(opened(table([*rows[:400], subtotal, *rows[400:], total])), x="auto")["x"] == list(
            range(600)
        )


def test_a_total_in_a_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([["y", "g"], [12, "Total"], [5, "a"], [], [7, "b"]]):
            sheet.write_row(number, 0, row)
    with pytest.warns(FitlineWarning, match="row 2 of sheet"):
        assert read(open_source(tmp_path / "book.xlsx"))["y"] == [5, 7]
        assert read(open_source(tmp_path / "book.xlsx", every_row=True))["y"] == [None, 5, None, 7]


@pytest.mark.usefixtures("tiny_blocks")
def test_a_blank_line_in_one_column_is_a_missing_value(opened):
    values = [None if n % 50 == 0 else n for n in range(600)]
    text = "x\n" + "".join(f"{value or ''}\n" for value in values) + "\n\n"
    assert read(opened(text))["x"] == values


@pytest.mark.parametrize("label", ["", "Yhteensä", "All regions"])
def test_a_total_with_any_label_is_not_fitted(opened, label):
    text = table([*ROWS, figures(label, sum)])
    with pytest.raises(DataError, match=r"line 8 .* is the sum of the rows above.*--summary-rows keep"):
        read(opened(text))
    assert len(read(opened(text, summary_rows="keep"))["y"]) == 7


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.parametrize("label", ["All", "Total"])
def test_a_total_whose_label_is_also_a_category(opened, monkeypatch, label):
    monkeypatch.setattr(totals, "_ENOUGH_TO_CLEAR", 20)
    monkeypatch.setattr(totals, "MAX_LABELLED", 100)
    rows = [f"{label if n % 3 == 1 else 'BP'},{100 + n % 11},{50 + n % 7}" for n in range(600)]
    assert len(read(opened(table(rows)))["y"]) == 600
    total = f"{label},{sum(100 + n % 11 for n in range(600))},{sum(50 + n % 7 for n in range(600))}"
    with pytest.raises(DataError, match="line 602"):
        read(opened(table([*rows, total])))


def test_a_grade_in_the_middle_is_data_even_at_the_mean(opened):
    rows = ["Poor,1,2,a", "Fair,2,4,b", "Average,3,6,", "Good,4,7,c", "Great,5,11,d"]
    assert read(opened(table(rows, "g,x,y,note")))["x"] == [1, 2, 3, 4, 5]


def test_a_total_that_was_never_worked_out(opened):
    with pytest.raises(DataError, match="may be data or a summary"):
        read(opened(table([*ROWS, "Total,0,0"])))


def test_the_warning_points_at_the_callers_line(tmp_path):
    (tmp_path / "t.csv").write_text(table([*ROWS, TOTAL]))
    with pytest.warns(FitlineWarning) as caught:
        fitline.fit("y ~ x", tmp_path / "t.csv")
    assert caught[0].filename == __file__


@pytest.mark.usefixtures("tiny_blocks")
def test_state_codes_that_look_like_statistics_do_not_hide_a_total(opened, monkeypatch):
    monkeypatch.setattr(totals, "_ENOUGH_TO_CLEAR", 20)
    monkeypatch.setattr(totals, "MAX_LABELLED", 30)
    rows = [f"{['SD', 'SE', 'NY'][n % 3]},{n},{n % 7}" for n in range(300)]
    total = f"Total,{sum(range(300))},{sum(n % 7 for n in range(300))}"
    with pytest.warns(FitlineWarning, match="'Total' at line 302"):
        assert read(opened(table([*rows, total])))["x"] == list(range(300))
