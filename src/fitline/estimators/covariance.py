"""The covariance of a model's parameters, and the standard errors and Wald statistics that follow from it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fitline.fields import Fields
from fitline.kernels.vector import Array

# The rounding error of a robust variance: against the largest one, and against the classical one.
OF_LARGEST = 1e-12
OF_CLASSICAL = 1e-18
# A covariance whose eigenvalues span more than this cannot test that many things at once.
SINGULAR = 1e-12


@dataclass(frozen=True)
class Covariance:
    """In whatever basis the model finds well conditioned. A number stands for that multiple of the identity.

    The methods take `loadings`: a column for each quantity, saying how it moves with each parameter.
    """

    label: str
    matrix: float | Array
    df: float  # of the t distribution that goes with it; infinite for the normal
    notes: tuple[str, ...] = ()
    lags: int | None = None
    # A robust variance below this is zero by construction, and what was computed is only rounding error.
    floor: float = 0.0
    # Orthonormal columns, along which the estimator cannot see the variance that there is.
    blind: Array | None = None

    def times(self, loadings: Array) -> Array:
        return self.matrix @ loadings if isinstance(self.matrix, np.ndarray) else self.matrix * loadings

    def stderr(self, loadings: Array) -> Array:
        """NaN for a quantity whose variance the data cannot give."""
        with np.errstate(all="ignore"):
            sizes = np.abs(loadings).max(axis=0, initial=0.0)  # so that no square overflows
            unit = loadings / np.where(sizes > 0, sizes, 1.0)
            variances, squares = np.maximum((unit * self.times(unit)).sum(axis=0), 0.0), (unit**2).sum(axis=0)
            is_unknown = (variances < self.floor * squares) | self._is_unseen(unit)
            return np.where(is_unknown, np.nan, sizes * np.sqrt(variances))

    def wald(self, loadings: Array, gaps: Array) -> float:
        """The chi-squared statistic gaps' (L' V L)⁻¹ gaps; NaN if some mix of the quantities has no variance.

        With L = QR it needs only Q' V Q, which keeps L's condition from being squared.
        """
        if not len(gaps):
            return 0.0
        sizes = np.abs(loadings).max(axis=0)
        axes, triangle = np.linalg.qr(loadings / sizes)
        values, inner = np.linalg.solve(triangle.T, gaps / sizes), axes.T @ self.times(axes)
        if not np.isfinite(inner).all() or np.any(self._is_unseen(axes)):
            return math.nan
        if not (inner.any() or self.floor):  # an exact fit
            return math.inf if values.any() else math.nan
        variances, turned = np.linalg.eigh(inner)
        if variances[0] <= max(SINGULAR * variances[-1], self.floor):
            return math.nan
        return float(((turned.T @ values) ** 2 / variances).sum())

    def document(self) -> dict[str, Any]:
        """Of a robust covariance."""
        matrix = self.matrix.tolist() if isinstance(self.matrix, np.ndarray) else None
        return {
            "label": self.label,
            "df": self.df,
            "lags": self.lags,
            "notes": list(self.notes),
            "spread": matrix,
        }

    @staticmethod
    def read(fields: Fields, size: int) -> Covariance:
        matrix = fields.numbers("spread", (size, size)) if fields.has("spread") else math.nan
        lags = fields.count("lags") if fields.has("lags") else None
        label = fields.choice("label", "HC0", "HC1", "HC2", "HC3", "HAC", "cluster")
        return Covariance(label, matrix, fields.count("df"), fields.texts("notes"), lags)

    def _is_unseen(self, loadings: Array) -> Array | bool:
        if self.blind is None:
            return False
        unseen: Array = ((self.blind.T @ loadings) ** 2).sum(axis=0)
        return unseen > SINGULAR * (loadings**2).sum(axis=0)  # type: ignore[no-any-return]


def rounding_floor(matrix: float | Array, classical: Covariance | None) -> float:
    """The `floor` of a robust covariance.

    Residuals sum to zero within each level of a factor, for example, so a comparison of levels gets no variance
    from clusters that are those levels.
    """
    usual = 0.0 if classical is None else np.abs(classical.matrix).max()
    return float(np.nan_to_num(OF_LARGEST * np.abs(matrix).max() + OF_CLASSICAL * usual))
