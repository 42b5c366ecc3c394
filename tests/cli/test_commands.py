import csv
import io
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from reference import ANSWERS, table

import fitline
from fitline.cli import main

GALTON = str(Path(__file__).parents[2] / "examples" / "galton.csv")
COMMAND = [sys.executable, "-m", "fitline"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("line.csv").write_text("x,y\n1,2\n2,4\n3,5\n4,4\n5,7\n")  # y = 1.4 + x


def run(*args, **options):
    result = CliRunner().invoke(main, args, catch_exceptions=False, **options)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def strict(*args):
    return json.loads(run(*args, "--json"), parse_constant=pytest.fail)


def refusal(*args):
    result = CliRunner().invoke(main, args, catch_exceptions=False)
    assert result.exit_code != 0
    return result.stderr


def saved(name):
    table(ANSWERS[name]).to_csv(f"{name}.csv", index=False)
    return f"{name}.csv", ANSWERS[name]["formula"]


def test_galtons_line():
    assert run("fit", GALTON).startswith("child = 23.94 + 0.6463 parent\n")
    assert run("fit", "-", "parent ~ child", input=Path(GALTON).read_bytes()).startswith(
        "parent = 46.14 + 0.3256 child"
    )
    assert "\nparent = 46.14 + 0.3256 child\n" in run("fit", GALTON, "--both")


def test_help_and_version_load_no_numerical_library():
    code = (
        "import sys, atexit; atexit.register(lambda: print('numpy' in sys.modules)); import fitline.__main__"
    )
    for flags, expected in (
        (["fit", "--help"], "--cluster"),
        (["--version"], f"fitline {fitline.__version__}"),
    ):
        shown = subprocess.run(
            [sys.executable, "-c", code, *flags], capture_output=True, text=True, check=True
        ).stdout
        assert expected in shown
        assert shown.endswith("False\n")


def test_json_has_null_for_what_is_undefined():
    Path("two.csv").write_text("x,y\n2,1\n6,11\n7,\n")
    found = strict("fit", "two.csv")
    assert (found["n"], found["n_dropped"], found["r2"], found["sigma"]) == (2, 1, 1, None)
    assert found["terms"][1] == {"name": "x", "coef": 2.5} | dict.fromkeys(
        ["stderr", "t", "p", "lower", "upper"]
    )


@pytest.mark.parametrize(
    "name",
    [
        "cars_counts_hc2",
        "grunfeld_weighted_two_way",
        "investment_hac4",
        "infert_cluster",
        "firth_separated",
        "salaries",
    ],
)
def test_each_option_has_a_flag(name):
    case = ANSWERS[name]
    flags = ["--logistic"] * (case["model"] != "lm")
    for option, values in case["options"].items():
        for value in np.atleast_1d(values).tolist():
            flags += [f"--{option}"] if value is True else [f"--{option}", str(value)]
    terms = strict("fit", *saved(name), *flags)["terms"]
    for column in ("coef", "stderr"):
        np.testing.assert_allclose([term[column] for term in terms], case["answers"][column], rtol=1e-9)


def test_extra_results_as_json_and_as_text():
    r, arguments = ANSWERS["duncan"]["answers"], ("fit", *saved("duncan"))
    flags = (
        "--anova",
        "2",
        "--vif",
        "--test",
        r["hypotheses"][0]["text"],
        "--compare",
        ANSWERS["duncan"]["smaller"],
    )
    found = strict(*arguments, *flags)
    assert found["anova"][0]["f"] == pytest.approx(r["anova_type2"]["f"][0])
    assert found["vif"][0]["vif"] == pytest.approx(r["vif"]["gvif"][0])
    assert found["tests"][0]["p"] == pytest.approx(r["hypotheses"][0]["f_p"])
    assert found["comparison"]["statistic"] == pytest.approx(r["comparison"]["f"])
    assert all(word in run(*arguments, *flags) for word in ("Residuals", "vif", "Adding", "F("))
    line = strict(
        "fit", "line.csv", "--at", "6", "--mse-of", "1", "2.4", "--deming", "1e12", "--diagnostics", "d.csv"
    )
    assert (line["prediction"][0]["fit"], line["mse_of"]["total"]) == pytest.approx((7.4, 1.64))
    assert line["deming"]["slope"] == pytest.approx(1)
    assert pl.read_csv("d.csv")["leverage"].to_list() == pytest.approx([0.6, 0.3, 0.2, 0.3, 0.6])


def test_flights_match_r_and_predict_from_reordered_columns():
    r = ANSWERS["flights"]["answers"]
    flights = table(ANSWERS["flights"])
    pl.from_pandas(flights).write_csv("flights.csv", null_value="NA")
    found = strict("fit", "flights.csv", ANSWERS["flights"]["formula"], "--save", "m.json")
    assert (found["n"], found["n_dropped"]) == (r["n"], r["n_dropped"])
    np.testing.assert_allclose(
        [[term["coef"], term["stderr"]] for term in found["terms"]], np.c_[r["coef"], r["stderr"]], rtol=1e-9
    )
    flights.iloc[r["predictions"]["rows"], ::-1].to_csv("new.csv", index=False)
    rows = pl.read_csv(io.StringIO(run("predict", "m.json", "new.csv", "--interval", "prediction")))
    assert rows.columns == [*flights.columns[::-1], "fit", "lower", "upper", "extrapolated"]
    np.testing.assert_allclose(rows.select("lower", "upper"), r["predictions"]["prediction"], rtol=1e-9)


@pytest.mark.parametrize("read", [pl.read_csv, pl.read_parquet, pl.read_json, pl.read_ndjson])
def test_predictions_in_each_format(read):
    run("fit", "line.csv", "--save", "m.json")
    Path("new.csv").write_text("fit,x\na,6\nb,\n")
    name = "out." + read.__name__.removeprefix("read_").replace("ndjson", "jsonl")
    run("predict", "m.json", "new.csv", "--output", name)
    assert read(name).select("fit", "fit_").rows() == [("a", 7.4), ("b", None)]


def test_text_stays_text_in_a_spreadsheet():
    run("fit", "line.csv", "--save", "m.json")
    Path("new.csv").write_text('x,=head\n-1.5,=1+1\n+2,@SUM(A1)\n3,-2+3\n4,"+cmd|x"\n5,007\n6,a=b\n')
    rows = list(csv.reader(io.StringIO(run("predict", "m.json", "new.csv"))))
    assert [row[1] for row in rows] == ["'=head", "'=1+1", "'@SUM(A1)", "'-2+3", "'+cmd|x", "007", "a=b"]
    assert [row[0] for row in rows[1:3]] == ["-1.5", "+2"]


def test_update_and_merge():
    run("fit", "line.csv", "--save", "m.json")
    for found in (
        strict("fit", "line.csv", "--update", "m.json"),
        strict("merge", "m.json", "m.json"),
        strict("fit", "line.csv", "line.csv"),
    ):
        assert (found["n"], found["sse"]) == (10, pytest.approx(6.4))


def test_calibration_on_cars():
    run("fit", *saved("cars"), "--save", "m.json")
    Path("readings.csv").write_text("sample,dist\nA,100\n")
    (row,) = strict("calibrate", "m.json", "readings.csv")
    assert [row["sample"], *(round(row[name], 1) for name in ("x", "lower", "upper"))] == [
        "A",
        29.9,
        21.8,
        39.3,
    ]


def test_check_finds_anscombes_curve():
    assert "!! curvature" in run("check", *saved("anscombe2"))
    assert [row["name"] for row in strict("check", *saved("anscombe2"))["checks"] if row["flagged"]] == [
        "curvature"
    ]


def test_explain_a_file_or_summary_figures():
    assert "7.4" in run("explain", "line.csv", "--at", "6")
    assert r"\frac{7}{5}" in run("explain", "line.csv", "--exact", "--format", "latex")
    sums = (
        "--n",
        "5",
        "--sum-x",
        "15",
        "--sum-y",
        "22",
        "--sum-xx",
        "55",
        "--sum-xy",
        "76",
        "--sum-yy",
        "110",
    )
    assert "7.4" in run("explain", *sums, "--at", "6")
    figures = ("--n", "10", "--mean-x", "5", "--mean-y", "20", "--sd-x", "2", "--sd-y", "6", "--r", "0.8")
    assert "2.4" in run("explain", *figures, "--format", "markdown")


def test_pictures_and_the_report():
    run(
        "fit",
        GALTON,
        "--plot",
        "p.svg",
        "--residuals",
        "--at",
        "70",
        "--plot-diagnostics",
        "d.png",
        "--report",
        "r.html",
    )
    assert "<svg" in Path("p.svg").read_text()
    assert Path("d.png").read_bytes().startswith(b"\x89PNG")
    assert "0.6463" in Path("r.html").read_text()


def test_groups_windows_and_responses():
    Path("t.csv").write_text("g,x,y,z\nb,1,2,1\nb,2,4,2\na,1,1,1\na,3,7,3\n")
    assert [
        (row["g"], row["coef_x"]) for row in strict("fit", "t.csv", "y ~ x", "--by", "g", "--plot", "g.png")
    ] == [("a", 3), ("b", 2)]
    assert [row["coef_x"] for row in strict("fit", "line.csv", "--window", "2", "--plot", "w.png")] == [
        None,
        2,
        1,
        -1,
        3,
    ]
    assert strict("fit", "line.csv", "--window", "expanding")[-1]["coef_x"] == 1
    run("fit", "t.csv", "~ x", "--responses", "z,y", "--output", "out.parquet")
    assert pl.read_parquet("out.parquet")["coef_x"].to_list() == pytest.approx([1, 30 / 11])
    assert Path("g.png").stat().st_size and Path("w.png").stat().st_size


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (("fit", "wide.csv"), "'c ~ a + b'"),
        (("fit", "absent.csv"), "no file 'absent.csv'"),
        (("fit", "y ~ x", "line.csv"), "file comes first"),
        (("fit", "line.csv", "y ~ z"), "z"),
        (("fit", "line.csv", "y = x"), "~"),
        (("fit", "line.csv", "--degree", "many"), "degree must be"),
        (("fit", "line.csv", "--level", "95"), "level must be"),
        (("fit", "line.csv", "--save", "line.csv"), "also an input"),
        (("fit", "line.csv", "--save", "no/such/m.json"), "Cannot write"),
        (("fit", "line.csv", "--plot", "p.doc"), "png"),
        (("fit", "line.csv", "--firth"), "--logistic"),
        (("fit", "line.csv", "--window", "3", "--save", "m.json"), "--save cannot be used with --window"),
        (("fit", "wide.csv", "c ~ a", "--window", "3", "--cov", "HC1"), "--cov cannot be used"),
        (("fit", "line.csv", "--save", "a.png", "--plot", "./a.png"), "--save and --plot would both write"),
        (("fit", "wide.csv", "c ~ a", "--by", "b", "-o", "a", "--plot", "a"), "would both write"),
        (("fit", "line.csv", "--residuals"), "--residuals goes with --plot"),
        (("fit", "line.csv", "--window", "3", "--level", "0.9"), "--level goes with"),
        (("predict", "m.json", "line.csv", "--level", "0.95"), "--level goes with --interval"),
        (("predict", "m.json", "line.csv", "--weights", "y"), "--weights goes with --interval"),
        (("predict", "line.csv", "line.csv"), "not a saved fitline model"),
        (("explain", "--n", "5", "--r", "0.5"), "--mean-x"),
    ],
)
def test_bad_input_gets_one_message(args, words):
    Path("wide.csv").write_text("a,b,c\n1,2,3\n")
    assert words in refusal(*args)
    assert sorted(os.listdir()) == ["line.csv", "wide.csv"]
    assert Path("line.csv").read_text().startswith("x,y\n")


def test_a_failure_midway_leaves_the_old_output():
    run("fit", "line.csv", "--save", "m.json")
    Path("new.csv").write_text("x\n" + "1\n" * 200_000 + "oops\n2\n")
    Path("out.csv").write_text("old")
    assert "line 200002" in refusal("predict", "m.json", "new.csv", "-o", "out.csv").replace(",", "")
    assert Path("out.csv").read_text() == "old"
    assert len(os.listdir()) == 4


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs Linux's /dev/full")
def test_a_closed_pipe_and_a_full_disk():
    run("fit", "line.csv", "--save", "m.json")
    Path("new.csv").write_text("x\n" + "1\n" * 200_000)
    command = [*COMMAND, "predict", "m.json", "new.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"x,fit\n"
        process.stdout.close()
        assert process.stderr.read() == b""
    with open("/dev/full", "w") as full:
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (
        1,
        "Error: Cannot write the results: No space left on device.\n",
    )
    assert "No space left" in refusal("predict", "m.json", "new.csv", "-o", "/dev/full")


@pytest.mark.skipif(os.name != "posix", reason="sends a POSIX signal")
def test_ctrl_c_stops_at_once():
    def allow_interrupts():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "fit", "-"], **pipes, preexec_fn=allow_interrupts) as process:
        process.stdin.write(
            b"x,y\n" + b"1,2\n" * 500_000
        )  # more than a pipe holds, so the command is reading
        process.send_signal(signal.SIGINT)
        started = time.monotonic()
        process.stdin.close()
        assert (process.wait(30), process.stderr.read()) == (130, b"Interrupted.\n")
        assert time.monotonic() - started < 10


@pytest.mark.parametrize(
    ("text", "xs"),
    [
        ("x\n1,5\n2,5\n", [1.5, 2.5]),
        ("x\n1 000.5\n2 000.5\n", [1000.5, 2000.5]),
        ("x\nname,x\na,3\nb,4\n", [3, 4]),
        ("x\n6\n", [6]),
    ],
)
def test_new_rows_in_a_file_of_one_column(text, xs):
    run("fit", "line.csv", "--save", "m.json")
    Path("new.csv").write_text(text)
    assert [row["fit"] for row in strict("predict", "m.json", "new.csv")] == pytest.approx(
        [1.4 + x for x in xs]
    )


def test_a_file_on_standard_input_is_not_overwritten():
    before = Path("line.csv").read_text()
    with open("line.csv") as given:
        command = [*COMMAND, "fit", "-", "--window", "3", "--output", "line.csv"]
        done = subprocess.run(command, stdin=given, capture_output=True, text=True)
    assert "is also an input" in done.stderr
    assert Path("line.csv").read_text() == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
@pytest.mark.parametrize(
    "line", ["{} --help >/dev/full", "{} fit line.csv >&-", "ulimit -f 4; {} fit line.csv --plot p.pdf"]
)
def test_nowhere_to_write_gives_one_line(line):
    done = subprocess.run(line.format(shlex.join(COMMAND)), shell=True, capture_output=True, text=True)
    assert (done.returncode, done.stderr[:7], done.stderr.count("\n")) == (1, "Error: ", 1)
    assert os.listdir() == ["line.csv"]


def test_ctrl_c_while_compiling(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache"), "FITLINE_JIT": "always"}
    with subprocess.Popen([*COMMAND, "fit", "line.csv"], env=environment, stderr=subprocess.PIPE) as process:
        while not (tmp_path / "cache").exists() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"Interrupted.\n", 130)


def test_a_wrong_picture_name_is_refused_before_anything_is_written():
    assert "p.xyz" in refusal("fit", "line.csv", "--save", "m.json", "--plot", "p.xyz")
    assert not Path("m.json").exists()


def test_predict_loses_no_row_or_column():
    run("fit", "line.csv", "--save", "m.json")
    Path("a.csv").write_text("case,x\nMin,1\nMean,2\nMax,3\n")
    assert [line.split(",")[-1] for line in run("predict", "m.json", "a.csv").split()] == [
        "fit",
        "2.4",
        "3.4",
        "4.4",
    ]
    assert "has the column 'case'" in refusal("predict", "m.json", "line.csv", "a.csv")
    Path("a.jsonl").write_text('{"x": 1}\n' * 20_000 + '{"x": 1, "late": 2}\n')
    assert "'late' first appears far down" in refusal("predict", "m.json", "a.jsonl")
