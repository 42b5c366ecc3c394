"""A forked worker fits, or says why it cannot. It never hangs."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")

FIT_IN_A_WORKER = """
import multiprocessing

def work():
    import fitline
    fitline.forking._SECONDS_FOR_TRIAL = {patience}
    try:
        return fitline.fit("y ~ x", "t.csv").slope
    except fitline.FitlineError as error:
        return "spawn" if "spawn" in str(error) else str(error)

with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(work).get(60))
"""
SCHEMA = "pl.LazyFrame({'a': [1]}).select(pl.col('a') + 1).collect_schema()"


@pytest.mark.parametrize(
    ("in_parent", "expected"),
    [
        (f"import fitline, polars as pl; {SCHEMA}", "spawn"),
        (f"import polars as pl; {SCHEMA}", "spawn"),
        ("import polars as pl; pl.read_csv('t.csv')", "spawn"),
        ("import polars as pl; pl.Series([1, 2]).unique().sort()", "spawn"),
        ("import polars", "2.0"),
    ],
)
def test_a_file_in_a_forked_worker(tmp_path, in_parent, expected):
    (tmp_path / "t.csv").write_text("x,y\n" + "1,2\n2,4\n4,8\n" * 10_000)
    code = in_parent + FIT_IN_A_WORKER.format(patience=0.3 if expected == "spawn" else 50)
    environment = os.environ | {"FITLINE_JIT": "never"}
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert done.stdout.strip() == expected, done.stderr
