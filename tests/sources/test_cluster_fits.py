"""Fits on real Dask workers equal those on one machine."""

import json
import time

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from cluster import cluster, running_cluster  # noqa: F401

import fitline
from fitline.cli import main

rng = np.random.default_rng(0)
FRAME = pd.DataFrame({"x": rng.normal(size=3000) + 1e6, "g": np.repeat(["c", "a", "b"], 1000)})
FRAME = FRAME.assign(
    y=FRAME.x + rng.normal(size=3000), won=rng.random(3000) < 0.4, k=rng.integers(0, 30, 3000)
)
# Only some parts hold each level, and two are empty.
PARTS = [FRAME[a:b] for a, b in [(0, 0), (0, 700), (700, 1500), (1500, 1500), (1500, 2999), (2999, 3000)]]


def assert_same(a, b):
    assert (a.names, a.n) == (b.names, b.n)
    np.testing.assert_allclose([a.coef, a.stderr], [b.coef, b.stderr], rtol=1e-10)


@pytest.mark.parametrize(
    ("verb", "formula", "options"),
    [
        (fitline.fit, "y ~ poly(x, 2) + g", {}),
        (fitline.fit, "x ~ I(2 * x) + k", {}),
        (fitline.fit, "y ~ x * g", {"cov": "HC3"}),
        (fitline.fit, "y ~ x", {"cov": "HAC"}),
        (fitline.fit, "y ~ x", {"cluster": ["k", "g"]}),
        (fitline.fit_logistic, "won ~ x + g", {"cluster": "k"}),
    ],
)
def test_a_dask_frame(cluster, verb, formula, options):  # noqa: F811
    with cluster.client():
        found = verb(formula, dd.from_map(lambda part: part, PARTS, meta=FRAME[:0]), **options)
    assert_same(found, verb(formula, FRAME, **options))


def test_checks_and_dask_arrays(cluster):  # noqa: F811
    frame = dd.from_pandas(FRAME, npartitions=4)
    with cluster.client():
        checks = fitline.fit("y ~ x", frame).check().table()
        found = fitline.fit(
            frame[["x", "k"]].to_dask_array(lengths=True), frame.y.to_dask_array(lengths=True)
        )
    np.testing.assert_allclose(
        checks["statistic"], fitline.fit("y ~ x", FRAME).check().table()["statistic"], rtol=1e-7
    )
    assert_same(found, fitline.fit(FRAME[["x", "k"]].to_numpy(), FRAME.y.to_numpy()))


def test_the_command_on_a_scheduler(cluster, tmp_path):  # noqa: F811
    for number, part in enumerate(PARTS):
        part.to_parquet(tmp_path / f"{number}.parquet")
    arguments = ["fit", str(tmp_path / "*.parquet"), "y ~ x + g", "--scheduler", cluster.address, "--json"]
    terms = json.loads(CliRunner().invoke(main, arguments, catch_exceptions=False).stdout)["terms"]
    np.testing.assert_allclose(
        [term["coef"] for term in terms], fitline.fit("y ~ x + g", FRAME).coef, rtol=1e-13
    )


def test_a_worker_killed_mid_fit_loses_no_row(tmp_path):
    marker = str(tmp_path / "killed")

    def part_or_death(number):
        import os

        time.sleep(0.05)
        if number == 13 and not os.path.exists(marker):
            open(marker, "w").close()
            os._exit(1)
        return parts[number]

    parts = [FRAME[start : start + 150] for start in range(0, 3000, 150)]
    with running_cluster(tmp_path) as running, running.client():
        frame = dd.from_delayed([dask.delayed(part_or_death)(number) for number in range(20)], meta=FRAME[:0])
        found = fitline.fit("y ~ x + g", frame)
    assert (tmp_path / "killed").exists()
    assert_same(found, fitline.fit("y ~ x + g", FRAME))


def test_frames_that_dask_would_cut_anew(tmp_path):
    wide = FRAME.assign(**{f"unused{number}": 0.5 for number in range(9)})
    dd.from_pandas(wide, npartitions=8).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    for change in (lambda f: f[f.k > 9], lambda f: f.assign(x=f.x * 2), lambda f: f.sort_values("k")):
        assert_same(fitline.fit("y ~ x", change(frame)), fitline.fit("y ~ x", change(wide)))
    assert_same(*(fitline.fit(f[["x", "k"]], f.y, weights=f.k + 1) for f in (frame, wide)))
