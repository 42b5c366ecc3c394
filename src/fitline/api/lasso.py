"""The lasso and the elastic net."""

from __future__ import annotations

from typing import Any

from fitline.api.fitting import fitted
from fitline.api.model_frame import model_frame
from fitline.api.verbs import checked, with_options
from fitline.api.wide import held, plain_rows
from fitline.errors import FitlineError
from fitline.estimators.lasso.fitting import Settings, lasso, lasso_of_rows
from fitline.estimators.lasso.result import LassoResult
from fitline.estimators.wide.result import FAMILIES
from fitline.models.lasso import PenalisedFit
from fitline.options import FitOptions, one_of


@with_options
def fit_lasso(x: Any, y: Any = None, *, data: Any = None, **options: Any) -> PenalisedFit:
    """Choose terms by the lasso or the elastic net, with the penalty chosen by cross-validation.

    >>> fit_lasso([[1, 0], [2, 1], [3, 0], [4, 1]], [2, 4, 6, 8], penalty=0.5).kept
    ['x1']

    The fit minimises `MSE / 2 + penalty * (l1_ratio * sum|b| + (1 - l1_ratio) * sum(b²) / 2)`, where b are the
    slopes of the standardised columns. They are reported in the columns' own units. `family` is "gaussian",
    "binomial" or "poisson".
    """
    asked = checked("fit_lasso", options)
    settings = _settings(asked)
    if (plain := plain_rows(x, y, data, asked, settings.family, 2 * settings.row_folds.count)) is not None:
        return PenalisedFit(held(LassoResult.of(lasso_of_rows(plain, settings)), x, y))
    source, design = model_frame(x, y, data, asked, takes=["wide"])
    return PenalisedFit(
        fitted(lambda *_: LassoResult.of(lasso(source, design, settings)), source, design, asked)
    )


def _settings(asked: FitOptions) -> Settings:
    family = one_of(*FAMILIES)("family", "gaussian" if asked.family is None else asked.family)
    if asked.l1_ratio > 1:
        raise FitlineError(f"l1_ratio must be from 0 to 1, not {asked.l1_ratio!r}.")
    if asked.penalty == 0 and family != "gaussian":
        raise FitlineError(
            "With no penalty, use fit_logistic or fit_glm, which watch for separated outcomes."
        )
    return Settings(
        asked.penalty, asked.l1_ratio, asked.standardize is not False, asked.folds, asked.seed, family
    )
