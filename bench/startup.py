"""Whole processes on a small job, where loading libraries is nearly all the time, and with nothing compiled yet."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial

from bench.common import scratch_folder
from bench.files import as_command, our_command, saved
from bench.harness import Contest, Job

AS_INSTALLED = os.environ | {"FITLINE_JIT": "auto"}


def empty_cache():
    return AS_INSTALLED | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=scratch_folder())}


def first_run():
    peers = as_command(100, "csv").peers
    return Contest(lambda: our_command(*saved(100, 5, "csv"), env=empty_cache()), peers)


def longest_call(model, n):
    command = [sys.executable, "-m", "bench.first_day", model, str(n)]
    return float(subprocess.check_output(command, env=empty_cache()).split()[0])


def compiling(*arguments):
    started = time.perf_counter()
    subprocess.check_output([sys.executable, *arguments], env=empty_cache() | {"FITLINE_JIT": "always"})
    return time.perf_counter() - started


def starting(*arguments):
    def status(*arguments):
        return subprocess.run([sys.executable, *arguments], capture_output=True, env=AS_INSTALLED).returncode

    return Contest(partial(status, *arguments), {"import numpy": partial(status, "-c", "import numpy")})


JOBS = [
    Job("command, 100 rows", 3, partial(as_command, 100, "csv", env=AS_INSTALLED)),
    Job("command, 100 rows, nothing compiled yet", 3, first_run),
    Job("fitline --help", 1, partial(starting, "-m", "fitline", "--help")),
    Job("import fitline", 1, partial(starting, "-c", "import fitline")),
]

# Waits that have no peer: a name, the most seconds that we mean it to take, and how to measure it.
WAITS = [
    (f"nothing compiled yet, longest call: {model}, {n:,} rows", limit, partial(longest_call, model, n))
    for n, limit in [(500, 1), (200_000, 4)]
    for model in ("line", "factor", "logistic", "groups")
] + [
    (
        "compiling a line's kernels",
        8,
        partial(compiling, "-c", "import fitline; fitline.fit([1, 2], [1, 3])"),
    ),
    ("fitline warm", 60, partial(compiling, "-m", "fitline", "warm")),
]
