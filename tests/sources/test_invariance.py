"""However the same rows are stored, cut up or surrounded, no number changes."""

import datetime as dt
import random

import dask.dataframe as dd
import duckdb
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import fitline

N_ROWS = 60
LABELS = [
    ["none", "low", "high"],
    ["true", "false", "unknown"],
    ["None", "1", "b"],
    ["1.1", "2.5", "1.10"],
    ["7", "8", "007"],
    ["037833100", "594918104", "38259P508"],
    ["-", "+", "++"],
    ["2024-01-05", "2024-01-06", "soon"],
    ["Ω", "Δt", "é"],
]


def grouped(value, marks):
    text = f"{value:,.2f}".removesuffix(".00")
    return text.translate(str.maketrans(",.", marks))


def day(value, layout):
    return (dt.date(1970, 1, 1) + dt.timedelta(value)).strftime(layout)


# How a value is written; values that could be misread alone; and one that settles the reading.
NUMBERS = [
    (lambda value: grouped(value, ".,"), [1400, 2500, 12_000, 7], 1100.25),
    (lambda value: "$" + grouped(value, ",."), [1400, 2500, 12_000, 7], 1100.25),
    (lambda value: f"{value:.3f}", [1, 1.25, 2.5, 14.125], 0.5),
    (lambda value: f"{value}%", [5, 8, 12, 0], 2.5),
    (lambda value: day(value, "%d/%m/%Y"), [19_724, 19_755, 19_787, 19_790], 19_740),
    (lambda value: day(value, "%m/%d/%y"), [19_724, 19_755, 19_787, 19_790], 19_740),
]
UNUSED = ["192.168.100.101", "2,5", "1.234", "13/01/2024", "NA", "5%"]


def awkward_table(rng, number, labels):
    """The table as text, and the design matrix that it stands for. What decides a reading comes anywhere."""
    write, doubtful, deciding = number
    x = rng.choices(doubtful, k=N_ROWS)
    g = [labels[row % 2] for row in range(N_ROWS)]
    x[rng.randrange(N_ROWS)], g[rng.randrange(N_ROWS)] = deciding, labels[2]
    columns = {
        "x": list(map(write, x)),
        "g": g,
        "y": [rng.gauss(0, 1) for _ in x],
        "unused": [rng.choice(UNUSED)] * N_ROWS,
    }
    design = np.column_stack([x, *(np.array(g) == label for label in labels)])
    return pl.DataFrame(columns).select(rng.sample(list(columns), 4)), design


def containers(frame, rng, folder):
    cuts = [0, *sorted(rng.sample(range(1, N_ROWS), 2)), N_ROWS]
    parts = [frame[start:stop].select(rng.sample(frame.columns, 4)) for start, stop in zip(cuts, cuts[1:])]  # noqa: B905, RUF007
    for number, part in enumerate(parts):
        part.write_csv(folder / f"part-{number}.csv")
        part.write_parquet(folder / f"part-{number}.parquet")
    frame.write_csv(folder / "whole.txt", separator=rng.choice(",;\t"))
    frame.write_ndjson(folder / "whole.jsonl")
    yield from (frame, frame.to_dict(as_series=False), frame.to_pandas(), frame.to_arrow(), frame.lazy())
    yield from (parts, iter(parts), duckdb.from_arrow(frame.to_arrow()))
    yield from (folder / name for name in ("*.csv", "*.parquet", "whole.txt", "whole.jsonl"))
    yield dd.from_pandas(frame.to_pandas(), npartitions=3)


@pytest.mark.usefixtures("tiny_blocks")
@pytest.mark.filterwarnings("ignore::fitline.FitlineWarning")
@pytest.mark.parametrize("seed", range(len(LABELS)))
def test_no_number_changes(tmp_path, seed):
    rng = random.Random(seed)
    frame, design = awkward_table(rng, NUMBERS[seed % len(NUMBERS)], LABELS[seed % len(LABELS)])
    coef = np.linalg.lstsq(design, frame["y"].to_numpy())[0]
    for data in containers(frame, rng, tmp_path):
        model = fitline.fit("y ~ x + C(g)", data)
        assert (model.n, model.coef[1]) == (N_ROWS, pytest.approx(coef[0], rel=1e-6)), data
        assert_allclose(model.predict(frame), design @ coef, atol=1e-7, err_msg=str(data))
        row = rng.randrange(N_ROWS)
        frame[row].write_csv(tmp_path / "row.txt")
        for alone in (frame[row], tmp_path / "row.txt"):
            assert_allclose(model.predict(alone), design[row] @ coef, atol=1e-7, err_msg=str(data))
