"""Generalised linear models."""

from __future__ import annotations

from typing import Any

from fitline.api.fitting import fitted
from fitline.api.model_frame import model_frame
from fitline.api.verbs import checked, with_options
from fitline.errors import FitlineError, FormulaError
from fitline.estimators.glm.families import FAMILIES, POISSON, with_parameter
from fitline.estimators.glm.links import CLOGLOG, LOG
from fitline.estimators.glm.logistic import fit_logistic
from fitline.estimators.glm.model import Model
from fitline.estimators.glm.result import glm
from fitline.estimators.result import Result
from fitline.models.fit import Fit
from fitline.models.kinds import fit_of
from fitline.moments.design import Design
from fitline.options import FitOptions, one_of
from fitline.sources import Source

# The families by their letters alone, so that "quasi-Poisson" and "negative binomial" are known.
_SPELLINGS = {name.replace("_", ""): name for name in FAMILIES} | {"negbin": "negative_binomial"}


@with_options
def fit_glm(x: Any, y: Any = None, *, data: Any = None, **options: Any) -> Fit:
    """Fit counts, rates, proportions or amounts by a generalised linear model. The default family is Poisson.

    >>> fit_glm([0, 0, 1, 1], [2, 4, 8, 10]).predict([0, 1]).round(6)
    array([3., 9.])

    The link is log, except for the binomial families (logit) and the Gaussian (identity).
    """
    asked = checked("fit_glm", options)
    model = _model(asked)
    source, design = model_frame(x, y, data, asked, takes=["offset", "parts"])
    if design.plan.has_parts:
        if design.plan.n_endogenous or model != Model(POISSON, LOG):
            raise FormulaError(
                "After '|', fit_glm takes only fixed effects, and only for the Poisson family with the log link. "
                "To give each group its own intercept here, add C(group)."
            )
        from fitline.inference.panel import absorbed_poisson

        return fit_of(fitted(absorbed_poisson, source, design, asked))

    def estimator(source: Source, design: Design, asked: FitOptions) -> Result:
        if model.family.is_binomial:
            return fit_logistic(source, design, 0.0, False, model, asked.positive)
        # Robust errors rest on the mean alone, so they hold for any amount (Gourieroux, Monfort and Trognon 1984).
        return glm(source, design, model, whole=model.family.is_count and not (asked.cov or design.clusters))

    return fit_of(fitted(estimator, source, design, asked))


def _model(asked: FitOptions) -> Model:
    name = "poisson" if asked.family is None else asked.family
    letters = "".join(filter(str.isalpha, str(name).lower()))
    family = FAMILIES[_SPELLINGS.get(letters) or one_of(*FAMILIES)("family", name)]
    for other in FAMILIES.values():
        if (value := asked.given.get(other.parameter_name)) is None:
            continue
        if other.name != family.name:
            raise FitlineError(f'{other.parameter_name}= goes with family="{other.name}".')
        if not value:
            raise FitlineError(f"{other.parameter_name} must be above 0.")
        family = with_parameter(family, value)
    for option in ("trials", "positive"):
        if option in asked.given and not family.is_binomial:
            raise FitlineError(f'{option}= goes with family="binomial", or with fit_logistic.')
    links = {link.name: link for link in family.links}
    chosen = family.links[0].name if asked.link is None else asked.link
    link = links[one_of(*links)(f"For the {family.name} family, link", chosen)]
    if asked.exposure is not None and link not in (LOG, CLOGLOG):
        raise FitlineError(
            f"exposure= multiplies a rate, so it needs the log or cloglog link, and this fit's is {link.name}. "
            "For successes out of a number of trials, use trials=."
        )
    return Model(family, link)
