"""From a verb's first two arguments and its per-row options to a source and a design."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Collection
from contextlib import suppress
from numbers import Real
from typing import Any, Literal, NamedTuple, TypeAlias

from fitline.errors import DataError, FitlineError, FormulaError
from fitline.formula import Expression, Plan, bind, match_name, parse, plan_of_columns, quote
from fitline.formula.binding import bare_columns, bind_number, bind_phrase, revised
from fitline.formula.degree import with_degree
from fitline.formula.limits import MAX_TERMS
from fitline.formula.messages import shown
from fitline.formula.names import NameIndex
from fitline.formula.syntax import parse_phrase
from fitline.moments.design import Design, shared_design
from fitline.moments.learning import learned
from fitline.moments.where import GIVEN, require_condition, selected
from fitline.options import FitOptions
from fitline.sources import Kind, Source, from_arrays, open_source, with_columns

Extra: TypeAlias = Literal["offset", "parts", "wide"]

_MAY_BE_RULES = ("(weights)", "(sigma)", GIVEN)
_SIGNS = re.compile(r"[-+*/^(\[`<>=!&|]|\b(?:not|and|or|in)\b", re.IGNORECASE)


class Opened(NamedTuple):
    source: Source
    design: Design


def model_frame(
    x: Any, y: Any, data: Any, options: FitOptions, keys: Collection[str] = (), takes: Collection[Extra] = ()
) -> Opened:
    """A formula and its data, or predictors and a response. `keys` are columns that `.` must leave out.

    `takes` lists what the verb can fit besides plain terms, and anything else is refused.
    """
    degree = 1 if options.degree == "auto" else options.degree
    intercept, per_row = options.intercept, _per_row_options(options)
    if isinstance(x, str):
        formula = parse(x)
        source = open_source(
            _data_of(y, data),
            mentioned=(*formula.mentioned, *keys, *columns_named(options)),
            **options.reading,
        )
    else:
        if y is None or data is not None or isinstance(y, str | os.PathLike):
            raise _needs_formula(x, y, data)
        source = from_arrays(x, y, options=options.reading)
    own = source.names
    names, rules = _columns_and_rules(per_row, source)
    if arrays := {key: values for key, values in per_row.items() if not isinstance(values, str)}:
        if taken := [key for key in arrays if key in own]:
            raise DataError(
                f"The data has a column named {taken[0]!r}, which is fitline's name for that option's values. "
                "Rename the column, or give the option its name."
            )
        source = with_columns(source, arrays)

    if isinstance(x, str):
        set_aside = [name for key, name in names.items() if key != GIVEN and name in own and key not in rules]
        exclude = [*source.row_labels, *(match_name(key, own) for key in keys), *set_aside]
        plan = bind(formula, own, source.kind, exclude=exclude)
        bare = bare_columns(formula, own, source.kind, exclude=exclude)
        if plan.response is None:
            raise FormulaError("The formula needs a response to the left of '~', as in 'y ~ x'.")
        plan = with_degree(
            plan if intercept else revised(plan, source.kind, intercept=False), degree, source.kind
        )
    else:
        bare = own[:-1]
        _refuse_wide(len(bare), takes)
        plan = plan_of_columns(bare, tuple(map(source.kind, bare)), own[-1], degree, intercept)
    _refuse_wide(len(plan.terms) - plan.intercept, takes)
    if "(exposure)" in names:
        plan = revised(plan, source.kind, exposure=names["(exposure)"])
    if plan.offset or plan.has_parts:
        _refuse_extras(plan, takes)

    read = [
        name for key, given in names.items() for name in (rules[key].columns if key in rules else [given])
    ]
    if isinstance(per_row.get("(sigma)"), str):  # new rows have their standard deviations under the same name
        rules.setdefault("(sigma)", Expression.of_column(names["(sigma)"]))
    types = {name: source.column_type(name) for name in (*plan.columns, *read)}
    design = shared_design(
        plan,
        tuple([types[name].kind for name in plan.columns]),
        names.get("(weights)") or names.get("(sigma)"),
        names.get("(counts)"),
        tuple([name for key, name in names.items() if key.startswith("(cluster")]),
        options.missing,
        schema=tuple(types.items()),
        # Arrays' columns have no names to give, and a matrix's are slow to search.
        incomplete=() if source.named else None,
        weight_rule=rules.get("(weights)") or rules.get("(sigma)"),
        has_sigma="(sigma)" in names,
        trials=names.get("(trials)"),
        where=rules.get(GIVEN),
    )
    for name in bare:
        # month(name), or a comparison with a date, has said what it is.
        if (
            name in types
            and name not in design.local_columns
            and types[name].labels == "text"
            and (cell := source.code_like_cell(name))
        ):
            raise _two_meanings(name, cell, types[name].kind, isinstance(x, str))
    source = selected(source, design)
    if design.where is not None and source.n_rows == 0:
        raise DataError(f"No row meets the condition where={names[GIVEN]!r}.")
    return Opened(source, learned(source, design) if plan.unlearned else design)


def columns_named(options: FitOptions) -> list[str]:
    """The names in the per-row options, which help to find a file's header."""
    names = []
    for key, text in _per_row_options(options).items():
        if isinstance(text, str):
            names += [text] * (key != GIVEN)
            with suppress(FormulaError):  # a column's name need not be an expression
                names += parse_phrase(text).mentioned if key in _MAY_BE_RULES else ()
    return names


def _columns_and_rules(
    per_row: dict[str, Any], source: Source
) -> tuple[dict[str, str], dict[str, Expression]]:
    """What each option is called, and the expression of each that is worked out from the columns."""
    names, rules = {}, {}
    for key, given in per_row.items():
        if not isinstance(given, str):
            names[key] = key
        elif key == "(sigma)" and given not in source.names and (rule := bind_number(given)):
            names[key], rules[key] = given, rule
        elif key in _MAY_BE_RULES and _SIGNS.search(given) and not NameIndex(source.names).alike(given):
            rule = bind_phrase(given, source.names, source.kind)
            if rule.column is None:
                rules[key] = rule
            names[key] = given.strip() if rule.column is None else rule.column
        else:
            names[key] = match_name(given, source.names)
    if GIVEN in names:
        rules[GIVEN] = require_condition(rules.get(GIVEN) or Expression.of_column(names[GIVEN]))
    return names, rules


def _refuse_wide(n_terms: int, takes: Collection[Extra]) -> None:
    if n_terms > MAX_TERMS and "wide" not in takes:
        raise FormulaError(
            f"The model has {n_terms:,} terms, and the limit without a penalty is {MAX_TERMS:,}. "
            "Use fit_lasso (--lasso), or ridge= (--ridge)."
        )


def _refuse_extras(plan: Plan, takes: Collection[Extra]) -> None:
    if plan.has_parts and "parts" not in takes:
        raise FormulaError(
            "Fixed effects and instruments, after '|', are for a single least-squares fit. "
            "To give each group its own intercept here, add C(group)."
        )
    if plan.offset is not None and "offset" not in takes:
        assert plan.response is not None
        difference = shown(f"I({plan.response.source} - {plan.offset.source})")
        raise FormulaError(
            f"offset() is for fit_glm. For least squares, subtract it from the response: {difference} ~ ..."
        )


def _two_meanings(name: str, cell: str, kind: Kind, has_formula: bool) -> DataError:
    written, where = quote(name), "" if has_formula else " in a formula, or convert the column first"
    return DataError(
        f"Column {name!r} is stored as text, with values such as {cell!r}, which may be categories or {kind}s. "
        f"Write C({written}) for an effect of each, or I({written}) for one slope{where}."
    )


def _per_row_options(options: FitOptions) -> dict[str, Any]:
    """Each is text or an array, under the name that an array goes by."""
    if not options.given:
        return {}
    cluster = options.cluster
    if getattr(cluster, "ndim", 1) == 2:
        cluster = list(from_arrays(cluster).columns.values())  # type: ignore[attr-defined]
    ways = cluster if _lists_columns(cluster) else [cluster]
    given = {
        f"({name})": options.given.get(name)
        for name in ("weights", "sigma", "counts", "exposure", "trials", "where")
    }
    if isinstance(sigma := given["(sigma)"], Real) and 0 < float(sigma) < math.inf:
        given["(sigma)"] = repr(float(sigma))
    given |= {"(cluster)" if way == 1 else f"(cluster {way})": values for way, values in enumerate(ways, 1)}
    return {name: values for name, values in given.items() if values is not None}


def _lists_columns(cluster: Any) -> bool:
    """Whether this is a list of names or arrays, not one column's labels: no fit has so few rows to cluster."""
    if not isinstance(cluster, list | tuple) or not 0 < len(cluster) <= 3:
        return False
    return all(isinstance(way, str) or hasattr(way, "__len__") for way in cluster)


def _data_of(y: Any, data: Any) -> Any:
    if (y is None) == (data is None):
        raise FitlineError('A formula needs one table of data, as in fit("y ~ x", data).')
    return data if y is None else y


def _needs_formula(x: Any, y: Any, data: Any) -> FitlineError:
    if data is not None or y is not None or isinstance(x, os.PathLike):
        return FitlineError(
            'With a table or a file, the first argument is a formula in quotes, as in fit("y ~ x", data).'
        )
    return FitlineError('Give the response too, as in fit(x, y), or use a formula, as in fit("y ~ x", data).')
