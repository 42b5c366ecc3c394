"""A design and its moments as JSON. docs/saved-models.md describes the fields."""

from __future__ import annotations

from typing import Any, get_args

import numpy as np

from fitline.fields import Fields
from fitline.formula import bind, parse
from fitline.kernels.program import BASIS_ROWS, EXPONENT, LEAST, MOST, ORIGIN, SHIFT
from fitline.moments.design import Design
from fitline.moments.layout import layout_of
from fitline.moments.levels import Levels
from fitline.moments.summary import Moments, Refinement, Tally
from fitline.sources import Kind

# Far above any scaled sum that a fit makes, and low enough that the solve cannot overflow at once.
LARGEST = 1e290


def design_document(design: Design) -> dict[str, Any]:
    return {
        "formula": design.plan.text,
        "columns": design.kind_of,
        "weights": design.weights,
        "counts": design.counts,
        "clusters": list(design.clusters),
        "missing": design.missing,
        "classes": design.classes and list(design.classes),
    }


def read_design(fields: Fields) -> Design:
    columns = fields.part("columns")
    kinds = {name: columns.choice(name, *get_args(Kind)) for name in fields.get("columns", dict)}
    plan = bind(parse(fields.get("formula", str)), list(kinds), kinds.__getitem__)
    fields.require(plan.response is not None, "formula", "have a response")
    classes = fields.levels("classes") if fields.has("classes") else None
    fields.require(classes is None or len(classes) == 2, "classes", "be two labels")
    return Design(
        plan,
        tuple(kinds[name] for name in plan.columns),
        fields.optional("weights", str),
        fields.optional("counts", str),
        fields.texts("clusters"),
        fields.choice("missing", "drop", "raise"),
        classes and (classes[0], classes[1]),  # type: ignore[arg-type]
    )


def moments_document(moments: Moments) -> dict[str, Any]:
    basis, refinement = moments.basis, moments.refinement
    rows, columns = np.nonzero(np.tril(moments.sums.any(axis=0)))
    return {
        **moments.tally._asdict(),
        "levels": [
            {"values": list(known.values), "declared": list(known.declared)} for known in moments.levels
        ],
        "roundoff": list(moments.roundoff),
        "origins": basis[ORIGIN, 1:].tolist(),
        "exponents": basis[EXPONENT].astype(int).tolist(),
        "extremes": basis[[LEAST, MOST], 1:].tolist() if moments.has_ranges else None,
        "largest_root_weight": max(float(basis[MOST, 0]), 0.0),
        "places": (rows * len(moments.slack) + columns).tolist(),
        "sums": moments.sums[:, rows, columns].tolist(),
        "slack": moments.slack.tolist(),
        "refinement": refinement
        and {"targets": list(refinement.targets), "combinations": refinement.combinations.tolist()},
    }


def read_moments(fields: Fields, design: Design) -> Moments:
    levels = tuple(Levels(part.levels("values"), part.levels("declared")) for part in fields.parts("levels"))
    complete = len(levels) == len(design.plan.factors) and all(known.values for known in levels)
    fields.require(complete, "levels", "list the levels of each factor")
    layout = layout_of(design.plan, tuple(len(known.values) for known in levels))
    stand_ins = fields.part("refinement") if fields.has("refinement") else None
    targets = (
        () if stand_ins is None else tuple(stand_ins.whole_numbers("targets", None, 0, layout.size).tolist())
    )
    fields.require(len(targets) <= layout.size, "refinement", "have no more targets than columns")

    size = layout.size + len(targets)
    slack = fields.numbers("slack", (size,))
    rows, columns = np.divmod(fields.whole_numbers("places", None, 0, size * size - 1), size)
    sums = np.zeros((2, size, size))
    sums[:, rows, columns] = sums[:, columns, rows] = fields.numbers("sums", (2, len(rows)))
    fields.require(np.abs(sums).max() < LARGEST and np.abs(slack).max() < LARGEST**0.5, "sums", "be scaled")
    fields.require(
        sums[0].diagonal().min() >= 0 < sums[0, len(targets), len(targets)], "sums", "be sums of squares"
    )

    n_rows = fields.count("n_rows", 1)
    tally = Tally(n_rows, fields.count("n", n_rows), fields.count("n_dropped"), fields.number("log_weights"))
    roundoff = tuple(fields.numbers("roundoff", (len(design.plan.variables),)).tolist())
    moments = Moments(
        design, levels, _read_basis(fields, len(design.variables)), sums, slack, tally, roundoff
    )
    if stand_ins is not None:
        moments.refinement = Refinement(targets, np.zeros(0))
        width = len(moments.selection.names) + 1
        in_order = targets and list(targets) == sorted(set(targets)) and targets[-1] < width
        stand_ins.require(in_order, "targets", "be columns of the model, in order")
        moments.refinement = Refinement(targets, stand_ins.numbers("combinations", (2, len(targets), width)))
    fields.require(all(moments.selection.levels), "sums", "give each factor a level with rows")
    return moments


def _read_basis(fields: Fields, n_variables: int) -> Any:
    basis = np.zeros((BASIS_ROWS, n_variables + 1))
    basis[ORIGIN, 1:] = fields.numbers("origins", (n_variables,))
    exponents = fields.whole_numbers("exponents", n_variables + 1, -1022, 1022)
    basis[EXPONENT], basis[SHIFT] = exponents, np.ldexp(-basis[ORIGIN], -exponents)
    basis[LEAST], basis[MOST] = np.inf, -np.inf
    if fields.has("extremes"):
        basis[[LEAST, MOST], 1:] = fields.numbers("extremes", (2, n_variables))
    if largest := fields.number("largest_root_weight", 0.0):
        basis[LEAST, 0], basis[MOST, 0] = 0.0, largest
    return basis
