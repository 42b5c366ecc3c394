"""No flag is silently idle: each changes what is written, or is refused."""

import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from fitline.cli import main
from fitline.options import OPTIONS


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("line.csv").write_text("x,y\n1,2\n2,4\n3,5\n4,4\n5,7\n")  # y = 1.4 + x


def command(line):
    return CliRunner().invoke(main, line.split(), catch_exceptions=False)


def test_every_option_of_the_library_has_a_flag():
    shown = command("fit --help").stdout
    assert [name for name in OPTIONS if f"--{name.replace('_', '-')} " not in shown] == []


def test_the_plot_has_demings_line():
    command("fit line.csv --deming 1 --plot p.svg")
    # Sxx = 10, Syy = 13.2 and Sxy = 10, so the slope is (3.2 + sqrt(3.2² + 400)) / 20.
    assert "Deming's line (slope 1.173)" in Path("p.svg").read_text()


def test_the_report_follows_the_flags():
    assert command("fit line.csv --report r.html --level 0.8 --at 2.5 --both --deming 1").exit_code == 0
    page = re.sub(r"base64,[^\"]*", "", Path("r.html").read_text("utf-8"))
    assert "95%" not in page.split("</style>")[1]
    assert "80% from" in page and "(80% interval: 0.4651 to 1.535)" in page  # t(3) = 1.6377, stderr 0.3266
    assert '<th scope="row">2.5</th><td>3.9</td>' in page
    text = re.sub("[\u2066-\u2069]|<[^>]*>", "", page)
    assert "x = -0.333333 + 0.757576 y" in text and "+ 1.17272 x" in text


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("fit line.csv --ridge 1 --level 0.9", "--level goes with"),
        ("fit line.csv --window 3 --json -o t.csv", "--json cannot be used with a .csv"),
        ("fit line.csv --min-rows 3", "--min-rows goes with --window"),
        ("fit line.csv --window 3 --logistic", "--logistic cannot be used with --window"),
        ("explain line.csv --cov HC1", "--cov goes with"),
        ("explain --n 4 --sum-x 10 --sum-y 25 --sum-xx 30 --sum-xy 74 --sum-yy 183 --sep ;", "--sep cannot"),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(line, words):
    result = command(line)
    assert result.exit_code == 2 and words in result.stderr


def test_json_goes_to_a_file_with_no_suffix():
    command("fit line.csv --window 3 --json -o table")
    assert Path("table").read_text().startswith("[{")
