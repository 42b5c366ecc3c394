"""The chart of the headline ratios, which `make bench` draws whenever it has run them all."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

from bench.harness import Result

PATH = Path(__file__).parents[1] / "docs" / "images" / "ratios.png"

# One job for each kind of fit, with its name on the chart.
HEADLINES = {
    "line, 20M rows": "line, 20M rows",
    "line with errors, 100 rows": "line, 100 rows",
    "2M x 10": "least squares, 2M x 10",
    "100k x 500": "least squares, 100k x 500",
    "command, CSV, 10M x 6": "the command, 10M rows of CSV",
    "cluster errors, 1M x 20, 10k clusters": "clustered errors, 1M x 20",
    "logistic with errors, 1M x 20": "logistic, 1M x 20",
    "Poisson, 1M x 20": "Poisson, 1M x 20",
    "MM, 1M x 20": "robust (MM), 1M x 20",
    "median regression, 1M x 20": "median, 1M x 20",
    "logistic curve, 1M rows": "curve, 1M rows",
    "panel, worker + firm + year, well mixed": "fixed effects, 2M rows",
    "lasso, 200,000 x 100": "lasso, 200,000 x 100",
    "line per group, 10M rows, 100k integer keys": "100,000 groups, 10M rows",
    "rolling line with errors and R², 2M rows, window 250": "rolling line, 2M rows",
}


def draw(results: Mapping[str, Result]) -> None:
    from matplotlib.figure import Figure

    shown = sorted(HEADLINES, key=lambda name: results[name].ratio)
    ratios = [results[name].ratio for name in shown]
    figure = Figure((8, 1 + 0.3 * len(shown)), layout="constrained")
    ax = figure.subplots()
    colours = ["#0072b2" if ratio >= 1 else "#d55e00" for ratio in ratios]
    ax.barh([HEADLINES[name] for name in shown], [ratio - 1 for ratio in ratios], 0.6, left=1, color=colours)
    for place, (name, ratio) in enumerate(zip(shown, ratios, strict=True)):
        ax.text(
            max(ratio, 1) * 1.05, place, f"{ratio:.2g}× {results[name].peer}", va="center", fontsize="small"
        )
    ax.axvline(1, color="black", linewidth=0.8)
    ax.set_xscale("log")
    ticks = [0.5, 1, 2, 5, 10, 20, 50]
    ax.set_xticks(ticks, [f"{tick:g}×" for tick in ticks])
    ax.set(
        xlim=(min(*ratios, 1) / 1.3, max(ratios) * 4), xlabel="fitline's speed, against the fastest peer's"
    )
    ax.tick_params(which="minor", bottom=False)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(PATH, dpi=110)
