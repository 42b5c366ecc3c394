"""With an empty cache, work goes on uncompiled while another process builds the kernels."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="these fork, and look in /proc")

# These kernels are the quickest to build.
PRELUDE = """
import os, sys, time
import numpy as np
from fitline.kernels import background, jit, matrices
from fitline.kernels.rowwise import RowFormula

def work_until_compiled():
    while not matrices._ADD_INTO.compiled:
        assert matrices.added(np.ones((2, 9)), np.ones((2, 9)))[0, 0] == 4
    return True

def start_builder():
    while not background._State.builder:
        matrices.added(np.ones((2, 9)), np.ones((2, 9)))
    print(background._State.builder.process.pid, flush=True)
"""
# Numba's trial of each folder fails, even for root.
NOWHERE_TO_WRITE = "import tempfile; tempfile.TemporaryFile = lambda dir: open(dir, 'w')\n"


def python(code, cache, **environment):
    environment = os.environ | {"FITLINE_JIT": "auto", "NUMBA_CACHE_DIR": str(cache)} | environment
    # From 3.12, Python itself warns of a test's own call of os.fork.
    command = [
        sys.executable,
        "-W",
        "error::ResourceWarning",
        "-W",
        "ignore:This process",
        "-c",
        PRELUDE + code,
    ]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120)


def has_ended(process_id, patience):
    deadline = time.monotonic() + patience
    while True:
        try:
            if Path(f"/proc/{process_id}/stat").read_text().split()[2] == "Z":
                return True
        except OSError:
            return True
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)


def test_a_notebook_and_its_fork_end_up_compiled_without_compiling(tmp_path):
    code = """
sys.modules["ipykernel"] = None
background.Order.build_here = None
start_builder()
if not os.fork():
    os._exit(not work_until_compiled())

def scaled_by(factor):
    return RowFormula(lambda x, _, __, ___, ____, _____: (x * factor, x, x))

tripled = scaled_by(3.0)
while not tripled._map.compiled:
    assert tripled((np.ones(1), 0.0, 0.0, 0.0, 0.0), 0.0)[0] == 3
print(work_until_compiled(), os.wait()[1], *tripled((np.ones(1), 0.0, 0.0, 0.0, 0.0), 0.0)[0])
"""
    done = python(code, tmp_path)
    assert done.stdout.split()[1:] == ["True", "0", "3.0"], done.stderr
    assert done.stderr.count("\n") == done.stderr.count("compiling for this processor") == 1


@pytest.mark.parametrize(("ending", "status"), [("", 0), ("os.kill(os.getpid(), 9)", -signal.SIGKILL)])
def test_the_builder_ends_with_its_parent(tmp_path, ending, status):
    done = python(f"start_builder(); {ending}", tmp_path)
    assert (done.returncode, done.stderr) == (status, "")
    assert has_ended(int(done.stdout), patience=30 if ending else 0)
    assert not list(tmp_path.rglob("*.nb*"))


def test_short_processes_that_recur_fill_the_cache(tmp_path):
    python("start_builder()", tmp_path)
    (tally,) = tmp_path.rglob("builds-cut-short")
    tally.write_bytes(tally.read_bytes() * 2)
    python("start_builder()", tmp_path)
    assert len(list(tmp_path.rglob("*.nbc"))) == 1
    assert not tally.exists()


def test_with_nowhere_to_write_a_busy_process_compiles_for_itself(tmp_path):
    code = "jit.SECONDS_TO_BUILD = 0.2; print(work_until_compiled(), background._State.builder)"
    done = python(NOWHERE_TO_WRITE + code, tmp_path)
    assert done.stdout.split() == ["True", "None"], done.stderr


def test_a_cache_that_cannot_be_written_is_still_read(tmp_path):
    python("work_until_compiled()", tmp_path, FITLINE_JIT="always", NUMBA_CACHE_LOCATOR_CLASSES="")
    code = "background.Order.build_here = None; print(work_until_compiled(), background._State.builder)"
    done = python(NOWHERE_TO_WRITE + code, tmp_path, NUMBA_CACHE_LOCATOR_CLASSES="")
    assert done.stdout.split() == ["True", "None"], done.stderr
