"""The result of the lasso: the chosen fit, and the path that it was chosen from."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from fitline.estimators.lasso.fitting import Settings, Solved, lasso
from fitline.estimators.lasso.problem import Path
from fitline.estimators.lasso.search import Choice, Search
from fitline.estimators.result import Result, Statistic
from fitline.estimators.wide.result import PenalisedResult
from fitline.fields import Fields
from fitline.moments.design import Design
from fitline.sources import Source

if TYPE_CHECKING:
    import polars as pl

MOST_NAMED = 40


@dataclass(eq=False)
class LassoResult(PenalisedResult):
    MODEL = "lasso"
    STATISTICS = ("penalty", "l1_ratio", "cv_error", "kept")

    settings: Settings
    search: Search

    @classmethod
    def of(cls, solved: Solved) -> Self:
        outline, coef, mean_loss, null_loss, settings, search = solved
        return cls(
            outline, settings.family, coef, mean_loss, null_loss, settings.standardize, None, settings, search
        )

    @property
    def kind(self) -> str:
        return "lasso" if self.l1_ratio == 1 else "lasso and ridge"

    @property
    def penalty(self) -> float:
        """The penalty of this fit, whether it was given or chosen."""
        return float(self.search.penalties[self.search.chosen])

    @property
    def l1_ratio(self) -> float:
        return self.settings.l1_ratio

    @property
    def cv_error(self) -> float:
        """The cross-validated mean squared error, or mean deviance. NaN if the penalty was given."""
        return math.nan if self.search.errors is None else float(self.search.errors[self.search.chosen])

    @property
    def kept(self) -> list[str]:
        """The terms whose coefficients are not zero, besides the intercept."""
        return self._names_where(self._slopes != 0)

    @property
    def left_out(self) -> list[str]:
        """The terms whose coefficients are zero."""
        return self._names_where(self._slopes == 0)

    def _names_where(self, chosen: Any) -> list[str]:
        names = self.outline.selection.names[self.outline.intercept :]
        return [names[place] for place in np.flatnonzero(chosen).tolist()]

    @property
    def path(self) -> pl.DataFrame:
        """A row for each penalty: `penalty`, `n_kept`, `cv_error`, `cv_stderr`, and `coef` in the order of `names`."""
        import polars as pl

        found, unknown = self.search, np.full(len(self.search.penalties), np.nan)
        slopes = found.path.dense(len(self._slopes))
        return pl.DataFrame(
            {
                "penalty": found.penalties,
                "n_kept": np.count_nonzero(found.path.slopes, axis=1),
                "cv_error": unknown if found.errors is None else found.errors,
                "cv_stderr": unknown if found.stderrs is None else found.stderrs,
                "coef": np.column_stack([found.path.intercepts, slopes])
                if self.outline.intercept
                else slopes,
            }
        )

    @property
    def df_resid(self) -> float:
        """The lasso spends a degree of freedom on each term that it keeps (Zou, Hastie and Tibshirani 2007)."""
        spent = int(np.count_nonzero(self._slopes)) + self.outline.intercept
        return self.n - spent if self.l1_ratio == 1 else math.nan

    def refitted(self, source: Source, design: Design) -> Result:
        return self.of(lasso(source, design, self.settings))

    @property
    def shown_terms(self) -> Sequence[int]:
        first = int(self.outline.intercept)
        return [*range(first), *(first + np.flatnonzero(self._slopes)).tolist()]

    @property
    def penalty_search(self) -> Search:
        return self.search

    def summary_statistics(self) -> list[list[Statistic]]:
        lines = super().summary_statistics()
        if self.search.errors is not None:
            is_squares = self.family == "gaussian"
            error = math.sqrt(self.cv_error) if is_squares else self.cv_error
            lines[0].append(Statistic(f"cross-validated {'RMSE' if is_squares else 'mean deviance'}", error))
        mix = [Statistic("l1_ratio", self.l1_ratio)] * (self.l1_ratio < 1)
        return [*lines, [Statistic("penalty", self.penalty), *mix]]

    def own_notes(self) -> Iterator[str]:
        yield from super().own_notes()
        total, left_out, folds = len(self._slopes), self.left_out, self.settings.folds
        more = f" and {len(left_out) - MOST_NAMED:,} more" if len(left_out) > MOST_NAMED else ""
        rest = f" Set to zero: {', '.join(map(repr, left_out[:MOST_NAMED]))}{more}." if left_out else ""
        yield f"Terms kept: {total - len(left_out):,} of {total:,}.{rest}"
        if self.settings.penalty == "auto":
            yield f"The penalty has the least error in {folds}-fold cross-validation."
        elif self.settings.penalty == "1se":
            yield f"The penalty is the largest within a standard error of the best in {folds}-fold cross-validation."
        errors = self.search.errors
        if errors is not None and errors[-1] == errors.min() < 0.999 * errors[-2]:
            yield "The error was still falling at the smallest penalty tried, so a smaller penalty= may predict better."
        yield "The penalty biases the coefficients toward zero, so there are no standard errors or p-values."

    def document(self) -> dict[str, Any]:
        found, settings = self.search, self.settings
        own = {
            "rule": settings.penalty if isinstance(settings.penalty, str) else None,
            **{name: getattr(settings, name) for name in ("l1_ratio", "folds", "seed")},
            "chosen": found.chosen,
            "penalties": found.penalties.tolist(),
            **{name: values.tolist() for name, values in found.path._asdict().items()},
            "deviations": found.deviations.tolist(),
            "errors": None if found.errors is None else found.errors.tolist(),
            "stderrs": None if found.stderrs is None else found.stderrs.tolist(),
        }
        return {"lasso": own, **super().document()}

    @classmethod
    def from_document(cls, fields: Fields, design: Design) -> Self:
        shared, own = cls.shared_fields(fields, design), fields.part("lasso")
        outline, family, coef, _, _, standardize, _ = shared
        penalties, chosen, l1_ratio = (
            own.numbers("penalties", (None,)),
            own.count("chosen"),
            own.number("l1_ratio", 0.0),
        )
        own.require(
            chosen < len(penalties) and penalties.min() >= 0, "penalties", "hold the chosen one, 0 or more"
        )
        own.require(l1_ratio <= 1, "l1_ratio", "be 1 or less")
        used, count = own.whole_numbers("used", None, 0, outline.n_slopes - 1), len(penalties)
        path = Path(own.numbers("intercepts", (count,)), used, own.numbers("slopes", (count, len(used))))
        on_path = np.append(
            [path.intercepts[chosen]] * outline.intercept, path.dense(outline.n_slopes, chosen)
        )
        fields.require((on_path == coef).all(), "coefficients", "be on the path, so the file has been edited")
        found = Search(penalties, path, chosen, own.numbers("deviations", (len(used),)))
        asked: Choice = float(penalties[chosen])
        if own.has("rule"):
            errors, stderrs = own.numbers("errors", (count,)), own.numbers("stderrs", (count,))
            own.require(count > 1 and errors.min() >= 0, "errors", "be 0 or more")
            found, asked = found._replace(errors=errors, stderrs=stderrs), own.choice("rule", "auto", "1se")
        settings = Settings(asked, l1_ratio, standardize, own.count("folds", 2), own.count("seed"), family)
        return cls(*shared, settings, found)
