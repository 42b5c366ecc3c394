"""Whole processes on a small job, where loading libraries is nearly all the time."""

import os
import subprocess
import sys
import tempfile
from functools import partial

from bench.common import scratch_folder
from bench.files import as_command, our_command, saved
from bench.harness import Contest, Job

AS_INSTALLED = os.environ | {"FITLINE_JIT": "auto"}


def first_run():
    def with_nothing_compiled():
        cache = {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=scratch_folder())}
        return our_command(*saved(100, 5, "csv"), env=AS_INSTALLED | cache)

    return Contest(with_nothing_compiled, as_command(100, "csv").peers)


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
