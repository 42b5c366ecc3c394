"""`fitline warm`: compile every kernel now, by running a small example of each kind of work."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import click

import fitline
from fitline.errors import FitlineError


def examples() -> dict[str, Callable[[], object]]:
    """A new kernel joins by a line here that reaches it. A test checks that every kernel is reached."""
    import numpy as np

    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=(2, 1 << 16))
    y, row = x + noise, np.arange(len(x))
    data: dict[str, Any] = {"x": x, "y": y, "g": row % 50, "h": rng.integers(40, size=len(x))}
    return {
        "least squares": lambda: fitline.fit(x, y).predict_interval(x),
        "merging": lambda: fitline.fit(x, y).update(x + 1e6, y),
        "robust errors": lambda: fitline.fit("y ~ x", data, cluster="g").stderr,
        "logistic": lambda: fitline.fit_logistic(x, y > 0),
        "Firth's penalty": lambda: fitline.fit_logistic(x, y > 0, firth=True),
        "multinomial": lambda: fitline.fit_logistic(x, row % 3),
        "Poisson and gamma": lambda: [
            fitline.fit_glm(x, row % 3 + 1, family=f) for f in ("poisson", "gamma")
        ],
        "fixed effects": lambda: fitline.fit("y ~ x | g + h", data).stderr,
        "lasso": lambda: [
            fitline.fit_lasso(x, y),
            fitline.fit_lasso(x, y > 0, family="binomial", penalty=0.1),
        ],
        "groups": lambda: [fitline.fit_groups(x + 1e6 * g, y, by=g) for g in (row % 50, row % 50 << 40)],
        "groups' residuals": lambda: [
            fitline.fit_groups(x, y, by=g, residual=True) for g in (row % 3, row // 3)
        ],
        "windows": lambda: fitline.fit_rolling(x, y, window=20),
        "windows in time": lambda: [fitline.fit_rolling(x, y, window=20, on=on) for on in (row, row / 2)],
        "exponential decay": lambda: fitline.fit_rolling(x, y, half_life=20),
        "many responses": lambda: fitline.fit_many(x, np.column_stack([y, noise])),
    }


@click.command()
def warm() -> None:
    """Compile for this processor now, so that no later fit runs slowly while that is done.

    Run it once when you build an image or set up a server. Set NUMBA_CACHE_DIR to choose where the result is kept.
    """
    from fitline.kernels import compiler, jit, solve

    jit.choice.mode = "always"
    folder = compiler.cache_folder(solve.solve_into)
    if folder is None:
        raise FitlineError(
            "There is nowhere to keep compiled code. Set NUMBA_CACHE_DIR to a folder that can be written."
        )
    for name, example in examples().items():
        started = time.perf_counter()
        example()
        click.echo(f"{name:<20}{time.perf_counter() - started:5.1f} s")
    click.echo(f"Compiled code is kept in {folder}")
