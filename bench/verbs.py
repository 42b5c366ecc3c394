"""What is asked of a fit once it is made, and the verbs on small tables."""

import io
import pickle
from functools import partial

import numpy as np
import pandas as pd
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.figure import Figure

import fitline
from bench import many
from bench.common import array_peers, columns, linear_regressions, results, scratch_folder, table
from bench.harness import Contest, Job, at_each_size
from fitline.show.figures import headless

SMALL = ["100", "10k"]


def predicting(n):
    x, y = table(1000, 7)
    new, ours = table(n, 7)[0], fitline.fit(x, y)
    peers = {name: partial(kind().fit(x, y).predict, new) for name, kind in linear_regressions().items()}
    peers["statsmodels"] = partial(
        sm.OLS(y, sm.add_constant(x)).fit().predict, np.column_stack([np.ones(n), new])
    )
    return Contest(lambda: ours.predict(new), peers)


def method(n, ours, theirs):
    """Something asked of a fit that has been made, by us and by statsmodels."""
    data, formula = columns(*table(n, 3))
    frame = pd.DataFrame(data)
    mine, other = fitline.fit(formula, frame), smf.ols(formula, frame).fit()
    return Contest(lambda: ours(mine, frame), {"statsmodels": lambda: theirs(other, frame)})


def their_checks(fit, _):
    from statsmodels.stats import diagnostic, stattools

    return (
        diagnostic.linear_reset(fit, 3, use_f=True).fvalue,
        diagnostic.het_breuschpagan(fit.resid, fit.model.exog)[0],
        stattools.durbin_watson(fit.resid),
        stattools.jarque_bera(fit.resid)[0],
        fit.get_influence().cooks_distance[0].max(),
    )


def their_vif(fit, _):
    from statsmodels.stats.outliers_influence import variance_inflation_factor

    return [variance_inflation_factor(fit.model.exog, column) for column in (1, 2, 3)]


METHODS = {
    "predict_interval": (
        lambda m, frame: m.predict_interval(frame)["upper"],
        lambda fit, frame: fit.get_prediction(frame).conf_int(obs=True)[:, 1],
    ),
    "residuals": (lambda m, _: m.residuals(), lambda fit, _: fit.model.endog - fit.model.predict(fit.params)),
    "diagnostics": (
        lambda m, _: m.diagnostics()["cooks"],
        lambda fit, _: fit.get_influence().cooks_distance[0],
    ),
    "check": (lambda m, _: [finding.statistic for finding in m.check()][:5], their_checks),
    "anova": (lambda m, _: m.anova(2)["f"], lambda fit, _: sm.stats.anova_lm(fit, typ=2)["F"]),
    "vif": (lambda m, _: m.vif()["vif"], their_vif),
    "test": (lambda m, _: m.test("x0 = x1").statistic, lambda fit, _: fit.f_test("x0 = x1").fvalue),
    "print": (lambda m, _: "x2" in str(m), lambda fit, _: "x2" in str(fit.summary())),
}


def updating(n):
    x, y = table(n, 3)
    half, first = n // 2, fitline.fit(x[: n // 2], y[: n // 2])
    peers = {f"{name}, all rows again": call for name, call in array_peers(x, y).items()}
    return Contest(lambda: results(first.update(x[half:], y[half:])), peers)


def reversing(n):
    x, y = table(n, 1)
    m = fitline.fit(x, y)
    return Contest(lambda: results(m.reverse()), {"numpy.polyfit": lambda: np.polyfit(y, x, 1)[::-1]})


def comparing(n):
    x, y = table(n, 3)
    data, formula = columns(x, y)
    small, large = fitline.fit("y ~ x0", data), fitline.fit(formula, data)
    theirs = [sm.OLS(y, sm.add_constant(part)).fit() for part in (x, x[:, :1])]
    return Contest(
        lambda: fitline.compare(small, large).statistic,
        {"statsmodels": lambda: theirs[0].compare_f_test(theirs[1])[0]},
    )


def logistic(n):
    x, y = table(n, 3)
    y = y > 1
    peer = {
        "statsmodels": lambda: (lambda fit: (fit.params, fit.bse))(
            sm.Logit(y, sm.add_constant(x)).fit(disp=0)
        )
    }
    return Contest(lambda: results(fitline.fit_logistic(x, y)), peer)


def saving():
    x, y = table(1000, 7)
    path, ours, theirs = scratch_folder() / "model", fitline.fit(x, y), sm.OLS(y, sm.add_constant(x)).fit()

    def as_json():
        ours.save(path)
        return fitline.load(path).coef

    def as_pickle():
        path.write_bytes(pickle.dumps(theirs))
        return pickle.loads(path.read_bytes()).params

    return Contest(as_json, {"statsmodels, as a pickle": as_pickle})


def drawn(draw):
    with headless():
        np.ravel(draw())[0].figure.savefig(picture := io.BytesIO(), format="png")
    return picture.getvalue().startswith(b"\x89PNG")


def plotting(n):
    x, y = table(n, 1)
    m = fitline.fit(x, y)

    def by_hand():
        ax, ends = Figure(layout="constrained").subplots(), np.array([x.min(), x.max()])
        ax.plot(x, y, ".", ends, m.predict(ends))
        return ax

    return Contest(partial(drawn, m.plot), {"matplotlib, without bands": partial(drawn, by_hand)})


def alone(n, call):
    """For what no Python peer does."""
    x, y = table(n, 1)
    return Contest(partial(call, fitline.fit(x, y), x, y), {}, answer=lambda _: 0)


WITHOUT_PEER = {
    "calibrate": lambda m, _, y: m.calibrate(y),
    "deming, with its intervals": lambda m, *_: m.deming(),
    "mse_of": lambda m, *_: m.mse_of(1, 0),
    "merge": lambda m, *_: fitline.merge([m, m]),
    "explain": lambda m, *_: str(m.explain()),
    "degree auto": lambda _, x, y: fitline.fit(x, y, degree="auto"),
    "ridge auto": lambda _, x, y: fitline.fit(x, y, ridge="auto"),
    "plot_diagnostics": lambda m, *_: drawn(m.plot_diagnostics),
    "report": lambda m, *_: m.report(scratch_folder() / "report.html"),
}

JOBS = [
    *at_each_size("update x 3", updating),
    Job("predict x 7, 1 row", 2, partial(predicting, 1)),
    *at_each_size("predict x 7", predicting, ["10k", "10M"]),
    *(
        job
        for name, (ours, theirs) in METHODS.items()
        for job in at_each_size(name, method, ours=ours, theirs=theirs)
    ),
    *at_each_size("reverse", reversing),
    *at_each_size("compare", comparing, ["10k"]),
    *at_each_size("fit_logistic x 3", logistic, SMALL),
    *at_each_size("line per group, 10 groups", partial(many.line_per_group, n_groups=10), SMALL),
    *at_each_size("rolling line", many.rolling_line, ["10k"]),
    *at_each_size("10 responses", partial(many.many_responses, n_responses=10), SMALL),
    Job("save and load", 2, saving),
    *at_each_size("plot", plotting),
    *(
        job
        for name, call in WITHOUT_PEER.items()
        for job in at_each_size(name, alone, ["100", "10M"], call=call)
    ),
]
