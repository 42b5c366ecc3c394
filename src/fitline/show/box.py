"""The report's prediction box: the model as exported trees, which `templates/box.js` works out."""

from __future__ import annotations

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from fitline.errors import FitlineError
from fitline.estimators.covariance import SINGULAR, Covariance
from fitline.estimators.distributions import critical_t, t_p
from fitline.estimators.result import Result
from fitline.estimators.smearing import can_be_smeared
from fitline.formula import Expression
from fitline.formula.derivative import is_linear
from fitline.formula.export.tree import Tree, tree_of
from fitline.formula.inverse import inverse_of
from fitline.formula.operations import Piecewise
from fitline.inference.scales import Scale
from fitline.kernels.vector import Array
from fitline.moments.cells import labels_in
from fitline.show.plot_data.curves import fitted_ends
from fitline.show.plot_data.predictors import Survey, in_order

MOST_INPUTS = 100
MOST_PARAMETERS = 5000
MOST_WITH_INTERVALS = 250  # their covariance takes 0.6 MB
MOST_BYTES = 1_000_000
DATE_PARTS = ("date", "year", "quarter", "month", "weekday", "hour")
OTHER = "(any other)"


def box_values(fit: Result, survey: Survey | None, level: float) -> dict[str, Any]:
    design, parts = fit.design, list(fit.parts().values()) or [fit]
    if len(design.plan.input_columns) > MOST_INPUTS:
        raise FitlineError(f"It takes at most {MOST_INPUTS} predictors.")
    if max(len(fit.coef), fit.n - fit.df_resid) > MOST_PARAMETERS:
        raise FitlineError(f"It holds at most {MOST_PARAMETERS:,} coefficients and absorbed effects.")
    if design.plan.absorbed and survey is None:
        raise FitlineError(
            "It would show each absorbed level's effect, which a report without rows leaves out."
        )
    answers: list[dict[str, Any]] = [
        {"name": part.labels.mean, "mean": part.prediction_tree()} for part in parts
    ]
    has_intervals = fit.df_tests > 0 and not design.plan.absorbed
    is_too_large = has_intervals and len(fit.coef) > MOST_WITH_INTERVALS
    intervals = _intervals(parts, answers, level) if has_intervals and not is_too_large else None
    trees: list[Any] = [answers[0]["mean"], intervals and intervals["noise"] and intervals["noise"]["weight"]]
    values = {
        "inputs": _inputs(fit, trees, survey),
        "answers": answers,
        "intervals": intervals,
        "fitted": "the mean" if parts[0].PREDICTS_MEAN else "that value",
        "isDate": design.is_date(design.response),
        "original": _original(parts[0]),
        "limits": list(_limits(fit)),
        "remark": f"With over {MOST_WITH_INTERVALS} coefficients, the intervals are left out." * is_too_large,
    }
    try:
        size = len(json.dumps(values, allow_nan=False))
    except ValueError:
        raise FitlineError("The model holds a number too large to export.") from None
    if size > MOST_BYTES:
        raise FitlineError("The model is too large to hold in a page.")
    return values


def _intervals(parts: list[Result], answers: list[dict[str, Any]], level: float) -> dict[str, Any] | None:
    """Adds each answer's own trees. All the parts share their columns and their covariance."""
    fit, gradients = parts[0], [part.gradient_trees() for part in parts]
    covariance = fit.required_covariance("An interval")
    if not np.isfinite(covariance.matrix).all():
        return None
    for answer, own in zip(answers, gradients, strict=True):
        answer |= {"predictor": own.predictor, "multipliers": own.multipliers}
    return {
        "level": f"{100 * level:g}%",
        "reach": critical_t(level, covariance.df),
        "link": gradients[0].link,
        "hasEdge": bool(Scale(fit).value(-np.ones(1))[0] == math.inf),
        "columns": gradients[0].columns,
        "noise": _noise(fit, level) if "prediction" in fit.interval_kinds else None,
        **_variances(covariance, gradients[0].matrix),
    }


def _variances(covariance: Covariance, matrix: Array) -> dict[str, Any]:
    """A standard error is the length of `root` times the columns, which unlike a quadratic form cannot cancel.

    The rest tell where it is unknown, as in `Covariance.stderr`.
    """
    variances, axes = np.linalg.eigh(covariance.times(np.eye(len(matrix))))
    roots = np.sqrt(np.abs(variances))[:, None] * (axes.T @ matrix)
    root = roots[variances >= 0]
    if covariance.blind is None and variances.min(initial=np.inf) >= covariance.floor:
        return {"root": _triangle(root)}
    blind = np.empty((len(matrix), 0)) if covariance.blind is None else covariance.blind
    return {
        "root": _triangle(root),
        "negative": _triangle(roots[variances < 0]),
        "whole": _triangle(matrix),
        "blind": _triangle(blind.T @ matrix / math.sqrt(SINGULAR)),
        "floor": math.sqrt(covariance.floor),
    }


def _triangle(matrix: Array) -> list[list[float]]:
    """The rows, from the diagonal on, of a triangle that gives every vector the same length."""
    return [row[place:] for place, row in enumerate(np.linalg.qr(matrix).R.tolist())]


def _noise(fit: Result, level: float) -> dict[str, Any]:
    design = fit.design
    weight = design.weighting and tree_of(design.weighting, _kinds(fit))
    values = {"weight": weight and (("^", weight, -2.0) if design.has_sigma else weight)}
    if (family := fit.noise_family) is None:
        return values | {"reach": float(fit.prediction_bounds(np.zeros(1), np.zeros(1), 1.0, level)[1][0])}
    df = math.inf if fit.classical is None else fit.classical.df
    return values | family._asdict() | {"tail": float(t_p(critical_t(level, df), math.inf)) / 2}


def _kinds(fit: Result) -> dict[str, str]:
    design = fit.design
    read = {name: known.kind for name, known in design.schema}
    return {**dict.fromkeys(design.weight_columns, "number"), **read, **design.kind_of}


def _original(fit: Result) -> dict[str, Any] | None:
    """What `scale="original"` needs."""
    response = fit.design.response
    if response.column or fit.is_binary or inverse_of(response) is None:
        return None
    shift = variance = 0.0
    if not is_linear(response, response.columns):
        if not can_be_smeared(response) or (fit.PREDICTS_MEAN and fit.smearing is None):
            return None
        if fit.PREDICTS_MEAN and fit.smearing is not None:
            shift, variance = fit.smearing
    name, tree = response.columns[0], tree_of(response, fit.design.kind_of)
    return {"name": name, "tree": tree, "shift": shift, "variance": variance}


def _limits(fit: Result) -> Iterator[tuple[Tree, float, float]]:
    """As `Rows.beyond` takes them."""
    for variable, (least, most) in zip(
        fit.design.plan.variables, fit.fitted_range().T.tolist(), strict=False
    ):
        *argument, last = variable.steps
        if isinstance(last, Piecewise):
            variable, least, most = Expression.of_steps("", argument), last.breaks[0], last.breaks[-1]
        yield tree_of(variable, fit.design.kind_of), least, most


def _nodes(tree: Any) -> Iterator[Any]:
    if isinstance(tree, tuple | list):
        yield tree
        for operand in (tree[1], *tree[3]) if tree[0] == "lookup" else tree[1:]:
            yield from _nodes(operand)


def _inputs(fit: Result, trees: list[Tree], survey: Survey | None) -> list[dict[str, Any]]:
    """A field for each column that the trees read: a menu where only some values have a prediction."""
    reads: dict[str, set[str]] = {}
    menus: dict[str, dict[Any, None]] = {}
    closed = set()
    for node in (node for tree in trees for node in _nodes(tree)):
        if node[0] in ("number", "boolean", "label", *DATE_PARTS):
            reads.setdefault(node[1], set()).add(node[0])
        elif node[0] == "lookup" and node[1][0] in ("number", "boolean", "label", "date"):
            menus.setdefault(node[1][1], {}).update(dict.fromkeys(node[2]))
            closed |= {node[1][1]} if node[4] is None else set()
    design, fields = fit.design, list[dict[str, Any]]()
    for name in dict.fromkeys((*design.plan.input_columns, *design.absorbed_columns, *reads)):
        if kinds := reads.get(name):
            keys, is_open = menus.get(name, {}), "label" in kinds and name not in closed
            if is_open and survey and name in survey.tallies:  # it is only compared with some labels
                keys |= {str(level): None for level, _ in survey.tallies[name].most_common(MOST_INPUTS)}
            if name in closed or kinds & {"label", "boolean"}:
                fields.append({"name": name} | _menu(fit, name, kinds, list(keys), survey))
                fields[-1]["options"] += [[OTHER, "\0"]] * is_open
            else:
                fields.append({"name": name} | _field(fit, name, kinds, survey))
    return fields


def _menu(fit: Result, name: str, kinds: set[str], keys: list[Any], survey: Survey | None) -> dict[str, Any]:
    """It starts at the most common level, or at those of one row for absorbed effects."""
    keys = [0.0, 1.0] if "boolean" in kinds else list(in_order(tuple(keys)))
    if "boolean" in kinds:
        texts = ["False", "True"]
    elif "label" in kinds:
        texts = keys
    else:
        texts = [date_text(key) if "date" in kinds else f"{key:.15g}" for key in keys]
    usual = None
    if survey and name in fit.design.absorbed_columns:
        usual = labels_in(survey.first, name).to_list()[0]
    elif survey and name in survey.tallies:
        usual = survey.tallies[name].most_common(1)[0][0]
    chosen = next((place for place, pair in enumerate(zip(texts, keys, strict=True)) if usual in pair), 0)
    return {"options": [list(pair) for pair in zip(texts, keys, strict=True)], "chosen": chosen}


def _field(fit: Result, name: str, kinds: set[str], survey: Survey | None) -> dict[str, Any]:
    """It starts at a round number near the middle of the data."""
    if survey and name in survey.spreads:
        spread = survey.spreads[name]
        least, most, middle, is_whole = spread.least, spread.most, spread.mean, spread.is_whole
    elif fit.data.has_ranges and (ends := fitted_ends(fit, Expression.of_column(name))):
        least, most = ends
        middle, is_whole = least / 2 + most / 2, least.is_integer() and most.is_integer()
    else:
        least = most = middle = math.nan
        is_whole = True
    if kinds.intersection(DATE_PARTS):
        has_times = not is_whole or "hour" in kinds
        value = "" if math.isnan(middle) else date_text(middle, "m" if has_times else "D")
        return {"type": "datetime-local" if has_times else "date", "value": value}
    if most > least:
        places = 1 - math.floor(math.log10(most / 2 - least / 2))
        rounded = round(middle, min(places, 0) if is_whole else places)
        middle = rounded if least < rounded < most or (is_whole and least <= rounded <= most) else middle
    return {"type": "number", "value": "" if math.isnan(middle) else f"{middle:.15g}"}


def date_text(days: float, unit: Any = "auto") -> str:
    return str(np.datetime_as_string(np.datetime64(round(days * 86400), "s"), unit))
