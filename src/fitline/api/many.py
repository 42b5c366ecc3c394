"""Many fits in one call: by group, over rolling windows, and of many responses."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

import fitline
from fitline.api.many_frames import has_many_responses, open_groups, open_keyed, open_responses
from fitline.api.verbs import checked, with_options
from fitline.errors import FitlineError
from fitline.inference.robust import Sandwich
from fitline.many.each_group import Verb
from fitline.many.fits import Detail
from fitline.many.groups import fit_each_group
from fitline.many.held_rows import Panel
from fitline.many.key_columns import in_declared_order, listed_keys, taken
from fitline.many.residuals import residuals_by_group
from fitline.many.responses import fit_each_response
from fitline.many.robust import use_robust_errors
from fitline.many.rolling import Rolling, roll
from fitline.many.tables import FIXED_COLUMNS, Frame, refuse_clashes, result_table, stacked
from fitline.moments.reading import require_rereadable
from fitline.options import ONE_FIT


@with_options
def fit_groups(
    x: Any, y: Any = None, *, data: Any = None, by: Any, using: Verb | None = None, **options: Any
) -> Frame:
    """Fit each group of rows alone. Gives a table with a row per group, sorted by key.

    >>> data = {"store": list("aaabbb"), "x": [1, 2, 3, 1, 2, 3], "y": [2, 4, 6, 5, 4, 3]}
    >>> fit_groups("y ~ x", data, by="store")["coef_x"].to_list()
    [2.0, -1.0]

    The columns are the keys, `n`, `coef_<term>`, `se_<term>`, `r2`, `sigma` and `status`, which is "ok" or
    says what is wrong with that group's fit. With `residual=True`, the table has instead a row for each row of the
    data, with only `residual` and `status`.

    The fits are by least squares, unless `using` is another verb, such as `fitline.fit_logistic` or
    `fitline.fit_curve`. The options are then that verb's, with `p_values` and `residual`.
    """
    if using is not None:
        return _fit_groups_using(using, x, y, data, by, options)
    asked = checked("fit_groups", {"by": by, **options})
    frame = open_keyed(x, y, data, asked, listed_keys(by))
    if asked.residual:
        _refuse_errors_of_residuals(asked.given)
        require_rereadable(frame.source, "Finding each row's residual")
        columns = residuals_by_group(frame.source, frame.design, frame.key_roles)
        return result_table(frame.like, [], columns, per_row=True)
    sandwich = Sandwich.asked(asked, frame.design, frame.source)
    fits, groups = fit_each_group(
        frame.source, frame.design, frame.key_roles, Detail.ALL if sandwich else Detail.NONE
    )
    if sandwich:
        use_robust_errors(fits, sandwich, groups)
    keys = [(key.name, key.restore(values)) for key, values in zip(frame.keys, groups.keys, strict=True)]
    columns = fits.estimates(fits.n, asked.p_values).columns(asked.p_values)
    return in_declared_order(
        result_table(frame.like, keys, columns, per_row=False), groups.keys, groups.orders
    )


def _fit_groups_using(verb: Verb, x: Any, y: Any, data: Any, by: Any, options: dict[str, Any]) -> Frame:
    if (name := getattr(verb, "__name__", None)) not in ONE_FIT or verb is not getattr(fitline, name):
        raise FitlineError(
            f"using must be a verb, such as fitline.fit_logistic or fitline.fit_curve, not {verb!r}."
        )
    own = checked(
        "fit_groups", {name: options.pop(name) for name in ("p_values", "residual") if name in options}
    )
    asked = checked(name, options)
    if own.residual:
        _refuse_errors_of_residuals(asked.given | own.given)
    groups, keys = open_groups(verb, x, y, data, asked, listed_keys(by))
    like = groups.table.whole
    if own.residual:
        return result_table(like, [], groups.residuals(), per_row=True)
    columns = [(key.name, key.restore(values)) for key, values in zip(keys, groups.table.keys, strict=True)]
    # This comes early, to save a long wait for the same refusal.
    refuse_clashes([key.name for key in keys], FIXED_COLUMNS)
    table = result_table(like, columns, groups.estimates().columns(own.p_values), per_row=False)
    return in_declared_order(table, groups.table.keys, groups.table.declared)


def _refuse_errors_of_residuals(given: Mapping[str, Any]) -> None:
    if idle := given.keys() & {"cov", "cluster", "p_values"}:
        raise FitlineError(f"With residual=True there are no standard errors, so leave out {min(idle)}=.")


@with_options
def fit_rolling(x: Any, y: Any = None, *, data: Any = None, **options: Any) -> Frame:
    """Fit a window of the rows up to each row. Gives a table with a row per row, in the same order.

    >>> fit_rolling([1, 2, 3, 4], [1, 2, 3, 6], window=3)["coef_x"].to_list()
    [nan, nan, 1.0, 2.0]

    The columns are those of `fit_groups`, with `on` after the keys. Many responses are given as to `fit_many`;
    their tables come one below the other, with `response` as the first column.
    """
    asked = checked("fit_rolling", options)
    by, many = [] if asked.by is None else listed_keys(asked.by), has_many_responses(x, y, asked)
    frame = open_keyed(x, y, data, asked, by, many=many)
    if learned := frame.design.plan.learned:
        raise FitlineError(
            f"{learned[0][0]} learns from all the rows, so each window would see later ones. "
            "Write its numbers out, as in I(x - 50)."
        )
    rolling = Rolling.of(asked, frame.clock)
    panel = Panel.read(frame.source, frame.design, frame.key_roles, frame.clock, frame.responses.columns)
    bounds = rolling.bounds(panel.rows.model, panel.timeline)
    keys, tables = frame.keys_by_row(panel, asked.on) if asked.keys else [], []
    for place, rows in enumerate(panel.with_each(frame.responses) if many else [panel.rows]):
        name = [("response", taken(frame.response_names, np.full(rows.inputs.n_rows, place)))] if many else []
        columns = panel.in_input_order(roll(rows, panel.timeline, bounds, rolling))
        tables.append(result_table(frame.like, name + keys, columns, per_row=True))
    return stacked(tables) if many else tables[0]


@with_options
def fit_many(x: Any, ys: Any = None, *, data: Any = None, **options: Any) -> Frame:
    """Fit each of many responses on the same predictors. Gives a table with a row per response.

    >>> fit_many([1, 2, 3], [[2, 5], [4, 4], [6, 3]])["coef_x"].to_list()
    [2.0, -1.0]
    >>> fit_many("~ t", {"t": [1, 2, 3], "a": [2, 4, 6], "b": [5, 4, 3]})["response"].to_list()
    ['a', 'b']

    Give the predictors and a matrix or table with a column per response, or a formula with nothing to the left of
    '~' and its data. The columns are those of `fit_groups`, with `response` for the key. A row that is missing in
    one response still counts for the others.
    """
    asked = checked("fit_many", options)
    frame = open_responses(x, ys, data, asked)
    sandwich = Sandwich.asked(asked, frame.design, frame.source)
    fits, rows = fit_each_response(
        frame.source, frame.design, frame.responses, Detail.ALL if sandwich else Detail.NONE
    )
    if sandwich:
        use_robust_errors(fits, sandwich, rows)
    keys = [("response", frame.response_names)]
    return result_table(
        frame.like, keys, fits.estimates(fits.n, asked.p_values).columns(asked.p_values), per_row=False
    )
