"""A drop-in for `scipy.stats.linregress`."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

import numpy as np
import scipy

from fitline.api.fitting import fit
from fitline.errors import FitlineError
from fitline.estimators.distributions import t_p
from fitline.kernels.vector import Array

Alternative = Literal["two-sided", "less", "greater"]
NanPolicy = Literal["propagate", "omit", "raise"]

# From 1.18 SciPy gives NaN for the errors of two points, and for a constant x. Before, it gave 0 and refused.
_GIVES_NAN = np.lib.NumpyVersion(scipy.__version__) >= "1.18.0.dev0"


class _Unpacked(NamedTuple):
    slope: Any
    intercept: Any
    rvalue: Any
    pvalue: Any
    stderr: Any


class LinregressResult(_Unpacked):
    """As in SciPy, five values unpack, and `intercept_stderr` is only an attribute."""

    intercept_stderr: Any

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]}, intercept_stderr={self.intercept_stderr!r})"


def linregress(
    x: Any,
    y: Any,
    alternative: Alternative = "two-sided",
    *,
    axis: int | None = 0,
    nan_policy: NanPolicy = "propagate",
    keepdims: bool = False,
) -> LinregressResult:
    """The least-squares line of `y` on `x`, along `axis`. Unlike SciPy, it refuses an infinite value."""
    if alternative not in ("two-sided", "less", "greater"):
        raise FitlineError(f'alternative must be "two-sided", "less" or "greater", not {alternative!r}.')
    if nan_policy not in ("propagate", "omit", "raise"):
        raise FitlineError(f'nan_policy must be "propagate", "omit" or "raise", not {nan_policy!r}.')
    masked = np.ma.getmask(x) | np.ma.getmask(y)
    x, y = np.asarray(x), np.asarray(y)
    if x.dtype.kind in "USM" or y.dtype.kind in "USM":
        raise FitlineError("linregress takes numbers only. For text or dates, use fitline.fit.")
    values: Any
    if x.ndim == y.ndim == 1 and not keepdims:
        values = _line(x, y, masked, alternative, nan_policy)
    else:
        arrays = np.broadcast_arrays(np.atleast_1d(x), y, masked)
        lanes = [array.ravel() if axis is None else np.moveaxis(array, axis, -1) for array in arrays]
        shape = lanes[0].shape[:-1]
        lines = [
            _line(lanes[0][at], lanes[1][at], lanes[2][at], alternative, nan_policy)
            for at in np.ndindex(shape)
        ]
        if keepdims:
            shape = np.sum(arrays[2], axis=axis, keepdims=True).shape
        values = np.reshape(lines, (-1, 6)).T.reshape(6, *shape)
    result = LinregressResult(*values[:5])
    result.intercept_stderr = values[5]
    return result


def _line(x: Array, y: Array, masked: Any, alternative: Alternative, nan_policy: NanPolicy) -> Array:
    if masked.any():
        x, y = x[~masked], y[~masked]
    undefined = np.full(6, math.nan)
    if len(x) == len(y) < 2:
        return undefined
    try:
        line = fit(x, y, missing="raise" if nan_policy == "raise" else "drop")
    except FitlineError:
        complete = (
            len(x) if len(x) != len(y) or nan_policy == "raise" else np.count_nonzero((x == x) & (y == y))
        )
        if complete < (len(x) if nan_policy == "propagate" else 2):
            return undefined
        if _GIVES_NAN and _is_constant(x, y, nan_policy):
            return undefined
        raise
    if line.n_dropped and nan_policy == "propagate":
        return undefined
    (intercept, slope), (intercept_stderr, stderr) = line.coef.tolist(), line.stderr.tolist()
    if line.n == 2:  # there is nothing to estimate an error from
        intercept_stderr, stderr, p = [math.nan] * 3 if _GIVES_NAN else (0.0, 0.0, float(slope == 0))
    else:
        t = slope / stderr if stderr else slope * math.inf
        p = float(t_p(t, line.df_resid))
        if alternative != "two-sided":
            p = p / 2 if (t > 0) == (alternative == "greater") else 1 - p / 2
    return np.array([slope, intercept, line.r, p, stderr, intercept_stderr])


def _is_constant(x: Array, y: Array, nan_policy: NanPolicy) -> bool:
    if len(x) != len(y):
        return False
    is_complete = (x == x) & (y == y)
    return bool((nan_policy != "raise" or is_complete.all()) and len(np.unique(x[is_complete])) == 1)
