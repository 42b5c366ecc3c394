"""Large, gappy and wide files, in this process and as a command."""

import json
import subprocess
import sys
from functools import cache, partial

import numpy as np
import polars as pl

import fitline
from bench.common import columns, scratch_folder, table
from bench.harness import Contest, Job

STATSMODELS = """
import sys, pandas, statsmodels.formula.api as smf
read = pandas.read_csv if sys.argv[1].endswith(".csv") else pandas.read_parquet
fit = smf.ols(sys.argv[2], read(sys.argv[1])).fit()
fit.summary()
print(fit.params.tolist())
"""


@cache
def saved(n, width, suffix):
    data, formula = columns(*table(n, width))
    frame, path = pl.DataFrame(data).select(pl.all().round(6)), scratch_folder() / f"{n}x{width}.{suffix}"
    getattr(frame, f"write_{suffix}")(path)
    return path, formula


def output(*command, **options):
    return json.loads(subprocess.run(command, capture_output=True, check=True, **options).stdout)


def our_command(path, formula, **options):
    terms = output(sys.executable, "-m", "fitline", "fit", path, formula, "--json", **options)["terms"]
    return [term["coef"] for term in terms]


def mean_response(m, means):
    """A fit passes through the means, so a peer that only sums the columns can still check it."""
    return m.coef @ np.append(1, means[:-1])


def in_process(suffix):
    path, formula = saved(10_000_000, 5, suffix)

    def read_and_sum():
        return np.ravel(getattr(pl, f"scan_{suffix}")(path).sum().collect()) / 10_000_000

    means = read_and_sum()
    return Contest(
        lambda: mean_response(fitline.fit(formula, path), means),
        {"polars, only summing": lambda: read_and_sum()[-1]},
    )


def as_command(n, suffix, **options):
    path, formula = saved(n, 5, suffix)
    peer = partial(output, sys.executable, "-c", STATSMODELS, path, formula)
    return Contest(partial(our_command, path, formula, **options), {"pandas + statsmodels": peer})


def with_blank_lines():
    path, formula = saved(2_000_000, 5, "csv")
    lines, gappy = path.read_bytes().splitlines(keepends=True), path.with_stem("gappy")
    gappy.write_bytes(
        b"\n".join(b"".join(lines[start : start + 1000]) for start in range(0, len(lines), 1000))
    )
    return Contest(
        lambda: fitline.fit(formula, gappy).coef,
        {"fitline, without them": lambda: fitline.fit(formula, path).coef},
    )


def ten_times_as_wide():
    """The same rows and fitted columns, with 2,000 and with 20,000 columns in all."""
    data, formula = columns(*table(200, 5))
    spare = np.random.default_rng(0).normal(size=(200, 20_000 - len(data)))
    frame = pl.DataFrame(data).hstack(pl.DataFrame(spare))
    wide, narrow = scratch_folder() / "wide.csv", scratch_folder() / "narrow.csv"
    frame.write_csv(wide, float_precision=6)
    frame[:, :2000].write_csv(narrow, float_precision=6)

    def ten_narrow_fits():
        return np.mean([fitline.fit(formula, narrow).coef for _ in range(10)], axis=0)

    return Contest(lambda: fitline.fit(formula, wide).coef, {"fitline, 2,000 columns x 10": ten_narrow_fits})


# Taking at most 1.3 times as long as a peer that does less is a ratio of 0.77.
JOBS = [
    Job("CSV, 10M x 6", 0.77, partial(in_process, "csv")),
    Job("Parquet, 10M x 6", 0.77, partial(in_process, "parquet")),
    Job("command, CSV, 10M x 6", 5, partial(as_command, 10_000_000, "csv")),
    Job("command, Parquet, 10M x 6", 4, partial(as_command, 10_000_000, "parquet")),
    Job("CSV, 2M x 6, a blank line every 1,000 rows", 0.5, with_blank_lines),
    Job("CSV, 200 x 20,000", 0.77, ten_times_as_wide),
]
