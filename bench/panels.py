"""Absorbed effects on 2M rows: 200,000 workers, 8,700 firms and 10 years, with errors clustered by worker."""

import atexit
import shutil
import subprocess
import warnings
from functools import partial

import numpy as np
import pandas as pd

import fitline
from bench.common import results, scratch_folder
from bench.harness import Contest, Job
from fitline.kernels.threads import thread_count

WORKERS, FIRMS, YEARS = 200_000, 8_700, 10
NEARBY = 20  # how far along the row of firms a worker moves in the tangled panel

# Reads the table once, and then fits each time that it is sent a line.
FIXEST = """
args <- commandArgs(trailingOnly = TRUE)
suppressMessages(library(fixest))
d <- read.csv(args[1])
requests <- file("stdin", "r")
while (length(readLines(requests, 1))) {
  m <- get(args[2])(as.formula(args[3]), d, cluster = ~worker, nthreads = as.integer(args[4]), notes = FALSE)
  cat(sprintf("%.17g", c(coef(m), se(m))), "\\n")
}
"""


def panel(tangled=False):
    """Each worker has a new firm each year; or if `tangled`, 5% of them move each year, to a nearby one."""
    rng, shape = np.random.default_rng(0), (WORKERS, YEARS)
    firm = rng.integers(0, FIRMS, shape)
    if tangled:
        moves = rng.integers(-NEARBY, NEARBY + 1, shape) * (rng.random(shape) < 0.05)
        firm = (firm[:, :1] + moves.cumsum(axis=1)) % FIRMS
    worker, year = np.indices(shape)
    d = pd.DataFrame({"worker": worker.ravel(), "firm": firm.ravel(), "year": year.ravel()})
    effects = sum(rng.normal(size=d[name].max() + 1)[d[name]] for name in d)
    d["x1"], d["x2"] = effects / 2 + rng.normal(size=(2, len(d)))
    d["y"] = d["x1"] - d["x2"] / 2 + effects + rng.normal(size=len(d))
    return d.assign(count=rng.poisson(np.exp(0.3 * d["x1"] - 0.2 * d["x2"] + effects / 3)))


def fixest(function, formula, d):
    """Timed from here, but in a process that already has the table."""
    d.to_csv(path := scratch_folder() / "panel.csv", index=False)
    (script := scratch_folder() / "fixest.R").write_text(FIXEST)
    command = ["Rscript", script, path, function, formula, str(thread_count())]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(process.kill)

    def call():
        print(file=process.stdin, flush=True)
        return list(map(float, process.stdout.readline().split()))

    return call


def has_fixest():
    check = ["Rscript", "-e", "library(fixest)"]
    return shutil.which("Rscript") and not subprocess.run(check, capture_output=True).returncode


def contest(formula, *, tangled=False, poisson=False):
    import pyfixest

    d, function = panel(tangled), "fepois" if poisson else "feols"

    def theirs(demeaner):
        with warnings.catch_warnings(action="ignore"):
            m = getattr(pyfixest, function)(formula, d, vcov={"CRV1": "worker"}, demeaner=demeaner)
        return m.coef(), m.se()

    demeaners = {
        "pyfixest (Rust)": pyfixest.MapDemeaner(backend="rust", fixef_maxiter=100_000),
        "pyfixest (Numba)": pyfixest.MapDemeaner(backend="numba", fixef_maxiter=100_000),
        "pyfixest (LSMR)": pyfixest.LsmrDemeaner(),
    }
    if tangled:  # alternating projections take minutes here
        demeaners = {"pyfixest (LSMR)": demeaners["pyfixest (LSMR)"]}
    peers = {name: partial(theirs, demeaner) for name, demeaner in demeaners.items()}
    if has_fixest():
        peers["fixest"] = fixest(function, formula, d)
    ours = partial(fitline.fit_glm, family="poisson") if poisson else fitline.fit
    # The peers run at their default tolerances.
    return Contest(lambda: results(ours(formula, d, cluster="worker")), peers, tolerance=1e-4)


THREE = "y ~ x1 + x2 | worker + firm + year"
JOBS = [
    Job("panel, worker + year", 3, partial(contest, "y ~ x1 + x2 | worker + year")),
    Job("panel, worker + firm + year, well mixed", 3, partial(contest, THREE)),
    Job("panel, worker + firm + year, few movers", 4, partial(contest, THREE, tangled=True)),
    Job(
        "panel, Poisson, worker + year", 3, partial(contest, "count ~ x1 + x2 | worker + year", poisson=True)
    ),
]
