"""`Result`: the questions that every model answers. All that comes after a fit is written against these.

A model gives its coefficients, their covariance, and its linear predictor with that predictor's gradient. The
other answers have defaults, which it overrides where they do not hold. docs/architecture.md has a guide.
"""

from __future__ import annotations

import contextlib
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self, TypeAlias

import numpy as np

from fitline.errors import DataError, FitlineError, Unsupported
from fitline.estimators.covariance import Covariance, rounding_floor
from fitline.estimators.distributions import critical_t, t_p
from fitline.estimators.notes import data_notes, level_warnings
from fitline.estimators.smearing import Smearing, can_be_smeared, smearing_of
from fitline.fields import Fields
from fitline.kernels.vector import Array
from fitline.moments.design import Design
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.levels import Levels
from fitline.moments.reading import Reading
from fitline.moments.rows import Rows, as_floats
from fitline.moments.summary import Moments
from fitline.sources import Level, Role, Source

if TYPE_CHECKING:
    from fitline.estimators.exported import GradientTrees, Noise
    from fitline.estimators.influence import Influence
    from fitline.estimators.lasso.search import Search
    from fitline.estimators.scores import Scores
    from fitline.formula import Term
    from fitline.formula.export.tree import Tree

IntervalKind: TypeAlias = Literal["prediction", "confidence"]
Table: TypeAlias = list[list[str | int | float]]  # the header first


class Statistic(NamedTuple):
    """A figure in the printed summary."""

    label: str
    value: float
    # A number of significant digits; or a count, a p-value, or a share whose distance from 1 matters.
    style: int | Literal["count", "p", "share"] = 4


class Labels(NamedTuple):
    """What equations, plots and sentences call the model's quantities."""

    mean: str  # "probability that y = 1"
    predictor: str  # "log odds(y = 1)"
    fitted: str  # the linear predictor, on an axis: "fitted log odds"
    ratio: str = ""  # exp(coefficient), if it means something: "odds ratio"
    multiplied: str = ""  # what that ratio multiplies, with its verb: "The odds that y is 1 are"


@dataclass(eq=False, kw_only=True)
class Result(ABC):
    """A subclass is a dataclass too. Once a result is handed out it never changes; `replace` makes another."""

    MODEL: ClassVar[str]  # its name in a saved file
    STATISTICS: ClassVar[tuple[str, ...]] = ()  # its own attributes that `--json` prints
    PREDICTS_MEAN: ClassVar[bool] = True  # rather than a quantile, which needs no smearing after a transform
    IS_LINEAR_IN_TERMS: ClassVar[bool] = False  # whether the linear predictor is the terms times coefficients
    PART: ClassVar[str] = "part"  # what each of its `parts` is, as a table's heading

    # The data, or a way to open it, which is kept so that the rows can be read again.
    held: Source | Callable[[], Source] | None = None
    named: bool = True  # whether the predictors' names came from the user
    robust: Covariance | None = None
    saved_smearing: Smearing | None = None  # for a fit that no longer has its rows

    # What a model must give.

    @property
    @abstractmethod
    def kind(self) -> str:
        """For messages, which speak of "a logistic fit"."""

    @property
    @abstractmethod
    def data(self) -> Moments:
        """The summary of the rows as they were given."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """The terms' names, in the order of `coef`."""

    @property
    @abstractmethod
    def coef(self) -> Array:
        """The coefficients; NaN for one that the data cannot give."""

    @property
    @abstractmethod
    def df_resid(self) -> float: ...

    @property
    @abstractmethod
    def digits(self) -> int:
        """How many significant digits of each coefficient and classical standard error are sure to hold."""

    @property
    @abstractmethod
    def classical(self) -> Covariance | None:
        """The parameters' covariance if the model holds. None if there are no standard errors."""

    @abstractmethod
    def linear_predictor(self, rows: Rows, out: Array | None = None) -> Array:
        """The fitted value before any inverse link. `out` is contiguous, and is written to if it is given."""

    @abstractmethod
    def summary_statistics(self) -> list[list[Statistic]]:
        """The lines of figures under the table of terms."""

    @abstractmethod
    def refitted(self, source: Source, design: Design) -> Result:
        """The same kind of fit, with the same settings, to other rows or terms."""

    @abstractmethod
    def document(self) -> dict[str, Any]:
        """What to save beside the design, the coefficients and any robust covariance."""

    @classmethod
    @abstractmethod
    def from_document(cls, fields: Fields, design: Design) -> Self: ...

    # What a model with a covariance must give too.

    @property
    def loadings(self) -> Array:
        """How each coefficient (across) moves with each parameter of the covariance (down)."""
        raise self.unsupported("A standard error")

    def gradient(self, rows: Rows) -> Array:
        """How each row's linear predictor (across) moves with each parameter of the covariance (down)."""
        raise self.unsupported("An interval")

    def gradient_trees(self) -> GradientTrees:
        """`gradient`, to export."""
        raise self.unsupported("An exported interval")

    def partial(self, rows: Rows, variable: int) -> Array | None:
        """The derivatives in one variable of the linear predictor, and below it of `gradient`.

        None leaves them to finite differences, which suit a polynomial.
        """
        return None

    def scores(self) -> Scores:
        raise self.unsupported("A robust standard error")

    def influence(self) -> Influence:
        raise self.unsupported("A row's influence")

    def unsupported(self, what: str) -> Unsupported:
        return Unsupported(f"{what} is not available for a {self.kind} fit.")

    # The data.

    @property
    def design(self) -> Design:
        return self.data.design

    @property
    def formula(self) -> str:
        """The model, with `.` spelled out."""
        return self.design.plan.text

    @property
    def n(self) -> int:
        """The observations used: rows, or the total of their counts."""
        return self.data.tally.n

    @property
    def n_dropped(self) -> int:
        """The rows left out for a missing value."""
        return self.data.tally.n_dropped

    @property
    def levels(self) -> tuple[tuple[Level, ...], ...]:
        """Each factor's fitted levels, with the baseline first."""
        return self.data.selection.levels

    @property
    def terms(self) -> Sequence[Term]:
        """The formula's term for each coefficient."""
        return self.data.selection.terms

    def fitted_range(self) -> Array:
        """The limits, a column for each predictor variable, past which a value is an extrapolation."""
        return self.data.fitted_range()

    @property
    def source(self) -> Source | None:
        if callable(self.held):
            self.held = self.held()
        return self.held

    def rows(self, other: Source | None = None, *, weighted: bool = True) -> FittedRows:
        """The rows to set against this fit: its own, or others."""
        if other is not None:
            return FittedRows(other, self.data, checked=False, weighted=weighted)
        if self.source is None:
            raise FitlineError(
                "This fit does not have its rows: it was loaded, merged, updated or detached, or its data was a "
                "stream. Pass them as data=."
            )
        return FittedRows(self.source, self.data, checked=True)

    def new_rows(
        self,
        source: Source,
        weights: str | None = None,
        *,
        weighted: bool = False,
        refuses_unseen: bool = True,
    ) -> Reading:
        """Reads only the predictors and any weights. A level that was not fitted is refused, or else missing."""
        design, levels = self.design, self.data.levels
        also: dict[str, Role] = {} if weights is None else {weights: "number"}
        if weighted and weights is None:
            also = design.weight_rule_roles
        if refuses_unseen:
            return Reading.of(source, design, levels, response=False, allowed=self.levels, also=also)
        return Reading.of(source, design, self.fitted_levels_only(), response=False, also=also)

    def fitted_levels_only(self) -> tuple[Levels, ...]:
        """The coding of the factors under which a level that was not fitted counts as missing."""
        return tuple(map(_known_only, self.data.levels, self.levels))

    def detached(self) -> Self:
        return replace(self, held=None, saved_smearing=self.smearing)

    def __getstate__(self) -> dict[str, Any]:
        """The data stays behind when a result goes to a cluster's workers."""
        return self.__dict__ | {"held": None}

    # The coefficients.

    @property
    def intercept(self) -> float:
        """0 for a model without one."""
        return float(self.coef[0]) if self.design.plan.intercept else 0.0

    @property
    def slope(self) -> float:
        coef = self.coef.tolist()
        if (count := len(coef) - self.design.plan.intercept) != 1:
            raise needs_one_predictor("slope", count)
        return coef[-1]  # type: ignore[no-any-return]

    @property
    def covariance(self) -> Covariance | None:
        return self.robust or self.classical

    def required_covariance(self, what: str) -> Covariance:
        if (covariance := self.covariance) is None:
            raise FitlineError(
                f"{what} does not hold for a {self.kind} fit, whose coefficients are biased. Fit without a penalty."
            )
        return covariance

    def with_robust(self, robust: Covariance) -> Self:
        return replace(self, robust=replace(robust, floor=rounding_floor(robust.matrix, self.classical)))

    @property
    def cluster_correction(self) -> float:
        """The small-sample factor of a clustered covariance, besides G / (G - 1)."""
        return (self.n - 1) / self.df_resid

    @property
    def df_tests(self) -> float:
        """The degrees of freedom of the t and F tests: infinite for z and χ², and NaN if there are none."""
        return math.nan if self.covariance is None else self.covariance.df

    @cached_property
    def stderr(self) -> Array:
        if self.covariance is None:
            return read_only(np.full(len(self.coef), np.nan))
        return read_only(np.where(np.isnan(self.coef), np.nan, self.covariance.stderr(self.loadings)))

    @property
    def cov(self) -> Array:
        """The coefficients' covariance matrix; NaN in the rows and columns of a term with no standard error."""
        known = ~np.isnan(self.stderr)
        cov = np.full((len(known), len(known)), np.nan)
        if self.covariance is not None:
            with np.errstate(all="ignore"):
                found = self.loadings[:, known].T @ self.covariance.times(self.loadings[:, known])
                cov[np.ix_(known, known)] = found / 2 + found.T / 2
        return read_only(cov)

    @cached_property
    def t(self) -> Array:
        """Each coefficient over its standard error."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return read_only(self.coef / self.stderr)

    @cached_property
    def p(self) -> Array:
        """Two-sided p-values."""
        return read_only(t_p(self.t, self.df_tests))

    def conf_int(self, level: float = 0.95) -> Array:
        """A row (lower, upper) for each coefficient."""
        reach = critical_t(level, self.df_tests) * self.stderr
        with np.errstate(invalid="ignore"):  # a coefficient beyond float64's range
            return np.column_stack([self.coef - reach, self.coef + reach])

    def table_columns(self, level: float) -> dict[str, Any]:
        lower, upper = self.conf_int(level).T
        columns = {"name": self.names, "coef": self.coef, "stderr": self.stderr, "t": self.t, "p": self.p}
        return columns | {"lower": lower, "upper": upper}

    def keeping(self, columns: Sequence[int]) -> Self:
        """The same fit, but with coefficients for these collinear columns in place of others, where it can be."""
        return self

    def extra_df(self, smaller: Self) -> int | None:
        """How many parameters this fit adds to one that is nested in it. None if their terms' names tell."""
        return None

    def profile_int(self, level: float) -> Array:
        """As `conf_int`, from the likelihood itself."""
        raise self.unsupported("A profile interval")

    def nested_statistic(self, smaller: Self) -> float | None:
        """The chi-squared statistic for what this fit adds to a smaller one. None asks for a Wald test."""
        return None

    # The likelihood.

    @property
    def loglik(self) -> float:
        return math.nan

    @property
    def n_parameters(self) -> float:
        """As the likelihood counts them."""
        return self.n - self.df_resid

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.loglik

    @property
    def bic(self) -> float:
        return math.log(self.n) * self.n_parameters - 2 * self.loglik

    # Values for each row.

    def parts(self, scale: str = "response") -> dict[Level, Result]:
        """For a model that predicts several things at once, such as classes: a result for each, on this scale.

        Its own `linear_predictor`, `mean` and `residuals` then have a row for each part.
        """
        return {}

    @property
    def link_of_means(self) -> Callable[[Array], Array] | None:
        """The link, if an adjusted mean is to average the means rather than the linear predictors."""
        return None

    @property
    def inverse_link(self) -> Callable[[Array], Array] | None:
        """From the linear predictor to the mean; None if they are the same."""
        return None

    def link_slope(self, predictor: Array) -> Array | float:
        """The derivative of `inverse_link`."""
        return 1.0

    def prediction_tree(self) -> Tree:
        """`mean`, as an expression to export; see formula/export/tree.py and moments/trees.py."""
        raise self.unsupported("A formula for SQL or Excel")

    def mean(self, rows: Rows) -> Array:
        predictor = self.linear_predictor(rows)
        return predictor if self.inverse_link is None else self.inverse_link(predictor)

    def residuals(self, rows: Rows, out: Array | None = None) -> Array:
        """The response less its mean."""
        return np.subtract(as_floats(rows.variables[-1]), self.mean(rows), out=out)

    @cached_property
    def smearing(self) -> Smearing | None:
        """None if the response needs none, or if the rows are not at hand. It takes a pass over them."""
        is_needed = self.PREDICTS_MEAN and can_be_smeared(self.design.response)
        if self.saved_smearing is None and self.source is not None and is_needed:
            with contextlib.suppress(DataError):  # a fit whose rows have gone can still be saved
                return smearing_of(self.rows(), self.residuals, self.data.response_mean)
        return self.saved_smearing

    def class_losses(self, rows: Rows) -> tuple[Array, Array] | None:
        """For a model of classes, each row's log loss, and whether its class was the likeliest."""
        return None

    def is_set_aside(self, rows: Rows) -> Array | None:
        """For a robust model, which rows are outliers."""
        return None

    def least_squares(self) -> Result | None:
        """For a robust model, the least-squares fit of the same rows, to set beside it."""
        return None

    def pinball_losses(self, errors: Array) -> Array | None:
        """For a model of quantiles, each row's loss."""
        return None

    def predictor_and_stderr(self, rows: Rows) -> tuple[Array, Array]:
        return self.linear_predictor(rows), self.required_covariance("An interval").stderr(
            self.gradient(rows)
        )

    def predictor_of_matrix(self, x: Array) -> Array | None:
        """`linear_predictor` for a few plain numbers by position. None leaves them to the usual way."""
        return None

    def not_estimable(self, rows: Rows) -> Array | None:
        """Which rows' predictions the data cannot give. None if it can give them all."""
        return None

    @property
    def interval_kinds(self) -> tuple[IntervalKind, ...]:
        """The default first. A model that offers "prediction" gives `prediction_bounds`."""
        return ("confidence",)

    def prediction_bounds(
        self, predictor: Array, stderr: Array, weights: Array | float, level: float
    ) -> tuple[Array, Array]:
        """The interval for a new observation, on the scale of the response."""
        raise self.unsupported("A prediction interval")

    @property
    def noise_family(self) -> Noise | None:
        """How a new observation varies. None if `prediction_bounds` only adds normal noise of one size."""
        return None

    # Words.

    @property
    def labels(self) -> Labels:
        response = self.design.response.text
        return Labels(response, response, f"fitted {response}")

    @property
    def is_binary(self) -> bool:
        """Whether each response is 0 or 1, and the mean a probability."""
        return False

    @property
    def is_exact(self) -> bool:
        """Whether the residuals are zero but for rounding."""
        return False

    @property
    def shown_coef(self) -> Array:
        """`coef`, with 0 for one that is only rounding error."""
        return self.coef

    @property
    def shown_terms(self) -> Sequence[int]:
        """The places of the terms that the equation and the printed table show."""
        return range(len(self.coef))

    @property
    def penalty_search(self) -> Search | None:
        """A path of penalties, which is then what the plot shows."""
        return None

    @property
    def shown_digits(self) -> int:
        """The digits of a coefficient that it takes to work out the fitted values by hand."""
        return 4

    def right_side(self, number: Callable[[float], str]) -> str | None:
        """The fitted equation after its "=", if that is not a sum of terms."""
        return None

    @property
    def unlisted_terms(self) -> list[str]:
        """What the fitted equation adds to its terms, such as absorbed effects."""
        return []

    def statistics(self) -> dict[str, Any]:
        names = ("formula", "n", "n_dropped", "df_resid", "loglik", "aic", "bic", "digits", *self.STATISTICS)
        return {name: getattr(self, name) for name in names}

    def summary_tables(self) -> list[Table]:
        """Tables to print after the statistics."""
        return []

    def warnings(self) -> Iterator[str]:
        """Where the fit is not quite what was asked for. These are among the notes too."""
        return level_warnings(self.design, self.levels)

    def own_notes(self) -> Iterator[str]:
        yield from ()

    @property
    def notes(self) -> list[str]:
        """What a reader of the results should know, in plain sentences."""
        shared = data_notes(self.design, self.n_dropped, self.levels)
        return [
            *self.warnings(),
            *shared,
            *self.own_notes(),
            *(self.covariance.notes if self.covariance else ()),
        ]


def _known_only(levels: Levels, fitted: tuple[Level, ...]) -> Levels:
    """A level that had no fitted row keeps its place in the sums, under a name that no cell has."""
    known = set(map(str, fitted))
    return Levels(
        tuple(value if str(value) in known else f"\0{at}" for at, value in enumerate(levels.values))
    )


def needs_one_predictor(what: str, count: int) -> Unsupported:
    return Unsupported(
        f"{what} needs a single predictor, but this fit has {count} terms. See coef and names."
    )


def normal_bounds(predictor: Array, stderr: Array, noise: Array | float, reach: float) -> tuple[Array, Array]:
    """`prediction_bounds` where a new observation adds normal noise with this standard deviation."""
    unit = float(np.fmax.reduce(np.ravel(noise), initial=0.0)) or 1.0  # so that no square overflows
    half_width = np.sqrt((stderr / unit) ** 2 + (noise / unit) ** 2) * (unit * reach)
    return predictor - half_width, predictor + half_width


def finite_or_null(value: float) -> float | None:
    """JSON has no NaN."""
    return value if math.isfinite(value) else None


def read_only(values: Array) -> Array:
    values.flags.writeable = False
    return values
