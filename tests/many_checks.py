"""Checks on one row of the table that `fit_groups`, `fit_rolling` or `fit_many` gives."""

import warnings
from types import SimpleNamespace

import numpy as np
from rational import assert_promise, design, exact_fit

import fitline


def terms_of(row):
    return [name.removeprefix("coef_") for name in row if name.startswith("coef_")]


def estimates(row, names=None):
    names = names or terms_of(row)
    coef, stderr = (np.array([row[f"{kind}_{name}"] for name in names]) for kind in ("coef", "se"))
    return SimpleNamespace(names=names, coef=coef, stderr=stderr)


def assert_exact(row, x, y, weights=None, **shape):
    """The accuracy promise, against exact fractions."""
    assert (row["status"], row["n"]) == ("ok", len(y))
    assert_promise(estimates(row), exact_fit(design(x, **shape), y, weights))


def assert_no_fit(row, *statuses):
    assert row["status"] in statuses
    assert np.isnan([*estimates(row).coef, *estimates(row).stderr, row["r2"], row["sigma"]]).all()


def assert_equals_fit(row, *arguments, **options):
    """Each keeps the promise, so the two may differ by twice that."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", fitline.FitlineWarning)
            m = fitline.fit(*arguments, **options)
    except fitline.DataError:
        assert_no_fit(row, "too few rows", "no variation", "invalid value")
        return
    own = estimates(row, m.names)
    lacks_level = len(m.names) < len(terms_of(row))
    assert row["status"] == (
        "missing level" if lacks_level else "collinear" if np.isnan(m.coef).any() else "ok"
    )
    assert row["n"] == m.n
    reach = 2e-13 * np.fmax(np.abs(m.coef), m.stderr)
    assert (np.isnan(own.coef) == np.isnan(m.coef)).all()
    assert not (np.abs(own.coef - m.coef) > reach).any(), (own.coef, m.coef)
    np.testing.assert_allclose([*own.stderr, row["sigma"]], [*m.stderr, m.sigma], rtol=2e-13)
    np.testing.assert_allclose(row["r2"], m.r2, rtol=0, atol=1e-13)


def assert_same_tables(ours, theirs):
    assert ours.schema == theirs.schema
    for name, dtype in ours.schema.items():
        if name.startswith(("coef_", "se_")) or name in ("r2", "sigma", "residual", "forecast"):
            np.testing.assert_allclose(ours[name], theirs[name], rtol=1e-13, atol=1e-15, err_msg=name)
        else:
            assert ours[name].to_list() == theirs[name].to_list(), (name, dtype)


def hard_lines(random, n=24):
    """Pairs of x and y that each defeat plain sums in another way."""
    x, noise = random.normal(size=n), random.normal(size=n)
    outlier = np.where(np.arange(n) == n // 3, 1e15, x)
    return {
        "plain": (x, 2 * x + noise),
        "offset x": (1.79e9 + x / 1000, x + noise),
        "offset y": (x, 1e14 + noise),
        "exact": (np.arange(n) * 1.0, 3 + 2.0 * np.arange(n)),
        "exact thirds": (3.0 * np.arange(n), 1.0 * np.arange(n)),
        "rounded": (x, 0.1 + 0.3 * x),
        "nearly exact": (x, 1 + x + 1e-12 * noise),
        "constant y": (x, np.full(n, 0.1)),
        "outlier": (outlier, 2 * outlier + noise),
        "huge": (1e200 * x, 1e180 * (x + noise)),
        "tiny": (1e-200 * x, 1e-220 * (x + noise)),
        "tiny y": (x, 1e-200 * noise),
    }
