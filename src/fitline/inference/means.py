"""Adjusted means, as R's `emmeans` gives them (Searle, Speed and Milliken 1980)."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.distributions import critical_t
from fitline.estimators.result import Result
from fitline.formula import Factor
from fitline.formula.names import NameIndex
from fitline.inference.estimates import answers
from fitline.inference.scales import Scale
from fitline.inference.scenarios import level_column, settings, with_columns
from fitline.kernels.vector import Array
from fitline.moments.cells import floats_in
from fitline.moments.fitted_rows import FittedRows
from fitline.moments.reading import rows_at_a_time
from fitline.moments.rows import Rows
from fitline.sources import Batch, Column, Numbers

MOST_CELLS = 1_000_000
MOST_MEANS_IN_PAIRS = 100
CELLS_AT_A_TIME = 4096


def means(
    result: Result,
    fitted: Callable[[], FittedRows],
    factors: str | Sequence[str],
    *,
    pairwise: bool,
    at: Mapping[str, Any] | None,
    scale: Scale,
    level: float,
) -> dict[str, Any]:
    """`fitted` gives the rows, if the means of numeric predictors are needed."""
    plan = result.design.plan
    if plan.absorbed:
        raise result.unsupported("An adjusted mean")
    chosen, places = _chosen(result, factors), settings(result, at)
    given = places[0].columns
    if len(places) > 1 or any(_is_given(plan.factors[place], given) for place in chosen):
        raise FitlineError('at= takes one value for each of some other predictors, as in at={"age": 40}.')
    others = [j for j, factor in enumerate(plan.factors) if j not in chosen and not _is_given(factor, given)]
    predictor, gradient = _averaged(result, chosen, others, _typical_values(result, fitted, given))
    loadings = None if gradient is None else gradient * scale.slope(predictor)
    values, cells = scale.value(predictor), np.indices([len(result.levels[place]) for place in chosen])
    keys = {
        plan.factors[place].name: [result.levels[place][code] for code in codes.ravel().tolist()]
        for place, codes in zip(chosen, cells, strict=True)
    }
    if pairwise:
        names = [" ".join(map(str, cell)) for cell in zip(*keys.values(), strict=True)]
        return _pairs(result, names, values, loadings, level)
    table = answers(result, values, loadings, level)
    del table["p"]
    reach = critical_t(level, result.df_tests) * answers(result, predictor, gradient, level)["stderr"]
    table["lower"], table["upper"] = scale.bounds(predictor, reach)
    return {name + "_" if name in table else name: levels for name, levels in keys.items()} | table


def _chosen(result: Result, asked: str | Sequence[str]) -> list[int]:
    places = {factor.expression.text: place for place, factor in enumerate(result.design.plan.factors)}
    places |= {factor.name: place for place, factor in enumerate(result.design.plan.factors)}
    names = ([asked] if asked in places else asked.split(":")) if isinstance(asked, str) else list(asked)
    for name in names:
        if name not in places and name in result.design.plan.predictor_columns:
            raise FitlineError(
                f"{name!r} is not a category in this fit. For a mean at each of its values, fit C({name}) "
                "or use predict_interval."
            )
    if not names or not places:
        raise FitlineError('Adjusted means need a category that is in the formula, as in means("treatment").')
    index = NameIndex(list(places), "factor")
    return list(dict.fromkeys(places[index.match(str(name))] for name in names))


def _is_given(factor: Factor, given: Mapping[str, Column]) -> bool:
    return all(name in given for name in factor.expression.columns)


def _typical_values(
    result: Result, fitted: Callable[[], FittedRows], given: dict[str, Column]
) -> dict[str, Column]:
    """Each numeric column that was not given is at its mean."""
    plan = result.design.plan
    settled = {*given, *(factor.key for factor in plan.factors)}
    inputs = (*plan.variables, *([plan.offset] if plan.offset else []))
    names = list(dict.fromkeys(name for used in inputs for name in used.columns if name not in settled))
    for name in names:
        if result.design.predictor_roles[name] == "label":
            raise FitlineError(f"{name!r} has no mean. Give it a value, as in at={{{name!r}: ...}}.")

    def add_up(rows: Rows) -> Array:
        used, ones = rows.used(), np.ones(rows.n_rows)
        columns = np.array([ones, *(floats_in(rows.batch, name) for name in names)])
        return columns[:, used] @ rows.counted(ones)[used]  # type: ignore[no-any-return]

    count, *totals = fitted().fold(add_up, operator.add, rows_at_a_time(len(names))) if names else [1]
    return {
        name: Numbers(np.array([total / count])) for name, total in zip(names, totals, strict=True)
    } | given


def _averaged(
    result: Result, chosen: list[int], others: list[int], fixed: dict[str, Column]
) -> tuple[Array, Array | None]:
    """For each chosen cell, the linear predictor and its gradient, averaged over the other factors' levels."""
    factors = result.design.plan.factors
    sizes = [len(result.levels[place]) for place in chosen + others]
    n_cells, n_others = math.prod(sizes), math.prod(sizes[len(chosen) :])
    if n_cells > MOST_CELLS:
        raise FitlineError(
            f"The factors have over {MOST_CELLS:,} combinations. Hold some of them fixed with at=."
        )
    has_errors, link = result.covariance is not None, result.link_of_means
    totals = np.zeros((n_cells // n_others, 1 + (len(result.loadings) if has_errors else 0)))
    for start in range(0, n_cells, CELLS_AT_A_TIME):
        cells = np.arange(start, min(start + CELLS_AT_A_TIME, n_cells))
        columns = {
            factors[place].key: level_column(result, factors[place], result.levels[place], codes)
            for place, codes in zip(chosen + others, np.unravel_index(cells, sizes), strict=True)
        }
        rows = with_columns(
            result, Batch({}, len(cells), lambda _: "the values that were set"), fixed | columns
        )
        predictor = result.linear_predictor(rows)
        if (unknown := result.not_estimable(rows)) is not None:
            predictor[unknown] = np.nan
        found = np.vstack([predictor, result.gradient(rows)]) if has_errors else predictor[None]
        if link is not None:
            found = np.vstack([Scale(result).value(predictor), found[1:] * result.link_slope(predictor)])
        np.add.at(totals, cells // n_others, found.T / n_others)
    if link is not None:
        totals[:, 0] = link(totals[:, 0])
        totals.T[1:] /= result.link_slope(totals[:, 0])
    return totals[:, 0], totals[:, 1:].T if has_errors else None


def _pairs(
    result: Result, names: list[str], values: Array, loadings: Array | None, level: float
) -> dict[str, Any]:
    """The intervals and p-values hold for all the pairs together (Tukey 1953; Kramer 1956)."""
    from scipy.integrate import IntegrationWarning
    from scipy.stats import studentized_range

    if not 2 <= len(names) <= MOST_MEANS_IN_PAIRS:
        raise FitlineError(f"Pairs need 2 to {MOST_MEANS_IN_PAIRS} means, and there are {len(names):,}.")
    first, second = np.triu_indices(len(names), 1)
    gaps = values[first] - values[second]
    table = answers(
        result, gaps, None if loadings is None else loadings[:, first] - loadings[:, second], level
    )
    if (count := int(np.isfinite(values).sum())) > 2 and result.df_tests > 0:
        ranges, unit = studentized_range(count, result.df_tests), table["stderr"] / math.sqrt(2)
        reach = ranges.ppf(level) * unit
        # SciPy doubts its integral where p is within 1e-10 of 1, which does no harm.
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore", category=IntegrationWarning):
            # Far out, the integral has no digits left, and Bonferroni's bound is close.
            p = np.clip(ranges.sf(np.abs(gaps) / unit), table["p"], table["p"] * count * (count - 1) / 2)
        table |= {"lower": gaps - reach, "upper": gaps + reach, "p": p}
    return {"contrast": [f"{names[a]} - {names[b]}" for a, b in zip(first, second, strict=True)]} | table
