"""Regression that is fast, accurate and shows its working."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fitline import forking  # noqa: F401 - it must watch every fork from now on
from fitline.errors import DataError, FitlineError, FitlineWarning, FormulaError, ModelFileError

if TYPE_CHECKING:
    from fitline.api.curves import fit_curve
    from fitline.api.fitting import compare, fit, fit_logistic
    from fitline.api.glm import fit_glm
    from fitline.api.lasso import fit_lasso
    from fitline.api.many import fit_groups, fit_many, fit_rolling
    from fitline.api.robust import fit_quantile, fit_robust
    from fitline.api.summaries import from_summary, from_sums
    from fitline.api.tables import table
    from fitline.models.fit import Fit
    from fitline.models.kinds import LogisticFit, load
    from fitline.models.linear import LinearFit, merge

__version__ = "0.2.0"

__all__ = [
    "DataError",
    "Fit",
    "FitlineError",
    "FitlineWarning",
    "FormulaError",
    "LinearFit",
    "LogisticFit",
    "ModelFileError",
    "compare",
    "fit",
    "fit_curve",
    "fit_glm",
    "fit_groups",
    "fit_lasso",
    "fit_logistic",
    "fit_many",
    "fit_quantile",
    "fit_robust",
    "fit_rolling",
    "from_summary",
    "from_sums",
    "load",
    "merge",
    "table",
]

# Each name is imported when it is first used, so that `fitline --help` does not wait for NumPy.
_HOMES = {
    "api.fitting": ("compare", "fit", "fit_logistic"),
    "api.curves": ("fit_curve",),
    "api.glm": ("fit_glm",),
    "api.lasso": ("fit_lasso",),
    "api.robust": ("fit_robust", "fit_quantile"),
    "api.tables": ("table",),
    "api.summaries": ("from_summary", "from_sums"),
    "api.many": ("fit_groups", "fit_many", "fit_rolling"),
    "models.linear": ("LinearFit", "merge"),
    "models.fit": ("Fit",),
    "models.kinds": ("LogisticFit", "load"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"fitline.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'fitline' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
