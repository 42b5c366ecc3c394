import operator
import os
import signal

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from cluster import cluster  # noqa: F401
from sources.reading import read

from fitline.errors import DataError
from fitline.sources import from_arrays, open_source, with_columns

# ruff: noqa: F811

FRAME = pd.DataFrame({"x": np.arange(40) / 4, "g": list("aaaaaaaaab" * 3 + "cccccccccc"), "n": np.arange(40)})


def where_it_ran(source):
    return source.fold({"x": "auto"}, lambda batch: {(os.getpid(), batch.threaded)}, operator.or_)


def test_a_frame_is_folded_in_order_on_the_workers(cluster):
    frame = dd.from_pandas(FRAME, npartitions=20)
    frame = frame[frame.n > 5].astype({"g": "category"})
    with cluster.client():
        source = open_source(frame)
        assert read(source) == FRAME[FRAME.n > 5].to_dict("list")
        assert where_it_ran(source) <= {(worker.pid, False) for worker in cluster.workers}


def test_a_bad_cell_on_a_worker_is_named(cluster):
    frame = dd.from_pandas(pd.DataFrame({"x": ["1", "2", "3", "oops"]}), npartitions=2)
    with pytest.raises(DataError, match=r"'oops' at row 1 .* of partition 1"):
        read(open_source(frame, scheduler=cluster.address))


def test_files_are_read_on_the_workers(cluster, tmp_path):
    for number in range(11):
        FRAME[4 * number : 4 * number + 4].to_csv(tmp_path / f"part-{number}.csv", index=False)
        FRAME[4 * number : 4 * number + 4].to_parquet(tmp_path / f"part-{number}.parquet", index=False)
    for pattern in ("*.csv", "*.parquet"):
        source = open_source(tmp_path / pattern, scheduler=cluster.address, progress=lambda *_: None)
        assert read(source) == FRAME.to_dict("list")
        assert where_it_ran(source) <= {(worker.pid, False) for worker in cluster.workers}


def test_arrays_are_cut_at_the_same_rows():
    x = np.arange(20.0).reshape(10, 2)
    source = from_arrays(da.from_array(x, chunks=(3, 1)), da.from_array(x[:, 0] + 1, chunks=4))
    source = with_columns(source, {"w": list(range(10)), "one": 1})
    expected = {"x1": x[:, 0], "x2": x[:, 1], "y": x[:, 0] + 1, "w": np.arange(10), "one": np.ones(10)}
    assert not source.named
    assert read(source) == {name: values.tolist() for name, values in expected.items()}
    assert [batch.n_rows for batch in source.batches({"y": "auto"})] == [3, 3, 3, 1]
    with pytest.raises(DataError, match="line up"):
        from_arrays(da.from_array(x, chunks=3), np.ones(9))


def test_frames_and_series_serve_as_arrays():
    frame = dd.from_pandas(FRAME, npartitions=3)
    assert read(from_arrays(frame[["x", "g"]], frame.n)) == FRAME.to_dict("list")


def test_batches_are_told_where_they_start():
    for data in (dd.from_pandas(FRAME, npartitions=3), [FRAME[:14], FRAME[14:27], FRAME[27:]]):
        starts = open_source(data).fold_numbered({"n": "auto"}, lambda _, start: [start], operator.add)
        assert starts == [0, 14, 27]


def test_a_worker_killed_mid_fold_loses_no_row(cluster, tmp_path):
    """Last in this file, since it leaves the cluster a worker short."""
    marker, workers = tmp_path / "killed", [worker.pid for worker in cluster.workers]

    def summarise(batch):
        numbers = batch.columns["n"].values.tolist()
        if 20 in numbers and not marker.exists() and os.getpid() in workers:
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return numbers

    source = open_source(dd.from_pandas(FRAME, npartitions=10), scheduler=cluster.address)
    assert source.fold({"n": "auto"}, summarise, operator.add) == list(range(40))
    assert marker.exists()
