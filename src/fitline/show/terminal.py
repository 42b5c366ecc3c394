"""A small scatter with the fitted line, in characters."""

from __future__ import annotations

import numpy as np

from fitline.estimators.result import Result
from fitline.kernels.vector import Array
from fitline.show.figures import short
from fitline.show.plot_data.curves import whole_curves
from fitline.show.plot_data.observed import observed
from fitline.show.plot_data.predictors import Survey
from fitline.show.text import number, width_of

# A braille character is two dots wide and four high; each dot is a bit of its code point.
BRAILLE, DOT_BITS = 0x2800, np.array([[0x01, 0x08], [0x02, 0x10], [0x04, 0x20], [0x40, 0x80]])
BY_DENSITY = "∘•●"
MOST_CURVES = 8
SMALLEST = 10, 3


def scatter(fit: Result, width: int, height: int) -> list[str] | None:
    """`height` lines, none wider than `width`; None without one numeric predictor, the rows, or room."""
    curves = fit.source and whole_curves(fit, lambda: Survey.of(fit, fit.rows()), log_x=False)
    if not curves or curves.axis.levels or curves.n_groups > MOST_CURVES or fit.parts():
        return None
    scatter, design = observed([curves], fit.rows())[0].scatter, fit.design
    (left, bottom), (right, top) = scatter.least, scatter.most
    y_ends = _ends(bottom, top, design.is_date(design.response))
    x_ends = _ends(left, right, design.is_date(curves.axis.expression))
    margin = max(map(len, y_ends)) + 1
    columns, rows = width - margin - 1, height - 3
    if columns < max(SMALLEST[0], len(" ".join(x_ends))) or rows < SMALLEST[1]:
        return None

    dots = np.zeros((4 * rows, 2 * columns), bool)
    grid = curves.grid(left, right, 8 * columns)
    for group in range(curves.n_groups):
        y = curves.fitted(fit, grid, group)
        seen = np.abs(y - np.clip(y, bottom, top)) <= (top - bottom) / (8 * rows)
        dots[_cells(y[seen], top, bottom, 4 * rows), _cells(grid[seen], left, right, 2 * columns)] = True
    codes = (dots.reshape(rows, 4, columns, 2) * DOT_BITS[:, None]).sum(axis=(1, 3))
    canvas = np.array([[chr(BRAILLE + code) if code else " " for code in row] for row in codes.tolist()])

    points, counts = scatter.points(), np.zeros((rows, columns))
    np.add.at(
        counts, (_cells(points.y, top, bottom, rows), _cells(points.x, left, right, columns)), points.counts
    )
    shades = np.digitize(counts, [max(counts.max() / 10, 1.5), max(counts.max() / 2.5, 3.5)])
    # Where points crowd the line, they would hide all of it.
    shown = (counts > 0) & ((codes == 0) | (counts[codes > 0].astype(bool).sum() < (codes > 0).sum() / 2))
    canvas[shown] = np.array(list(BY_DENSITY))[shades[shown]]

    ticks = {0: y_ends[1], rows - 1: y_ends[0]}
    body = [
        f"{ticks.get(row, ''):>{margin - 1}} {'┤' if row in ticks else '│'}{''.join(line)}".rstrip()
        for row, line in enumerate(canvas)
    ]
    room = columns - len("".join(x_ends))
    name = _fitted_to(curves.axis.name, room - 4)
    before = (room - width_of(name)) // 2
    foot = x_ends[0] + " " * before + name + " " * (room - before - width_of(name)) + x_ends[1]
    return [
        _fitted_to(design.response.text, width),
        *body,
        " " * margin + "└" + "─" * columns,
        " " * (margin + 1) + foot,
    ]


def _cells(values: Array, first: float, last: float, count: int) -> Array:
    shares = (values / 2 - first / 2) / (last / 2 - first / 2) if last != first else np.full(len(values), 0.5)
    return np.clip(shares * count, 0, count - 1).astype(int)


def _ends(least: float, most: float, are_dates: bool) -> tuple[str, str]:
    """With digits enough to tell the two apart."""
    if are_dates:
        times = np.array([round(end * 86400) for end in (least, most)], "datetime64[s]")
        first, last = np.datetime_as_string(times, "D" if most - least > 2 else "s")
        return str(first), str(last)
    size = max(abs(least), abs(most))
    digits = min(3 + max(int(np.log10(size / (most / 2 - least / 2))), 1), 16) if most > least else 4
    return number(least, digits), number(most, digits)


def _fitted_to(name: str, room: int) -> str:
    cuts = (short(name, most) for most in range(room, 1, -1))
    return next((cut for cut in cuts if width_of(cut) <= room), "")
