"""Run with an empty kernel cache: `python -m bench.first_day MODEL ROWS` repeats a fit until it is compiled.

Prints the longest call, and the time until then, in seconds. The first call includes fitline's imports.
"""

import sys
import time

import numpy as np

import fitline

# A process that has run nothing uncompiled for this long has all the kernels that it needs.
SECONDS_COMPILED = 1.0


def fits(n):
    rng = np.random.default_rng(n)
    x, noise = rng.normal(size=(2, n))
    y, groups = x + noise, rng.integers(50, size=n)
    data = {"x": x, "y": y, "g": np.char.add("g", groups.astype(str))}
    return {
        "line": lambda: fitline.fit(x, y).stderr,
        "factor": lambda: fitline.fit("y ~ x + g", data).stderr,
        "logistic": lambda: fitline.fit_logistic(x, y > 0).stderr,
        "groups": lambda: fitline.fit_groups(x, y, by=groups),
    }


def main(fit):
    from fitline.kernels import jit

    started = last_uncompiled = time.perf_counter()
    longest = 0.0
    while time.perf_counter() < last_uncompiled + SECONDS_COMPILED:
        before, spent = time.perf_counter(), jit.choice.spent
        fit()
        longest = max(longest, time.perf_counter() - before)
        if jit.choice.spent > spent:
            last_uncompiled = time.perf_counter()
    print(longest, last_uncompiled - started)


if __name__ == "__main__":
    main(fits(int(sys.argv[2]))[sys.argv[1]])
