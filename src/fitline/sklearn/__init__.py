"""Drop-in estimators for scikit-learn.

Each is a subclass of the installed scikit-learn's, and replaces only `fit`. So the parameters, `predict` and the rest
are scikit-learn's own, in every version. A fit that fitline has no solver for is left to the parent class.
"""

try:
    import sklearn  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError("fitline.sklearn needs scikit-learn: pip install scikit-learn") from error

from fitline.sklearn.lasso import ElasticNet, ElasticNetCV, Lasso, LassoCV
from fitline.sklearn.linear import LinearRegression, Ridge, RidgeCV
from fitline.sklearn.logistic import LogisticRegression
from fitline.sklearn.poisson import PoissonRegressor

__all__ = [
    "ElasticNet",
    "ElasticNetCV",
    "Lasso",
    "LassoCV",
    "LinearRegression",
    "LogisticRegression",
    "PoissonRegressor",
    "Ridge",
    "RidgeCV",
]
