"""Parquet parts on a local Dask cluster. This group runs last, since its workers stay up until the end."""

import atexit

import dask.dataframe as dd
import polars as pl
from distributed import Client

import fitline
from bench.common import columns, scratch_folder, table
from bench.files import mean_response
from bench.harness import Contest, Job


def on_dask():
    client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
    atexit.register(client.shutdown)
    for part in range(50):
        data, formula = columns(*table(2_000_000 + part - 25 + (part >= 25), 9))
        pl.DataFrame(data).write_parquet(scratch_folder() / f"part{part}.parquet", compression="snappy")
    frame = dd.read_parquet(sorted(scratch_folder().glob("part*.parquet")))
    means = frame.sum().compute().to_numpy() / 1e8
    return Contest(
        lambda: mean_response(fitline.fit(formula, frame), means),
        {"Dask, only summing": lambda: frame.sum().compute()["y"] / 1e8},
    )


JOBS = [Job("Dask, two workers, 100M x 10 in Parquet", 0.77, on_dask)]
