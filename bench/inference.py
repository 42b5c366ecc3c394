"""Logistic fits, robust errors and diagnostics, each on 1M x 20."""

import numpy as np
import pandas as pd
import polars as pl
import statsmodels.api as sm

import fitline
from bench.common import coefficients, columns, results, table
from bench.harness import Contest, Job

N, WIDTH = 1_000_000, 20


def logistic():
    from glum import GeneralizedLinearRegressor
    from sklearn.linear_model import LogisticRegression

    x, _ = table(N, WIDTH)
    rng = np.random.default_rng(0)
    y = (x @ rng.uniform(-0.5, 0.5, WIDTH) + 0.3 + rng.logistic(size=N) > 0).astype(float)
    models = {
        "scikit-learn": LogisticRegression(C=np.inf),
        "glum": GeneralizedLinearRegressor(family="binomial", alpha=0),
    }
    try:
        from sklearnex.linear_model import LogisticRegression as Accelerated

        models["scikit-learn-intelex"] = Accelerated(C=1e12)
    except ImportError:  # it is built only for x86
        pass
    peers = {name: lambda model=model: coefficients(model.fit(x, y)) for name, model in models.items()}
    # The peers run at their default tolerances, which stop at three or four digits.
    return Contest(lambda: results(fitline.fit_logistic(x, y)), peers, tolerance=5e-3)


def hc3():
    import polars_ds

    x, y = table(N, WIDTH)
    data, _ = columns(x, y)
    frame, with_ones = pl.DataFrame(data), sm.add_constant(x)
    report = polars_ds.lin_reg_report(*list(data)[:-1], target="y", add_bias=True, std_err="hc3")
    peers = {
        "polars-ds": lambda: np.roll(frame.select(report.alias("r")).unnest("r")["hc3_se"].to_numpy(), 1),
        "statsmodels": lambda: sm.OLS(y, with_ones).fit(cov_type="HC3").bse,
    }
    return Contest(lambda: fitline.fit(x, y, cov="HC3").stderr, peers)


def clusters():
    import pyfixest

    x, y = table(N, WIDTH)
    data, formula = columns(x, y)
    firm = np.random.default_rng(0).integers(0, 10_000, N)
    frame, with_ones = pd.DataFrame(data | {"firm": firm}), sm.add_constant(x)
    peers = {
        "pyfixest": lambda: pyfixest.feols(formula, frame, vcov={"CRV1": "firm"}).se(),
        "statsmodels": lambda: sm.OLS(y, with_ones).fit(cov_type="cluster", cov_kwds={"groups": firm}).bse,
    }
    return Contest(lambda: fitline.fit(formula, frame, cluster="firm").stderr, peers)


def diagnostics():
    x, y = table(N, WIDTH)
    ours, theirs = fitline.fit(x, y), sm.OLS(y, sm.add_constant(x)).fit()

    def statsmodels():
        influence = theirs.get_influence()
        return influence.hat_matrix_diag, influence.resid_studentized_internal, influence.cooks_distance[0]

    return Contest(
        lambda: ours.diagnostics().select("leverage", "standardized", "cooks").get_columns(),
        {"statsmodels": statsmodels},
    )


JOBS = [
    Job("logistic with errors, 1M x 20", 2, logistic),
    Job("HC3, 1M x 20", 3, hc3),
    Job("cluster errors, 1M x 20, 10k clusters", 5, clusters),
    Job("diagnostics, 1M x 20", 5, diagnostics),
]
