"""A fit's summary: its equation, its table of terms, its statistics and its notes."""

from __future__ import annotations

import math

import numpy as np

from fitline.estimators.glm.logistic import LogisticResults
from fitline.inference.estimates import Estimates
from fitline.inference.linear import LinearResults
from fitline.moments.solution import PROMISED_DIGITS
from fitline.show.text import aligned, number, p_value, printable, wrapped

TERMS_IN_EQUATION = 8
TERMS_IN_TABLE = 100


def summary_text(fit: Estimates, most_terms: int | None = TERMS_IN_TABLE, level: float = 0.95) -> str:
    header, *rows = term_table(fit, level)
    shown = rows[:most_terms]
    table = aligned([header, *shown])
    if len(shown) < len(rows):
        table.append(f"... and {len(rows) - len(shown):,} more terms; table() has them all")
    blocks = [[printable(equation(fit))], table, ["   ".join(map(stated, line)) for line in statistics(fit)]]
    if isinstance(fit, LinearResults) and fit.degree_trials:
        blocks.append(aligned(degree_table(fit), n_left=0))
    if notes := fit.notes:
        blocks.append([line for note in notes for line in wrapped(note, "- ", "  ")])
    return "\n\n".join("\n".join(block) for block in blocks)


def stated(statistic: tuple[str, str]) -> str:
    name, value = statistic
    return f"{name} < {value[1:]}" if value.startswith("<") else f"{name} = {value}"


def equation(fit: Estimates) -> str:
    """The fitted equation, with enough digits that working it out by hand gives the fitted values."""
    left = fit.design.response.text
    if isinstance(fit, LogisticResults):
        left = f"log odds({left} = {fit.classes[1]})"
    terms = [
        (name, coef) for name, coef in zip(fit.names, fit.coef.tolist(), strict=True) if not math.isnan(coef)
    ]
    right, digits = "", equation_digits(fit)
    for place, (name, coef) in enumerate(terms[:TERMS_IN_EQUATION]):
        sign = (" - " if coef < 0 else " + ") if place else "-" * (coef < 0)
        is_intercept = place == 0 and fit.design.plan.intercept
        right += sign + number(abs(coef), digits) + ("" if is_intercept else f" {name}")
    more = f" + ... ({len(terms) - TERMS_IN_EQUATION:,} more terms)" if len(terms) > TERMS_IN_EQUATION else ""
    return f"{left} = {right}{more}"


def equation_digits(fit: Estimates) -> int:
    """Four, and more where terms far larger than the response's spread cancel, as with years or timestamps."""
    solution = fit.solution
    with np.errstate(all="ignore"):
        parts = np.nansum(np.abs(solution.scaled_coef) * solution.raw_lengths[:-1])
        cancelling = parts / solution.centred_lengths[-1]
    return 4 if not 100 < cancelling < math.inf else min(3 + int(math.log10(cancelling)), PROMISED_DIGITS + 2)


def term_table(fit: Estimates, level: float = 0.95) -> list[list[str]]:
    """The header and a row for each term."""
    digits = equation_digits(fit)
    columns = {"term": fit.names, "coef": [number(coef, digits) for coef in fit.coef]}
    if fit.covariance.label != "ridge":
        lower, upper = fit.conf_int(level).T
        columns["stderr"] = list(map(number, fit.stderr))
        columns["z" if math.isinf(fit.covariance.df) else "t"] = [number(t, 3) for t in fit.t]
        columns["p"] = list(map(p_value, fit.p))
        columns[f"{100 * level:g}% from"], columns["to"] = (
            [number(end, digits) for end in ends] for ends in (lower, upper)
        )
    if isinstance(fit, LogisticResults):
        with np.errstate(over="ignore"):
            columns["odds ratio"] = list(map(number, np.exp(fit.coef)))
    return [list(columns), *map(list, zip(*columns.values(), strict=True))]


def statistics(fit: Estimates) -> list[list[tuple[str, str]]]:
    """Lines of (name, value)."""
    first = [("n", f"{fit.n:,}")]
    if isinstance(fit, LogisticResults):
        first += [("deviance", number(fit.deviance, 6)), ("null deviance", number(fit.null_deviance, 6))]
        # Streamed rows are ranked in bins, so only the digits that the binning leaves sure are shown.
        auc = number(fit.auc, 4 if not fit.auc_error >= 5e-5 else max(int(-math.log10(2 * fit.auc_error)), 1))
        return [first, [("AIC", number(fit.aic, 6)), ("log loss", number(fit.log_loss)), ("AUC", auc)]]
    assert isinstance(fit, LinearResults)
    label = "R²" if fit.design.plan.intercept else "uncentred R²"
    if len(fit.coef) == 2 and fit.design.plan.intercept:
        first.append(("r", _near_one(fit.r)))
    first += [(label, _near_one(fit.r2)), ("adjusted", _near_one(fit.r2_adj)), ("sigma", number(fit.sigma))]
    if math.isnan(fit.f):
        return [first]
    second = [(f"F({fit.df_model:,}, {fit.covariance.df:,})", number(fit.f)), ("p", p_value(fit.f_p))]
    return [first, [*second, ("AIC", number(fit.aic, 6)), ("BIC", number(fit.bic, 6))]]


def degree_table(fit: LinearResults) -> list[list[str]]:
    best = min(fit.degree_trials, key=lambda trial: trial.loo_rmse)
    rows = [[str(t.degree), number(t.loo_rmse, 6), "chosen" if t is best else ""] for t in fit.degree_trials]
    return [["degree", "leave-one-out RMSE", ""], *rows]


def _near_one(value: float) -> str:
    """With digits enough to tell 0.99999 from 1."""
    gap = 1 - abs(value)
    return number(value, min(2 - math.floor(math.log10(gap)), 15) if 0 < gap < 0.01 else 4)
