"""Predictions on the command line: one for each row or point given."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner

from fitline.cli import main


@pytest.fixture(autouse=True)
def saved_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("line.csv").write_text("x,y,w\n1,2,4\n2,4,4\n3,5,4\n4,4,4\n5,7,4\n")  # y = 1.4 + x
    run("fit", "line.csv", "y ~ x", "--save", "m.json")


def run(*args):
    result = CliRunner().invoke(main, args, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x\n\n6\n\n7\n\n", "x,fit\n,\n6,7.4\n,\n7,8.4\n"),
        ("x\n6\n7\nTotal\n", "x,fit\n6,7.4\n7,8.4\nTotal,\n"),
        ("g,x\na,6\n,\nb,7\nTotal,13\n", "g,x,fit\na,6,7.4\n,,\nb,7,8.4\nTotal,13,\n"),
        ("g,x\na,6\nb,7\nTotal,20\n", "g,x,fit\na,6,7.4\nb,7,8.4\nTotal,20,21.4\n"),
    ],
)
@pytest.mark.filterwarnings("always")
def test_output_rows_line_up_with_the_input(text, expected):
    Path("new.csv").write_text(text)
    assert run("predict", "m.json", "new.csv").stdout == expected


@pytest.mark.filterwarnings("always")
def test_a_total_is_reported_beside_json():
    Path("total.csv").write_text("x,y\n1,2\n2,4\n3,5\nTotal,11\n")
    result = run("fit", "total.csv", "--json")
    assert json.loads(result.stdout)["n"] == 3
    assert "'Total' at line 5" in result.stderr


def test_at_takes_several_points_and_the_files_date_order():
    Path("days.csv").write_text("day,y\n01/02/2024,1\n01/03/2024,3\n01/04/2024,5\n")
    arguments = ("days.csv", "--dates", "mdy", "--at", "01/05/2024", "--at", "01/06/2024")
    rows = json.loads(run("fit", *arguments, "--json", "--plot", "p.svg").stdout)["prediction"]
    assert [(row["day"], row["fit"]) for row in rows] == [("01/05/2024", 7), ("01/06/2024", 9)]
    run("explain", *arguments)


def test_at_assumes_no_weight():
    arguments = ("fit", "line.csv", "y ~ x", "--weights", "w", "--at", "3", "--json")
    (row,) = json.loads(run(*arguments).stdout)["prediction"]
    # At the mean of x the standard error is sqrt(SSE / 3 / 5), and t(0.975, 3) is 3.182446.
    assert (row["x"], row["interval"]) == (3, "confidence")
    assert row["upper"] == pytest.approx(4.4 + 3.182446 * (3.2 / 15) ** 0.5)
