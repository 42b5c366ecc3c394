"""Robust, quantile and multinomial fits. Ours include their standard errors."""

import atexit
import shutil
import subprocess
from functools import partial

import numpy as np
from sklearn.linear_model import LogisticRegression

import fitline
from bench.common import results, scratch_folder
from bench.harness import Contest, Job

# Runs once for each line that it is sent, so that neither starting R nor reading the data is timed.
SERVER = """
suppressMessages(library({package}))
all <- matrix(readBin("{path}", "double", {size}), {n})
x <- cbind(1, all[, -1]); y <- all[, 1]; input <- file("stdin", "r")
while (length(readLines(input, 1))) {{ cat(format({call}$coefficients, digits = 17), "\\n"); flush(stdout()) }}
"""


def in_r(package, call, x, y):
    """The peer, by name. There is none if R or the package is not installed."""
    has_r = shutil.which("Rscript")
    if not has_r or subprocess.run(["Rscript", "-e", f"library({package})"], capture_output=True).returncode:
        return {}
    table, path, script = np.vstack([y, x.T]), scratch_folder() / "robust.bin", scratch_folder() / "robust.R"
    table.tofile(path)
    script.write_text(
        SERVER.format(package=package, call=call, path=path.as_posix(), size=table.size, n=len(y))
    )
    r = subprocess.Popen(["Rscript", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
    atexit.register(r.communicate)

    def ask():
        print(file=r.stdin, flush=True)
        return np.array(r.stdout.readline().split(), float)

    return {f"{package}::{call.split('(')[0]}": ask}


def heavy_tailed(n=1_000_000, width=20):
    rng = np.random.default_rng(n + width)
    x = rng.standard_normal((n, width))
    return x, 1 + x @ rng.uniform(0.5, 1.5, width) + rng.standard_t(3, n)


def robust(method):
    """R's MM-estimates are slower than its Huber fit, so that is the peer of both. They agree to sampling error."""
    x, y = heavy_tailed()
    peers = in_r("MASS", "rlm(x, y)", x, y)
    tolerance = 1e-4 if method == "huber" else 2e-3
    return Contest(lambda: results(fitline.fit_robust(x, y, method=method)), peers, tolerance)


def median():
    x, y = heavy_tailed()
    peers = in_r("quantreg", "rq.fit.pfn(x, y)", x, y)
    return Contest(lambda: results(fitline.fit_quantile(x, y)), peers)


def multinomial(n=300_000, width=20, classes=4):
    rng = np.random.default_rng(n + width)
    x = rng.standard_normal((n, width))
    y = (x @ rng.normal(0, 0.3, (width, classes)) + rng.gumbel(size=(n, classes))).argmax(axis=1)
    kinds = {"scikit-learn": LogisticRegression}
    try:
        from sklearnex.linear_model import LogisticRegression as Accelerated

        kinds["scikit-learn-intelex"] = Accelerated
    except ImportError:  # it is built only for x86
        pass

    def theirs(kind):
        model = kind().fit(x, y)
        coef = np.column_stack([model.intercept_, model.coef_])
        return coef[1:] - coef[0]

    # The peers stop short of the optimum, by their default tolerances.
    peers = {name: partial(theirs, kind) for name, kind in kinds.items()}
    return Contest(lambda: results(fitline.fit_logistic(x, y)), peers, tolerance=0.02)


JOBS = [
    Job("Huber, 1M x 20", 5, partial(robust, "huber")),
    Job("MM, 1M x 20", 2, partial(robust, "mm")),
    Job("median regression, 1M x 20", 2, median),
    Job("multinomial, 300k x 20, 4 classes", 2, multinomial),
]
