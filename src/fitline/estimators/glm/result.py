"""A generalised linear model of any family: its estimator and its result."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from fitline.errors import DataError, FitlineError
from fitline.estimators.covariance import Covariance
from fitline.estimators.distributions import chi2_p, critical_t, t_p
from fitline.estimators.exported import GradientTrees, Noise
from fitline.estimators.glm import quantiles
from fitline.estimators.glm.families import FAMILIES, Observed, with_parameter
from fitline.estimators.glm.fitting import Converged, maximum_likelihood, null_model
from fitline.estimators.glm.influence import GlmInfluence
from fitline.estimators.glm.irls import TOLERANCE
from fitline.estimators.glm.links import CLOGLOG, IDENTITY, INVERSE, LOG, Link
from fitline.estimators.glm.model import Model, offsets
from fitline.estimators.glm.negative_binomial import with_theta
from fitline.estimators.glm.support import summarise_response
from fitline.estimators.influence import Influence
from fitline.estimators.notes import spoken
from fitline.estimators.result import IntervalKind, Labels, Statistic, finite_or_null
from fitline.estimators.scores import LeastSquaresScores, Scores
from fitline.estimators.solved import SolvedResult, read_solution
from fitline.fields import Fields
from fitline.formula.export.tree import Tree, inverse_link
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.reading import Reading, require_rereadable, rows_at_a_time
from fitline.moments.rows import Rows, as_floats
from fitline.moments.saved import moments_document, read_moments
from fitline.moments.solution import scaled_up
from fitline.moments.summary import Moments
from fitline.sources import Source

if TYPE_CHECKING:
    import polars as pl

# A dispersion is clearly above 1 if it is above this, and chance would give it less often than that.
HIGH_DISPERSION, BY_CHANCE = 1.2, 0.01


def glm(source: Source, design: Design, model: Model, *, whole: bool = False) -> GlmResult:
    """For any family but the binomial. `whole` refuses a response that is not a whole number."""
    require_rereadable(source, "A generalised linear model")
    linear, is_whole = summarise_response(source, design, model.family, whole=whole)
    data, theta_stderr = linear.moments.unrefined(), math.nan
    reading = Reading.of(source, data.design, data.levels)
    if model.family.parameter_name == "theta" and not model.family.parameter:
        converged, theta_stderr = with_theta(reading, linear, model)
    else:
        converged = maximum_likelihood(reading, linear, model, null_model(reading, data, model))
    return GlmResult(converged.solution, converged, is_whole, theta_stderr)


@dataclass(eq=False)
class GlmResult(SolvedResult):
    """`solution` is that of the last step of IRLS."""

    MODEL = "glm"
    STATISTICS: ClassVar[tuple[str, ...]] = (
        "family",
        "link",
        "r2",
        "deviance",
        "null_deviance",
        "dispersion",
    )
    FROM_ROWS: ClassVar[tuple[str, ...]] = ("loglik",)  # figures that wait for a pass of their own

    converged: Converged
    is_whole: bool = True  # whether every response is a whole number
    theta_stderr: float = math.nan  # NaN unless θ was estimated
    # The figures in `FROM_ROWS`, for a fit that no longer has its rows.
    saved: dict[str, float] = field(default_factory=dict)

    @property
    def family(self) -> str:
        return self.converged.model.family.name

    @property
    def link(self) -> str:
        return self.converged.model.link.name

    @property
    def kind(self) -> str:
        family, link = self.converged.model.family, self.converged.model.link
        name = family.name.replace("_", " ").replace("quasi", "quasi-")
        for proper in ("Poisson", "Tweedie", "Gaussian"):
            name = name.replace(proper.lower(), proper)
        return name if link == family.links[0] else f"{name} ({link.name} link)"

    def _parameter(self, name: str) -> float:
        if (family := self.converged.model.family).parameter_name != name:
            raise self.unsupported(name)
        return family.parameter

    @property
    def theta(self) -> float:
        """The negative binomial's variance is mean + mean² / theta."""
        return self._parameter("theta")

    @property
    def power(self) -> float:
        """The Tweedie variance is dispersion × mean^power."""
        return self._parameter("power")

    @property
    def _estimates_theta(self) -> bool:
        return not math.isnan(self.theta_stderr)

    @property
    def data(self) -> Moments:
        return self.converged.data

    @property
    def digits(self) -> int:
        return min(self.solution.digits, round(-math.log10(TOLERANCE)) - 1 - self._estimates_theta)

    @property
    def deviance(self) -> float:
        """Without any penalty."""
        return self.converged.deviance

    @property
    def null_deviance(self) -> float:
        """With the intercept and the offset alone."""
        return self.converged.null_deviance

    @property
    def r2(self) -> float:
        """The share of the null deviance that is explained. For 0s and 1s, it is McFadden's."""
        return 1 - self.deviance / self.null_deviance if self.null_deviance else math.nan

    @property
    def dispersion(self) -> float:
        """Pearson's χ² over its degrees of freedom: the variance seen, over the one that the family gives."""
        family, solution = self.converged.model.family, self.solution
        is_single = family.is_binomial and self.design.trials is None and not family.has_dispersion
        if is_single or not self.df_resid or self.ridge:
            return math.nan
        return scaled_up(solution.scaled_sse / self.df_resid, 2 * solution.residual_exponent)

    @property
    def scale(self) -> float:
        """The dispersion that the standard errors take."""
        return self.dispersion if self.converged.model.family.has_dispersion else 1.0

    @cached_property
    def classical(self) -> Covariance | None:
        if self.ridge:
            return None
        df = self.df_resid if self.converged.model.family.has_dispersion else math.inf
        return Covariance("classical", scaled_up(self.scale, -2 * self.solution.residual_exponent), df)

    def refitted(self, source: Source, design: Design) -> GlmResult:
        model = self.converged.model
        if self._estimates_theta:
            model = replace(model, family=with_parameter(model.family, 0.0))
        return glm(source, design, model)

    def with_known_parameter(self) -> Self:
        """Its refits keep this θ."""
        return replace(self, theta_stderr=math.nan)

    def require_likelihood(self, what: str) -> None:
        """Refuses a fit whose deviance is not at its least."""

    def nested_statistic(self, smaller: Self) -> float:
        for fit in (self, smaller):
            fit.require_likelihood("A comparison")
        if self._differs_in_offset(smaller):
            raise FitlineError(
                "The fits have different offsets or exposures, so neither is nested in the other."
            )
        if self._estimates_theta and smaller._estimates_theta:
            return max(2 * (self.loglik - smaller.loglik), 0.0)
        if (family := self.converged.model.family).parameter != smaller.converged.model.family.parameter:
            raise FitlineError(f"The fits were given different values of {family.parameter_name}=.")
        with np.errstate(all="ignore"):
            return float(np.float64(max(smaller.deviance - self.deviance, 0.0)) / self.scale)

    def _differs_in_offset(self, other: Self) -> bool:
        """The same name can stand for other values, so the rows are checked too, if both fits still have them."""
        if self.design.plan.offset is None or self.design.plan.offset != other.design.plan.offset:
            return self.design.plan.offset != other.design.plan.offset

        def checksum(rows: Rows) -> Array:
            return (offsets(rows) + np.arcsinh(as_floats(rows.variables[-1]))) ** 2

        own = self.total_over_rows(checksum)
        return abs(own - other.total_over_rows(checksum)) > 1e-11 * own

    def total_over_rows(self, term: Callable[[Rows], Array]) -> float:
        """NaN if the rows have gone, so that the fit can still be printed and saved."""

        def add_up(rows: Rows) -> float:
            with np.errstate(all="ignore"):
                return float(rows.counted(term(rows))[rows.used()].sum())

        with contextlib.suppress(DataError):
            if self.source is not None:
                return float(self.rows().fold(add_up, operator.add, rows_at_a_time(8)))
        return math.nan

    @cached_property
    def loglik(self) -> float:
        family, deviance = self.converged.model.family, self.deviance
        loglik, spreads = family.loglik, (deviance / self.n, deviance / self.data.total_weight)
        if (
            loglik is None
            or (family.is_count and not self.is_whole)
            or (family.has_dispersion and (self.solution.is_exact or not deviance))
        ):
            return math.nan

        def term(rows: Rows) -> Array:
            y, trials = as_floats(rows.variables[-1]), 1.0 if rows.trials is None else rows.trials
            return loglik(Observed(y, rows.weighted(np.ones(len(y))), trials, family.parameter, *spreads))

        return self.saved.get(
            "loglik", self.total_over_rows(term) - (0 if family.has_dispersion else deviance / 2)
        )

    @property
    def n_parameters(self) -> float:
        return super().n_parameters + (self.converged.model.family.has_dispersion or self._estimates_theta)

    def detached(self) -> Self:
        return replace(super().detached(), saved={name: getattr(self, name) for name in self.FROM_ROWS})

    def rate_ratios(self, level: float = 0.95) -> pl.DataFrame:
        """Under the log link, a row for each term: `name`, `rate_ratio`, `lower` and `upper`."""
        return self.ratios("rate_ratio", LOG, level)

    def ratios(self, name: str, link: Link, level: float) -> pl.DataFrame:
        import polars as pl

        if link != self.converged.model.link:
            raise FitlineError(
                f"{name}s() needs the {link.name} link, and this fit has the {self.link} link. See effects()."
            )
        with np.errstate(over="ignore"):
            ratio, (lower, upper) = np.exp(self.coef), np.exp(self.conf_int(level).T)
        return pl.DataFrame({"name": self.names, name: ratio, "lower": lower, "upper": upper})

    # Values for each row.

    def linear_predictor(self, rows: Rows, out: Array | None = None) -> Array:
        predictor = super().linear_predictor(rows, out)
        return predictor if rows.offset is None else np.add(predictor, rows.offset, out=predictor)

    def predictor_and_stderr(self, rows: Rows) -> tuple[Array, Array]:
        if rows.offset is None:
            return super().predictor_and_stderr(rows)
        predictor, stderr = super().predictor_and_stderr(replace(rows, offset=None))
        return predictor + rows.offset, stderr

    @property
    def inverse_link(self) -> Callable[[Array], Array]:
        return self._mean_at

    @np.errstate(over="ignore", divide="ignore")
    def _mean_at(self, predictor: Array) -> Array:
        model = self.converged.model
        if model.link == INVERSE and model.has_edges:
            # The mean becomes infinite at 0, and has no value past it.
            predictor = np.maximum(predictor, 0.0)
        return np.array(model.link.inverse(predictor), copy=model.link == IDENTITY or None)

    def prediction_tree(self) -> Tree:
        return inverse_link(self.link, super().prediction_tree())

    def gradient_trees(self) -> GradientTrees:
        return super().gradient_trees()._replace(link=self.link)

    @np.errstate(over="ignore", divide="ignore")
    def link_slope(self, predictor: Array) -> Array:
        return self.converged.model.link.derivative(predictor)  # type: ignore[no-any-return]

    @property
    def interval_kinds(self) -> tuple[IntervalKind, ...]:
        return ("prediction", "confidence") if self.converged.model.family.quantile else ("confidence",)

    @property
    def _quantile(self) -> quantiles.Quantile:
        quantile = self.converged.model.family.quantile
        assert quantile is not None
        return quantiles.gamma if quantile is quantiles.count and not self.is_whole else quantile

    @property
    def noise_family(self) -> Noise:
        family = self.converged.model.family
        if family.parameter_name == "theta":
            return Noise(self._quantile.__name__, self.scale, 1.0, family.parameter)
        # Every other family's variance is a power of the mean.
        power = math.log2(family.variance(np.array(2.0), np.array(-1.0), family.parameter))
        return Noise(self._quantile.__name__, self.scale, power)

    @np.errstate(all="ignore")
    def prediction_bounds(
        self, predictor: Array, stderr: Array, weights: Array | float, level: float
    ) -> tuple[Array, Array]:
        """The family's quantiles, with the variance of the fitted mean added to the response's own."""
        family, mean, quantile = self.converged.model.family, self.inverse_link(predictor), self._quantile
        variance = self.scale * family.variance(mean, 1 - mean, family.parameter) / weights
        variance = np.where(
            mean < family.means[0], np.nan, variance + (self.link_slope(predictor) * stderr) ** 2
        )
        # An estimated dispersion widens the interval as t widens a normal one.
        tail = (
            float(t_p(critical_t(level, self.df_resid if family.has_dispersion else math.inf), math.inf)) / 2
        )
        lower, upper = (quantile(p, mean, variance, family.parameter) for p in (tail, 1 - tail))
        is_count = quantile is quantiles.count and np.ndim(weights) == 0
        return (np.floor(lower), np.ceil(upper)) if is_count else (lower, upper)

    def working_rows(self, rows: Rows) -> Rows:
        """The rows of the weighted fit that the estimates solve."""
        return self.converged.model.reweight(rows, super().linear_predictor(rows))[0]

    def scores(self) -> Scores:
        return LeastSquaresScores(self.solution, self.working_rows)

    def influence(self) -> Influence:
        return GlmInfluence(self)

    # Words.

    @property
    def labels(self) -> Labels:
        name = self.design.response.text
        return self.labels_for(f"mean {name}", f"mean {name}", f"The mean of {name} is")

    def labels_for(self, mean: str, symbol: str, multiplied: str) -> Labels:
        link = self.converged.model.link
        predictor = {IDENTITY: symbol, INVERSE: f"1 / {symbol}"}.get(link, f"{link.name}({symbol})")
        if link == CLOGLOG:
            return Labels(mean, predictor, f"fitted {predictor}", "hazard ratio", "The hazard is")
        ratio = self.converged.model.family.ratio if link == LOG else ""
        return Labels(mean, predictor, f"fitted {predictor}", ratio, multiplied)

    @property
    def is_exact(self) -> bool:
        return self.converged.model.family.has_dispersion and self.df_resid > 0 and self.solution.is_exact

    @property
    def shown_coef(self) -> Array:
        return np.where(self.solution.zero_but_for_rounding & self.is_exact, 0.0, self.coef)

    @property
    def unlisted_terms(self) -> list[str]:
        offset = self.design.plan.offset
        return [] if offset is None else [offset.text]

    def statistics(self) -> dict[str, Any]:
        family = self.converged.model.family
        return super().statistics() | (
            {family.parameter_name: family.parameter} if family.parameter_name else {}
        )

    def summary_statistics(self) -> list[list[Statistic]]:
        family = self.converged.model.family
        deviances = [
            Statistic("deviance", self.deviance, 6),
            Statistic("null deviance", self.null_deviance, 6),
        ]
        others = [
            Statistic("AIC", self.aic, 6),
            Statistic("dispersion", self.dispersion),
            Statistic(family.parameter_name, family.parameter or math.nan),
            Statistic("its stderr", self.theta_stderr),
        ]
        return [
            [Statistic("n", self.n, "count"), *deviances],
            [other for other in others if not math.isnan(other.value)],
        ]

    def warnings(self) -> Iterator[str]:
        yield from super().warnings()
        family, dispersion = self.converged.model.family, self.dispersion
        if family.has_dispersion or self._estimates_theta or self.robust or not dispersion > HIGH_DISPERSION:
            return
        if chi2_p(dispersion * self.df_resid, self.df_resid) < BY_CHANCE:
            ways = {"poisson": '"negative_binomial" or "quasipoisson"', "binomial": '"quasibinomial"'}
            way = f"fit_glm's family={ways[family.name]}" if family.name in ways else "an estimated theta"
            yield (
                f"The dispersion is {dispersion:.3g}, where the model takes it to be 1 (overdispersion), so the "
                f"standard errors should be about {math.sqrt(dispersion):.2g} times as large. Use {way}, or robust "
                'errors (cov="HC1" or cluster=).'
            )

    def own_notes(self) -> Iterator[str]:
        family = self.converged.model.family
        if not self.kind.startswith("logistic"):
            yield f"The family is {family.name}, with the {self.link} link."
        yield from super().own_notes()
        if family.has_dispersion and not self.df_resid:
            yield "There are as many terms as rows, so the dispersion and the standard errors are NaN."
        if math.isnan(self.null_deviance):
            yield "The model with no slopes has no fit under this link, so the null deviance and r2 are NaN."
        if "(exposure)" in self.design.plan.input_columns:
            yield "New rows are predicted for an exposure of 1, unless they have a column named '(exposure)'."
        if self.is_exact:
            yield "The fit is exact, so its tests and intervals say nothing."
        if family.is_count and not self.is_whole:
            yield "Some responses are not whole numbers, so there is no likelihood and no AIC."
        if (weights := self.design.weights) is not None:
            yield f"The fit is weighted by {spoken(weights)}." + (
                " Its standard errors treat the weights as counts of observations, so with survey weights they are "
                'far too small. Use cov="HC1" or cluster= for those.'
                if self.classical and not (self.robust or family.has_dispersion)
                else ""
            )

    # Saving.

    def document(self) -> dict[str, Any]:
        return {self.MODEL: self.own_document(), **super().document()}

    def own_document(self) -> dict[str, Any]:
        figures = ("deviance", "null_deviance", "theta_stderr", *self.FROM_ROWS)
        return {
            "family": self.family,
            "link": self.link,
            "parameter": self.converged.model.family.parameter,
            "is_whole": self.is_whole,
            **{name: finite_or_null(getattr(self, name)) for name in figures},
            "data": moments_document(self.data),
        }

    @classmethod
    def from_document(cls, fields: Fields, design: Design) -> Self:
        solution, own = read_solution(fields, design), fields.part(cls.MODEL)
        data, family = read_moments(own.part("data"), design), FAMILIES[own.choice("family", *FAMILIES)]
        own.require(data.levels == solution.moments.levels, "data", "have the model's levels")
        if family.parameter_name:
            family = with_parameter(family, own.number("parameter", 1e-300))
        links = {link.name: link for link in family.links}
        model = Model(family, links[own.choice("link", *links)])
        deviances = own.number("deviance", 0.0), own.number_or("null_deviance", math.nan)
        saved = {name: own.number(name) if own.has(name) else math.nan for name in cls.FROM_ROWS}
        converged = Converged(solution, data, *deviances, model)
        return cls(
            solution, converged, own.get("is_whole", bool), own.number_or("theta_stderr", math.nan), saved
        )
