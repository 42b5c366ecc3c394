"""A design and its moments as JSON. docs/saved-models.md describes the fields."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, get_args

import numpy as np

from fitline.fields import Fields
from fitline.formula import Expression, bind, parse
from fitline.formula.binding import bind_number, bind_phrase
from fitline.formula.limits import MAX_TERMS
from fitline.formula.operations import HasLevel
from fitline.kernels.program import EXPONENT, LEAST, MOST, ORIGIN, SCALING_ROWS, SHIFT
from fitline.moments.design import Design
from fitline.moments.layout import layout_of
from fitline.moments.levels import Levels
from fitline.moments.summary import Moments, Refinement, Tally
from fitline.moments.timeline import is_regular, joined
from fitline.moments.where import GIVEN
from fitline.sources import ColumnType, Kind, Schema
from fitline.sources.options import CHOICES, YEARS
from fitline.sources.schema import LabelRule
from fitline.sources.text.spelling import MISSING_LABELS

# Far above any scaled sum that a fit makes, and low enough that the solve cannot overflow at once.
LARGEST = 1e290
# As if the condition had been given as true or false for each row.
_WITHHELD = Expression.of_column(GIVEN)


def design_document(design: Design) -> dict[str, Any]:
    return {
        "formula": design.plan.text,
        "columns": design.kind_of,
        "weights": design.weights,
        "has_sigma": design.has_sigma,
        "counts": design.counts,
        "clusters": list(design.clusters),
        "weight_rule": design.weight_rule and design.weight_rule.source,
        "trials": design.trials,
        "has_successes": design.has_successes,
        "where": design.where and _shareable(design.where),
        "latest": list(design.latest) if is_regular(design.latest) else [],
        "learned": {source: list(statistics) for source, statistics in design.plan.learned},
        "missing": design.missing,
        "classes": design.classes and list(design.classes),
        "schema": {name: _type_document(known) for name, known in design.schema},
        "notes": list(design.notes),
        "incomplete": None if design.incomplete is None else list(design.incomplete),
    }


def _shareable(where: Expression) -> str:
    """A label in a condition may be the very name that was filtered out, and the file is passed around."""
    return where.source if not any(isinstance(step, HasLevel) for step in where.steps) else _WITHHELD.source


def _type_document(known: ColumnType) -> dict[str, Any]:
    return known._asdict() | {"na": None if known.na is None else list(known.na), "kept": list(known.kept)}


def read_design(fields: Fields) -> Design:
    columns = fields.part("columns")
    kinds = {name: columns.choice(name, *get_args(Kind)) for name in fields.get("columns", dict)}
    sources = fields.get("learned", dict) if "learned" in fields else {}
    learned = tuple(
        (key, tuple(fields.part("learned").numbers(key, (None,)).tolist())) for key in sorted(sources)
    )
    plan = bind(parse(fields.get("formula", str)), list(kinds), kinds.__getitem__, learned=learned)
    fields.require(not plan.unlearned, "learned", "have the statistics of each transform")
    fields.require(plan.response is not None, "formula", "have a response")
    classes = fields.levels("classes") if fields.has("classes") else None
    fields.require(classes is None or len(classes) >= 2, "classes", "be two labels or more")
    design = Design(
        plan,
        tuple(kinds[name] for name in plan.columns),
        fields.optional("weights", str),
        fields.optional("counts", str),
        fields.texts("clusters"),
        fields.choice("missing", "drop", "raise"),
        classes,
    )
    if "schema" not in fields:  # format 1 has only the kinds, and leaves the rest to the new rows
        return replace(design, schema=tuple((name, ColumnType(kind)) for name, kind in kinds.items()))
    schema = fields.part("schema")
    types = {name: _read_type(schema.part(name)) for name in fields.get("schema", dict)}

    def phrase(key: str) -> Expression | None:
        if (text := fields.optional(key, str)) is None:
            return None
        if text == _WITHHELD.source:
            return _WITHHELD
        return bind_number(text) or bind_phrase(text, list(types), lambda name: types[name].kind)

    has_sigma = fields.get("has_sigma", bool)
    fields.require(design.weights or not has_sigma, "weights", "name the known standard deviations")
    return replace(
        design,
        schema=tuple(types.items()),
        weight_rule=phrase("weight_rule"),
        trials=fields.optional("trials", str),
        has_successes=fields.get("has_successes", bool) if fields.has("trials") else None,
        where=phrase("where"),
        latest=joined((), tuple(map(int, fields.numbers("latest", (None,))))),
        has_sigma=has_sigma,
        notes=fields.texts("notes"),
        incomplete=fields.texts("incomplete") if fields.has("incomplete") else None,
    )


def _read_type(fields: Fields) -> ColumnType:
    def optional(key: str, choices: tuple[str, ...]) -> Any:
        return fields.choice(key, *choices) if fields.has(key) else None

    first_year = fields.optional("first_year", int)
    fields.require(first_year is None or first_year in YEARS, "first_year", "have four digits")
    known = ColumnType(
        fields.choice("kind", *get_args(Kind)),
        optional("decimal", CHOICES["decimal"]),
        fields.optional("unit", str),
        optional("dates", CHOICES["dates"]),
        first_year,
        optional("labels", get_args(LabelRule)),
        fields.texts("na") if fields.has("na") else None,
        fields.get("from_file", bool),
        fields.texts("kept"),
    )
    fields.require((known.kind, known.labels) != ("text", "values"), "labels", "suit the kind")
    return known


def moments_document(moments: Moments) -> dict[str, Any]:
    moments = _without_unfitted_levels(moments)
    scaling, refinement = moments.scaling, moments.refinement
    rows, columns = np.nonzero(np.tril(moments.sums.any(axis=0)))
    return {
        **moments.tally._asdict(),
        "levels": list(map(_levels_document, moments.levels)),
        "roundoff": list(moments.roundoff),
        "origins": scaling[ORIGIN, 1:].tolist(),
        "exponents": scaling[EXPONENT].astype(int).tolist(),
        "extremes": scaling[[LEAST, MOST], 1:].tolist() if moments.has_ranges else None,
        "largest_root_weight": max(float(scaling[MOST, 0]), 0.0),
        "places": (rows * len(moments.error_bounds) + columns).tolist(),
        "sums": moments.sums[:, rows, columns].tolist(),
        "slack": moments.error_bounds.tolist(),
        "refinement": refinement
        and {"targets": list(refinement.targets), "combinations": refinement.combinations.tolist()},
    }


def _without_unfitted_levels(moments: Moments) -> Moments:
    """A level with no fitted row may be a name that the user filtered out, and the file is passed around."""
    if not moments.levels:
        return moments
    used = [
        sorted(map(known.places().__getitem__, map(str, fitted)))
        for known, fitted in zip(moments.levels, moments.selection.levels, strict=True)
    ]
    levels = tuple(known.only(places) for known, places in zip(moments.levels, used, strict=True))
    narrower, skip = layout_of(moments.design.plan, tuple(map(len, used))), moments.n_refined
    columns = narrower.places_within(moments.layout, [np.array(places) for places in used])
    kept = np.concatenate([np.arange(skip), skip + columns])
    return replace(
        moments,
        levels=levels,
        sums=moments.sums[:, kept[:, None], kept],
        error_bounds=moments.error_bounds[kept],
    )


def _levels_document(known: Levels) -> dict[str, Any]:
    places = known.places()
    order = [-1 if level is None else places[str(level)] for level in known.declared]
    return {"values": list(known.values), "order": order}


def _read_levels(fields: Fields) -> Levels:
    values = fields.levels("values")
    if "order" in fields:
        order = fields.whole_numbers("order", None, -1, len(values) - 1).tolist()
        return Levels(values, tuple(None if place < 0 else values[place] for place in order))
    # Format 1 sorted all text by code point, numerals too, and its coefficients are in that order.
    levels = Levels(values, fields.levels("declared"))
    declared = set(map(str, levels.declared))
    others = sorted((v for v in values if str(v) not in declared), key=lambda v: (isinstance(v, str), v))
    as_saved, places = Levels(values, (*levels.declared, *others)), list(range(len(values)))
    return levels if levels.in_order(places) == as_saved.in_order(places) else as_saved


def _schema_of_format_1(design: Design, levels: tuple[Levels, ...]) -> Schema:
    """The levels show how their columns were read."""
    schema = []
    for factor, known in zip(design.plan.factors, levels, strict=True):
        name, texts = factor.expression.columns[0], [v for v in known.values if isinstance(v, str)]
        kind = design.kind_of[name]
        rule: LabelRule = "text" if kind == "text" else "plain" if kind == "number" and texts else "values"
        schema.append(
            (name, ColumnType(kind, labels=rule, kept=tuple(sorted(set(texts) & set(MISSING_LABELS)))))
        )
    return tuple(schema)


def read_moments(fields: Fields, design: Design) -> Moments:
    fields.require(len(design.plan.terms) <= MAX_TERMS + 1, "sums", f"be of at most {MAX_TERMS:,} terms")
    levels = tuple(map(_read_levels, fields.parts("levels")))
    complete = len(levels) == len(design.plan.factors) and all(known.values for known in levels)
    fields.require(complete, "levels", "list the levels of each factor")
    for factor, known in zip(design.plan.factors, levels, strict=True):
        named = set(factor.expression.levels.values())
        fields.require(not named or named.issuperset(known.values), "levels", f"be those of {factor.name}")
    if any("order" not in part for part in fields.parts("levels")):
        design = design.having_found(_schema_of_format_1(design, levels))
    layout = layout_of(design.plan, tuple(len(known.values) for known in levels))
    refined = fields.part("refinement") if fields.has("refinement") else None
    targets = (
        () if refined is None else tuple(refined.whole_numbers("targets", None, 0, layout.size).tolist())
    )
    fields.require(len(targets) <= layout.size, "refinement", "have no more targets than columns")

    size = layout.size + len(targets)
    error_bounds = fields.numbers("slack", (size,))
    rows, columns = np.divmod(fields.whole_numbers("places", None, 0, size * size - 1), size)
    sums = np.zeros((2, size, size))
    sums[:, rows, columns] = sums[:, columns, rows] = fields.numbers("sums", (2, len(rows)))
    fields.require(
        np.abs(sums).max() < LARGEST and np.abs(error_bounds).max() < LARGEST**0.5, "sums", "be scaled"
    )
    fields.require(
        sums[0].diagonal().min() >= 0 < sums[0, len(targets), len(targets)], "sums", "be sums of squares"
    )

    n_rows = fields.count("n_rows", 1)
    tally = Tally(n_rows, fields.count("n", n_rows), fields.count("n_dropped"), fields.number("log_weights"))
    roundoff = tuple(fields.numbers("roundoff", (len(design.plan.variables),)).tolist())
    moments = Moments(
        design, levels, _read_scaling(fields, len(design.variables)), sums, error_bounds, tally, roundoff
    )
    if refined is not None:
        moments.refinement = Refinement(targets, np.zeros(0))
        width = len(moments.selection.names) + 1
        in_order = targets and list(targets) == sorted(set(targets)) and targets[-1] < width
        refined.require(in_order, "targets", "be columns of the model, in order")
        moments.refinement = Refinement(targets, refined.numbers("combinations", (2, len(targets), width)))
    fields.require(all(moments.selection.levels), "sums", "give each factor a level with rows")
    return moments


def _read_scaling(fields: Fields, n_variables: int) -> Any:
    scaling = np.zeros((SCALING_ROWS, n_variables + 1))
    scaling[ORIGIN, 1:] = fields.numbers("origins", (n_variables,))
    exponents = fields.whole_numbers("exponents", n_variables + 1, -1022, 1022)
    scaling[EXPONENT], scaling[SHIFT] = exponents, np.ldexp(-scaling[ORIGIN], -exponents)
    scaling[LEAST], scaling[MOST] = np.inf, -np.inf
    if fields.has("extremes"):
        scaling[[LEAST, MOST], 1:] = fields.numbers("extremes", (2, n_variables))
    if largest := fields.number("largest_root_weight", 0.0):
        scaling[LEAST, 0], scaling[MOST, 0] = 0.0, largest
    return scaling
