"""Threads, forks and start-up."""

import multiprocessing
import operator
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import fitline
from fitline.kernels.threads import fold_range

X = np.arange(2_000_000.0)
Y = 3 * X + np.resize([1, -1, -1, 1], len(X))  # the noise is uncorrelated with X, so the slope is exactly 3


def python(code, **environment):
    done = subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("count", [0, 1, 99, 1000])
def test_pieces_cover_the_range_in_order(count):
    pieces = fold_range(count, lambda start, stop: [range(start, stop)], operator.add, fewest=10, most=64)
    assert [item for piece in pieces for item in piece] == list(range(count))
    assert max(map(len, pieces)) <= 64


def test_the_thread_cap_is_obeyed_and_checked(monkeypatch):
    monkeypatch.setenv("FITLINE_THREADS", "1")
    assert fold_range(1000, lambda *_: {threading.get_ident()}, operator.or_, fewest=1, most=9) == {
        threading.get_ident()
    }
    monkeypatch.setenv("FITLINE_THREADS", "many")
    with pytest.raises(fitline.FitlineError, match="FITLINE_THREADS"):
        fitline.fit(X, Y)


def test_an_error_on_another_thread_names_its_row():
    with pytest.raises(fitline.FitlineError, match="infinite in row 1999990"):
        fitline.fit(X, np.where(X == 1_999_990, np.inf, Y))


def test_sixteen_threads_at_once():
    with ThreadPoolExecutor(16) as pool:
        assert list(pool.map(lambda k: fitline.fit(X, k * Y).slope, range(1, 33))) == [
            3 * k for k in range(1, 33)
        ]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", sorted(set(multiprocessing.get_all_start_methods()) - {"forkserver"}))
def test_other_processes_after_the_pool_has_started(method):
    assert fitline.fit(X, Y).slope == 3
    with multiprocessing.get_context(method).Pool(2) as pool:
        halves = pool.starmap_async(
            fitline.fit, [(X[:1_000_000], Y[:1_000_000]), (X[1_000_000:], Y[1_000_000:])]
        )
        assert fitline.merge(halves.get(timeout=120)).slope == 3


def test_numba_is_loaded_only_when_the_work_repays_it():
    code = """
import sys, fitline
print("numpy" in sys.modules)
print(fitline.fit([1, 2, 4], [1, 3, 4]).predict(2).round(4)[0], *map(sys.modules.__contains__, ["numba", "polars"]))
print(fitline.fit(range(999_999), range(999_999)).slope, "numba" in sys.modules)
"""
    assert python(code, FITLINE_JIT="auto") == ["False", "2.3571", "False", "False", "1.0", "True"]


def test_kernels_compile_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    code = "from fitline.kernels.matrices import *; print(added(np.ones((2, 3)), np.ones((2, 3)))[0, 0])"
    nowhere = {
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    assert python(code, **nowhere) == ["4.0"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
def test_a_fork_after_polars_has_run_gives_an_error_and_does_not_hang(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert python((Path(__file__).parents[1] / "forked.py").read_text()) == ["2.0", "2.0", "spawn"]


def test_a_damaged_cache_is_replaced(tmp_path):
    code = "import numpy as np; from fitline.kernels.numbering import *; print(*hash_keys(np.array([7, 9, 7]))[0])"
    for suffix in ("", "nbc", "nbi"):
        for path in tmp_path.rglob(f"*.{suffix}"):
            os.truncate(path, 100)
        assert python(code, FITLINE_JIT="always", NUMBA_CACHE_DIR=str(tmp_path)) == ["0", "1", "0"]
    assert all(path.stat().st_size > 100 for path in tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize("before", ["", "fold()"])
def test_a_thread_that_outlives_the_main_one(before):
    code = f"""
import operator, threading
from fitline.kernels.threads import fold_range
fold = lambda: fold_range(1000, lambda start, stop: stop - start, operator.add, fewest=1, most=9)
{before}
threading.Thread(target=lambda: print(threading.main_thread().join() or fold())).start()
"""
    assert python(code) == ["1000"]
