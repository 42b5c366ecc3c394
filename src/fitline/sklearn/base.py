"""What the estimators share: reading X, y and the weights as scikit-learn does, and small pickles."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import assert_all_finite, check_array
from sklearn.utils.validation import validate_data

from fitline.api.model_frame import Opened, model_frame
from fitline.api.verbs import checked
from fitline.errors import DataError
from fitline.kernels.vector import Array
from fitline.sources.arrays import unused_name

# A sparse matrix is made dense if that is quick to fit, or if this share of its cells is filled anyway.
MOST_DENSE_WORK = 1e9  # rows * columns * the lesser of the two
FULL_ENOUGH = 0.1
# `fit_` grows with the square of the number of features.
MOST_PICKLED_FEATURES = 10
RESERVED_NAMES = ("Intercept", "(weights)")

issparse: Callable[[Any], bool] = sparse.issparse


class Data(NamedTuple):
    """X is dense. It may yet hold NaN or infinity."""

    X: Array
    y: Array
    weights: Array | None
    names: Array | None

    @property
    def responses(self) -> Array:
        return self.y.reshape(len(self.y), -1).T

    @property
    def predictors(self) -> Any:
        """As fitline's verbs take them."""
        if self.names is None:
            return self.X
        taken = list(self.names)
        names = [unused_name(name, taken) if name in RESERVED_NAMES else name for name in taken]
        return dict(zip(names, self.X.T, strict=True))

    @property
    def total_weight(self) -> float:
        return len(self.y) if self.weights is None else float(self.weights.sum())

    def opened(self, response: Array, intercept: bool) -> Opened:
        options = checked("fit", {"intercept": intercept, "weights": self.weights, "missing": "raise"})
        return model_frame(self.predictors, response, None, options)

    def require_finite(self) -> None:
        assert_all_finite(self.X, input_name="X")
        assert_all_finite(self.y, input_name="y")

    @contextmanager
    def finite_on_the_way(self) -> Iterator[None]:
        """The kernels find NaN and infinity as they go, which saves a pass. This gives scikit-learn's message."""
        try:
            yield
        except DataError:
            self.require_finite()
            raise


class Estimator(BaseEstimator):  # type: ignore[misc]
    coef_: Any
    intercept_: Any

    def _start_fit(self, X: Any, y: Any, sample_weight: Any, *, multi_output: bool = False) -> Data | None:
        """Forget any earlier fit, and read the data. None if this fit is one for scikit-learn."""
        for name in ("fit_", "singular_", "_is_partial"):
            self.__dict__.pop(name, None)
        self._validate_params()
        if getattr(self, "positive", False) or _is_best_left_sparse(X):
            return None
        data = self._read(X, y, sample_weight, multi_output=multi_output)
        return None if data.weights is not None and data.weights.min() < 0 else data

    def _read(self, X: Any, y: Any, sample_weight: Any, *, multi_output: bool, reset: bool = True) -> Data:
        # scikit-learn's checks take ten times as long as a small fit, and would leave plain arrays as they are.
        is_plain = _is_plain(X, 2, "fiu") and _is_plain(y, 1, "fiub") and len(X) == len(y)
        if is_plain and reset and not hasattr(self, "feature_names_in_"):
            self.n_features_in_ = X.shape[1]
        else:
            X, y = validate_data(
                self,
                X,
                y,
                reset=reset,
                accept_sparse=True,
                dtype=[np.float64, np.float32],
                ensure_all_finite=False,
                multi_output=multi_output,
                y_numeric=is_regressor(self),
            )
            X, y = (values.toarray() if issparse(values) else values for values in (X, y))
        return Data(X, y, _weights(sample_weight, len(y)), getattr(self, "feature_names_in_", None))

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        if state.get("n_features_in_", 0) > MOST_PICKLED_FEATURES and "_is_partial" not in state:
            state.pop("fit_", None)
        return state


def _is_plain(values: Any, ndim: int, kinds: str) -> bool:
    return (
        type(values) is np.ndarray and values.ndim == ndim and values.dtype.kind in kinds and values.size > 0
    )


def _is_best_left_sparse(X: Any) -> bool:
    if not issparse(X):
        return False
    cells = math.prod(X.shape)
    return bool(cells * min(X.shape) > MOST_DENSE_WORK and X.nnz < FULL_ENOUGH * cells)


def _weights(sample_weight: Any, n_rows: int) -> Array | None:
    if sample_weight is None:
        return None
    values = np.full(n_rows, sample_weight) if isinstance(sample_weight, Real) else sample_weight
    weights: Array = check_array(values, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise DataError(f"sample_weight has shape {weights.shape}, but there are {n_rows} rows.")
    if not weights.any():
        raise DataError("Every sample weight is zero, so there is nothing to fit.")
    return weights
